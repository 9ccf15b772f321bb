"""Tells whether a vessel mask belongs to an image, from the pixels alone and without a model.

A mask that belongs matches the image's fine contrast far better where it lies than when it is
shifted aside. That holds however many vessels it misses or invents. Another eye's mask has the same
rough layout, but matches no better in one place than in the next.
"""

import cv2
import numpy as np

from tubemllm.imaging.resize import resize
from tubemllm.imaging.scaled import ScaledImage

# Of the field. At the second size, a mask that is drawn much too wide still matches.
SIDES = 384, 160
# In pixels at either size:
VESSEL_SCALE = 3  # what is broader than this blur is background
RIM = 5
IN_PLACE, ASIDE = 2, (8, 40)  # shifts

WIDEST_VESSEL = 0.08  # of the field's side
LEAST_TUBULAR = 0.3  # of the mask: the share that is inside the field, and no wider than a vessel
LEAST_LEAD = 6.0  # standard deviations; docs/files.md has the figures behind it


def fits(mask: np.ndarray, image: ScaledImage) -> bool:
    """Whether a mask, at the image's own size, lies on the image's vessels."""
    return any(lead_over_chance(mask, image, side) >= LEAST_LEAD for side in SIDES)


def lead_over_chance(mask: np.ndarray, image: ScaledImage, side: int) -> float:
    """Return how far the mask's match stands out among shifted ones, in standard deviations."""
    field = image.field
    shape = field.scaled_shape(side)
    inside = field.mask(shape).view(np.uint8)
    cover = resize(mask[field.box] * np.uint8(255), shape) / np.float32(255)
    solid = cv2.morphologyEx(cover, cv2.MORPH_OPEN, _square(round(WIDEST_VESSEL * side) // 2))
    tubular = ((cover - solid) * inside).sum() * np.prod(field.shape) / np.prod(shape)
    if tubular <= LEAST_TUBULAR * np.count_nonzero(mask):
        return 0
    inside = cv2.erode(inside, _square(RIM)).astype(np.float32)

    def fine(plane: np.ndarray) -> np.ndarray:
        return (plane - _mean_within(plane, inside, VESSEL_SCALE)) * inside

    green = np.ascontiguousarray(image.pixels[..., 1])
    contrast = fine(resize(green, shape).astype(np.float32))
    # Text and lesions count no more than vessels do.
    spread = _mean_within(np.abs(contrast), inside, 4 * VESSEL_SCALE) + 0.01
    contrast = np.tanh(contrast / (2 * spread))
    reach = ASIDE[1]
    matches = cv2.matchTemplate(np.pad(contrast, reach), fine(cover), cv2.TM_CCORR)
    shifts = np.hypot(*np.ogrid[-reach : reach + 1, -reach : reach + 1])
    # A percentile, because a straight vessel still matches when it is shifted along itself.
    chance = np.percentile(np.abs(matches[(shifts >= ASIDE[0]) & (shifts <= reach)]), 80) / 1.28
    # Vessels may be dark or bright.
    return float(np.abs(matches[shifts <= IN_PLACE]).max() / (chance + 1e-3))


def _square(radius: int) -> np.ndarray:
    return np.ones((2 * radius + 1,) * 2, np.uint8)


def _mean_within(plane: np.ndarray, inside: np.ndarray, sigma: float) -> np.ndarray:
    total, weight = (cv2.GaussianBlur(each, (0, 0), sigma) for each in (plane * inside, inside))
    return total / (weight + 1e-6)
