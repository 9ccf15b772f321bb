"""Slips of the finger, for training prompts."""

import re
from random import Random

from tubemllm.dialogue.numbers import number_names

_NEGATIONS = ("no", "not", "non", "nor", "none", "never", "neither", "nothing", "without", "except")
# A slip in one of these, or into one of these, would change what is asked.
_KEPT = {*_NEGATIONS, "dont", "cannot", "crae", "crve", "dozen", "hundred"}
_KEPT |= {name for number in range(100) for name in number_names(number)}
_KEY_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_LONG_WORD = re.compile(r"\b[A-Za-z][a-z]{3,}\b(?!')")


def mistype(text: str, rng: Random) -> str:
    """Swap, drop, double or miss one letter. Long words are the likeliest to suffer."""
    words = [word for word in _LONG_WORD.finditer(text) if word[0].lower() not in _KEPT]
    if not words:
        return text
    (match,) = rng.choices(words, [len(word[0]) for word in words])
    word = match[0]
    at = rng.randrange(1, len(word))
    before, letter, after = word[:at], word[at], word[at + 1 :]
    row = next(row for row in _KEY_ROWS if letter in row)
    key = row.index(letter)
    near = "aeiouy" if letter in "aeiouy" and rng.random() < 0.6 else row[max(key - 1, 0) : key + 2]
    wrong = rng.choice(near.replace(letter, ""))
    swapped = before + after[0] + letter + after[1:] if after else before[:-1] + letter + before[-1]
    typo = rng.choice(
        (swapped, before + after, before + 2 * letter + after, before + wrong + after)
    )
    return text if typo.lower() in _KEPT else text[: match.start()] + typo + text[match.end() :]
