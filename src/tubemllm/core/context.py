"""A sequence in progress: what has been read so far, with its keys and values cached."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tubemllm.core.engine import Engine
from tubemllm.core.flow import Array
from tubemllm.core.sequence import PADDING, Kind, Layout, Segment, lay_out


class Piece(NamedTuple):
    segment: Segment
    tokens: Array  # [batch, token, width]


def text_piece(engine: Engine, texts: Sequence[Sequence[int]]) -> Piece:
    ids = padded(texts)
    return Piece(Segment.text(ids), engine.text_embedding(ids))


def picture_piece(
    engine: Engine, kind: Kind, grid: tuple[int, int], patches: Array, markers: Array
) -> Piece:
    """Put a picture's patches between the embeddings of its start and end `markers`."""
    tokens = engine.concat([markers[:, :1], patches, markers[:, 1:]], 1)
    return Piece(Segment.picture(kind, grid, len(tokens)), tokens)


@dataclass(frozen=True)
class Context:
    """The tokens read so far. It is immutable, so several requests can share an image's."""

    engine: Engine
    segments: tuple[Segment, ...]
    cache: Array
    hidden: Array = None  # the output at the tokens that were read last

    @classmethod
    def start(cls, engine: Engine, batch: int = 1) -> "Context":
        sizes = engine.config.transformer
        shape = sizes.layers, 2, batch, sizes.key_value_heads, 0, sizes.width // sizes.heads
        return cls(engine, (), np.zeros(shape, np.float32))

    def lay_out(self, *segments: Segment) -> Layout:
        """Lay out further segments on the engine's device, where the sampler reuses the result."""
        config = self.engine.config
        slopes = config.transformer.distance_slopes
        layout = lay_out(self.segments, segments, slopes, config.attends_to_image)
        return Layout(*map(self.engine.array, layout))

    def read(self, *pieces: Piece, layout: Layout | None = None) -> "Context":
        segments = [piece.segment for piece in pieces]
        tokens = self.engine.concat([piece.tokens for piece in pieces], 1)
        layout = layout or self.lay_out(*segments)
        hidden, cache = self.engine.transformer(tokens, self.cache, *layout)
        return replace(self, segments=(*self.segments, *segments), cache=cache, hidden=hidden)

    def read_ids(self, ids: Sequence[int]) -> "Context":
        return self.read(text_piece(self.engine, [ids]))

    def at(self, piece: Piece) -> Array:
        """Return the output at a piece just read; a picture's is [batch, row, column, width]."""
        segment, end = piece.segment, self.hidden.shape[1]
        for later in reversed(self.segments):
            if later is segment:
                break
            end -= len(later)
        hidden = self.hidden[:, end - len(segment) : end]
        if segment.kind is Kind.TEXT:
            return hidden
        return hidden[:, 1:-1].reshape(len(hidden), *segment.grid, -1)

    def logits(self) -> np.ndarray:
        """Return the logits of the next token, for a batch of one."""
        return self.engine.numpy(self.engine.text_head(self.hidden[:, -1]))[0]

    def likelihood(self, ids: Sequence[int]) -> float:
        """Return the log probability that these ids come next."""
        logits = self.logits()[None]
        if len(ids) > 1:
            later = self.engine.text_head(self.read_ids(ids[:-1]).hidden[0])
            logits = np.concatenate([logits, self.engine.numpy(later)])
        logits = logits.astype(float)
        return float((logits[range(len(ids)), ids] - np.logaddexp.reduce(logits, 1)).sum())


def softmax(logits: np.ndarray | Sequence[float]) -> np.ndarray:
    """Turn logits into probabilities. SciPy's would add its import to every start."""
    odds = np.exp(np.subtract(logits, np.max(logits)))
    return odds / odds.sum()


def padded(texts: Sequence[Sequence[int]]) -> np.ndarray:
    ids = np.full((len(texts), max(map(len, texts))), PADDING, np.int64)
    for row, text in zip(ids, texts, strict=True):
        row[: len(text)] = text
    return ids
