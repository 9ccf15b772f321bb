"""`nano`'s way from images, masks and noisy latents into the transformer, and out again."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy

import numpy as np

from tubemllm.core import flow
from tubemllm.core.context import Piece, picture_piece, text_piece
from tubemllm.core.flow import Array
from tubemllm.core.sampler import Estimate
from tubemllm.core.sequence import Kind, Segment
from tubemllm.dialogue.replies import PICTURE_MARKERS
from tubemllm.models.nano.config import CELL, LOGIT_SCALE, ModelConfig
from tubemllm.models.nano.engine import NanoEngine
from tubemllm.topology.fragments import loose_fragments


class EncodedImage:
    """A batch of normalised images, and the maker of the pieces of their sequence."""

    def __init__(self, engine: NanoEngine, images: Array) -> None:
        self.engine = engine
        self.batch = len(images)
        self.grid = images.shape[2] // engine.config.patch, images.shape[3] // engine.config.patch
        self._markers = engine.text_embedding(np.tile(PICTURE_MARKERS, (self.batch, 1)))
        tokens, self.detail = engine.vision(images)
        self.piece = self.picture(Kind.VISION, tokens)

    def repeated(self, times: int) -> "EncodedImage":
        """Return the batch with each image that many times in a row."""
        rows, other = self.engine.array(np.arange(self.batch).repeat(times)), copy(self)
        other.batch, other._markers, other.detail = (
            len(rows),
            self._markers[rows],
            self.detail[rows],
        )
        other.piece = other.picture(Kind.VISION, self.piece.tokens[rows, 1:-1])
        return other

    def picture(self, kind: Kind, patches: Array) -> Piece:
        return picture_piece(self.engine, kind, self.grid, patches, self._markers)

    def text(self, texts: Sequence[Sequence[int]]) -> Piece:
        return text_piece(self.engine, texts)

    def empty_latent(self) -> Array:
        """Zeros for a latent and its channel of fragments."""
        channels = self.engine.config.latent_width + 1
        return self.engine.zeros((self.batch, channels, *self.detail.shape[2:]))

    def encode_mask(self, masks: np.ndarray) -> tuple[Piece, Array]:
        """Boolean masks, [batch, row, column], as a clean segment and as a marked latent."""
        return self.encode_marked(masks[:, None].astype(np.float32), fragment_channel(masks))

    def encode_marked(self, masks: Array, fragments: Array) -> tuple[Piece, Array]:
        """Do the same for masks from 0 to 1, [batch, 1, row, column], and their fragments."""
        marked = self.engine.concat([self.engine.mask_encoder(masks), fragments], 1)
        time = np.zeros(self.batch, np.float32)
        tokens, *_ = self.engine.patch_encoder(marked, marked, self.detail, time)
        return self.picture(Kind.CLEAN_LATENT, tokens), marked


class NanoDenoiser:
    def __init__(self, image: EncodedImage, given: Array = None) -> None:
        """`given` is the marked latent of the mask under refinement."""
        self.image, self.engine = image, image.engine
        self.given = image.empty_latent() if given is None else given
        self.segment = Segment.picture(Kind.NOISY_LATENT, image.grid, image.batch)
        self.times = self.engine.config.times

    def first_latent(self) -> Array:
        latent = self.image.empty_latent()[:, :-1]
        if self.engine.config.start_from_noise:
            return np.random.default_rng(0).standard_normal(latent.shape, np.float32)
        return latent

    def embed(
        self, latent: Array, time: np.ndarray, previous: Estimate | None
    ) -> tuple[Piece, list[Array]]:
        engine, image = self.engine, self.image
        if previous and not engine.config.start_from_noise:
            fragments = fragment_channel(engine.numpy(previous.logits[:, 0] > 0))
        else:
            fragments = image.empty_latent()[:, -1:]
        marked = engine.concat([latent, fragments], 1)
        tokens, *skips = engine.patch_encoder(marked, self.given, image.detail, time)
        return image.picture(Kind.NOISY_LATENT, tokens), skips

    def predict(
        self, hidden: Array, skips: list[Array], latent: Array, time: np.ndarray
    ) -> Estimate:
        engine = self.engine
        clean = engine.patch_decoder(hidden, *skips)
        times = engine.array(time)[:, None, None, None]
        velocity = flow.velocity_towards(clean, engine.array(latent), times)
        return Estimate(clean, velocity, engine.mask_decoder(clean))


def map_logits(latent: Array, config: ModelConfig) -> Array:
    """The logits of the config's `maps`, at the latent's size."""
    return LOGIT_SCALE * latent[:, config.latent_channels :]


def fragment_channel(masks: np.ndarray) -> np.ndarray:
    """Which latent cells hold a loose fragment. Convolutions cannot trace that themselves."""
    batch, height, width = masks.shape
    channel = np.zeros((batch, 1, height // CELL, width // CELL), np.float32)
    with ThreadPoolExecutor() as threads:
        for cells, (rows, columns) in zip(
            channel, threads.map(loose_fragments, masks), strict=True
        ):
            cells[0, rows // CELL, columns // CELL] = 2
    return channel
