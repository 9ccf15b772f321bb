"""BAGEL's classifier-free guidance. Velocities are [batch, value, token row, token column]."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tubemllm.core.config import NonNegative, require


@dataclass(frozen=True, kw_only=True)
class Guidance:
    """The strengths and limits of guidance. The defaults are BAGEL's for editing."""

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
