"""An artery's diameter profile, its healthy reference line, and its narrowings."""

from dataclasses import dataclass, field

import numpy as np

from tubemllm.biomarkers.curves import Runs

# Lengths along a vessel are in its own diameters.
LEVEL_WINDOW = 3  # a bulge shorter than half of this does not raise the reference
LONGEST_LESION = 10
SHORTEST_SHOULDER = 0.75  # of healthy vessel, on each side of a narrowing
LESION_DEPTH, LESION_EDGE = 0.85, 0.95  # of the level around it
STEEPEST_TAPER = 1.15  # the most that a reference exceeds the narrower shoulder


@dataclass(frozen=True)
class Stenosis:
    """The tightest narrowing of a profile. Lengths are in pixels.

    Attributes
    ----------
    percent : float
        100 × (1 − minimal_diameter ÷ reference_diameter).
    minimal_diameter, reference_diameter : float
        The lumen there, and what a healthy vessel would have.
    x, y, distance : float
        Its place in the image, and along its profile.
    """

    percent: float
    minimal_diameter: float
    reference_diameter: float
    x: float
    y: float
    distance: float


@dataclass(frozen=True, eq=False)
class Profile:
    """The diameters along one vessel, in pixels.

    Attributes
    ----------
    branch : int
        Its number, from 1. The named arteries come first, and the others from the largest.
    stenosis : Stenosis or None
        Its tightest lesion, if it has any. In a picture without one, the tightest place.
    points : (N, 2) ndarray
        The centreline's (x, y).
    distances, diameters, reference : (N,) ndarray
        The way along it; the diameter, NaN where no wall shows; and the healthy diameter, NaN
        beyond the healthy ends.
    on_bridge : (N,) ndarray of bool
        Where it crosses a gap in what the model drew.
    artery : str or None
        "left_main", "lad", "lcx" or "rca", if it is the trunk of one.
    """

    branch: int
    stenosis: Stenosis | None
    points: np.ndarray = field(repr=False)
    distances: np.ndarray = field(repr=False)
    diameters: np.ndarray = field(repr=False)
    reference: np.ndarray = field(repr=False)
    on_bridge: np.ndarray = field(repr=False)
    artery: str | None = None


@dataclass(frozen=True)
class Occlusion:
    """A possible occlusion: a stretch of a main artery in which no lumen shows.

    Attributes
    ----------
    x, y, length : float
        Its middle and its length, in pixels.
    branch : int or None
        The profile that it lies on.
    """

    x: float
    y: float
    length: float
    branch: int | None


def reference_line(distances: np.ndarray, diameters: np.ndarray) -> np.ndarray:
    """Return the healthy diameter at each point that has healthy vessel on both sides, or NaN.

    A lesion is a dip that the vessel recovers from. A taper, or a step down at a fork, is none.
    """
    from scipy.ndimage import grey_closing, label, maximum_filter, median_filter

    is_known = np.isfinite(diameters)
    if is_known.sum() < 3:
        return np.full(len(distances), np.nan)
    places, widths = distances[is_known], diameters[is_known]
    per_diameter = points_per_diameter(distances, diameters)
    window = int(min(LEVEL_WINDOW * per_diameter, len(widths) / 3)) | 1
    span = int(LONGEST_LESION * per_diameter) | 1
    level = np.pad(median_filter(widths, window), span, "edge")
    level = grey_closing(level, span)[span:-span]
    ceiling = np.interp(distances, places, STEEPEST_TAPER * level)
    dips, _ = label(widths < LESION_EDGE * level)
    is_lesion = np.isin(dips, dips[widths < LESION_DEPTH * level])
    shoulder = int(SHORTEST_SHOULDER * per_diameter) + 1
    flanks = places[widths >= LESION_DEPTH * level]
    # A lesion starts before it falls below the level, most of all on a taper's wide side.
    is_healthy = ~maximum_filter(is_lesion, 2 * shoulder - 1)
    if len(flanks) <= 2 * shoulder or not is_healthy.any():
        return np.full(len(distances), np.nan)
    healthy = median_filter(widths[is_healthy], min(window, is_healthy.sum()))
    reference = np.minimum(np.interp(distances, places[is_healthy], healthy), ceiling)
    reference[(distances < flanks[shoulder - 1]) | (distances > flanks[-shoulder])] = np.nan
    return reference


def points_per_diameter(distances: np.ndarray, diameters: np.ndarray) -> float:
    """Return how many of a profile's points one diameter spans."""
    known = diameters[np.isfinite(diameters)]
    calibre = np.percentile(known, 75) if len(known) else 1
    return float(
        np.clip(calibre * (len(distances) - 1) / (distances[-1] + 1e-6), 1, len(distances))
    )


def stretches_of(is_chosen: np.ndarray) -> list[np.ndarray]:
    """Return the indices of each run of chosen points."""
    rows, runs = Runs.within(is_chosen)
    return [rows[runs.rows(run)] for run in range(len(runs))]
