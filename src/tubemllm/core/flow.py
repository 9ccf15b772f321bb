"""Rectified flow, for NumPy arrays and PyTorch tensors alike, and its guidance.

Time runs as in BAGEL: t = 1 is noise and t = 0 the clean latent. The paper's τ is 1 − t, and
its velocity has the opposite sign.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tubemllm.core.config import NonNegative, require

Array = Any  # whatever the engine computes with


def interpolate(clean: Array, noise: Array, time: Array) -> Array:
    return (1 - time) * clean + time * noise


def velocity_towards(clean: Array, latent: Array, time: Array) -> Array:
    """Return the velocity that leads to a predicted clean latent (equation 5, solved for it)."""
    return (latent - clean) / time


def euler_step(latent: Array, velocity: Array, time: Array, next_time: float) -> Array:
    """Move a latent along its velocity. To a `next_time` of 0, this is equation 5."""
    return latent - (time - next_time) * velocity


def shifted(time: Array, shift: float) -> Array:
    """Move times towards noise, for a `shift` above 1. The times 0 and 1 stay in place."""
    return shift * time / (1 + (shift - 1) * time)


@dataclass(frozen=True, kw_only=True)
class Guidance:
    """Classifier-free guidance, with BAGEL's defaults for editing.

    Velocities are [batch, value, token row, token column].
    """

    text: NonNegative = 4.0  # at 1 or below there is no guidance of either kind
    image: NonNegative = 2.0
    renorm: Literal["text_channel", "channel", "global"] = "text_channel"
    least_scale: NonNegative = 0.0
    times: tuple[float, float] = (0.0, 1.0)  # it acts above the first, up to the second

    def __post_init__(self) -> None:
        require(self.times[0] <= self.times[1], "times", self.times, "a low and a high time")

    def acts_at(self, time: float) -> bool:
        return self.text > 1 and self.times[0] < time <= self.times[1]

    def mix(self, full: np.ndarray, no_text: np.ndarray, no_images: np.ndarray) -> np.ndarray:
        guided = no_text + self.text * (full - no_text)
        if self.renorm == "text_channel":
            guided = self._no_longer_than(full, guided)
        if self.image > 1:
            guided = no_images + self.image * (guided - no_images)
        return guided if self.renorm == "text_channel" else self._no_longer_than(full, guided)

    def _no_longer_than(self, full: np.ndarray, guided: np.ndarray) -> np.ndarray:
        axes = (1, 2, 3) if self.renorm == "global" else (1,)
        allowed, length = (np.sqrt((v * v).sum(axes, keepdims=True)) for v in (full, guided))
        return guided * np.clip(allowed / (length + 1e-8), self.least_scale, 1)
