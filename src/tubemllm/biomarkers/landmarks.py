"""The disc and the fovea, and what they tell: which eye it is, and where the camera pointed."""

import math
from dataclasses import dataclass
from functools import cached_property

from tubemllm.biomarkers.columns import DISC, FOVEA
from tubemllm.biomarkers.disc import Disc
from tubemllm.biomarkers.readings import Missing, Readings, all_missing

NO_DISC, NO_FOVEA = Missing("no optic disc was found"), Missing("no fovea was found")
NO_EYE = Missing("the side of the eye cannot be told")
# Log odds of a right eye: the most that the model's word counts for, and the fovea's side.
MODELS_WORD, FOVEAS_SIDE, LEAST_ODDS = 4.0, 6.0, 0.4
# In field diameters from the field's centre: for the nearer landmark, and for one that is alone.
NEAR_CENTRE, AT_CENTRE = 0.25, 0.15


@dataclass(frozen=True)
class Landmarks:
    """Places and directions are complex numbers, x + iy."""

    disc: Disc | None
    fovea: complex | None
    right_eye: float | None = None  # the model's probability
    no_disc: Missing = NO_DISC
    no_fovea: Missing = NO_FOVEA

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
            odds = max(-MODELS_WORD, min(odds, MODELS_WORD))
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
