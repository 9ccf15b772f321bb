"""Regions of the retina, and how densely vessels cover them."""

from dataclasses import dataclass

import cv2
import numpy as np

from tubemllm.biomarkers.columns import ETDRS_RINGS, ETDRS_SECTORS, ZONES
from tubemllm.biomarkers.curves import ratio
from tubemllm.biomarkers.landmarks import Landmarks
from tubemllm.imaging.resize import resize

CELLS_ACROSS = 200  # the field, at least
DISC_FOVEA_MM = 4.76  # in an average eye; it sets the size of the ETDRS grid
RINGS, RAYS = 12, 90  # of the points that tell how much of a region is in view


@dataclass(frozen=True)
class Region:
    """A ring, or a sector of it. Places and directions are complex numbers, x + iy."""

    centre: complex
    inner: float
    outer: float
    towards: complex = 1
    half_angle: float = np.pi

    def holds(self, places: np.ndarray) -> np.ndarray:
        offsets = (places - self.centre) * self.towards.conjugate()
        distances = abs(offsets)
        inside = (distances >= self.inner) & (distances <= self.outer)
        if self.half_angle < np.pi:
            inside &= offsets.real >= distances * float(np.cos(self.half_angle))
        return inside

    def in_view(self, field: np.ndarray) -> float:
        """Return the share of its area that lies in the field."""
        rings, rays = ((np.arange(count) + 0.5) / count for count in (RINGS, RAYS))
        radii = np.sqrt(self.inner**2 + rings * (self.outer**2 - self.inner**2))
        turns = np.exp(1j * self.half_angle * (2 * rays - 1))
        places = np.round(self.centre + self.towards * np.outer(radii, turns))
        x, y = places.real.astype(int), places.imag.astype(int)
        is_framed = (x >= 0) & (x < field.shape[1]) & (y >= 0) & (y < field.shape[0])
        return float(field[y[is_framed], x[is_framed]].sum() / places.size)


def zones(landmarks: Landmarks) -> dict[str, Region]:
    """Return the rings around the disc, by their columns' prefix."""
    if not (disc := landmarks.disc):
        return {}
    centre, radius = complex(disc.x, disc.y), disc.radius
    return {name: Region(centre, a * radius, b * radius) for name, (a, b) in ZONES.items()}


def halves(landmarks: Landmarks) -> dict[str, Region]:
    """Return the two sides of the line from the disc through the fovea."""
    if not (landmarks.disc and landmarks.temporal):
        return {}
    centre, up = complex(landmarks.disc.x, landmarks.disc.y), landmarks.superior
    sides = {"superior_": up, "inferior_": -up}
    return {name: Region(centre, 0, np.inf, side, np.pi / 2) for name, side in sides.items()}


def etdrs(landmarks: Landmarks) -> dict[str, Region]:
    """Return the grid's centre, its two rings, and their quarters."""
    if not landmarks.distance or landmarks.fovea is None:
        return {}
    scale, regions = landmarks.distance / DISC_FOVEA_MM / 2, {}
    up, out = landmarks.superior, landmarks.temporal
    for name, (inner, outer) in ETDRS_RINGS.items():
        ring = landmarks.fovea, inner * scale, outer * scale
        regions[name] = Region(*ring)
        for sector, side in zip(ETDRS_SECTORS, (up, -up, out, -out), strict=True) if inner else ():
            regions[name + sector] = Region(*ring, side, np.pi / 4)
    return regions


class Cover:
    """The field in coarse cells, with each mask's share of them and its distance from them."""

    def __init__(
        self,
        field: np.ndarray,
        masks: dict[str, np.ndarray],
        centrelines: dict[str, np.ndarray],
        extent: float,
    ) -> None:
        side = max(1, min(int(extent / CELLS_ACROSS), *field.shape))
        shape = field.shape[0] // side, field.shape[1] // side

        def reduced(mask: np.ndarray) -> np.ndarray:
            whole = mask[: shape[0] * side, : shape[1] * side]
            return resize(whole * np.uint8(255), shape).astype(np.float32)

        def distances(points: np.ndarray) -> np.ndarray:
            is_free = np.ones(shape, np.uint8)
            x, y = ((points + 0.5) // side).astype(int).clip(0, np.subtract(shape[::-1], 1)).T
            is_free[y, x] = 0
            return cv2.distanceTransform(is_free, cv2.DIST_L2, 5) * side

        in_field = reduced(field)
        y, x = cells = np.nonzero(in_field)
        self.places = ((x + 1j * y + 0.5 + 0.5j) * side - 0.5 - 0.5j).astype(np.complex64)
        self._areas = in_field[cells]
        self._covered = {part: reduced(mask)[cells] for part, mask in masks.items()}
        self._gaps = {
            part: distances(line)[cells] * self._areas for part, line in centrelines.items()
        }

    def density(self, part: str, inside: np.ndarray) -> float:
        return float(ratio(self._covered[part] @ inside, self._areas @ inside))

    def gap(self, part: str, inside: np.ndarray) -> float:
        """Return the mean distance to the nearest centreline, in pixels."""
        return float(ratio(self._gaps[part] @ inside, self._areas @ inside))
