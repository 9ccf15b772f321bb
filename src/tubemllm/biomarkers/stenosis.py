"""A vessel's diameter profile, its healthy reference line, its tightest narrowing, and its gaps."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tubemllm.biomarkers.curves import Runs, norm
from tubemllm.biomarkers.graph import VesselGraph

# Lengths along a vessel are in its own diameters.
LEVEL_WINDOW = 3  # a bulge shorter than half of this does not raise the reference
LONGEST_LESION = 10
SHORTEST_SHOULDER = 0.75  # of healthy vessel, on each side of a narrowing
LESION_DEPTH, LESION_EDGE = 0.85, 0.95  # of the level around it
STEEPEST_TAPER = 1.15  # the most that a reference exceeds the narrower shoulder
STEP_DEPTH = 0.7  # of a dip's full depth
DEEPEST_STEP = 0.35  # of the reference
STANDS_OUT = 4  # standard deviations
LEAST_LOSS = 1.7  # pixels; a mask's width flickers by one, and a thin tube's fit by more
SEEN_IN_MASK = 0.5  # the share of a lesion's depth that the mask must show too
SHORTEST_STRETCH, SCATTER_LAG = 8, 6  # points
SAME_PLACE = 16  # steps; one faint stretch often gets several bridges
ON_BRANCH = 4  # steps from a profile's bridged points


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
        Its number, from 1 for the largest.
    stenosis : Stenosis or None
        None if no place has enough measured vessel on both sides.
    points : (N, 2) ndarray
        The centreline's (x, y).
    distances, diameters, reference : (N,) ndarray
        The way along it; the diameter, NaN in junctions, in overlaps and on bridges; and the
        healthy diameter, NaN beyond the healthy ends.
    on_bridge : (N,) ndarray of bool
        Where reconnection drew it.
    """

    branch: int
    stenosis: Stenosis | None
    points: np.ndarray = field(repr=False)
    distances: np.ndarray = field(repr=False)
    diameters: np.ndarray = field(repr=False)
    reference: np.ndarray = field(repr=False)
    on_bridge: np.ndarray = field(repr=False)


@dataclass(frozen=True)
class Occlusion:
    """A possible occlusion: a gap in a vessel that reconnection bridged.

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


def read_profile(
    branch: int, graph: VesselGraph, rows: np.ndarray, is_joint: np.ndarray, thinnest: float | None
) -> Profile:
    """Grade the vessel along these `rows` of the graph's points. A joint has no diameter.

    No stenosis is sought in a vessel narrower than `thinnest`, nor right against a joint. With
    None, the user chose the vessel, and all of it is graded.
    """
    points, on_bridge = graph.points[rows], graph.on_bridge[rows]
    is_joint = _widened(is_joint[rows], np.isnan(graph.mask_widths[rows]) & ~on_bridge)
    distances = np.cumsum(norm(np.diff(points, axis=0, prepend=points[:1])))
    diameters = np.where(is_joint, np.nan, graph.widths[rows])
    is_known = np.isfinite(diameters)
    if not is_known.any():
        return Profile(branch, None, points, distances, diameters, diameters, on_bridge)
    per_diameter = float(np.percentile(diameters[is_known], 75)) / graph.step
    reference, is_graded = _reference_line(distances, diameters, per_diameter)
    in_mask = np.where(is_known, graph.mask_widths[rows], np.nan)
    mask_depth = 1 - in_mask / _reference_line(distances, in_mask, per_diameter)[0]
    diameters = _without_scatter(diameters, reference, mask_depth, per_diameter)

    depth = 1 - diameters / reference
    is_graded &= is_known
    if thinnest is not None:
        is_graded &= (reference >= thinnest) & ~_steps_at_joints(depth, is_joint, per_diameter)
    stenosis = None
    if is_graded.any():
        row = np.argmax(np.where(is_graded, depth, -np.inf))
        numbers = max(0, 100 * depth[row]), diameters[row], reference[row], *points[row]
        stenosis = Stenosis(*map(float, (*numbers, distances[row])))
    return Profile(branch, stenosis, points, distances, diameters, reference, on_bridge)


def _widened(is_joint: np.ndarray, has_no_walls: np.ndarray) -> np.ndarray:
    """Extend each joint until the vessel has walls again, and over scraps between two joints."""
    is_joint = is_joint.copy()
    rows, runs = Runs.within(is_joint | has_no_walls)
    is_joint[rows] = runs.max(is_joint[rows])[runs.owner]
    rows, runs = Runs.within(~is_joint)
    is_joint[rows] = (runs.counts < SHORTEST_STRETCH)[runs.owner]
    return is_joint


def _reference_line(
    distances: np.ndarray, diameters: np.ndarray, per_diameter: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the healthy diameter at each point, and which have healthy vessel on both sides.

    A lesion is a dip that the vessel recovers from. A taper, or a step down at a fork, is none.
    """
    from scipy.ndimage import grey_closing, label, maximum_filter, median_filter

    is_known = np.isfinite(diameters)
    places, widths = distances[is_known], diameters[is_known]
    window = int(min(LEVEL_WINDOW * per_diameter, len(widths) / 3)) | 1
    span = int(LONGEST_LESION * per_diameter) | 1
    level = np.pad(median_filter(widths, window), span, "edge")
    level = grey_closing(level, span)[span:-span]
    ceiling = np.interp(distances, places, STEEPEST_TAPER * level)
    dips, _ = label(widths < LESION_EDGE * level)
    is_lesion = np.isin(dips, dips[widths < LESION_DEPTH * level])
    shoulder = int(SHORTEST_SHOULDER * per_diameter) + 1
    flanks = places[~is_lesion]
    # A lesion starts before it falls below the level, most of all on a taper's wide side.
    is_healthy = ~maximum_filter(is_lesion, 2 * shoulder - 1)
    if len(flanks) <= 2 * shoulder or not is_healthy.any():
        return np.full(len(distances), np.nan), np.zeros(len(distances), bool)
    healthy = median_filter(widths[is_healthy], min(window, is_healthy.sum()))
    reference = np.minimum(np.interp(distances, places[is_healthy], healthy), ceiling)
    reference[(distances < flanks[0]) | (distances > flanks[-1])] = np.nan
    return reference, (distances >= flanks[shoulder - 1]) & (distances <= flanks[-shoulder])


