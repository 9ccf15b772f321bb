"""The words for the two eyes."""

WORDS = {
    "left": ("left", "l", "os", "le", "lefteye"),
    "right": ("right", "r", "od", "re", "righteye"),
}


def eye_named(text: str) -> str:
    """Return "left" or "right", or nothing for any other text: a code such as 1 could be either."""
    word = "".join(filter(str.isalnum, text.casefold()))
    return next((eye for eye, words in WORDS.items() if word in words), "")
