"""The paper's three kinds of poor input."""

import cv2
import numpy as np
from numpy.random import Generator

from tubemllm.imaging.field import find_field

BLUR_SHARE = 0.003  # of the field's width
NOISE = 10.0  # of 255
REDUCTION = 4


def blur(image: np.ndarray, rng: Generator) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), BLUR_SHARE * find_field(image).shape[1])


def noise(image: np.ndarray, rng: Generator) -> np.ndarray:
    return (image + rng.normal(0, NOISE, image.shape)).round().clip(0, 255).astype(np.uint8)


def low_resolution(image: np.ndarray, rng: Generator) -> np.ndarray:
    size = image.shape[1::-1]
    small = cv2.resize(image, [side // REDUCTION for side in size], interpolation=cv2.INTER_AREA)
    return cv2.resize(small, size)


DEGRADATIONS = {"blur": blur, "noise": noise, "low resolution": low_resolution}
