"""Synthetic faults in a vessel mask. Each function returns a new mask."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from tubemllm.topology import label_components
from tubemllm.topology.skeleton import thin

LEAST_KEPT = 0.65  # of a label's area, when it is redrawn without its finest vessels


def cut(mask: np.ndarray, count: int, rng: Generator) -> np.ndarray:
    """Cut square and round breaks."""
    damaged = mask.astype(np.uint8)
    for x, y in _points_on(mask, count, rng):
        reach = int(rng.integers(1, 7))
        if rng.random() < 0.5:
            cv2.circle(damaged, (x, y), reach + 1, 0, -1)
        else:
            cv2.rectangle(damaged, (x - reach, y - reach), (x + reach, y + reach), 0, -1)
    return damaged.view(bool)


def add_islands(mask: np.ndarray, count: int, rng: Generator) -> np.ndarray:
    damaged = mask.astype(np.uint8)
    for start in rng.integers(0, mask.shape[::-1], (count, 2)):
        end = start + rng.normal(0, 5, 2).astype(int)
        cv2.line(damaged, start.tolist(), end.tolist(), 1, int(rng.integers(1, 4)))
    return damaged.view(bool)


def add_bridges(mask: np.ndarray, count: int, rng: Generator) -> np.ndarray:
    """Join vessels that do not meet."""
    damaged = mask.astype(np.uint8)
    points = np.array(_points_on(mask, 30 * count, rng)).reshape(-1, 2)
    reach = max(mask.shape) * rng.uniform(0.04, 0.3)
    for start in points[:count]:
        distance = np.hypot(*(points - start).T)
        end = points[np.argmin(abs(distance - reach * rng.uniform(0.5, 1.5)))]
        cv2.line(damaged, start.tolist(), end.tolist(), 1, int(rng.integers(1, 4)))
    return damaged.view(bool)


def prune(mask: np.ndarray, count: int, rng: Generator) -> np.ndarray:
    """Lose whole branches, and leave no fragment behind."""
    return _large_pieces(cut(mask, count, rng))


def keep_one_side(mask: np.ndarray, rng: Generator) -> np.ndarray:
    """Lose the subtrees beyond a straight line."""
    rows, columns = np.ogrid[: mask.shape[0], : mask.shape[1]]
    angle = rng.uniform(0, 2 * np.pi)
    along = rows * np.sin(angle) + columns * np.cos(angle)
    edge = np.quantile(along[mask], rng.uniform(0.3, 0.9)) if mask.any() else 0
    return _large_pieces(mask & (along < edge))


def lose_thin_vessels(mask: np.ndarray, count: int, rng: Generator) -> np.ndarray:
    """Blur and threshold, as a weak network does: thin vessels fade and edges move."""
    blurred = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), rng.uniform(0.8, 1.5))
    wobble = cv2.resize(rng.normal(0, 0.08, (max(2, count),) * 2), mask.shape[::-1])
    return blurred > np.maximum(rng.uniform(0.25, 0.55) + wobble, 0.1)


def widen(mask: np.ndarray, side: int) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), np.ones((side, side), np.uint8)).view(bool)


def restyle(label: np.ndarray, rng: Generator) -> np.ndarray:
    """Redraw a label as another expert might: without its finest vessels, thinner or wider.

    This is no fault. Half of the time it returns the label itself.
    """
    if rng.random() < 0.5:
        return label
    if rng.random() < 0.5:
        brush = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (int(rng.integers(2, 7)),) * 2)
        trunks = _large_pieces(widen(cv2.erode(label.view(np.uint8), brush), len(brush)) & label)
        label = trunks if trunks.sum() > LEAST_KEPT * label.sum() else label
    change = int(rng.choice((-3, -2, 1, 2, 3, 4)))
    if change > 0:
        return widen(label, change)
    return cv2.erode(label.view(np.uint8), np.ones((-change,) * 2, np.uint8)).view(bool) | thin(
        label
    )


FAULTS: dict[str, Callable[[np.ndarray, int, Generator], np.ndarray]] = {
    "breaks": cut,
    "islands": add_islands,
    "bridges": add_bridges,
    "pruned": prune,
    "faded": lose_thin_vessels,
}


def _large_pieces(mask: np.ndarray) -> np.ndarray:
    count, labels = label_components(mask)
    areas = np.bincount(labels[mask], minlength=count + 1)
    return (areas > 0.3 * areas.max())[labels]


def _points_on(mask: np.ndarray, count: int, rng: Generator) -> list[list[int]]:
    pixels = np.flatnonzero(mask)
    rows, columns = np.divmod(rng.choice(pixels, count if len(pixels) else 0), mask.shape[1])
    return np.column_stack([columns, rows]).tolist()
