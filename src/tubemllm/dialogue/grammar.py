"""Expands the model-written templates in `wordings/`.

A file holds tables of phrase lists. Entries are separated by `|` or a line break, `{a|b|}` picks
one alternative and `$name` picks an entry of another list. Of the tables that a wording is drawn
from, later ones win. Where several files have the same list, each is picked equally often.
"""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from random import Random
from typing import TypeAlias

WORDINGS = Path(__file__).parent / "wordings"
HELD_OUT = WORDINGS / "held_out.toml"
_NEEDS_AN = re.compile(r"\ba (?=[aeio]|un)(?!one|uni|and|or |is|in|on|ag|al)")

# One of several sequences, each of text, `$name` references and further choices.
Choice: TypeAlias = list[list["str | Choice"]]
Phrases: TypeAlias = dict[str, Choice]


def choice(template: str) -> Choice:
    return _parse(iter(re.findall(r"[{}|\n]|\$\w+|[^{}|\n$]+", template.strip("\n"))))


def literal(*texts: str) -> Choice:
    """Return a choice among texts that are no templates."""
    return [[text] if text else [] for text in texts]


@cache
def tables() -> dict[str, Phrases]:
    found: dict[str, Phrases] = defaultdict(lambda: defaultdict(list))
    for source in sorted(set(WORDINGS.glob("*.toml")) - {HELD_OUT}):
        for table, lists in tomllib.loads(source.read_text(encoding="utf-8")).items():
            for name, template in lists.items():
                found[table][name].append([choice(template)])
    return {table: dict(lists) for table, lists in found.items()}


@cache
def phrases_of(*names: str) -> Phrases:
    """Return the lists of these tables. A name that has no table adds nothing."""
    return {key: value for name in names for key, value in tables().get(name, {}).items()}


def say(name: str, phrases: Phrases, rng: Random, used: set[str] | None = None) -> str:
    """Expand one list. `used` collects the names of the lists that gave some text."""
    return tidy(_expand(phrases[name], phrases, rng, set() if used is None else used))


def tidy(text: str) -> str:
    """Mend the spacing and articles that the chosen alternatives leave."""
    text = " ".join(text.split())
    for mark in (",", ";", ": ", ".", "?"):
        text = text.replace(f" {mark}", mark)
    return _NEEDS_AN.sub("an ", text.replace("??", "?").replace("?.", "?")).lstrip(",;: ")


def _parse(tokens: Iterator[str]) -> Choice:
    options: Choice = [[]]
    for token in tokens:
        if token == "}":
            break
        if token in ("|", "\n"):
            options.append([])
        else:
            options[-1].append(_parse(tokens) if token == "{" else token)
    return options


def _expand(options: Choice, phrases: Phrases, rng: Random, used: set[str]) -> str:
    text = ""
    for part in options[int(rng.random() * len(options))]:
        if isinstance(part, list):
            text += _expand(part, phrases, rng, used)
        elif part[0] == "$":
            if said := _expand(phrases[part[1:]], phrases, rng, used):
                used.add(part[1:])
                text += said
        else:
            text += part
    return text


def unused_words(words: Iterable[str]) -> list[str]:
    """Return those of the words that no template has, nor has the singular or plural of."""
    texts = (path.read_text("utf-8") for path in WORDINGS.glob("*.toml") if path != HELD_OUT)
    used = {word.rstrip("s") for text in texts for word in re.findall(r"[a-z]+", text.lower())}
    return [word for word in words if word.rstrip("s") not in used]
