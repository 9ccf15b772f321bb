"""A vessel's diameter profile, its healthy reference line, and its tightest narrowing."""

from dataclasses import dataclass, field

import numpy as np

from tubemllm.biomarkers.curves import norm

# Lengths along a vessel are in its own diameters.
LEVEL_WINDOW = 3  # a bulge shorter than half of this does not raise the reference
LONGEST_LESION = 10
SHORTEST_SHOULDER = 0.75  # of healthy vessel, on each side of a narrowing
LESION_DEPTH, LESION_EDGE = 0.85, 0.95  # of the level around it
PIXEL_STEP, PIXEL_STEP_SHARE = 1.05, 0.1  # a mask's width flickers by a pixel along an axis


@dataclass(frozen=True)
class Stenosis:
    percent: float
    minimal_diameter: float
    reference_diameter: float
    x: float
    y: float
    distance: float  # along its profile


@dataclass(frozen=True, eq=False)
class Profile:
    """Lengths are in pixels. The arrays have a row for each point."""

    branch: int
    stenosis: Stenosis | None  # None if no place has enough measured vessel on both sides
    points: np.ndarray = field(repr=False)  # (x, y)
    distances: np.ndarray = field(repr=False)
    diameters: np.ndarray = field(repr=False)  # NaN in junctions, in overlaps and on bridges
    reference: np.ndarray = field(repr=False)  # NaN beyond the healthy ends
    on_bridge: np.ndarray = field(repr=False)


def read_profile(
    branch: int,
    points: np.ndarray,
    diameters: np.ndarray,
    on_bridge: np.ndarray,
    step: float,
    thinnest: float,
) -> Profile:
    """No stenosis is sought where the healthy vessel is narrower than `thinnest`."""
    distances = np.cumsum(norm(np.diff(points, axis=0, prepend=points[:1])))
    reference, is_flanked = _reference_line(distances, diameters, step)
    loss = reference - diameters
    is_flicker = (loss < PIXEL_STEP) & (loss > PIXEL_STEP_SHARE * reference)
    rows = np.flatnonzero(is_flanked & np.isfinite(loss) & (reference >= thinnest) & ~is_flicker)
    stenosis = None
    if len(rows):
        row = rows[np.argmax(loss[rows] / reference[rows])]
        percent = max(0, 100 * loss[row] / reference[row])
        numbers = percent, diameters[row], reference[row], *points[row], distances[row]
        stenosis = Stenosis(*map(float, numbers))
    return Profile(branch, stenosis, points, distances, diameters, reference, on_bridge)


def _reference_line(
    distances: np.ndarray, diameters: np.ndarray, step: float
) -> tuple[np.ndarray, np.ndarray]:
    """The healthy diameter at each point, and which points have healthy vessel on both sides.

    A lesion is a dip that the vessel recovers from. A taper, or a step down at a fork, is none.
    """
    from scipy.ndimage import grey_closing, label, median_filter

    is_known = np.isfinite(diameters)
    places, widths = distances[is_known], diameters[is_known]
    is_flanked = np.zeros(len(distances), bool)
    if not len(widths):
        return diameters, is_flanked
    per_diameter = np.percentile(widths, 75) / step
    window = int(min(LEVEL_WINDOW * per_diameter, len(widths) / 3)) | 1
    span = int(LONGEST_LESION * per_diameter) | 1
    level = np.pad(median_filter(widths, window), span, "edge")
    level = grey_closing(level, span)[span:-span]
    dips, _ = label(widths < LESION_EDGE * level)
    is_healthy = ~np.isin(dips, dips[widths < LESION_DEPTH * level])
    places, healthy = places[is_healthy], median_filter(widths[is_healthy], window)
    shoulder = int(SHORTEST_SHOULDER * per_diameter) + 1
    if len(places) > 2 * shoulder:
        is_flanked = (distances >= places[shoulder - 1]) & (distances <= places[-shoulder])
    return np.interp(distances, places, healthy, np.nan, np.nan), is_flanked
