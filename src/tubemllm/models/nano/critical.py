"""The few pixels that decide a mask's topology, weighted so that each fault counts alike."""

from typing import NamedTuple

import cv2
import numpy as np

from tubemllm.topology.faults import label_gaps
from tubemllm.topology.fragments import label_fragments
from tubemllm.topology.skeleton import NEIGHBOURS


class Pixels(NamedTuple):
    indices: np.ndarray  # into the flattened picture
    weights: np.ndarray


class CriticalPixels(NamedTuple):
    """Where one step of the sampler went wrong in one picture."""

    islands: Pixels  # must go
    gaps: Pixels  # must come
    given_up: Pixels  # leave the target


NO_PIXELS = Pixels(np.zeros(0, np.int64), np.zeros(0, np.float32))


def drawing_faults(
    predicted: np.ndarray, label: np.ndarray, centreline: np.ndarray
) -> CriticalPixels:
    """The islands that touch no labelled vessel, and the gaps."""
    return CriticalPixels(
        fragment_pixels(predicted, label), gap_pixels(predicted, centreline), NO_PIXELS
    )


def cleaning_faults(drawn: np.ndarray, gaps: Pixels) -> CriticalPixels:
    """For the last step, which is to join each fragment or give it up.

    `drawn` is this step's mask and the one before, which had the `gaps`. What is still loose in it
    leaves the target, true or not. Were it left in, the model would hedge at the threshold and
    shatter it.
    """
    loose, near = fragment_pixels(drawn), np.zeros(drawn.shape, np.uint8)
    near.flat[loose.indices] = 1
    near = cv2.dilate(near, NEIGHBOURS)
    near.flat[gaps.indices] = 0
    given_up = np.flatnonzero(near.view(bool))
    return CriticalPixels(loose, gaps, Pixels(given_up, np.ones(len(given_up), np.float32)))


def fragment_pixels(predicted: np.ndarray, label: np.ndarray | None = None) -> Pixels:
    """1/√area on each loose fragment that has no pixel in the label."""
    pieces, is_loose, areas = label_fragments(predicted)
    drawn = np.flatnonzero(predicted)
    if label is not None:
        is_loose[pieces.ravel()[drawn[label.ravel()[drawn] > 0.5]]] = False
    return _weighted(drawn, pieces, is_loose, areas)


def gap_pixels(predicted: np.ndarray, centreline: np.ndarray) -> Pixels:
    """1/√length on each missed stretch of centreline that has found vessel at two ends."""
    stretches, is_gap = label_gaps(predicted, centreline)
    missed = np.flatnonzero(centreline & ~predicted)
    lengths = np.bincount(stretches.flat[missed], minlength=len(is_gap))
    return _weighted(missed, stretches, is_gap, lengths)


def _weighted(
    indices: np.ndarray, pieces: np.ndarray, is_kept: np.ndarray, sizes: np.ndarray
) -> Pixels:
    owners = pieces.ravel()[indices]
    kept = is_kept[owners]
    return Pixels(indices[kept], (1 / np.sqrt(sizes[owners[kept]])).astype(np.float32))
