"""Puts a request into words, from the model-written templates in `wordings/`.

A wordings file holds tables of phrase lists. Entries are separated by `|` or a line break,
`{a|b|}` picks one alternative and `$name` picks an entry of another list. A request sees the
tables `common`, its modality, `of-<subject>` and each part of its intent; later ones win.
Where several files of a split have the same list, each is picked equally often.
"""

import random
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeAlias

import numpy as np

from tubemllm.dialogue.replies import RELATIONS
from tubemllm.domain import MODALITIES

QUANTITIES = ("components", "loops")
INTENTS: tuple[str, ...] = (
    *(f"draw.{target}" for target in ("vessels", "arteries", "veins", "disc")),
    "refine",
    *(f"count.{quantity}" for quantity in QUANTITIES),
    *(f"check.{quantity}.{relation}" for quantity in QUANTITIES for relation in RELATIONS),
    "judge.good",
    "judge.poor",
    "choose.better",
    "choose.worse",
    "modality",
    *(f"decline.{reason}" for reason in ("diagnosis", "structure", "measure", "other")),
)
SUBJECTS = ("image", "arteries", "veins", "mask", "A", "B")
SPLITS = ("train", "val", "test")

_IDIOM_SHARE = 0.75
_TYPO_SHARE = 0.15
_NUMBER_WORDS = re.findall(
    r"\w+",
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen twenty",
)
_NEGATIONS = ("no", "not", "non", "nor", "none", "never", "neither", "nothing", "without", "except")
# A slip in one of these, or into one of these, would change what is asked.
_NO_TYPOS = frozenset((*_NUMBER_WORDS, *_NEGATIONS, "dont", "cannot"))
_KEY_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_LONG_WORD = re.compile(r"\b[A-Za-z][a-z]{3,}\b(?!')")
_NEEDS_AN = re.compile(r"\ba (?=[aeio]|un)(?!one|uni)")
_QUESTION = re.compile(
    r"(?:^|[,;:.] )(?:is|are|does|do(?! not)|can|could|would|will|should|has|how|what|which"
    r"|where|who|why|when|any)\b[^;:.]*$"
)

# One of several sequences, each of text, `$name` references and further choices.
_Choice: TypeAlias = list[list["str | _Choice"]]
_Phrases: TypeAlias = dict[str, _Choice]


@dataclass(frozen=True)
class Request:
    """What a prompt asks for.

    `subject` is what `count.*` and `check.*` are about. "image" and "mask" may both go unsaid:
    whether a mask comes with the prompt tells them apart.
    """

    intent: str
    subject: str = "image"
    number: int = 0
    modality: str = "fundus"


def write_prompt(
    request: Request, split: str, rng: np.random.Generator, long_share: float = 0.2
) -> str:
    """Word `request` as it might be typed; `long_share` of prompts define the topology terms."""
    dice = _dice(rng)
    phrases = _phrases(request, split)
    text = _say("request", phrases, dice)
    if dice.random() < long_share:
        asked = f"{_punctuate(text)} {_say('format', phrases, dice)}"
        terms = [_say(f"define_{term}", phrases, dice) for term in QUANTITIES]
        if dice.random() < 0.7:
            terms.append(_say("define_quality", phrases, dice))
        dice.shuffle(terms)
        place = dice.choice((0, dice.randrange(1, len(terms)), len(terms), len(terms)))
        terms.insert(place, f"{_say('lead', phrases, dice)} {_capitalise(asked)}")
        text = _tidy(" ".join((_say("setting", phrases, dice), *terms)))
    else:
        if dice.random() < 0.7:
            text = _punctuate(text)
        if dice.random() < 0.3:
            text = f"{_say('opener', phrases, dice)} {text}"
        if dice.random() < 0.2:
            comma = "" if text[-1] in ".?!" else dice.choice((",", ",", " -", "."))
            text = f"{text}{comma} {_say('closer', phrases, dice)}"
        if dice.random() < 0.1:
            text = re.sub(r"[,;:.?!]+(?= |$)", "", text) or text
        if dice.random() < 0.5:
            text = _capitalise(text)
    if dice.random() < _TYPO_SHARE:
        for _ in range(dice.choice((1, 1, 2))):
            text = _mistype(text, dice)
    return text


def write_wording(request: Request, split: str, rng: np.random.Generator) -> str:
    """Word `request` alone: no opener, closer, definitions or typos."""
    return _say("request", _phrases(request, split), _dice(rng))


