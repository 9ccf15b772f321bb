"""Poor input: the paper's three kinds, and the spoiling that the quality score is tested on."""

import cv2
import numpy as np
from numpy.random import Generator

from tubemllm.datasets.appearance import smooth_noise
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


def spoilt(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Make an image blurred, dark, hazy, noisy or shadowed, from slightly to badly."""
    pixels, side, grain = image.astype(np.float32), max(image.shape), 1.5
    match rng.integers(5):
        case 0:
            pixels = cv2.GaussianBlur(pixels, (0, 0), side * rng.uniform(0.002, 0.012))
        case 1:
            pixels *= rng.uniform(0.02, 0.25)
        case 2:
            is_lit = image.max(2) > 12
            pixels[is_lit] += (pixels[is_lit].mean(0) + 20 - pixels[is_lit]) * rng.uniform(
                0.6, 0.97
            )
        case 3:
            grain = rng.uniform(8, 40)
        case 4:
            light = smooth_noise(rng, side, side / 2)[: image.shape[0], : image.shape[1], None]
            pixels *= np.clip(rng.random() + light, 0.02, 1)
    channels = 3 if np.ptp(image, axis=2).any() else 1
    pixels += rng.normal(0, grain, (*image.shape[:2], channels))
    return pixels.clip(0, 255).round().astype(np.uint8)