def _without_scatter(
    diameters: np.ndarray, reference: np.ndarray, mask_depth: np.ndarray, per_diameter: float
) -> np.ndarray:
    """Average the profile, except in dips that stand out from its scatter and show in the mask.

    The least of hundreds of noisy diameters would otherwise be a stenosis in any vessel.
    """
    loss = reference - diameters
    rows, dips = Runs.within(loss > 0)
    stands_out = dips.max(loss[rows]) > max(LEAST_LOSS, STANDS_OUT * _scatter(diameters))
    is_confirmed = dips.max(mask_depth[rows]) > SEEN_IN_MASK * dips.max((loss / reference)[rows])
    is_plain = np.isfinite(loss)
    is_plain[rows[(stands_out & is_confirmed)[dips.owner]]] = False
    rows, stretches = Runs.within(is_plain)
    averaged = diameters.copy()
    averaged[rows] = stretches.smooth(diameters[rows], per_diameter / 2)
    return averaged


def _scatter(diameters: np.ndarray) -> float:
    """Estimate the noise from second differences, which a taper or one lesion hardly moves."""
    lag = SCATTER_LAG
    kinks = np.abs(diameters[2 * lag :] - 2 * diameters[lag:-lag] + diameters[: -2 * lag])
    kinks = kinks[np.isfinite(kinks)]
    return float(np.median(kinks)) / (0.6745 * 6**0.5) if len(kinks) else 0.0


def _steps_at_joints(depth: np.ndarray, is_joint: np.ndarray, per_diameter: float) -> np.ndarray:
    """Find dips that enter a joint at full depth and are gone beyond it, or only nick its edge.

    There the branch has changed vessels, or a second vessel has come to lie over it. A deep
    dip with a shoulder of its own is a lesion all the same.
    """
    known = np.flatnonzero(np.isfinite(depth))
    rows, dips = Runs.within(depth[known] > 1 - LESION_EDGE)
    rows, is_step = known[rows], np.zeros(len(depth), bool)
    ends, deepest = rows[np.array([dips.first, dips.last])], dips.max(depth[rows])
    at_joint = is_joint[(ends + np.array([[-1], [1]])).clip(0, len(depth) - 1)]
    is_abrupt = (depth[ends] > STEP_DEPTH * deepest) | (dips.counts < per_diameter)
    is_plain_lesion = (deepest > DEEPEST_STEP) & ~at_joint.all(0)
    is_step[rows] = ((at_joint & is_abrupt).any(0) & ~is_plain_lesion)[dips.owner]
    return is_step


def find_occlusions(
    bridges: Sequence[np.ndarray], profiles: Sequence[Profile], step: float
) -> list[Occlusion]:
    """Group bridges, which are paths of (x, y), into places, and find the profile of each."""
    places: list[list[np.ndarray]] = []
    for bridge in bridges:
        near = (p for p in places if _gap(np.concatenate(p), bridge) < SAME_PLACE * step)
        if place := next(near, None):
            place.append(bridge)
        else:
            places.append([bridge])

    def occlusion(place: list[np.ndarray]) -> Occlusion:
        points = np.concatenate(place)
        length = sum(float(norm(np.diff(bridge, axis=0)).sum()) for bridge in place)
        on = (p.branch for p in profiles if _gap(p.points[p.on_bridge], points) < ON_BRANCH * step)
        x, y = points.mean(0).tolist()
        return Occlusion(x, y, length, next(on, None))

    return [occlusion(place) for place in places]


def _gap(first: np.ndarray, second: np.ndarray) -> float:
    return norm(first[:, None] - second).min(initial=np.inf)
