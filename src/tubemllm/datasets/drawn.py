"""Drawn angiograms, whose topology is known exactly."""

import cv2
import numpy as np
from numpy.random import Generator

from tubemllm.datasets.appearance import smooth_noise

SIZE = 448


def draw_angiogram(rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """A grey RGB picture of one or two branching trees, and its vessel mask."""
    depth = np.zeros((2 * SIZE, 2 * SIZE), np.uint8)  # at twice the size, for smooth edges
    vigour = rng.choice([0, 0.4, 1, 1])  # 0 is a plain tube, without taper or branches
    for _ in range(1 + (rng.random() < 0.25)):
        root = rng.uniform(0.1, 0.9, 2) * SIZE
        inward = SIZE / 2 - root
        _grow(depth, root, np.arctan2(inward[1], inward[0]), rng.uniform(3, 9), vigour, rng)
    thickness = cv2.resize(depth, (SIZE, SIZE), interpolation=cv2.INTER_AREA).astype(np.float32)
    mask = cv2.resize((depth > 0) * np.float32(1), (SIZE, SIZE), interpolation=cv2.INTER_AREA) > 0.4
    shadow = (thickness / thickness.max()) ** rng.uniform(0.05, 1) * rng.uniform(0.25, 0.8)
    tissue = sum(smooth_noise(rng, SIZE, g, 2) * rng.uniform(0, g / 1200) for g in (30, 60, 150))
    image = cv2.GaussianBlur(
        np.exp(tissue * rng.choice([0, 1, 1]) - shadow), (0, 0), rng.uniform(0.5, 1.5)
    )
    image = image * rng.uniform(110, 210) + rng.normal(0, rng.uniform(0, 6), image.shape)
    return np.dstack([image.clip(0, 255).astype(np.uint8)] * 3), mask


def _grow(
    depth: np.ndarray,
    point: np.ndarray,
    heading: float,
    radius: float,
    vigour: float,
    rng: Generator,
) -> None:
    bend, taper = 0.0, 1 - vigour * rng.uniform(0.001, 0.006)
    for _ in range(int(rng.uniform(35, 70) * radius)):
        if radius < 1.2 or point.min() < 4 or point.max() > SIZE - 4:
            return
        _stamp(depth, 2 * point, 2 * radius)
        bend = 0.95 * bend + rng.normal(0, 0.005)
        heading, radius = heading + bend, radius * taper
        point = point + 1.2 * np.array([np.cos(heading), np.sin(heading)])
        if rng.random() < 0.014 * vigour and radius > 2:
            turn = rng.choice([-1, 1]) * rng.uniform(0.5, 1.2)
            _grow(depth, point, heading + turn, radius * rng.uniform(0.45, 0.8), vigour, rng)


def _stamp(depth: np.ndarray, centre: np.ndarray, radius: float) -> None:
    """A ball of contrast agent, seen from the side."""
    left, top = np.maximum(centre - radius, 0).astype(int)
    patch = depth[top : int(centre[1] + radius) + 2, left : int(centre[0] + radius) + 2]
    rows, columns = np.ogrid[top : top + patch.shape[0], left : left + patch.shape[1]]
    chord = np.sqrt(np.maximum(radius**2 - (rows - centre[1]) ** 2 - (columns - centre[0]) ** 2, 0))
    np.maximum(patch, np.ceil(10 * chord).astype(np.uint8), out=patch)
