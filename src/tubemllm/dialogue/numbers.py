"""Whole numbers in English words, for writing prompts and for checking what the model read."""

import re

_SMALL = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
]
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_IDIOMS = {6: "half a dozen", 12: "a dozen", 24: "two dozen", 100: "a hundred", 1000: "a thousand"}


def number_names(number: int) -> list[str]:
    """Return the ways to say a number in words. Most numbers over 100 have none."""
    tens, ones = divmod(number, 10)
    names = [_IDIOMS[number]] if number in _IDIOMS else []
    if number < 20:
        names.append(_SMALL[number])
    elif number < 100:
        names += [f"{_TENS[tens - 2]}{gap}{_SMALL[ones]}" for gap in "- " if ones] or [
            _TENS[tens - 2]
        ]
    elif number < 1000 and number % 100 == 0:
        names.append(f"{_SMALL[number // 100]} hundred")
    return names


_BY_NAME = {name: number for number in range(1001) for name in number_names(number)}
_NAMES = "|".join(sorted(_BY_NAME, key=len, reverse=True))
_NUMBER = re.compile(rf"\d{{1,3}}(?:,\d{{3}})+\b|\d+(?:\.\d+)?|\b(?:{_NAMES})\b")


def numbers_in(text: str) -> set[float]:
    """Return the numbers that a text names, in digits or in words."""
    found = _NUMBER.findall(text.lower())
    return {_BY_NAME[each] if each in _BY_NAME else float(each.replace(",", "")) for each in found}
