"""Finds where a mask's topology departs from a reference's."""

import math

import cv2
import numpy as np

from tubemllm.topology.skeleton import NEIGHBOURS, centreline

ASIDE = 0.003  # of the image's side: how far apart two hands draw the same vessel


def label_gaps(mask: np.ndarray, line: np.ndarray, aside: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Label the stretches of a centreline that `mask` misses, and tell which of them are gaps.

    A gap has vessel at both ends.
    """
    missed = line & ~mask
    count, stretches = cv2.connectedComponents(missed.astype(np.uint8))
    beside = cv2.dilate(stretches.astype(np.float32), NEIGHBOURS)
    is_end = line & mask & (beside > 0)

    def distinct_at_ends(pieces: np.ndarray) -> np.ndarray:
        total, labels = cv2.connectedComponents(pieces.astype(np.uint8))
        pairs = np.unique(beside[is_end].astype(int) * total + labels[is_end])
        return np.bincount(pairs // total, minlength=count)

    # A centreline that only runs a little `aside` of a found vessel is no gap.
    is_clear = missed & (cv2.dilate(mask.astype(np.uint8), NEIGHBOURS, iterations=aside) == 0)
    leaves_vessel = np.bincount(stretches[is_clear], minlength=count) > 0
    is_gap = (distinct_at_ends(mask) > 1) | ((distinct_at_ends(is_end) > 1) & leaves_vessel)
    return stretches, is_gap


def find_breaks(mask: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the (row, column) of each place where the mask breaks a vessel of the reference."""
    stretches, is_gap = label_gaps(mask, centreline(reference), math.ceil(ASIDE * max(mask.shape)))
    points = np.argwhere(is_gap[stretches])
    owners = stretches[tuple(points.T)]
    _, first, lengths = np.unique(np.sort(owners), return_index=True, return_counts=True)
    return points[np.argsort(owners, kind="stable")][first + lengths // 2]


def find_false_bridges(mask: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the (row, column) of each place where the mask joins separate reference vessels."""
    return find_breaks(reference, mask)
