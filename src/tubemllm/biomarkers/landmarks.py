"""The disc and the fovea, and what they tell: which eye it is, and where the camera pointed."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tubemllm.biomarkers.columns import DISC, FOVEA
from tubemllm.biomarkers.curves import unit
from tubemllm.biomarkers.disc import Disc
from tubemllm.biomarkers.graph import VesselGraph
from tubemllm.biomarkers.readings import Missing, Readings, all_missing

NO_DISC, NO_FOVEA = Missing("no optic disc was found"), Missing("no fovea was found")
NO_EYE = Missing("the side of the eye cannot be told")
# Log odds of a right eye: the most that each sign counts for, and the least that decides.
FOVEAS_SIDE, ARCADES_SIDE, MODELS_WORD, LEAST_ODDS = 6.0, 4.0, 2.0, 1.0
CLEAR_SWEEP, SWEEP_RADII = 0.25, (1.5, 3.5)
# In field diameters from the field's centre: for the nearer landmark, and for one that is alone.
NEAR_CENTRE, AT_CENTRE = 0.25, 0.15


def arcade_sweep(graph: VesselGraph, disc: Disc) -> float:
    """Return how far the wide vessels head and bend to the right as they leave the disc.

    They sweep towards the fovea, even where that is out of view. It is about 0.3 in a left eye.
    """
    outward, radii = unit(graph.points - (disc.x, disc.y)), disc.radii_to(graph.points)
    heading = graph.tangents[:, 0] * np.sign((graph.tangents * outward).sum(1))
    weights = graph.segment_radii[graph.runs.owner] ** 3
    weights *= (radii > SWEEP_RADII[0]) & (radii < SWEEP_RADII[1])
    return float((2 * heading - outward[:, 0]) @ weights / max(weights.sum(), 1))


@dataclass(frozen=True)
class Landmarks:
    """Places and directions are complex numbers, x + iy."""

    disc: Disc | None
    fovea: complex | None
    right_eye: float | None = None  # the model's probability
    no_disc: Missing = NO_DISC
    no_fovea: Missing = NO_FOVEA
    sweep: float = 0  # as `arcade_sweep` gives it

    @cached_property
    def _axis(self) -> complex:
        if self.disc is None or self.fovea is None:
            return 0j
        return self.fovea - complex(self.disc.x, self.disc.y)

    @property
    def distance(self) -> float:
        """From the disc to the fovea, or 0 without either."""
        return abs(self._axis)

    @property
    def no_distance(self) -> Missing:
        return self.no_fovea if self.disc else self.no_disc

    @cached_property
    def eye(self) -> str:
        """In an upright photograph, a right eye's fovea is left of its disc. Empty if unknown."""
        odds = 0.0
        if self.right_eye is not None:
            odds = math.log((self.right_eye + 1e-9) / (1 - self.right_eye + 1e-9))
            odds = max(-MODELS_WORD, min(odds / 2, MODELS_WORD))  # it is often too sure
        odds -= ARCADES_SIDE * max(-1, min(self.sweep / CLEAR_SWEEP, 1))
        if abs(self._axis.real) > abs(self._axis.imag):
            odds -= math.copysign(FOVEAS_SIDE, self._axis.real)
        return "" if abs(odds) < LEAST_ODDS else "right" if odds > 0 else "left"

    @property
    def temporal(self) -> complex:
        """Towards the fovea or, without one, level towards its side. 0 if that is unknown."""
        if self.distance:
            return self._axis / self.distance
        return complex({"left": 1, "right": -1, "": 0}[self.eye])

    @property
    def superior(self) -> complex:
        return self.temporal * (-1j if self.temporal.real > 0 else 1j)

    def readings(self, centre: complex, extent: float) -> Readings:
        """Return the landmarks' columns, in a field of this centre and diameter."""
        found = all_missing(DISC, self.no_disc) | all_missing(FOVEA, self.no_fovea)
        offsets = {}
        if disc := self.disc:
            found |= {"disc_x_px": disc.x, "disc_y_px": disc.y, "disc_radius_px": disc.radius}
            offsets["disc"] = abs(complex(disc.x, disc.y) - centre) / extent
        if self.fovea is not None:
            found |= {"fovea_x_px": self.fovea.real, "fovea_y_px": self.fovea.imag}
            offsets["macula"] = abs(self.fovea - centre) / extent
        centred_on: str | Missing = "periphery" if self.distance else self.no_distance
        if min(offsets.values(), default=1) < (NEAR_CENTRE if self.distance else AT_CENTRE):
            centred_on = min(offsets, key=offsets.__getitem__)
        return found | {
            "disc_fovea_distance_px": self.distance or self.no_distance,
            "centred_on": centred_on,
            "detected_eye": self.eye or NO_EYE,
        }
