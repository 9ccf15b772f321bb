"""Finds the small, detached pieces of a mask."""

import cv2
import numpy as np

LONGEST_FRAGMENT = 96  # pixels; a training crop must be able to hold one
SPECK = 1e-4  # of the square on the mask's long side
MANY_SPECKS = 12
MASK_STYLES = ("tidy", "speckled")


def label_fragments(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the components' labels, which of them are loose fragments, and their areas.

    A piece that reaches the frame may go on outside it, so it is no fragment.
    """
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    left, top, width, height, area = stats.T
    inside = (left > 0) & (top > 0) & (left + width < mask.shape[1])
    is_loose = inside & (top + height < mask.shape[0])
    is_loose &= np.maximum(width, height) <= LONGEST_FRAGMENT
    is_loose[0] = False
    return labels, is_loose, area


def loose_fragments(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns of the pixels in loose fragments."""
    labels, is_loose, _ = label_fragments(mask)
    pixels = np.flatnonzero(mask)
    return np.divmod(pixels[is_loose[labels.ravel()[pixels]]], mask.shape[1])


def mask_style(mask: np.ndarray) -> str:
    """Classify a mask as tidy, or as speckled like a network's raw output."""
    _, _, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    is_speck = stats[1:, cv2.CC_STAT_AREA] < SPECK * max(mask.shape) ** 2
    return MASK_STYLES[int(is_speck.sum() >= MANY_SPECKS)]