def _dice(rng: np.random.Generator) -> random.Random:
    # A prompt takes dozens of single draws, which the standard library makes much faster.
    return random.Random(int(rng.integers(1 << 62)))


def _parse(tokens: Iterator[str]) -> _Choice:
    choice: _Choice = [[]]
    for token in tokens:
        if token == "}":
            break
        if token in ("|", "\n"):
            choice.append([])
        else:
            choice[-1].append(_parse(tokens) if token == "{" else token)
    return choice


@cache
def _tables(split: str) -> dict[str, _Phrases]:
    tables: dict[str, _Phrases] = defaultdict(lambda: defaultdict(list))
    for source in sorted((Path(__file__).parent / "wordings" / split).glob("*.toml")):
        for table, lists in tomllib.loads(source.read_text(encoding="utf-8")).items():
            for name, text in lists.items():
                tokens = re.findall(r"[{}|\n]|\$\w+|[^{}|\n$]+", text.strip("\n"))
                tables[table][name].append([_parse(iter(tokens))])
    return {table: dict(lists) for table, lists in tables.items()}


@cache
def _shared_phrases(intent: str, subject: str, modality: str, split: str) -> _Phrases:
    for value, known in (
        (intent, INTENTS),
        (subject, SUBJECTS),
        (modality, MODALITIES),
        (split, SPLITS),
    ):
        if value not in known:
            raise ValueError(f"{value!r} is not one of {', '.join(known)}")
    # A question about the modality must not give its own answer away.
    setting = "unknown" if intent == "modality" else modality
    phrases: _Phrases = {}
    for table in ("common", setting, f"of-{subject}", *intent.split(".")):
        phrases |= _tables(split).get(table, {})
    return phrases


def _phrases(request: Request, split: str) -> _Phrases:
    phrases = _shared_phrases(request.intent, request.subject, request.modality, split)
    if not request.intent.startswith("check."):
        return phrases
    number = request.number
    word = _NUMBER_WORDS[number] if 0 <= number < len(_NUMBER_WORDS) else str(number)
    numbered: _Phrases = {
        "n": [[str(number)], [str(number)], [word]],
        "units": phrases["unit" if number == 1 else "plural"],
        "be": [["is" if number == 1 else "are"]],
    }
    if idioms := _tables(split)["idioms"].get(f"{request.intent}.{number}"):
        share = round(20 * _IDIOM_SHARE)
        numbered["request"] = [[idioms]] * share
        numbered["request"] += [[phrases["request"]]] * (20 - share)
    return phrases | numbered


def _expand(choice: _Choice, phrases: _Phrases, dice: random.Random) -> str:
    text = ""
    for part in choice[int(dice.random() * len(choice))]:
        if isinstance(part, list):
            text += _expand(part, phrases, dice)
        elif part[0] == "$":
            text += _expand(phrases[part[1:]], phrases, dice)
        else:
            text += part
    return text


def _say(name: str, phrases: _Phrases, dice: random.Random) -> str:
    return _tidy(_expand(phrases[name], phrases, dice))


def _tidy(text: str) -> str:
    """Mend the spacing and articles that the chosen alternatives leave."""
    text = " ".join(text.split())
    for mark in (",", ";", ": ", ".", "?"):
        text = text.replace(f" {mark}", mark)
    return _NEEDS_AN.sub("an ", text).lstrip(",; ").removeprefix(": ")


def _punctuate(text: str) -> str:
    if text[-1] in ".?!":
        return text
    return text + ("?" if _QUESTION.search(text) else ".")


def _capitalise(text: str) -> str:
    # "β0" and "a loop" would turn into other symbols, "Β0" and mask "A".
    return text if text.startswith(("β", "a ")) else text[0].upper() + text[1:]


def _mistype(text: str, dice: random.Random) -> str:
    words = [word for word in _LONG_WORD.finditer(text) if word[0].lower() not in _NO_TYPOS]
    if not words:
        return text
    match = dice.choice(words)
    word = match[0]
    at = dice.randrange(1, len(word))
    before, letter, after = word[:at], word[at], word[at + 1 :]
    row = next(row for row in _KEY_ROWS if letter in row)
    key = row.index(letter)
    neighbour = dice.choice(row[max(key - 1, 0) : key + 2].replace(letter, ""))
    swapped = before + after[0] + letter + after[1:] if after else before[:-1] + letter + before[-1]
    typo = dice.choice(
        (swapped, before + after, before + 2 * letter + after, before + neighbour + after)
    )
    if typo.lower() in _NO_TYPOS:
        return text
    return text[: match.start()] + typo + text[match.end() :]
