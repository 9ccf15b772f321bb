"""The flow sampler. Training follows the same trajectory, and takes a loss at each step."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tubemllm import flow
from tubemllm.flow import Array
from tubemllm.inference.context import Context, EncodedImage, fragment_channel
from tubemllm.language.sequence import Kind, Segment


class Estimate(NamedTuple):
    clean: Array  # the predicted clean latent
    logits: Array  # the mask that it decodes to: [batch, 1, row, column]


class Sampler:
    def __init__(self, context: Context, image: EncodedImage, given: Array = None) -> None:
        """`given` is the marked latent of the mask under refinement."""
        self.context, self.image, self.engine = context, image, context.engine
        self.given = image.empty_latent() if given is None else given
        self.layout = context.lay_out(Segment.picture(Kind.NOISY_LATENT, image.grid, image.batch))

    def estimate(self, latent: Array, time: np.ndarray, fragments: np.ndarray) -> Estimate:
        engine, image = self.engine, self.image
        marked = engine.concat([latent, fragments], 1)
        tokens, *skips = engine.run("patch_encoder", marked, self.given, image.detail, time)
        noisy = image.picture(Kind.NOISY_LATENT, tokens)
        hidden = self.context.read(noisy, layout=self.layout).hidden[:, 1:-1]
        clean = engine.run("patch_decoder", hidden.reshape(image.batch, *image.grid, -1), *skips)
        return Estimate(clean, engine.run("mask_decoder", clean))

    def trajectory(self) -> Iterator[Estimate]:
        """Each step's estimate. The last is the sample."""
        config = self.engine.config
        empty = self.image.empty_latent()
        latent, fragments = empty[:, :-1], empty[:, -1:]
        if config.start_from_noise:
            latent = np.random.default_rng(0).standard_normal(latent.shape, np.float32)
        for time, next_time in pairwise((*config.times, 0.0)):
            estimate = self.estimate(latent, np.full(len(latent), time, np.float32), fragments)
            yield estimate
            if next_time:
                # Passing through NumPy also keeps gradients within their own step.
                velocity = flow.velocity_towards(self.engine.numpy(estimate.clean), latent, time)
                latent = flow.euler_step(latent, velocity, time, next_time)
                if not config.start_from_noise:
                    fragments = fragment_channel(self.engine.numpy(estimate.logits)[:, 0] > 0)
