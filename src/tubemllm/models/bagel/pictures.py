"""An image or a mask at the two sizes at which BAGEL reads it."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from tubemllm.imaging.resize import resize_mask
from tubemllm.models.bagel.config import TOKEN_SIDE, BagelConfig


class ResizedPicture(NamedTuple):
    """A picture at both sizes, each as [1, 3, row, column] from −1 to 1."""

    for_vae: np.ndarray
    for_vision: np.ndarray

    @classmethod
    def prepare(
        cls, pixels: np.ndarray, config: BagelConfig, aspect: float = 1
    ) -> "ResizedPicture":
        """Resize an RGB image, or a boolean mask without changing its topology."""
        shape = round(len(pixels) * aspect), pixels.shape[1]
        shape = fitted(shape, config.latent_sides, TOKEN_SIDE)
        if pixels.dtype == bool:
            pixels = resize_mask(pixels, shape) * np.uint8(255)
        large = Image.fromarray(pixels).convert("RGB").resize(shape[::-1], Image.Resampling.BICUBIC)
        shape = fitted(shape, config.vision_sides, config.vision.patch)
        small = large.resize(shape[::-1], Image.Resampling.BICUBIC)
        return cls(_signed(large), _signed(small))


def fitted(shape: tuple[int, ...], sides: tuple[int, ...], stride: int) -> tuple[int, int]:
    """Fit a shape by BAGEL's rule, less its limit on area, which its grids never reach."""

    def scaled(shape: tuple[int, ...], factor: float) -> tuple[int, int]:
        height, width = (max(1, round(round(side * factor) / stride)) * stride for side in shape)
        return height, width

    shape, (shortest, longest) = shape[:2], sides
    shape = scaled(shape, max(min(longest / max(shape), 1), shortest / min(shape)))
    return scaled(shape, min(longest / max(shape), 1))


def _signed(picture: Image.Image) -> np.ndarray:
    return np.asarray(picture, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1
