"""Which narrowings are lesions: the model says where one is, and the image how tight."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tubemllm.biomarkers.arteries import LEAST_DIP, Artery
from tubemllm.biomarkers.curves import norm
from tubemllm.biomarkers.stenosis import stretches_of

DIP_EDGE, LEAST_LESION = 0.1, 0.2  # shares of the reference that are lost
LEAST_AT_JOINT = 0.25  # where another vessel's edges can mislead a wall
MARK_EDGE = 0.25  # the model's probability at the ends of what it marks
LEAST_LOSS = 1.7  # pixels; a mask's width flickers by one, and a thin tube's fit by more
STANDS_OUT = 4  # standard deviations of an artery's diameters around their reference
SCATTERS, SMOOTH = (0.01, 0.1), 0.018  # that deviation's bounds, as shares of the reference
# The model's odds of a lesion hold at the first narrowing, and double in steps up to the second.
NEUTRAL_NARROWING, PLAIN_NARROWING, DOUBLING = 0.4, 0.55, 0.15
FULL_SIZE = 2  # times the thinnest graded artery; the odds follow an artery's size
LISTED, POSSIBLE = 0.5, 0.2  # confidences
NOTABLE, SIGNIFICANT = 30, 50  # percent
STEP, STEP_REACH = 0.6, 3  # a fall to this share of the level, within so many diameters

NO_LUMEN = "no lumen shows there, so the artery may be occluded"
NO_WALLS = "another vessel or the picture's edge hides its walls there"
NO_SHOULDER = "the artery narrows there, but is not seen to widen again"
NO_REFERENCE = "too little healthy artery shows on both sides of it"


@dataclass(frozen=True, eq=False)
class Lesion:
    """A stretch of an artery, with the index of its tightest point."""

    artery: Artery = field(repr=False)
    rows: np.ndarray = field(repr=False)
    tightest: int
    confidence: float
    ungraded: str = ""  # why it has no percentage, if it has none

    @property
    def place(self) -> np.ndarray:
        return self.artery.lumen.centres[self.tightest]

    @property
    def percent(self) -> float:
        return np.nan if self.ungraded else max(0, 100 * self.artery.narrowing[self.tightest])

    @property
    def length(self) -> float:
        distances = self.artery.lumen.distances
        return float(np.ptp(distances[self.rows]) + distances[-1] / (len(distances) - 1))


def candidates(artery: Artery, marks: np.ndarray | None, thinnest: float) -> list[Lesion]:
    """List an artery's dips, marked stretches and tightest place, unless it is under `thinnest`.

    `marks` is the model's probability of a lesion at each point. Without it, a dip is believed as
    far as it stands out from the rest of the artery.
    """
    narrowing = np.nan_to_num(artery.narrowing).clip(0)
    found, scatter = [], float(np.clip(artery.scatter, *SCATTERS))
    for row in _places(artery, marks, thinnest):
        depth, reference, around = narrowing[row], artery.reference[row], _around(artery, row)
        if reference < thinnest or artery.is_blank[around].any():
            continue
        is_dip = depth >= LEAST_LESION and depth * reference >= LEAST_LOSS
        # Against the model's word, only a dip in an artery as smooth as a drawn one counts.
        clearness = depth / scatter / STANDS_OUT if marks is None else SMOOTH / scatter
        confidence = _probability(clearness**6) if is_dip else 0.0
        if marks is not None:
            mark = float(marks[row].clip(0, 0.99))
            doublings = (min(depth, PLAIN_NARROWING) - NEUTRAL_NARROWING) / DOUBLING
            size = np.clip(np.nan_to_num(reference / (FULL_SIZE * thinnest), nan=1), 0, 1.3)
            confidence = max(confidence, _probability(mark / (1 - mark) * 2**doublings * size))
        if np.isnan(artery.narrowing[row]):
            found.append(Lesion(artery, np.array([row]), row, confidence, NO_REFERENCE))
        else:
            found.append(Lesion(artery, dip_around(artery, row), row, confidence))
    return found


def _places(artery: Artery, marks: np.ndarray | None, thinnest: float) -> list[int]:
    from scipy.ndimage import maximum_filter

    # A dip that straddles an end is graded where it is tightest within.
    narrowing = np.where(artery.is_own, np.nan_to_num(artery.narrowing, nan=-1), -1)
    span = int(2 * artery.per_diameter) | 1
    is_clear = ~maximum_filter(artery.lumen.is_joint, span // 2 + 1)
    is_dip = narrowing >= np.where(is_clear, LEAST_DIP, LEAST_AT_JOINT)
    places = np.flatnonzero(is_dip & (narrowing == maximum_filter(narrowing, span))).tolist()
    for is_allowed in (is_clear, True):
        if len(
            rows := np.flatnonzero(is_allowed & (narrowing > -1) & (artery.reference >= thinnest))
        ):
            places.append(rows[narrowing[rows].argmax()])
            break
    for rows in [] if marks is None else stretches_of((marks > MARK_EDGE) & artery.is_own):
        if not np.isin(places, rows).any():
            row = rows[narrowing[rows].argmax()]
            places.append(row if narrowing[row] > -1 else rows[len(rows) // 2])
    return [*dict.fromkeys(places)]


def dip_around(artery: Artery, row: int) -> np.ndarray:
    """Return the points from where the artery starts to narrow to where it has recovered."""
    edge = min(DIP_EDGE, artery.narrowing[row] / 3)
    dips = stretches_of(artery.narrowing >= edge)
    return next((rows for rows in dips if rows[0] <= row <= rows[-1]), np.array([row]))


def blanks(artery: Artery, thinnest: float) -> list[Lesion]:
    """List the stretches without a lumen between an artery's parts of `thinnest` or more."""
    found, reach = [], int(STEP_REACH * artery.per_diameter) + 3
    for rows in stretches_of(artery.is_blank & artery.is_own):
        sides = artery.diameters[: rows[0]][-reach:], artery.diameters[rows[-1] :][:reach]
        if all(np.fmax.reduce(side, initial=-1) >= thinnest for side in sides):
            found.append(Lesion(artery, rows, int(np.median(rows)), LISTED, NO_LUMEN))
    return found


