"""Fitting a circle to the optic disc."""

from dataclasses import dataclass

import cv2
import numpy as np

from tubemllm.biomarkers.curves import norm

RIM = 0.05  # of the disc's radius: an outline this near to the field's edge was cut by it


@dataclass(frozen=True)
class Disc:
    """The optic disc as a circle: its centre `x`, `y` and its `radius`, in pixels."""

    x: float
    y: float
    radius: float

    def radii_to(self, points: np.ndarray) -> np.ndarray:
        """Return the distance of (x, y) points from the centre, in disc radii."""
        return norm(points - (self.x, self.y)) / self.radius


def find_disc(mask: np.ndarray, field: np.ndarray) -> Disc | None:
    """Fit a circle to the largest piece: by its area, or by its outline if the field cuts it."""
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not outlines:
        return None
    outline = max(outlines, key=cv2.contourArea)
    moments = cv2.moments(outline)
    if moments["m00"] < 9:
        return None
    # An outline runs through the outermost pixels' centres, half a pixel inside the edge.
    radius = float(np.sqrt(moments["m00"] / np.pi)) + 0.5
    whole = Disc(moments["m10"] / moments["m00"], moments["m01"] / moments["m00"], radius)

    points = outline[:, 0].astype(float)
    stretch = 1 + RIM + 2 / radius
    beyond = np.round((points - (whole.x, whole.y)) * stretch + (whole.x, whole.y)).astype(int)
    framed = beyond.clip(0, np.subtract(field.shape[::-1], 1))
    is_free = (beyond == framed).all(1) & field[framed[:, 1], framed[:, 0]]
    if not 0.4 < is_free.mean() < 0.9:
        return whole
    points = points[is_free]
    terms = np.column_stack([2 * points, np.ones(len(points))])
    x, y, rest = np.linalg.lstsq(terms, (points**2).sum(1))[0].tolist()
    fitted = (rest + x**2 + y**2) ** 0.5 + 0.5
    return Disc(x, y, fitted) if radius < fitted < 2 * radius else whole
