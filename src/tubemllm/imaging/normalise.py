"""The network's input: local contrast, so that camera, exposure and modality matter little."""

import cv2
import numpy as np

from tubemllm.domain import FUNDUS, MODALITIES

INPUT_CHANNELS = 4
COARSE = 8  # blurs are taken on an image this many times smaller
BACKGROUND_SIGMA = 14
CONTRAST_SIGMA = 56


def normalise(image: np.ndarray, field: np.ndarray, modality: str = FUNDUS.name) -> np.ndarray:
    """Turn RGB from 0 to 255, with sides that are multiples of 8, into [4, row, column].

    Three channels hold each colour's contrast to its surroundings, in units of the green
    channel's local spread. The fourth holds broad brightness, which shows the optic disc.
    Everything is local, so a crop looks as it does in the whole image. Outside the field is 0.
    """
    size = field.shape[::-1]
    inside = field.astype(np.float32)
    weight = _reduce(inside)

    def local_mean(coarse: np.ndarray, sigma: float) -> np.ndarray:
        return _blur(coarse, sigma) / (_blur(weight, sigma) + 1e-4)

    planes = [plane.astype(np.float32) * inside for plane in cv2.split(image)]
    coarse = [_reduce(plane) for plane in planes]
    backgrounds = [local_mean(plane, BACKGROUND_SIGMA) for plane in coarse]
    brightness = np.mean(backgrounds, axis=0)

    channels = np.empty((INPUT_CHANNELS, *field.shape), np.float32)
    for channel, plane, background in zip(channels, planes, backgrounds, strict=False):
        gain = 1 / (background + 0.25 * brightness + 2)
        channel[:] = (plane - cv2.resize(background, size)) * cv2.resize(gain, size) * inside
    spread = local_mean(_reduce(np.minimum(np.abs(channels[1]), 0.2)), CONTRAST_SIGMA)
    channels[:3] *= cv2.resize(0.2 / (spread + MODALITIES[modality].least_contrast), size)
    surroundings = local_mean(np.mean(coarse, axis=0), CONTRAST_SIGMA)
    channels[3] = cv2.resize((brightness - surroundings) / (surroundings + 4), size) * inside * 2
    return 3 * np.tanh(channels, out=channels)


def _reduce(plane: np.ndarray) -> np.ndarray:
    return cv2.resize(plane, None, fx=1 / COARSE, fy=1 / COARSE, interpolation=cv2.INTER_AREA)


def _blur(coarse: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(coarse, (0, 0), sigma / COARSE, borderType=cv2.BORDER_CONSTANT)
