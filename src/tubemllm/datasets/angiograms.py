"""Augmentation of angiograms: lesions, poor filling, catheters and wires.

Images are float32 RGB from 0 to 1 and labels from 0 to 1, at the network's scale.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from tubemllm.datasets.appearance import blend, smooth_noise


class Site(NamedTuple):
    """A place on an artery's centreline. Points and directions are (x, y)."""

    centre: np.ndarray
    along: np.ndarray
    radius: float


def pick_site(label: np.ndarray, line: np.ndarray, least: float, rng: Generator) -> Site | None:
    """A random place where the artery's radius is over `least`, if there is one."""
    radii = cv2.distanceTransform((label > 0.5).view(np.uint8), cv2.DIST_L2, 3)
    points = cv2.findNonZero((line & (radii > least)).view(np.uint8))
    if points is None:
        return None
    points = points.reshape(-1, 2)
    centre = points[rng.integers(len(points))]
    radius = float(radii[centre[1], centre[0]])
    nearby = points[np.hypot(*(points - centre).T) < radius + 8] - centre
    return Site(centre, np.linalg.svd(nearby)[2][0], radius)


def occlude(
    image: np.ndarray, label: np.ndarray, site: Site, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Paint out a stretch of artery. Returns the image, and the pixels that are now no vessel."""
    size = float(np.exp(rng.uniform(np.log(6), np.log(36)))), 2 * site.radius + 10
    angle = np.degrees(np.arctan2(site.along[1], site.along[0]))
    corners = np.rint(cv2.boxPoints((site.centre.tolist(), size, angle))).astype(np.int32)
    gap = cv2.fillConvexPoly(np.zeros(label.shape, np.uint8), corners, 1)
    opacity = cv2.GaussianBlur(gap.astype(np.float32), (0, 0), rng.uniform(0.6, 1.6))
    return wash_out(image, label, opacity, rng), gap.view(bool) & (label > 0)


def narrow(
    image: np.ndarray, labels: dict[str, np.ndarray], site: Site, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Squeeze a stretch of artery by 45 to 85%, in the image and, in place, in the labels.

    Returns the image, and the lesion's pixels.
    """
    tightness, half = rng.uniform(0.45, 0.85), site.radius * rng.uniform(1.5, 4.5)
    rows, columns = np.indices(image.shape[:2], np.float32)
    x, y, (dx, dy) = columns - int(site.centre[0]), rows - int(site.centre[1]), site.along.tolist()
    along, across = x * dx + y * dy, y * dx - x * dy
    depth = tightness * np.square(np.cos(np.minimum(abs(along) / half, 1) * (np.pi / 2)))
    # The wall moves in by this much, and the tissue around it follows less and less.
    wall = site.radius * (1 - depth)
    reach = np.minimum(abs(across) / wall, 1 - (abs(across) - wall) / (3 * site.radius)).clip(0)
    moved = np.sign(across) * site.radius * depth * reach
    maps = columns - moved * dy, rows + moved * dx
    for name, label in labels.items():
        labels[name] = cv2.remap(label, *maps, cv2.INTER_LINEAR)
    vessels, is_near = labels["vessels"], abs(across) < site.radius + 2
    # A narrower lumen holds less contrast agent.
    fading = depth * is_near * rng.uniform(0.2, 0.9)
    image = wash_out(cv2.remap(image, *maps, cv2.INTER_LINEAR), vessels, fading, rng)
    return image, (abs(along) < half + site.radius) & is_near & (vessels > 0.1)


def wash_out(
    image: np.ndarray, label: np.ndarray, opacity: np.ndarray, rng: Generator
) -> np.ndarray:
    """Take the contrast agent out of the arteries, as far as `opacity` says."""
    vessel = cv2.dilate((label > 0.2).astype(np.float32), np.ones((5, 5), np.uint8))
    grey, clear = image[..., 1], 1 - vessel
    ground = cv2.blur(grey * clear, (35, 35)) + 1e-3 * grey
    ground /= cv2.blur(clear, (35, 35)) + 1e-3
    grain = np.roll(grey - cv2.blur(grey, (3, 3)), rng.integers(20, 200, 2), (0, 1))
    return blend(image, cv2.merge([ground + grain] * 3), cv2.blur(vessel, (3, 3)) * opacity)


def fill_unevenly(image: np.ndarray, label: np.ndarray, rng: Generator) -> np.ndarray:
    fading = rng.uniform(0, 0.5) + 0.2 * smooth_noise(rng, len(image), rng.uniform(40, 200))
    return wash_out(image, label, fading.clip(0, 0.7), rng)


def add_hardware(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Draw a catheter or lead that comes in from the edge, or sternal wires."""
    size = len(image)
    shadow = np.zeros((size, size), np.uint8)
    if rng.random() < 0.75:
        side = rng.uniform(0, 2 * np.pi)
        start = size * (0.5 + 0.75 * np.array([np.cos(side), np.sin(side)]))
        bends = np.cumsum(rng.normal(0, 0.002, 120)) * np.linspace(0.3, 2, 120)
        heading = side + np.pi + rng.normal(0, 0.35) + np.cumsum(bends)
        steps = np.column_stack([np.cos(heading), np.sin(heading)]) * size * rng.uniform(0.7, 1.6)
        path, width = (
            [((start + np.cumsum(steps / 120, 0)) * 16).astype(np.int32)],
            rng.integers(2, 11),
        )
        cv2.polylines(shadow, path, False, 255, int(width), cv2.LINE_AA, 4)
        if width > 5 and rng.random() < 0.5:  # an empty catheter shows its walls
            cv2.polylines(shadow, path, False, 130, int(width) - 4, cv2.LINE_AA, 4)
    else:
        place = rng.uniform(0, size, 2) * (1, 0.4)
        for _ in range(rng.integers(2, 7)):
            axes = rng.integers(6, 40, 2).tolist()
            centre, tilt = place.astype(int).tolist(), rng.uniform(0, 180)
            cv2.ellipse(shadow, centre, axes, tilt, 0, 360, 255, int(rng.integers(2, 4)), 16)
            place += rng.normal((0, 70), 12)
    opacity = cv2.GaussianBlur(shadow.astype(np.float32), (0, 0), rng.uniform(0.6, 1.3))
    return blend(image, np.zeros_like(image), opacity * (rng.uniform(0.1, 0.55) / 255))
