"""What a prompt can ask for: a record for each kind of request, and its spelling as tokens.

The model replies to a prompt with actions, which the program carries out and puts into words.
"How many loops do the veins have?" is `Count(quantity="loops", subject="veins")`, spelled
`<do:count> <quantity:loops> <subject:veins>`. An empty field is one that the prompt left unsaid.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar

from tubemllm.dialogue.quantities import ALL_METRICS, BETTI, METRICS, OVERVIEW, QUANTITIES
from tubemllm.domain import STRUCTURES

# Subjects other than structures.
GIVEN = ("A", "B")
MASK = "mask"  # "this mask"
EACH_MASK = "masks"
EACH_KIND = "kinds"  # the arteries and the veins
OWN = "own"  # "your mask"
IT = "it"  # whatever was last spoken of
OTHER = "other"  # "the other one"

# Each relation's words, and the least and greatest count that it allows.
RELATIONS: dict[str, tuple[str, Callable[[int, int], tuple[int, float]]]] = {
    "more": ("more than {}", lambda number, _: (number + 1, math.inf)),
    "fewer": ("fewer than {}", lambda number, _: (0, number - 1)),
    "at_least": ("at least {}", lambda number, _: (number, math.inf)),
    "at_most": ("at most {}", lambda number, _: (0, number)),
    "exactly": ("exactly {}", lambda number, _: (number, number)),
    "between": ("between {} and {}", lambda *ends: (min(ends), max(ends))),
}
# Why the model declines, and how the reply says it.
REFUSALS = {
    "diagnosis": "I cannot give a diagnosis or medical advice.",
    "structure": "I cannot find that structure.",
    "unmeasured": "I cannot measure that.",
    "restriction": "I cannot limit that to a part: I work on whole structures.",
    "explanation": "I cannot explain or interpret: I only report what I find.",
    "editing": "I cannot do that with an image or a mask.",
    "modality": "I cannot find that in this kind of image.",
    "other": "I cannot help with that.",
}

ACTIONS: dict[str, type["Action"]] = {}
_TOKEN = re.compile(r"<(\w+)(?::(\w+))?>")


@dataclass(frozen=True, kw_only=True)
class Action:
    """One request. Its verb is its class's name in lower case."""

    verb: ClassVar[str]

    def __init_subclass__(cls, is_spelled: bool = True) -> None:
        cls.verb = cls.__name__.lower()
        if is_spelled:
            ACTIONS[cls.verb] = cls

    def tokens(self) -> list[str]:
        tokens = [f"<do:{self.verb}>"]
        for name, value in vars(self).items():
            if isinstance(value, int):
                tokens += [f"<{name}>", *str(value)]
            elif value:
                tokens.append(f"<{name}:{value}>")
        return tokens


@dataclass(frozen=True, kw_only=True)
class Draw(Action):
    """Segment a structure."""

    structure: str


@dataclass(frozen=True, kw_only=True)
class Refine(Action):
    """Mend a given mask of all vessels."""

    subject: str = ""


@dataclass(frozen=True, kw_only=True)
class Count(Action):
    """Count components, loops, or both."""

    quantity: str = ""
    subject: str = ""


@dataclass(frozen=True, kw_only=True)
class Check(Action):
    """Say whether a count lies in a range."""

    quantity: str = ""
    relation: str
    number: int
    upper: int | None = None  # with "between"
    subject: str = ""

    @property
    def bounds(self) -> tuple[int, float]:
        """The least and the greatest count for which the answer is yes."""
        return RELATIONS[self.relation][1](self.number, self.upper or 0)


@dataclass(frozen=True, kw_only=True)
class Compare(Action):
    """Say which of two masks, or of arteries and veins, has more or fewer of something."""

    quantity: str = ""
    relation: str
    subject: str = ""


@dataclass(frozen=True, kw_only=True)
class Judge(Action):
    """Say whether a mask's topology is good, or whether it is poor."""

    verdict: str
    subject: str = ""


@dataclass(frozen=True, kw_only=True)
class Choose(Action):
    """Say which of two masks is better, or which is worse."""

    verdict: str


@dataclass(frozen=True, kw_only=True)
class Measure(Action):
    """Report a biomarker."""

    quantity: str
    subject: str = ""


@dataclass(frozen=True, kw_only=True)
class Score(Action):
    """Report a metric of mask A against mask B."""

    metric: str


@dataclass(frozen=True, kw_only=True)
class Lesions(Action):
    """List the stenoses."""

    subject: str = ""


@dataclass(frozen=True, kw_only=True)
class Breaks(Action):
    """Say where a mask is broken."""

    subject: str = ""


@dataclass(frozen=True, kw_only=True)
class Modality(Action):
    """Name the kind of image."""


@dataclass(frozen=True, kw_only=True)
class Help(Action):
    """Say what can be asked."""


@dataclass(frozen=True, kw_only=True)
class Again(Action):
    """Repeat the previous request with another subject or quantity."""

    quantity: str = ""
    subject: str = ""


@dataclass(frozen=True, kw_only=True)
class Decline(Action):
    """Refuse, for one of the `REFUSALS`."""

    reason: str = "other"


@dataclass(frozen=True, kw_only=True)
class Say(Action, is_spelled=False):
    """Pass on a sentence, from a model that words its own replies."""

    text: str
    value: bool | int | str | None = None


def spell(actions: Iterable[Action]) -> list[str]:
    return [token for action in actions for token in action.tokens()]


def parse(tokens: Sequence[str]) -> list[Action]:
    """Return the actions that tokens spell, or none if they are not well formed."""
    records: list[dict[str, Any]] = []
    known, name = set(action_tokens()), ""
    for token in tokens:
        if token.isdecimal() and name:
            records[-1][name] = 10 ** len(token) * (records[-1][name] or 0) + int(token)
            continue
        match = _TOKEN.fullmatch(token)
        if not match or token not in known or not (records or match[1] == "do"):
            return []
        if match[1] == "do":
            records.append({})
        if match[1] in records[-1]:
            return []
        records[-1][match[1]], name = match[2], "" if match[2] else match[1]
    if any(None in record.values() for record in records):
        return []
    try:
        return [ACTIONS[record.pop("do")](**record) for record in records]
    except TypeError:  # a field is missing, or is another action's
        return []


def action_tokens() -> list[str]:
    """Every token that an action can be spelled with."""
    values = {
        "do": ACTIONS,
        "structure": (*STRUCTURES, IT),
        "subject": (*STRUCTURES, *GIVEN, MASK, EACH_MASK, EACH_KIND, OWN, IT, OTHER),
        "quantity": (*QUANTITIES, BETTI, OVERVIEW),
        "relation": RELATIONS,
        "verdict": ("good", "poor", "better", "worse"),
        "metric": (*METRICS, ALL_METRICS),
        "reason": REFUSALS,
    }
    numbers = [f"<{each.name}>" for each in fields(Check) if each.name not in values]
    named = [f"<{name}:{value}>" for name, options in values.items() for value in options]
    return [*named, *numbers, *"0123456789"]
