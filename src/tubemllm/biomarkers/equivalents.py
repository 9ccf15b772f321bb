"""What is read on circles around the disc: Knudtson's equivalents, and the temporal angle."""

from collections.abc import Iterable

import numpy as np

from tubemllm.biomarkers.columns import KINDS, ZONES
from tubemllm.biomarkers.curves import Runs
from tubemllm.biomarkers.disc import Disc
from tubemllm.biomarkers.graph import typical_width
from tubemllm.biomarkers.landmarks import NO_EYE, Landmarks
from tubemllm.biomarkers.readings import Missing, Reading, Readings
from tubemllm.biomarkers.retinal_trees import Trees

KNUDTSON = {"artery": ("crae", 0.88), "vein": ("crve", 0.95)}  # the column and the coefficient
WIDEST, FEWEST = 6, 3
CIRCLES = np.linspace(*ZONES["zone_b_"], 11)[1:-1]  # in disc radii
ARCADE_CIRCLES = np.linspace(0.6, 0.9, 11)  # in disc–fovea distances
BAND = (1.5, 4)  # disc radii: the stretch that gives a vessel its width, as zone B alone is short
DOMINANCE = 3  # the power of its width by which a vessel counts towards its arcade
FADING = np.radians(35)  # and it counts less and less over this angle before the widest
WIDEST_ARCADE = np.radians(100)  # from the fovea


def knudtson(widths: Iterable[float], coefficient: float) -> float:
    """Merge the widest with the narrowest of the six widest, until one trunk is left."""
    left = sorted(widths)[-WIDEST:]
    while len(left) > 1:
        pairs = len(left) // 2
        trunks = [coefficient * abs(complex(left[i], left[-1 - i])) for i in range(pairs)]
        left = sorted([*trunks, *left[pairs:-pairs]])
    return float(left[0])


class _Ring:
    """The stretches of one kind's vessels within a ring around the disc."""

    def __init__(self, trees: Trees, kind: str, disc: Disc, inner: float, outer: float) -> None:
        graph = trees.graph
        self.offsets = (graph.points[trees.rows] - (disc.x, disc.y)) @ (1, 1j)
        is_inside = (abs(self.offsets) >= inner) & (abs(self.offsets) <= outer)
        is_inside &= (trees.kinds == kind)[graph.runs.owner[trees.rows]]
        chosen, self.stretches = Runs.within(is_inside, trees.vessels.owner)
        self.rows, self.offsets = trees.rows[chosen], self.offsets[chosen]
        self.widths = typical_width(graph.widths[self.rows], self.stretches)
        self._span = -self.stretches.max(-abs(self.offsets)), self.stretches.max(abs(self.offsets))

    def met_by(self, radius: float) -> np.ndarray:
        """Return the stretches that cross a circle, from the narrowest to the widest."""
        nearest, furthest = self._span
        met = np.flatnonzero((nearest <= radius) & (radius < furthest) & np.isfinite(self.widths))
        return met[np.argsort(self.widths[met])]


def measure_equivalents(trees: Trees, landmarks: Landmarks) -> tuple[Readings, list[np.ndarray]]:
    """Return CRAE, CRVE and AVR, and the points of each stretch of vessel that went into them.

    A circle meets each vessel once: a trunk or its branches, never both.
    """
    disc, readings, used = landmarks.disc, Readings(), []
    assert disc
    for kind, (name, coefficient) in KNUDTSON.items():
        ring = _Ring(trees, kind, disc, *np.multiply(BAND, disc.radius))
        circles = [ring.met_by(radius) for radius in CIRCLES * disc.radius]
        count = min(WIDEST, int(np.median([len(met) for met in circles])))
        readings[f"{name}_vessels"] = count
        readings[f"{name}_px"] = Missing(f"fewer than {FEWEST} {KINDS[kind]} cross zone B")
        if count >= FEWEST:
            widest = [met[-WIDEST:] for met in circles if len(met) >= count]
            readings[f"{name}_px"] = _middle(
                [knudtson(ring.widths[w], coefficient) for w in widest]
            )
            used += [ring.rows[ring.stretches.rows(each)] for each in np.unique(np.hstack(widest))]
        readings[f"temporal_{name}_px"] = _temporal(ring, circles, landmarks, kind)
    crae, crve = readings["crae_px"], readings["crve_px"]
    if isinstance(crae, float) and isinstance(crve, float):
        return readings | {"avr": crae / crve}, used
    return readings | {"avr": crae if isinstance(crae, Missing) else crve}, used


def _temporal(ring: _Ring, circles: list[np.ndarray], landmarks: Landmarks, kind: str) -> Reading:
    """Merge the widest vessel above the disc–fovea line with the widest below it."""
    if not landmarks.temporal:
        return NO_EYE
    bearings = np.angle(ring.offsets[ring.stretches.middle] / landmarks.temporal)
    pairs = [[s[-1] for s in sides] for met in circles if (sides := _arcades(met, bearings[met]))]
    if len(pairs) < len(circles) / 2:
        return Missing(f"the two temporal {KINDS[kind]} were not found")
    return _middle([knudtson(ring.widths[pair], KNUDTSON[kind][1]) for pair in pairs])


def measure_temporal_angles(trees: Trees, landmarks: Landmarks) -> Readings:
    """Return the angle at the disc's centre between each kind's two arcades, and their mean."""
    assert landmarks.disc
    radii, readings = ARCADE_CIRCLES * landmarks.distance, Readings()
    for kind, plural in KINDS.items():
        ring, angles = _Ring(trees, kind, landmarks.disc, 0.9 * radii[0], 1.1 * radii[-1]), []
        for radius in radii:
            order = np.lexsort((abs(abs(ring.offsets) - radius), ring.stretches.owner))
            bearings = np.angle(ring.offsets[order[ring.stretches.first]] / landmarks.temporal)
            met = ring.met_by(radius)
            weights = ring.widths**DOMINANCE * ((WIDEST_ARCADE - abs(bearings)) / FADING).clip(0, 1)
            if sides := _arcades(met, bearings[met]):
                # Two vessels of nearly one width share the say, so that noise cannot pick one.
                above, below = (np.average(bearings[s], weights=weights[s]) for s in sides)
                angles.append(np.degrees(above - below))
        readings[f"{kind}_temporal_angle_deg"] = (
            _middle(angles)
            if len(angles) > len(radii) / 2
            else Missing(f"the two temporal {plural} were not found")
        )
    known = [angle for angle in readings.values() if isinstance(angle, float)]
    missing = [angle for angle in readings.values() if isinstance(angle, Missing)]
    return readings | {"temporal_angle_deg": missing[0] if missing else sum(known) / len(known)}


def _arcades(met: np.ndarray, bearings: np.ndarray) -> list[np.ndarray]:
    """Return the temporal vessels on each side of the fovea, or none if a side has none."""
    sides = [met[(side * bearings > 0) & (abs(bearings) < WIDEST_ARCADE)] for side in (1, -1)]
    return sides if all(map(len, sides)) else []


def _middle(values: list[float]) -> float:
    """Return the mean without the lowest and the highest quarter."""
    cut = len(values) // 4
    return float(np.mean(sorted(values)[cut : len(values) - cut]))
