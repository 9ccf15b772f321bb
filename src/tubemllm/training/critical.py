"""The few pixels that decide a mask's topology, weighted so that each fault counts alike."""

import cv2
import numpy as np

from tubemllm.topology.fragments import label_fragments

NEIGHBOURS = np.ones((3, 3), np.uint8)


def fragment_weights(predicted: np.ndarray, label: np.ndarray, on_label: float) -> np.ndarray:
    """1/√area on loose fragments; those that touch the label get `on_label` times that."""
    pieces, is_loose, areas = label_fragments(predicted)
    touches = np.bincount(pieces[label], minlength=len(areas)) > 0
    weights = is_loose * np.where(touches, on_label, 1) / np.sqrt(np.maximum(areas, 1))
    return weights.astype(np.float32)[pieces]


def gap_weights(predicted: np.ndarray, centreline: np.ndarray) -> np.ndarray:
    """1/√length on each missed stretch of centreline that has found vessel at two ends."""
    missed = centreline & ~predicted
    count, stretches = cv2.connectedComponents(missed.astype(np.uint8))
    beside = cv2.dilate(stretches.astype(np.uint16), NEIGHBOURS)
    is_end = centreline & predicted & (beside > 0)

    def distinct_at_ends(mask: np.ndarray) -> np.ndarray:
        total, labels = cv2.connectedComponents(mask.astype(np.uint8))
        pairs = np.unique(beside[is_end].astype(int) * total + labels[is_end])
        return np.bincount(pairs // total, minlength=count)

    # A centreline that only runs along the edge of a found vessel is no gap.
    is_clear = missed & (cv2.dilate(predicted.astype(np.uint8), NEIGHBOURS) == 0)
    leaves_vessel = np.bincount(stretches[is_clear], minlength=count) > 0
    is_gap = (distinct_at_ends(predicted) > 1) | ((distinct_at_ends(is_end) > 1) & leaves_vessel)
    lengths = np.bincount(stretches[missed], minlength=count)
    return (is_gap / np.sqrt(np.maximum(lengths, 1))).astype(np.float32)[stretches]
