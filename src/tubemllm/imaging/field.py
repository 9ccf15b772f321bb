"""Finds the field of view: the part of an image that is not padding."""

from dataclasses import dataclass

import cv2
import numpy as np

from tubemllm.imaging.pixels import to_8_bits

THUMBNAIL = 384
SMALLEST_SHARE = 0.04  # of the frame; a smaller field is more likely a mistake
LEAST_RIM = 2  # grey levels; a fainter rim is left where the thumbnail has it


@dataclass(frozen=True)
class Field:
    """The part of an image that shows the patient."""

    outline: np.ndarray  # a convex polygon of (x, y), in the image's pixels
    box: tuple[slice, slice]
    aspect: float = 1  # a pixel's height over its width
    visible: np.ndarray | None = None  # what a display shutter leaves open of the whole image

    @property
    def shape(self) -> tuple[int, int]:
        """The box's height and width."""
        rows, columns = self.box
        return rows.stop - rows.start, columns.stop - columns.start

    def scaled_shape(self, long_side: int) -> tuple[int, int]:
        """Return the box's shape when it is scaled to `long_side`, with square pixels."""
        sides = self.shape[0] * self.aspect, self.shape[1]
        height, width = (max(1, round(side * long_side / max(sides))) for side in sides)
        return height, width

    def mask(self, shape: tuple[int, ...]) -> np.ndarray:
        """Draw the field within its box, at any size."""
        corner = self.box[1].start, self.box[0].start
        points = (self.outline - corner) * (np.divide(shape[:2], self.shape)[::-1]) - 0.5
        canvas = np.zeros(shape[:2], np.uint8)
        cv2.fillConvexPoly(canvas, np.round(points * 16).astype(np.int32), 1, shift=4)
        if self.visible is not None:
            opening, size = self.visible[self.box].view(np.uint8), canvas.shape[::-1]
            canvas &= cv2.resize(opening, size, interpolation=cv2.INTER_NEAREST_EXACT)
        return canvas.view(bool)


def find_field(image: np.ndarray, aspect: float = 1, visible: np.ndarray | None = None) -> Field:
    """Peel flat, colourless padding off an RGB image. When in doubt, the whole frame is kept."""
    image = to_8_bits(image)
    rows, columns = _within_margins(image)
    content = image[rows, columns]
    outline, corner = _outline(content), np.array([columns.start, rows.start])
    top, bottom, left, right = _box(content, outline) + np.repeat(corner[::-1], 2)
    box = slice(int(top), int(bottom)), slice(int(left), int(right))
    return Field(outline + corner, box, aspect, visible)


def _within_margins(image: np.ndarray) -> tuple[slice, slice]:
    """The frame without its outer rows and columns of one colour.

    This is exact, unlike the thumbnail, so a picture has the same field with any margins added.
    A shift of a single pixel would change a twentieth of the mask.
    """
    height, width = image.shape[:2]
    top, left, bottom, right = 0, 0, height, width
    while bottom - top > 1 and right - left > 1:
        if _is_flat(image[top, left:right]):
            top += 1
        elif _is_flat(image[bottom - 1, left:right]):
            bottom -= 1
        elif _is_flat(image[top:bottom, left]):
            left += 1
        elif _is_flat(image[top:bottom, right - 1]):
            right -= 1
        else:
            break
    content = image[top:bottom, left:right]
    short, long = sorted(content.shape[:2])
    sample = content[:: short // 32 + 1, :: short // 32 + 1, 1]
    # A drawing on a plain ground has no margins: the ground is part of it.
    is_drawing = np.bincount(sample.ravel()).max() > sample.size / 2 or long > 4 * short
    if is_drawing or short * long < SMALLEST_SHARE * height * width:
        return slice(0, height), slice(0, width)
    return slice(top, bottom), slice(left, right)


def _is_flat(line: np.ndarray) -> bool:
    return bool((line[::64] == line[0]).all() and (line == line[0]).all())


def _outline(image: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    # At the same places whatever the picture's size, so that a resized copy has the same field.
    scale = min(1, THUMBNAIL / max(height, width))
    small = cv2.medianBlur(image[np.ix_(_spread(height, scale), _spread(width, scale))], 5)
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
    return outline


def _box(image: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """Top, bottom, left and right. The thumbnail's are a few pixels off, and differ in a JPEG."""
    height, width = image.shape[:2]
    (left, top), (right, bottom) = np.round([outline.min(0), outline.max(0)]).astype(int)
    reach = 3 * max(height, width, THUMBNAIL) // THUMBNAIL
    is_whole_frame = cv2.contourArea(outline.astype(np.float32)) >= height * width
    if is_whole_frame or min(bottom - top, right - left) < 4 * reach:
        return np.array([top, bottom, left, right])
    rows, columns = image[:, left:right], image[top:bottom].swapaxes(0, 1)
    return np.array(
        [
            _rim(rows, top, reach),
            height - _rim(rows[::-1], height - bottom, reach),
            _rim(columns, left, reach),
            width - _rim(columns[::-1], width - right, reach),
        ]
    )


def _rim(lines: np.ndarray, near: int, reach: int) -> int:
    """The first line where brightness changes steeply. Whole lines average the noise away."""
    start = max(0, near - reach)
    grey = lines[start : near + reach].mean(axis=2)
    steps = np.abs(np.diff(grey.mean(axis=1), prepend=np.median(grey[0])))
    if start:
        steps[0] = 0
    if steps.sum() < LEAST_RIM:
        return near
    return start + int((steps >= steps.max() / 2).argmax())


def _spread(side: int, scale: float) -> np.ndarray:
    """Evenly spread positions along a side."""
    count = max(1, round(side * scale))
    return ((np.arange(count) + 0.5) * side / count).astype(int)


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
