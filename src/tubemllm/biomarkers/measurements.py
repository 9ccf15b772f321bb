"""What measuring an image gives."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Measurements:
    modality: str
    values: dict[str, float | int | None]  # in the order of `COLUMNS`
    reasons: dict[str, str]  # why each None is None
    segments: list[dict[str, Any]] = field(repr=False)  # keys are among `SEGMENT_COLUMNS`
    graph: Any = field(repr=False)
    disc: Any = None
    profiles: list = field(default_factory=list, repr=False)
    occlusions: list = field(default_factory=list)

    def graphml(self) -> str:
        raise NotImplementedError

    def picture(self, image: np.ndarray) -> np.ndarray:
        raise NotImplementedError
