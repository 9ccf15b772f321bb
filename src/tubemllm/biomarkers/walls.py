"""An artery's two walls, each traced as one continuous line past side branches and overlaps.

The picture is straightened along the artery. A wall is then a hidden Markov chain over the
distances from the axis: it likes an edge, keeps within soft bounds, and moves little from one
section to the next. Its place is the posterior mean, which unlike the best path does not jump
when the noise changes.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from tubemllm.biomarkers.curves import Runs, norm, unit
from tubemllm.biomarkers.lumen import read_widths
from tubemllm.biomarkers.sections import distance_to_wall, sample_lines
from tubemllm.domain import XRAY

SIDES = np.array([-1, 1])[:, None]
FRAME_SIDE = 512  # the lengths below are in strides, which are the pixels of a frame of this size
EDGE_BLUR, LENGTHWISE_BLUR = 0.7, 1.2
EDGE_WEIGHT = 3.0  # the log-odds of a full edge against none
FAINTEST_EDGE = 0.35  # of those nearby; a fainter one is not made to count in full
OUTER_WEIGHT, INNER_WEIGHT, MOST_INNER = 0.7, 0.3, 1.0  # log-odds for each stride out of bounds
WANDER = 0.45  # a wall's mean move from one section to the next
WIDEST_BULGE = 1.2  # of the radius nearby; a mask that is wider holds another vessel too
LEAST_CORRECTION, BLURRED = 0.02, 5  # how far it varies in a wide lumen, and from what width more
DARK_SHARE = 0.9  # of the edges' distance: the least diameter of a lumen that has not paled
NEARBY = 41  # sections, over which the light beside an artery is taken
UNPINCHED = 0.8  # of the radius nearby; where the mask is thinner, a joint may be a lesion too
NOISY = 6  # times the noise; edges that are no steeper count half
THINNEST_SEEN = 2  # a lumen without two edges is only a guess below this width
SEEN = 0.4  # of a full edge
LONGEST_HIDDEN = 1.5  # diameters over which both walls may be hidden


@dataclass(frozen=True, eq=False)
class Lumen:
    """The cross-sections of an artery, about one stride apart."""

    centres: np.ndarray
    normals: np.ndarray
    diameters: np.ndarray  # in pixels, also where they are only carried over from both sides
    edges: np.ndarray  # [side, section]: how clear each wall is, where 1 is usual for the artery
    depths: np.ndarray  # of the shadow, as the logarithm of the light beside it over that within
    is_joint: np.ndarray  # where another vessel is known to lie against it

    @cached_property
    def distances(self) -> np.ndarray:
        return Runs([len(self.centres)]).arc(self.centres)

    @cached_property
    def is_measured(self) -> np.ndarray:
        """Tell where a wall shows, or both are hidden only as long as another vessel is wide."""
        is_seen = self.edges.max(0) >= SEEN
        rows, hidden = Runs.within(~is_seen)
        spans = np.diff(self.distances[rows[[hidden.first, hidden.last]]], axis=0)[0]
        is_seen[rows] = (spans < LONGEST_HIDDEN * np.median(self.diameters))[hidden.owner]
        return is_seen


def stride_of(shape: tuple[int, ...]) -> float:
    return max(1, max(shape[:2]) / FRAME_SIDE)


def axis_of(points: np.ndarray, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """Return a smooth line through the points, and its normals."""
    run = Runs([len(points)])
    axis = run.smooth_curves(points, sigma)
    return axis, unit(run.slope(axis))[:, ::-1] * (-1, 1)


def lumen_in_mask(
    mask: np.ndarray,
    grey: np.ndarray | None,
    points: np.ndarray,
    radii: np.ndarray,
    in_gap: np.ndarray,
) -> Lumen:
    """Trace the vessel whose skeleton has these points and inscribed radii.

    `mask` is 0 or 255. With `grey`, in which vessels are dark, the mask only guides the walls,
    and not even that `in_gap`.
    """
    from scipy.ndimage import maximum_filter, percentile_filter

    stride, radius = stride_of(mask.shape), float(np.percentile(radii, 75))
    axis, normals = axis_of(points, radius / stride + 2)
    usual = percentile_filter(radii, 60, int(12 * radius / stride) | 1, mode="reflect")
    shift = SIDES * ((points - axis) * normals).sum(1)
    reach = 1.5 * radii.max() + 2 + 0 * radii
    drawn = np.array([distance_to_wall(mask, points, side * normals, reach) for side in (-1, 1)])
    outer = np.fmin(drawn + shift, np.maximum(WIDEST_BULGE * usual, radii + shift))
    inner = np.fmin(drawn, radii) + shift - stride
    inner = np.minimum(inner, usual - stride)
    is_joint = maximum_filter(~(drawn + shift < outer + 2 * stride).all(0), 5)
    if grey is not None:
        inner, outer = np.where(in_gap, 0, inner), np.where(in_gap, usual, outer)
        is_joint &= radii >= UNPINCHED * usual
        return trace_lumen(grey, axis, normals, inner, outer + stride / 2, is_joint)
    walls, edges, depths = _walls(255 - mask // 2, axis, normals, inner, outer)
    is_own = drawn + shift < walls + 1.5 * stride
    walls = np.where(is_own, drawn + shift, walls)
    diameters, edges = _smooth(np.maximum(walls.sum(0), 0.5), 1), np.maximum(edges, is_own)
    return Lumen(
        _midway(axis, normals, walls), normals, diameters, edges, depths * ~in_gap, is_joint
    )


def trace_lumen(
    grey: np.ndarray,
    axis: np.ndarray,
    normals: np.ndarray,
    inner: np.ndarray,
    outer: np.ndarray,
    is_joint: np.ndarray | None = None,
) -> Lumen:
    """Trace a dark tube. Its walls are expected from `inner` to `outer`, each [side, section]."""
    walls, edges, depths = _walls(grey, axis, normals, inner, outer)
    centres, apart = _midway(axis, normals, walls), np.maximum(walls.sum(0), 1)
    is_joint = np.zeros(len(axis), bool) if is_joint is None else is_joint
    stride, clearness = stride_of(grey.shape), edges.min(0)
    fitted, _ = read_widths(grey, centres, normals, apart, Runs([len(axis)]), XRAY.name)
    diameters = apart * _correction(fitted, apart, clearness * ~is_joint, stride)
    # Blur pales a lumen as it widens it, so one that is still dark is about as wide as it looks.
    darkness = (depths / np.maximum(_smooth(depths, 25), 1e-6)).clip(0, 1)
    diameters = np.maximum(diameters, DARK_SHARE * darkness * apart).clip(0.5)
    is_guessed = (clearness < SEEN) & (apart < THINNEST_SEEN * stride)
    return Lumen(centres, normals, diameters, edges, depths * ~is_guessed, is_joint)


def _midway(axis: np.ndarray, normals: np.ndarray, walls: np.ndarray) -> np.ndarray:
    return axis + normals * _smooth((walls[1] - walls[0]) / 2, 1.5)[:, None]


def _correction(
    fitted: np.ndarray, apart: np.ndarray, clearness: np.ndarray, stride: float
) -> np.ndarray:
    """Return the factor from the edges' distance to the diameter, by the tubes that were fitted.

    An edge lies inside a round lumen's wall, and outside that of one as thin as the blur. Clutter
    misleads a fit more than an edge, so the factor stays near the artery's usual one unless the
    picture is clean or the lumen thin.
    """
    trust = np.isfinite(fitted) * (clearness / SEEN - 0.5).clip(0, 1)
    if not trust.any():
        return np.ones(len(apart))
    excess = np.log(np.where(trust > 0, fitted, apart) / apart)
    usual = np.median(excess[trust > 0])
    own = _smooth(trust * (excess - usual), 1.5) / (_smooth(trust, 1.5) + 0.01)
    noise = np.median(abs(own - _smooth(own, 10))) / 0.6745
    expected = LEAST_CORRECTION * (1 + (BLURRED * stride / apart) ** 4)
    return np.exp(usual + own * expected**2 / (expected**2 + noise**2))


def _walls(
    grey: np.ndarray, axis: np.ndarray, normals: np.ndarray, inner: np.ndarray, outer: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each wall's distance from the axis and its clearness, and the shadow's depth."""
    from scipy.ndimage import median_filter

    stride, widest = stride_of(grey.shape), float(outer.max())
    pitch = max(stride / 2, widest / 30)
    half = int((widest + 4 * stride) / pitch)
    places = pitch * np.arange(-half, half + 1)
    light = np.log(sample_lines(grey, axis, normals, places) + 8)
    light = cv2.GaussianBlur(light, (0, 0), EDGE_BLUR * stride / pitch, None, LENGTHWISE_BLUR)
    light = np.stack([light[:, ::-1], light])  # [side, section, place], each side outwards
    slopes = np.gradient(light, axis=2)

    # Near the opposite wall, an edge that faces this way is a neighbouring vessel's.
    across = np.maximum(-places - outer[::-1, :, None] / 2, 0)
    beyond = (np.maximum(places - outer[..., None], 0) + 2 * across) / stride
    within = np.maximum(inner[..., None] - places, 0) / stride
    prior = -OUTER_WEIGHT * beyond - np.minimum(INNER_WEIGHT * within, MOST_INNER)
    steepest = (slopes * np.exp(-beyond / 2)).max(2).clip(1e-5)
    usual = _smooth(steepest.mean(0), 20)
    full = np.maximum(_smooth(steepest.mean(0), 2), FAINTEST_EDGE * usual)
    edges = slopes / full[:, None]
    noise = np.median(abs(slopes[1] - cv2.GaussianBlur(slopes[1], (1, 0), 0, None, 4))) / 0.6745
    weights = EDGE_WEIGHT / (1 + (NOISY * noise / usual[:, None]) ** 2)
    belief = _posterior(np.exp(prior + weights * 2 * np.tanh(edges / 2)), pitch / stride)

    def at(values: np.ndarray, offset: int = 0) -> np.ndarray:
        return (belief * np.roll(values, -offset, 2)).sum(2)

    is_inside = np.cumsum(belief[1], 1) + np.cumsum(belief[0], 1)[:, ::-1] < 1.2
    darkest = np.where(is_inside, light[1], np.inf).min(1).clip(max=at(light).min(0))
    beside = at(light, round(2.5 * stride / pitch)).mean(0)
    beside = np.maximum(beside, median_filter(beside, NEARBY, mode="nearest"))  # past a crossing
    walls = belief @ places
    ends = axis + (SIDES * walls)[..., None] * normals
    is_in_view = ((ends > 0) & (ends < np.array(grey.shape[::-1]) - 1)).all((0, 2))
    return walls, at(edges) * is_in_view, beside - darkest


