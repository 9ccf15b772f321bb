"""The questions that the model answers by looking at an image and one mask.

It is told the modality, and unless it is unaided some exact measurements of the mask. The
questions follow one another, and each answer is the distribution of the token after its question.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tubemllm.topology import COUNTERS, Reference


class Scale(NamedTuple):
    """A measurement's levels, each of which has a token."""

    name: str
    levels: tuple[int, ...]

    @property
    def tokens(self) -> list[str]:
        return [f"<{self.name}={level}>" for level in self.levels]

    def place(self, value: float) -> float:
        """Return where a value lies, as a fractional index of the levels."""
        return float(np.interp(value, self.levels, range(len(self.levels))))

    def token(self, value: float) -> str:
        return self.tokens[round(self.place(value))]


_COUNTS = (*range(11), 12, 14, 17, 20, 24, 29, 35, 42, 50, 60, 72, 86, 104, 125, 150, 200, 300)
_SHARES = tuple(range(0, 101, 5))
COMPONENTS, LOOPS = Scale("components", _COUNTS), Scale("loops", _COUNTS)
PATHS, CLDICE = Scale("correct_paths", _SHARES), Scale("cldice", _SHARES)
GOOD = Scale("good", (0, 1))
EVIDENCE = (COMPONENTS, LOOPS, PATHS, CLDICE)  # the last two against the model's own mask
QUESTIONS = (GOOD, PATHS, COMPONENTS, LOOPS)  # the first two against an expert's mask
AIDED, UNAIDED = "<aided>", "<unaided>"


def evidence(given: Reference, own: Reference) -> dict[str, float]:
    """Measure a given mask, alone and against the model's own."""
    counts: dict[str, float] = {name: count(given.mask) for name, count in COUNTERS.items()}
    return counts | {PATHS.name: own.correct_paths(given), CLDICE.name: own.cldice(given)}


def questions(
    modality: str, measured: Mapping[str, float] | None, last: Scale = LOOPS
) -> list[str]:
    """Return what the model reads, up to the question `last`. Unaided, `measured` is None."""
    told = [scale.token(measured[scale.name]) for scale in EVIDENCE] if measured else []
    asked = [f"<{scale.name}?>" for scale in QUESTIONS[: QUESTIONS.index(last) + 1]]
    return [f"<{modality}>", AIDED if measured else UNAIDED, *told, *asked]
