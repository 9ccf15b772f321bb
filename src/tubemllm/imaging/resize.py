"""Resizes images, and masks without changing their topology."""

from collections.abc import Sequence

import cv2
import numpy as np

from tubemllm.topology.skeleton import FORWARD_STEPS, thin


def resize(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize to a height and width: by area averaging to shrink, and bicubically to enlarge."""
    height, width = shape[:2]
    if (height - image.shape[0]) * (width - image.shape[1]) < 0:  # OpenCV cannot do both at once
        image = resize(image, (min(height, image.shape[0]), min(width, image.shape[1])))
    # Area averaging is several times faster by a whole factor, so halve first.
    while image.shape[0] >= 4 * height and image.shape[1] >= 4 * width:
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    method = (
        cv2.INTER_AREA if width < image.shape[1] or height < image.shape[0] else cv2.INTER_CUBIC
    )
    return cv2.resize(image, (width, height), interpolation=method)


def centreline_links(mask: np.ndarray) -> np.ndarray:
    """Return the centreline's steps from pixel to pixel: [link, end, (x, y)], from 0 to 1."""
    line = np.pad(thin(mask), 1)
    rows, columns = np.divmod(np.flatnonzero(line), line.shape[1])
    points = np.stack([columns, rows], 1)
    alone = cv2.boxFilter(line.view(np.uint8), -1, (3, 3), normalize=False)[rows, columns] == 1
    links = [np.stack([points[alone]] * 2, 1)]
    for down, across in FORWARD_STEPS:
        joined = line[rows + down, columns + across]
        if down and across:  # a short cut past a corner would enclose a hole, once enlarged
            joined &= ~line[rows + down, columns] & ~line[rows, columns + across]
        links.append(np.stack([points[joined], points[joined] + (across, down)], 1))
    return ((np.concatenate(links) - 0.5) / mask.shape[::-1]).astype(np.float32)


def draw_paths(
    paths: Sequence[np.ndarray] | np.ndarray, shape: tuple[int, ...], thickness: int = 1
) -> np.ndarray:
    """Draw a mask of paths whose points are (x, y) from 0 to 1."""
    size = np.array(shape[1::-1])
    if isinstance(paths, np.ndarray):
        pixels = (paths * size).astype(np.int32)
    else:
        pixels = [(path * size).astype(np.int32) for path in paths]  # type: ignore[assignment]
    canvas = np.zeros(shape[:2], np.uint8)
    if len(paths):
        cv2.polylines(canvas, pixels, False, 1, thickness)
    return canvas.view(bool)


def resize_mask(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize a boolean mask and its centreline apart, and join them, so no vessel breaks."""
    if mask.shape == shape[:2]:
        return mask
    resized = resize(mask.astype(np.uint8) * 255, shape) > 127
    return resized | draw_paths(centreline_links(mask), shape)
