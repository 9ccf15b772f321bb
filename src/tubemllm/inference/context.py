"""A sequence in progress: what has been read so far, with its keys and values cached."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tubemllm.config import CELL, PATCH
from tubemllm.flow import Array
from tubemllm.inference.engine import Engine
from tubemllm.language.replies import PICTURE_MARKERS
from tubemllm.language.sequence import PADDING, Kind, Layout, Segment, lay_out
from tubemllm.topology.fragments import loose_fragments


class Piece(NamedTuple):
    segment: Segment
    tokens: Array  # [batch, token, width]


class EncodedImage:
    """A batch of normalised images, and the maker of the pieces of their sequence."""

    def __init__(self, engine: Engine, images: np.ndarray) -> None:
        self.engine = engine
        self.batch = len(images)
        self.grid = images.shape[2] // PATCH, images.shape[3] // PATCH
        self._markers = engine.run("text_embedding", np.tile(PICTURE_MARKERS, (self.batch, 1)))
        tokens, self.detail = engine.run("vision", images)
        self.piece = self.picture(Kind.VISION, tokens)

    def picture(self, kind: Kind, patches: Array) -> Piece:
        tokens = self.engine.concat([self._markers[:, :1], patches, self._markers[:, 1:]], 1)
        return Piece(Segment.picture(kind, self.grid, self.batch), tokens)

    def text(self, texts: Sequence[Sequence[int]]) -> Piece:
        ids = padded(texts)
        return Piece(Segment.text(ids), self.engine.run("text_embedding", ids))

    def empty_latent(self) -> np.ndarray:
        """Zeros for a latent and its channel of fragments."""
        channels = self.engine.config.latent_channels + 1
        return np.zeros((self.batch, channels, *self.detail.shape[2:]), np.float32)

    def encode_mask(self, masks: np.ndarray) -> tuple[Piece, Array]:
        """Boolean masks, [batch, row, column], as a clean segment and as a marked latent."""
        latent = self.engine.run("mask_encoder", masks[:, None].astype(np.float32))
        marked = self.engine.concat([latent, fragment_channel(masks)], 1)
        time = np.zeros(self.batch, np.float32)
        tokens, *_ = self.engine.run("patch_encoder", marked, marked, self.detail, time)
        return self.picture(Kind.CLEAN_LATENT, tokens), marked


@dataclass(frozen=True)
class Context:
    """Immutable, so that several requests can go on from the same image."""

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
        config = self.engine.config
        slopes = config.transformer.distance_slopes
        return lay_out(self.segments, segments, slopes, config.attends_to_image)

    def read(self, *pieces: Piece, layout: Layout | None = None) -> "Context":
        segments = [piece.segment for piece in pieces]
        tokens = self.engine.concat([piece.tokens for piece in pieces], 1)
        layout = layout or self.lay_out(*segments)
        hidden, cache = self.engine.run("transformer", tokens, self.cache, *layout)
        return replace(self, segments=(*self.segments, *segments), cache=cache, hidden=hidden)

    def logits(self) -> np.ndarray:
        """For the token after the last one read, in a batch of one."""
        return self.engine.numpy(self.engine.run("text_head", self.hidden[:, -1]))[0]


def padded(texts: Sequence[Sequence[int]]) -> np.ndarray:
    ids = np.full((len(texts), max(map(len, texts))), PADDING, np.int64)
    for row, text in zip(ids, texts, strict=True):
        row[: len(text)] = text
    return ids


def fragment_channel(masks: np.ndarray) -> np.ndarray:
    """Which latent cells hold a loose fragment. Convolutions cannot trace that themselves."""
    batch, height, width = masks.shape
    channel = np.zeros((batch, 1, height // CELL, width // CELL), np.float32)
    for cells, mask in zip(channel[:, 0], masks, strict=True):
        rows, columns = loose_fragments(mask)
        cells[rows // CELL, columns // CELL] = 2
    return channel
