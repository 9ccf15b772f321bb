"""Finding the field of view: the part of the frame that is not padding."""

from dataclasses import dataclass

import cv2
import numpy as np

THUMBNAIL = 320
SMALLEST_SHARE = 0.04  # of the frame; a smaller field is more likely a mistake


@dataclass(frozen=True)
class Field:
    outline: np.ndarray  # a convex polygon of (x, y), in the image's pixels
    box: tuple[slice, slice]

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self.box
        return rows.stop - rows.start, columns.stop - columns.start

    def scaled_shape(self, long_side: int) -> tuple[int, int]:
        height, width = (max(1, round(side * long_side / max(self.shape))) for side in self.shape)
        return height, width

    def mask(self, shape: tuple[int, ...]) -> np.ndarray:
        """The field within its box, drawn at any size."""
        corner = self.box[1].start, self.box[0].start
        points = (self.outline - corner) * (np.divide(shape[:2], self.shape)[::-1]) - 0.5
        canvas = np.zeros(shape[:2], np.uint8)
        cv2.fillConvexPoly(canvas, np.round(points * 16).astype(np.int32), 1, shift=4)
        return canvas.view(bool)


def find_field(image: np.ndarray) -> Field:
    """Peel flat, colourless padding off an RGB image. When in doubt, the whole frame is kept."""
    height, width = image.shape[:2]
    step = max(1, max(height, width) // THUMBNAIL)
    small = cv2.medianBlur(np.ascontiguousarray(image[step // 2 :: step, step // 2 :: step]), 5)
    outline = np.array([[0, 0], [width, 0], [width, height], [0, height]], float)
    inside = np.ones(small.shape[:2], np.uint8)
    for _ in range(3):  # padding can come in layers: a white page around a black frame
        hull = _peel(small, inside)
        if hull is None:
            break
        inside = cv2.fillConvexPoly(np.zeros_like(inside), hull, 1)
        corners = hull[:, None] + np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.int32)
        outline = cv2.convexHull(corners.reshape(-1, 2))[:, 0] * (
            np.divide((width, height), small.shape[1::-1])
        )
    (left, top), (right, bottom) = outline.min(0).round(), outline.max(0).round()
    return Field(outline, (slice(int(top), int(bottom)), slice(int(left), int(right))))


def _peel(small: np.ndarray, inside: np.ndarray) -> np.ndarray | None:
    """The hull of what is left of `inside` without the padding along its edge, if it has any."""
    square = np.ones((3, 3), np.uint8)
    edge = (inside > cv2.erode(inside, square, iterations=3, borderValue=0)).astype(bool)
    colour = _padding_colour(small[edge])
    if colour is None:
        return None
    is_dark = colour.max() < 100
    if not is_dark and inside.sum() < 0.95 * np.prod(cv2.boundingRect(inside)[2:]):
        return None  # inside a round field, a white edge is glare
    flat = np.full_like(small, colour)
    red, green, blue = cv2.split(cv2.absdiff(small, flat))
    difference = np.maximum(np.maximum(red, green), blue)
    unlike = difference[(inside > 0) & (difference > 3)]
    typical = np.median(unlike) if len(unlike) else 0
    # Only dark padding has a glow around the field; any other must match closely.
    tolerance = np.clip(0.12 * typical, 3, 16) if is_dark else 4
    content = ((difference > tolerance) & (inside > 0)).astype(np.uint8)
    content = cv2.morphologyEx(content, cv2.MORPH_OPEN, square, iterations=2)
    count, labels, stats, _ = cv2.connectedComponentsWithStats(content)
    areas = stats[1:, cv2.CC_STAT_AREA]
    if count < 2 or areas.max() < SMALLEST_SHARE * inside.size:
        return None
    kept = np.concatenate([[False], areas > 0.25 * areas.max()])[labels]
    hull = _hull(kept)
    removed = (inside > 0) & (cv2.fillConvexPoly(np.zeros_like(inside), hull, 1) == 0)
    if removed.sum() < 0.005 * inside.size:
        return None
    # Padding is flat. A smooth stretch of anatomy spreads over the whole tolerance.
    noise = np.median(difference[removed])
    if noise > max(1, tolerance / 3):
        return None
    # A retina's shaded side can be as dim as the glow, but it lies within the same circle.
    (x, y), radius = cv2.minEnclosingCircle(hull)
    circle = cv2.circle(np.zeros_like(inside), (round(x), round(y)), round(radius), 1, -1)
    faint = ((difference > 2 * noise + 1) & removed).astype(np.uint8) & circle
    return _hull(kept | cv2.morphologyEx(faint, cv2.MORPH_OPEN, square, iterations=3))


def _hull(mask: np.ndarray) -> np.ndarray:
    outlines, _ = cv2.findContours(
        mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    return cv2.convexHull(np.concatenate(outlines)).reshape(-1, 2)


def _padding_colour(edge: np.ndarray) -> np.ndarray | None:
    """The commonest grey among the edge's pixels, if there is enough of it."""
    neutral = edge[np.ptp(edge, axis=1) <= 24]
    if len(neutral) < 0.1 * len(edge) or not len(neutral):
        return None
    level = neutral[:, 1].astype(int)
    commonest = np.convolve(np.bincount(level, minlength=256), np.ones(5), "same").argmax()
    alike = neutral[abs(level - commonest) <= 2]
    return np.median(alike, axis=0).astype(np.uint8) if len(alike) >= 0.1 * len(edge) else None