def hidden(artery: Artery) -> list[Lesion]:
    """List the stretches whose walls do not show, in which a narrowing could lie unseen."""
    is_hidden = artery.is_own & ~artery.lumen.is_measured & ~artery.is_blank
    return [Lesion(artery, r, int(np.median(r)), 0, NO_WALLS) for r in stretches_of(is_hidden)]


def steps(artery: Artery) -> list[Lesion]:
    """List the steep falls in diameter that are no dip, and so have no reference."""
    from scipy.ndimage import maximum_filter, median_filter

    diameters = np.where(artery.is_own, np.nan_to_num(artery.diameters), 0)
    level = median_filter(diameters, int(2 * artery.per_diameter) | 1)
    level = maximum_filter(level, int(2 * STEP_REACH * artery.per_diameter) | 1)
    found = []
    for rows in stretches_of(artery.is_own & (artery.diameters < STEP * level)):
        row = int(rows[(diameters[rows] / level[rows]).argmin()])
        if not artery.narrowing[row] > (1 - diameters[row] / level[row]) / 2:
            found.append(Lesion(artery, rows, row, LISTED, NO_SHOULDER))
    return found


def believed(found: Sequence[Lesion], least: float = LISTED) -> list[Lesion]:
    """Keep the likely lesions, each place once, with the tightest first and the ungraded last."""
    kept: list[Lesion] = []
    for lesion in sorted(found, key=lambda each: 1 if each.ungraded else -each.percent):
        if lesion.confidence >= least and not any(_is_same(lesion, other) for other in kept):
            kept.append(lesion)
    return kept


def best_guess(found: Sequence[Lesion], is_judged: bool) -> Lesion | None:
    """Choose the narrowing that stands for a picture in which none is a likely lesion.

    If a model has judged them, it is the likeliest or, with none possible, the tightest on a trunk.
    A significant one that the model does not see at all is taken for an artefact.
    """
    graded = [lesion for lesion in found if not lesion.ungraded]
    if is_judged:
        dips = [each for each in graded if each.percent >= 100 * LEAST_LESION]
        if possible := [each for each in dips if each.confidence >= POSSIBLE]:
            return max(possible, key=lambda each: each.confidence)
        graded = [each for each in graded if each.artery.name and each.percent < SIGNIFICANT]
    return max(graded, key=lambda each: each.percent, default=None)


def _is_same(lesion: Lesion, other: Lesion) -> bool:
    """Tell whether a lesion is part of a tighter one, or the same seen from another artery."""
    if lesion.ungraded == NO_LUMEN and other.ungraded != NO_LUMEN:
        return False
    if lesion.artery is other.artery and not (lesion.ungraded or other.ungraded):
        first, last = sorted((lesion.tightest, other.tightest))
        return not (100 * lesion.artery.narrowing[first:last] < lesion.percent / 2).any()
    nearest = norm(other.artery.lumen.centres[other.rows] - lesion.place).min()
    return bool(nearest < other.artery.calibre)


def _around(artery: Artery, row: int) -> slice:
    reach = int(artery.per_diameter / 2) + 3
    return slice(max(0, row - reach), row + reach + 1)


def _probability(odds: float) -> float:
    return float(odds / (1 + odds))
