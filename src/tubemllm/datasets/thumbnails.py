"""Whole images, very small, on which the model learns to tell the modality."""

import cv2
import numpy as np
from numpy.random import Generator

from tubemllm.datasets import appearance
from tubemllm.datasets.sources import Source
from tubemllm.domain import XRAY
from tubemllm.imaging.normalise import normalise
from tubemllm.imaging.resize import resize


def make_thumbnail(source: Source, size: int, rng: Generator) -> np.ndarray:
    """Neither colour nor a round field may decide: red-free photographs are grey, cropped ones
    are square, and old angiograms are round."""
    height, width = source.image.shape[:2]
    side = round(max(height, width) * (rng.uniform(0.4, 0.8) if rng.random() < 0.3 else 1))
    top, left = (int(rng.integers(max(1, length - side))) for length in (height, width))
    box = slice(top, top + side), slice(left, left + side)
    shape = [round(length * size / side) for length in source.image[box].shape[:2]]
    image, field = np.zeros((size, size, 3), np.float32), np.zeros((size,) * 2, "u1")
    image[: shape[0], : shape[1]] = resize(source.image[box], tuple(shape)) / 255
    field[: shape[0], : shape[1]] = cv2.resize(source.field_mask[box].view(np.uint8), shape[::-1])
    if source.modality == XRAY.name and rng.random() < 0.3:
        centre, radius = (size // 2,) * 2, int(rng.uniform(0.5, 0.6) * size)
        field &= cv2.circle(np.zeros_like(field), centre, radius, 1, -1)

    image = appearance.vary_colour(image, rng, 1 if source.modality == XRAY.name else 0.65)
    if rng.random() < 0.1:
        image = appearance.add_artefacts(image, rng)
    if rng.random() < 0.15:
        image[field == 0], field[:] = rng.choice([0, rng.random()]), 1
    noise = rng.standard_normal((size, size, 1), np.float32) * rng.uniform(0, 2)
    picture = normalise(np.clip(image * 255 + noise, 0, 255), field)
    picture = np.rot90(picture, int(rng.integers(4)), (1, 2))
    return picture[:, ::-1] if rng.random() < 0.5 else picture
