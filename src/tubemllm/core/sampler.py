"""The flow sampler. `nano`'s training follows the same trajectory, with a loss at each step."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from tubemllm.core import flow
from tubemllm.core.context import Context, Piece
from tubemllm.core.flow import Array, Guidance
from tubemllm.core.sequence import Segment


class Estimate(NamedTuple):
    clean: Array  # the predicted clean latent
    velocity: Array
    logits: Array = None  # the mask, if decoding is cheap: [batch, 1, row, column]


class Denoiser(Protocol):
    """A model's way from a noisy latent into the transformer, and out to a clean one.

    `time` has a value for each sample.
    """

    segment: Segment
    times: tuple[float, ...]

    def first_latent(self) -> np.ndarray: ...

    def embed(
        self, latent: Array, time: np.ndarray, previous: Estimate | None
    ) -> tuple[Piece, Any]:
        """Return the noisy segment, and whatever skips the transformer."""

    def predict(self, hidden: Array, skips: Any, latent: Array, time: np.ndarray) -> Estimate:
        """Predict the clean latent from the transformer's output, [batch, row, column, width]."""


class Guide(NamedTuple):
    guidance: Guidance
    no_text: Context
    no_images: Context


class Sampler:
    def __init__(self, context: Context, denoiser: Denoiser, guide: Guide | None = None) -> None:
        self.denoiser, self.engine = denoiser, context.engine
        self.guidance = guide.guidance if guide else None
        contexts = [context, guide.no_text, guide.no_images] if guide else [context]
        self._contexts = [(each, each.lay_out(denoiser.segment)) for each in contexts]

    def estimate(
        self, latent: Array, time: np.ndarray, previous: Estimate | None = None
    ) -> Estimate:
        noisy, skips = self.denoiser.embed(latent, time, previous)
        estimates = (
            self.denoiser.predict(context.read(noisy, layout=layout).at(noisy), skips, latent, time)
            for context, layout in self._contexts
        )
        if not (self.guidance and self.guidance.acts_at(time[0])):
            return next(estimates)
        velocity = self.guidance.mix(*(self.engine.numpy(each.velocity) for each in estimates))
        clean = flow.euler_step(
            self.engine.numpy(self.engine.array(latent)), velocity, time[0], 0.0
        )
        return Estimate(self.engine.array(clean), self.engine.array(velocity))

    def trajectory(self, latent: np.ndarray | None = None) -> Iterator[Estimate]:
        """Yield each step's estimate. The last is the sample."""
        latent, estimate = self.denoiser.first_latent() if latent is None else latent, None
        for time, next_time in pairwise((*self.denoiser.times, 0.0)):
            estimate = self.estimate(latent, np.full(len(latent), time, np.float32), estimate)
            yield estimate
            velocity = self.engine.constant(estimate.velocity)  # gradients stay within their step
            latent = flow.euler_step(self.engine.array(latent), velocity, time, next_time)
