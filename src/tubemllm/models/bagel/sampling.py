"""BAGEL's editing sequence under the shared sampler: pictures, a prompt and a noisy latent."""

from collections.abc import Sequence

import numpy as np

from tubemllm.core import flow
from tubemllm.core.context import Context, Piece
from tubemllm.core.flow import Array
from tubemllm.core.sampler import Estimate, Guide, Sampler
from tubemllm.core.sequence import Kind, Segment
from tubemllm.models.bagel.config import TOKEN_SIDE
from tubemllm.models.bagel.engine import BagelEngine, EncodedPicture
from tubemllm.models.bagel.network import TOKEN_VALUES


class BagelDenoiser:
    def __init__(self, engine: BagelEngine, like: np.ndarray) -> None:
        """Prepare to draw a mask of the size of the pixels `like`."""
        self.engine, self.times = engine, engine.config.times
        rows, columns = (side // TOKEN_SIDE for side in like.shape[2:])
        self.segment = Segment.picture(Kind.NOISY_LATENT, (rows, columns))

    def first_latent(self) -> np.ndarray:
        """Return the same noise every time, so that a request can be repeated."""
        shape = 1, TOKEN_VALUES, *self.segment.grid
        return np.random.default_rng(0).standard_normal(shape, np.float32)

    def embed(
        self, latent: Array, time: np.ndarray, previous: Estimate | None = None
    ) -> tuple[Piece, None]:
        return self.engine.latent_piece(Kind.NOISY_LATENT, latent, time), None

    def predict(self, hidden: Array, skips: None, latent: Array, time: np.ndarray) -> Estimate:
        velocity = self.engine.patch_decoder(hidden).permute(0, 3, 1, 2).float()
        clean = flow.euler_step(self.engine.array(latent), velocity, float(time[0]), 0.0)
        return Estimate(clean, velocity)


def guided_sampler(
    engine: BagelEngine, pictures: Sequence[EncodedPicture], prompt: list[int]
) -> Sampler:
    empty = Context.start(engine)
    no_text = empty.read(*(piece for picture in pictures for piece in picture.for_drawing()))
    guide = Guide(engine.config.guidance, no_text, empty.read_ids(prompt))
    return Sampler(no_text.read_ids(prompt), BagelDenoiser(engine, pictures[-1].pixels), guide)
