"""Cross-sections of vessels, and the walls that a mask shows in them."""

import cv2
import numpy as np

LONGEST_SIDE = 32_000  # of anything that OpenCV remaps
WALL_SAMPLES = 24


def sample_lines(
    picture: np.ndarray, origins: np.ndarray, strides: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """Sample a picture at origin + place × stride, as [line, place]. Its edges are extended."""
    origins, strides, places = (np.asarray(a, np.float32) for a in (origins, strides, places))
    x, y = (origins[:, [axis]] + strides[:, [axis]] * places for axis in (0, 1))
    values = np.empty(x.shape, np.float32)
    for start in range(0, len(x), LONGEST_SIDE):
        rows = slice(start, start + LONGEST_SIDE)
        values[rows] = cv2.remap(
            picture, x[rows], y[rows], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
    return values


def distance_to_wall(
    mask: np.ndarray, origins: np.ndarray, directions: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    """Measure how far a mask of 0 and 255 goes on from each origin; NaN if beyond `reach`.

    It integrates the interpolated mask, which places a wall between pixels without bias.
    """
    stride = reach / WALL_SAMPLES
    cover = sample_lines(mask, origins, directions * stride[:, None], np.arange(WALL_SAMPLES) + 0.5)
    cover = np.minimum.accumulate(np.ascontiguousarray(cover.T))  # up to the first gap
    return np.where(cover[-1] < 128, cover.sum(0) * stride / 255, np.nan)


def value_at(picture: np.ndarray, points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the nearest pixels of a picture of any resolution that covers an image of `shape`."""
    size = np.array(picture.shape[1::-1])
    x, y = ((points + 0.5) * size / shape[1::-1]).astype(int).clip(0, size - 1).T
    return picture[y, x]
