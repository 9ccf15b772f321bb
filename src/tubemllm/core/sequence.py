"""BAGEL's rule for a sequence of interleaved segments: positions, attention and routing."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

import numpy as np

PADDING = -1
HIDDEN = -1e4  # the attention bias of a key that may not be seen
PICTURE_WEIGHT = 4.0  # with distance slopes, a picture's patches together count as 4 tokens


class Kind(Enum):
    TEXT = auto()
    VISION = auto()
    CLEAN_LATENT = auto()
    NOISY_LATENT = auto()


@dataclass(frozen=True)
class Segment:
    """The same stretch of each sample in a batch. A picture is start, patches, end."""

    kind: Kind
    is_real: np.ndarray  # [batch, token]; false where a shorter text is padded
    grid: tuple[int, int] = (0, 0)

    @classmethod
    def text(cls, ids: np.ndarray) -> "Segment":
        return cls(Kind.TEXT, ids != PADDING)

    @classmethod
    def picture(cls, kind: Kind, grid: tuple[int, int], batch: int = 1) -> "Segment":
        return cls(kind, np.ones((batch, grid[0] * grid[1] + 2), bool), grid)

    def dropped(self) -> "Segment":
        """Return this segment after condition dropout: no tokens, but a picture's position."""
        return Segment(self.kind, self.is_real[:, :0])

    def __len__(self) -> int:
        return self.is_real.shape[1]


class Layout(NamedTuple):
    """What the transformer needs to know of the new tokens."""

    positions: np.ndarray  # [batch, new]
    bias: np.ndarray  # [batch, head, new, past + new]
    understanding: np.ndarray  # the indices of each expert's tokens
    generation: np.ndarray
    order: np.ndarray  # puts the two experts' tokens, end to end, back in sequence


def lay_out(
    past: Sequence[Segment],
    new: Sequence[Segment],
    slopes: tuple[float, ...] = (),
    attends_to_image: bool = True,
) -> Layout:
    """Lay out `new` segments behind `past` ones, whose keys and values are cached."""
    is_generation = np.concatenate([_is_generation(segment) for segment in new])
    bias = _attention_bias(past, new, slopes)
    if not attends_to_image:
        is_image = np.concatenate([[s.kind is Kind.VISION] * len(s) for s in (*past, *new)])
        bias[:, :, is_generation[:, None] & is_image] = HIDDEN
    understanding, generation = np.flatnonzero(~is_generation), np.flatnonzero(is_generation)
    return Layout(
        positions=_positions([*past, *new])[:, -len(is_generation) :],
        bias=bias,
        understanding=understanding,
        generation=generation,
        order=np.argsort(np.concatenate([understanding, generation])),
    )


def _is_generation(segment: Segment) -> np.ndarray:
    flags = np.zeros(len(segment), bool)
    flags[1:-1] = segment.kind in (Kind.CLEAN_LATENT, Kind.NOISY_LATENT)
    return flags


def _positions(segments: Sequence[Segment]) -> np.ndarray:
    start = np.zeros((len(segments[0].is_real), 1), np.float32)
    parts = []
    for segment in segments:
        if segment.kind is Kind.TEXT:
            parts.append(start + np.arange(len(segment)))
            start = start + segment.is_real.sum(1, keepdims=True)
        else:
            parts.append(start + np.zeros(len(segment)))
            start = start + (segment.kind is not Kind.NOISY_LATENT)
    return np.concatenate(parts, axis=1, dtype=np.float32)


def _attention_bias(
    past: Sequence[Segment], new: Sequence[Segment], slopes: tuple[float, ...]
) -> np.ndarray:
    segments = [*past, *new]
    edges = np.cumsum([0, *map(len, segments)])
    cached = edges[len(past)]
    shape = (len(new[0].is_real), len(slopes) or 1, edges[-1] - cached, edges[-1])
    bias = np.full(shape, HIDDEN, np.float32)
    for row, query in enumerate(new, len(past)):
        rows = slice(edges[row] - cached, edges[row + 1] - cached)
        for column, key in enumerate(segments[: row + 1]):
            block = bias[:, :, rows, edges[column] : edges[column + 1]]
            if key.kind is Kind.TEXT:
                seen = key.is_real[:, None, None, :]
                if column == row:
                    seen = seen & np.tri(len(key), dtype=bool)
                block[...] = np.where(seen, 0, HIDDEN)
            elif key.kind is not Kind.NOISY_LATENT or column == row:
                block[...] = 0
                if slopes:
                    block[..., 1:-1] = np.log(PICTURE_WEIGHT / (len(key) - 2))
                    if query.grid == key.grid:
                        block[..., 1:-1, 1:-1] = _nearness(key.grid, slopes)
    return bias


@lru_cache(maxsize=8)
def _nearness(grid: tuple[int, int], slopes: tuple[float, ...]) -> np.ndarray:
    """Favour near patches, at a total weight that does not depend on the picture's size.

    That is what lets attention that was trained on crops work on whole images.
    """
    rows, columns = np.indices(grid, np.float32).reshape(2, -1)
    distance = np.hypot(rows[:, None] - rows, columns[:, None] - columns)
    penalty = -np.array(slopes, np.float32)[:, None, None] * distance
    return penalty + np.log(PICTURE_WEIGHT / np.exp(penalty).sum(-1, keepdims=True))