def _posterior(likelihoods: np.ndarray, pitch: float) -> np.ndarray:
    """Run the forward-backward algorithm on [side, section, place]."""
    places = pitch * np.arange(likelihoods.shape[2])
    moves = np.exp(-abs(places[:, None] - places) / WANDER) + 1e-9
    # Both directions of both sides at once.
    evidence = np.concatenate([likelihoods, likelihoods[:, ::-1]]).transpose(1, 0, 2)
    expected = np.ones_like(evidence)
    for section in range(1, len(evidence)):
        passed = (expected[section - 1] * evidence[section - 1]) @ moves
        expected[section] = passed / passed.sum(1, keepdims=True)
    belief = likelihoods * (expected[:, :2] * expected[::-1, 2:]).transpose(1, 0, 2)
    return belief / belief.sum(2, keepdims=True)


def _smooth(values: np.ndarray, sigma: float) -> np.ndarray:
    return Runs([len(values)]).smooth(values.astype(float), sigma)


def evenly_spaced(points: np.ndarray, stride: float) -> np.ndarray:
    """Return the fractional indices at which a path's points are about `stride` apart."""
    arc = np.cumsum(norm(np.diff(points, axis=0, prepend=points[:1])) + 1e-6)
    wanted = np.linspace(arc[0], arc[-1], max(3, round(arc[-1] / stride) + 1))
    return np.interp(wanted, arc, np.arange(len(points)))
