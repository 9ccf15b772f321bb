"""An angiogram's arteries and lesions, as the values, profiles and rows that users get."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tubemllm.biomarkers.arteries import Artery
from tubemllm.biomarkers.columns import OF_LESIONS, OVER_FRAMES, STENOSIS
from tubemllm.biomarkers.lesions import NO_LUMEN, SIGNIFICANT, Lesion
from tubemllm.biomarkers.readings import Missing, Readings, all_missing, as_row, columns_of
from tubemllm.biomarkers.stenosis import Occlusion, Profile, Stenosis
from tubemllm.domain import TRUNKS, XRAY

FEWEST_FRAMES = 3
NO_NAMES = Missing("no artery is named, as the model or the given mask does not allow it")
# The row's columns that come from a lesion's under another name.
RENAMED = {
    "max_stenosis_percent": "stenosis_percent",
    "lesion_length_px": "length_px",
    "stenosis_x_px": "x_px",
    "stenosis_y_px": "y_px",
    "stenosis_branch": "branch",
    "stenosis_artery": "artery",
}


@dataclass(frozen=True, eq=False)
class Findings:
    """What a search found. `lesions` come tightest first."""

    arteries: list[Artery]
    lesions: list[Lesion]
    unmeasured: Missing  # why there is no stenosis, should no artery have a reference
    has_names: bool
    tightest_place: Lesion | None = None  # what stands in if no lesion is graded
    is_chosen: bool = False  # whether points chose the artery
    by_frame: dict[Lesion, dict[int, float]] | None = None  # of a cine

    @property
    def graded(self) -> list[Lesion]:
        """The lesions that have a percentage or, failing those, the tightest place."""
        graded = [lesion for lesion in self.lesions if not lesion.ungraded]
        return graded or [*filter(None, [self.tightest_place])]

    def readings(self) -> Readings:
        occlusions = len(self.occlusions())
        readings = self._headline() | {"branches": len(self.arteries)}
        counts = {
            "lesions": len(self.lesions),
            "ungraded_lesions": sum(bool(lesion.ungraded) for lesion in self.lesions),
            "possible_occlusions": occlusions,
            "possible_main_occlusions": occlusions,
        }
        readings |= counts if self.arteries else dict.fromkeys(counts, self.unmeasured)
        readings["measured_share"] = _measured_share(self.arteries, self.unmeasured)
        absent = Missing("that artery was not profiled") if self.has_names else NO_NAMES
        for trunk in TRUNKS:
            named = [artery for artery in self.arteries if artery.name == trunk.name]
            readings[f"{trunk.name}_measured_share"] = _measured_share(named, absent)
        return readings

    def rows(self, pixel_mm: float | Missing | None) -> list[dict[str, Any]]:
        rows, columns = [], columns_of(OF_LESIONS, XRAY.name)
        for number, lesion in enumerate(self.lesions, 1):
            given = self._readings_of(lesion) | {"lesion": number, "reason": None}
            cells, causes = as_row(given, columns, pixel_mm)
            rows.append(cells | {"reason": "; ".join(dict.fromkeys(causes.values())) or None})
        return rows

    def profiles(self) -> list[Profile]:
        profiles = []
        for number, artery in enumerate(self.arteries, 1):
            own, lumen = artery.own, artery.lumen
            tightest = next((each for each in self.graded if each.artery is artery), None)
            profiles.append(
                Profile(
                    branch=number,
                    stenosis=_stenosis(tightest) if tightest else None,
                    points=lumen.centres[own],
                    distances=lumen.distances[own] - lumen.distances[own.start],
                    diameters=artery.diameters[own],
                    reference=artery.reference[own],
                    on_bridge=artery.in_gap[own],
                    artery=artery.name,
                )
            )
        return profiles

    def occlusions(self) -> list[Occlusion]:
        found = (self._readings_of(each) for each in self.lesions if each.ungraded == NO_LUMEN)
        return [Occlusion(r["x_px"], r["y_px"], r["length_px"], r["branch"]) for r in found]

    def _headline(self) -> Readings:
        graded = self.graded
        ungraded = [lesion for lesion in self.lesions if lesion.ungraded]
        # A mild figure must not stand for a chosen artery that may be closed.
        is_open = not (self.is_chosen and self.occlusions())
        if graded and (is_open or graded[0].percent >= SIGNIFICANT):
            readings = self._readings_of(graded[0])
            return {each.name: readings[RENAMED.get(each.name, each.name)] for each in STENOSIS}
        if ungraded:
            worst = max(ungraded, key=lambda lesion: lesion.ungraded == NO_LUMEN)
            x, y = worst.place
            why = f"the narrowing at ({x:.0f}, {y:.0f}) cannot be graded: {worst.ungraded}"
            return all_missing(STENOSIS, Missing(why))
        return all_missing(STENOSIS, self.unmeasured)

    def _readings_of(self, lesion: Lesion) -> dict[str, Any]:
        found = _stenosis(lesion)
        unnamed = Missing("it lies on no named trunk") if self.has_names else NO_NAMES
        graded: Readings = {
            "stenosis_percent": found.percent,
            "minimal_lumen_diameter_px": found.minimal_diameter,
            "reference_diameter_px": found.reference_diameter,
        } | self._over_frames(lesion)
        return {
            "artery": lesion.artery.name or unnamed,
            "branch": self.arteries.index(lesion.artery) + 1,
            "x_px": found.x,
            "y_px": found.y,
            "distance_px": found.distance,
            "length_px": lesion.length,
            "confidence": lesion.confidence,
        } | (dict.fromkeys(graded, Missing(lesion.ungraded)) if lesion.ungraded else graded)

    def _over_frames(self, lesion: Lesion) -> Readings:
        if self.by_frame is None:
            return all_missing(OVER_FRAMES, Missing("only one frame was measured"))
        if len(percents := self.by_frame.get(lesion, {})) < FEWEST_FRAMES:
            why = f"the artery is well filled and in sight in fewer than {FEWEST_FRAMES} frames"
            return all_missing(OVER_FRAMES, Missing(why))
        return {
            "median_stenosis_percent": float(np.median([*percents.values()])),
            "stenosis_spread_percent": float(np.std([*percents.values()], ddof=1)),
            "stenosis_frames": " ".join(map(str, percents)),
        }


def _stenosis(lesion: Lesion) -> Stenosis:
    artery, row = lesion.artery, lesion.tightest
    distances, diameter = artery.lumen.distances, artery.diameters[row]
    numbers = lesion.percent, diameter, max(artery.reference[row], diameter), *lesion.place
    return Stenosis(*map(float, (*numbers, distances[row] - distances[artery.own.start])))


def _measured_share(arteries: list[Artery], otherwise: Missing) -> float | Missing:
    if not arteries:
        return otherwise
    return float(np.isfinite(np.concatenate([a.diameters[a.own] for a in arteries])).mean())
