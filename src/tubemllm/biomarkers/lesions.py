"""Which narrowings are lesions: the model says where one is, and the image how tight."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tubemllm.biomarkers.arteries import Artery
from tubemllm.biomarkers.curves import norm
from tubemllm.biomarkers.stenosis import stretches_of

DIP_EDGE, LEAST_LESION = 0.1, 0.2  # shares of the reference that are lost
MARK_EDGE = 0.25  # the model's probability at the ends of what it marks
LEAST_LOSS = 1.7  # pixels; a mask's width flickers by one, and a thin tube's fit by more
# A dip's depth, in standard deviations of its artery's diameters around their reference.
STANDS_OUT, UNMISTAKABLE = 4, 15
SCATTERS = 0.017, 0.1  # that deviation's bounds, as shares of the reference
# The model's odds of a lesion double for each 10 points of narrowing between these.
NEUTRAL_NARROWING, PLAIN_NARROWING, DOUBLING = 0.4, 0.5, 0.1
LISTED, LISTED_FIRST = 0.5, 0.1  # confidences; the likeliest lesion of a picture needs less
STEP, STEP_REACH = 0.6, 3  # a fall to this share of the level, within so many diameters

NO_LUMEN = "no lumen shows there, so the artery may be occluded"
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
    """List an artery's dips and marked stretches, in which the reference is at least `thinnest`.

    `marks` is the model's probability of a lesion at each point. Without it, a dip is believed as
    far as it stands out from the rest of the artery.
    """
    narrowing, found = np.nan_to_num(artery.narrowing), []
    is_candidate = narrowing > DIP_EDGE
    if marks is not None:
        is_candidate |= marks > MARK_EDGE
    scatter = _scatter(artery)
    for rows in stretches_of(is_candidate & artery.is_own):
        if marks is not None and marks[rows].max() > MARK_EDGE:
            marked = rows[marks[rows] > MARK_EDGE]
            rows = rows[(rows >= marked[0] - artery.per_diameter / 2)]
            rows = rows[(rows <= marked[-1] + artery.per_diameter / 2)]
        row = int(rows[np.nan_to_num(artery.narrowing[rows], nan=-np.inf).argmax()])
        depth, reference = narrowing[row], artery.reference[row]
        if reference < thinnest or artery.is_blank[_around(artery, row)].any():
            continue
        is_dip = depth >= LEAST_LESION and depth * reference >= LEAST_LOSS
        needed = STANDS_OUT if marks is None else UNMISTAKABLE
        confidence = _probability((depth / scatter / needed) ** 6) if is_dip else 0.0
        if marks is not None:
            mark = float(marks[rows].max().clip(0, 0.99))
            odds = (
                mark
                / (1 - mark)
                * 2 ** ((min(depth, PLAIN_NARROWING) - NEUTRAL_NARROWING) / DOUBLING)
            )
            confidence = max(confidence, _probability(odds))
        if np.isnan(artery.narrowing[row]):
            found.append(Lesion(artery, rows, int(np.median(rows)), confidence, NO_REFERENCE))
        else:
            found.append(Lesion(artery, dip_around(artery, row), row, confidence))
    return found


def all_dips(artery: Artery) -> list[Lesion]:
    """List every dip of a chosen artery. Those that hardly stand out are listed as doubtful."""
    found = candidates(artery, None, 0)
    return [
        replace(each, confidence=max(LISTED, each.confidence)) for each in found if each.confidence
    ]


def tightest_place(artery: Artery) -> Lesion | None:
    """Find an artery's tightest place, be it a lesion or not. None if no place can be graded."""
    narrowing = np.where(artery.is_own, artery.narrowing, np.nan)
    if np.isnan(narrowing).all():
        return None
    row = int(np.nanargmax(narrowing))
    return Lesion(artery, dip_around(artery, row), row, 0)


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


def believed(lesions: Sequence[Lesion], is_judged: bool) -> list[Lesion]:
    """Keep the likely lesions, each place once, with the tightest first and the ungraded last.

    If a model has judged them, the likeliest is kept even if it is doubtful.
    """
    likely = [lesion for lesion in lesions if lesion.confidence >= LISTED]
    graded = [lesion for lesion in lesions if lesion.percent >= 100 * LEAST_LESION]
    if is_judged and graded:
        likeliest = max(graded, key=lambda lesion: lesion.confidence)
        likely += [likeliest] * (LISTED_FIRST <= likeliest.confidence < LISTED)
    kept: list[Lesion] = []
    for lesion in sorted(likely, key=lambda each: 1 if each.ungraded else -each.percent):
        if not any(_is_same(lesion, other) for other in kept):
            kept.append(lesion)
    return kept


def _is_same(lesion: Lesion, other: Lesion) -> bool:
    """Tell whether a lesion lies within a diameter of a tighter one, as where two arteries meet."""
    if lesion.ungraded == NO_LUMEN and other.ungraded != NO_LUMEN:
        return False
    nearest = norm(other.artery.lumen.centres[other.rows] - lesion.place).min()
    return bool(nearest < other.artery.calibre)


def _around(artery: Artery, row: int) -> slice:
    reach = int(artery.per_diameter / 2) + 3
    return slice(max(0, row - reach), row + reach + 1)


def _scatter(artery: Artery) -> float:
    """Estimate how far healthy diameters stray from the reference, as a share of it."""
    known = np.abs(artery.narrowing[np.isfinite(artery.narrowing)])
    return float(np.clip(np.median(known) / 0.6745 if len(known) else 0, *SCATTERS))


def _probability(odds: float) -> float:
    return float(odds / (1 + odds))
