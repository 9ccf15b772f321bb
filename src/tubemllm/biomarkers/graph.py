"""The vessel graph: nodes, and smooth centrelines with a width at every point."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tubemllm.biomarkers.curves import Runs, resample, unit
from tubemllm.biomarkers.lumen import read_widths
from tubemllm.biomarkers.sections import distance_to_wall
from tubemllm.biomarkers.tracing import fill_pinholes, trace

STEPS_ACROSS = 800  # the field, so that a rescaled image gets the same centrelines
FINEST_STEP = 0.6  # pixels
SMOOTHING = 4  # steps
JUNCTION_REACH = 1.5  # in the junction's radii
TWIG_MOUTH = 1.5  # in the twig's radii
BRIDGE_REACH = 4  # steps
TIP_STEPS = 12  # over which a tip is moved


@dataclass(frozen=True, eq=False)
class VesselGraph:
    """Nodes, and the segments between them, whose (x, y) points are all in one array."""

    step: float  # about the distance from one point to the next
    ends: np.ndarray  # [segment, 2]: the nodes at each segment's first and last point
    runs: Runs  # the points of each segment
    points: np.ndarray
    radii: np.ndarray  # of the largest circle around each point that fits in the mask
    mask_widths: np.ndarray  # NaN in a junction
    widths: np.ndarray  # from the mask or the image; NaN on a bridge too
    on_bridge: np.ndarray
    blur: float = 0  # of the image, as a Gaussian's σ, if the widths were read from it

    @cached_property
    def degrees(self) -> np.ndarray:
        return np.bincount(self.ends.ravel())

    @cached_property
    def end_rows(self) -> np.ndarray:
        return np.column_stack([self.runs.first, self.runs.last])

    @cached_property
    def nodes(self) -> np.ndarray:
        """Each node's (x, y)."""
        x, y = self.points[self.end_rows.ravel()].T
        sums = [np.bincount(self.ends.ravel(), axis) for axis in (x, y)]
        return np.column_stack(sums) / self.degrees[:, None]

    @cached_property
    def arc(self) -> np.ndarray:
        """Each point's distance along its segment."""
        return self.runs.arc(self.points)

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.arc[self.runs.last]

    @cached_property
    def shares(self) -> np.ndarray:
        """The length of centreline that each point stands for."""
        return self.runs.slope(self.arc) / 2

    @cached_property
    def tangents(self) -> np.ndarray:
        return unit(self.runs.slope(self.points))

    @cached_property
    def normals(self) -> np.ndarray:
        return self.tangents[:, ::-1] * (-1, 1)

    @cached_property
    def turns(self) -> np.ndarray:
        """The angle in radians that the centreline turns through at each point, |κ| ds."""
        heading = np.unwrap(np.arctan2(self.tangents[:, 1], self.tangents[:, 0]))
        return np.abs(self.runs.smooth(self.runs.slope(heading) / 2, SMOOTHING))

    @cached_property
    def junction_radii(self) -> np.ndarray:
        """[segment, 2]: the radius of the junction at each end, and 0 at a tip."""
        largest = np.zeros(len(self.degrees))
        np.maximum.at(largest, self.ends, self.radii[self.end_rows])
        return (largest * (self.degrees > 2))[self.ends]

    @cached_property
    def segment_radii(self) -> np.ndarray:
        return self.runs.median(self.radii)

    @cached_property
    def calibres(self) -> np.ndarray:
        return typical_width(self.widths, self.runs)

    @cached_property
    def is_clear(self) -> np.ndarray:
        """Which points lie beyond the junctions, where the skeleton swerves to meet the others."""
        return self._beyond(JUNCTION_REACH * self.junction_radii)

    def smoothed(self) -> "VesselGraph":
        return replace(self, points=self.runs.smooth_curves(self.points, SMOOTHING))

    def shortest_ways(self, costs: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the least cost of reaching each node, and the last segment on the way, or −1.

        `costs` are those of the segments, and `starts` those of starting at each node.
        """
        onward: list[list[tuple[float, int, int]]] = [[] for _ in starts]
        for segment, (cost, (a, b)) in enumerate(
            zip(costs.tolist(), self.ends.tolist(), strict=True)
        ):
            onward[a].append((cost, b, segment))
            onward[b].append((cost, a, segment))
        ways, reached_by = [np.inf] * len(starts), [-1] * len(starts)
        waiting = sorted((way, node, -1) for node, way in enumerate(starts.tolist()))
        while waiting:
            way, node, segment = heapq.heappop(waiting)
            if way < ways[node]:
                ways[node], reached_by[node] = way, segment
                for cost, other, segment in onward[node]:
                    heapq.heappush(waiting, (way + cost, other, segment))
        return np.array(ways), np.array(reached_by)

    def has_own_walls(self, reach: float = JUNCTION_REACH) -> np.ndarray:
        """Tell which points have two walls. A twig breaks its parent's only at its own mouth."""
        radii = self.segment_radii[:, None].repeat(2, 1)
        thinnest = np.full(len(self.degrees), np.inf)
        np.minimum.at(thinnest, self.ends, radii)
        is_wider = (radii > thinnest[self.ends]) & (self.degrees[self.ends] == 3)
        mouths = np.where(is_wider, TWIG_MOUTH * thinnest[self.ends], np.inf)
        return self._beyond(reach * np.minimum(self.junction_radii, mouths))

    def _beyond(self, margins: np.ndarray) -> np.ndarray:
        before, after = margins[self.runs.owner].T
        return (self.arc >= before) & (self.arc <= self.lengths[self.runs.owner] - after)


def typical_width(widths: np.ndarray, runs: Runs) -> np.ndarray:
    """Return each run's mean around its median, which alone would keep a mask's whole pixels."""
    median = runs.median(widths)[runs.owner]
    return runs.mean(np.where(abs(widths - median) <= np.maximum(1.1, median / 5), widths, np.nan))


def step_of(extent: float) -> float:
    """Return the distance between a graph's points, in a field of this diameter."""
    return max(FINEST_STEP, extent / STEPS_ACROSS)


def skeleton_graph(mask: np.ndarray, extent: float) -> VesselGraph:
    """Trace a mask's smoothed skeleton, without widths."""
    return _traced(fill_pinholes(mask, step_of(extent)), step_of(extent)).smoothed()


def _traced(mask: np.ndarray, step: float) -> VesselGraph:
    tracing = trace(mask, step)
    table, runs = resample(tracing.paths, step) if tracing.paths else (np.empty((0, 3)), Runs([]))
    points, radii, unknown = table[:, :2], table[:, 2], np.full(len(table), np.nan)
    return VesselGraph(step, tracing.ends, runs, points, radii, unknown, unknown, radii < 0)


def build_graph(
    mask: np.ndarray,
    extent: float,
    modality: str,
    bridges: Sequence[np.ndarray] = (),
    grey: np.ndarray | None = None,
) -> VesselGraph:
    """Trace a mask's centrelines, with widths from `grey` if it is given, or else from the mask.

    `extent` is the field's diameter, and `bridges` are paths of (x, y).
    """
    return with_widths(centred_graph(mask, extent, bridges), grey, modality)


def centred_graph(mask: np.ndarray, extent: float, bridges: Sequence[np.ndarray]) -> VesselGraph:
    """Trace the centrelines midway between a mask's walls. It has only `mask_widths` so far."""
    mask = fill_pinholes(mask, step_of(extent))
    skeleton = _traced(mask, step_of(extent))
    if not len(skeleton.runs):
        return skeleton
    reach = max(BRIDGE_REACH * skeleton.step, 2.5)
    rough = replace(skeleton.smoothed(), on_bridge=_near_bridges(skeleton.points, reach, bridges))
    levels = mask.view(np.uint8) * np.uint8(255)
    return _with_true_tips(_centred(rough, skeleton.points, levels), levels)


def with_widths(graph: VesselGraph, grey: np.ndarray | None, modality: str) -> VesselGraph:
    """Read the widths from `grey`, or take the mask's, wherever the mask has two walls."""
    widths = np.where(graph.on_bridge, np.nan, graph.mask_widths)
    blur = 0.0
    if grey is not None:
        widths, blur = read_widths(grey, graph.points, graph.normals, widths, graph.runs, modality)
    return replace(graph, widths=graph.runs.smooth_known(widths, 1.5), blur=blur)


def _centred(rough: VesselGraph, skeleton: np.ndarray, mask: np.ndarray) -> VesselGraph:
    """Move each point midway between the mask's walls, whose distance is its width."""
    normals, reach = rough.normals, 1.5 * rough.radii + 2
    left, right = (distance_to_wall(mask, skeleton, side * normals, reach) for side in (-1, 1))
    # A section much longer than the inscribed circle runs into another vessel, or out of the frame.
    is_plain = rough.has_own_walls() & (left + right < 2.3 * rough.radii + 2)
    centres = skeleton + normals * np.where(is_plain, (right - left) / 2, 0)[:, None]
    graph = replace(rough, points=rough.runs.smooth_curves(centres, SMOOTHING))
    squareness = (graph.tangents * rough.tangents).sum(1)
    widths = np.where(is_plain & (squareness > 0.8), (left + right) * squareness, np.nan)
    return replace(graph, mask_widths=widths)


def _with_true_tips(graph: VesselGraph, mask: np.ndarray) -> VesselGraph:
    """End each vessel one radius short of its mask's tip, wherever thinning happened to stop."""
    points = graph.points.copy()
    for side, inward in enumerate((1, -1)):
        segments = np.flatnonzero(graph.degrees[graph.ends[:, side]] == 1)
        tips, span = graph.end_rows[segments, side], graph.runs.counts[segments] // 3
        depth = np.minimum(np.arange(TIP_STEPS)[:, None], span)
        rows = tips + inward * depth
        radii = np.fmax.reduce(graph.mask_widths[rows], initial=0) / 2
        outward = -inward * graph.tangents[tips]
        excess = distance_to_wall(mask, points[tips], outward, 3 * radii + 3) - radii
        limit = depth[-1] * graph.step / 2
        shift = outward * np.where(radii > 0, np.nan_to_num(excess), 0).clip(-limit, limit)[:, None]
        points[rows] += shift * (1 - depth / depth[-1])[..., None]
    return replace(graph, points=points)


def _near_bridges(points: np.ndarray, reach: float, bridges: Sequence[np.ndarray]) -> np.ndarray:
    if not len(bridges):
        return np.zeros(len(points), bool)
    from scipy.spatial import KDTree

    drawn, _ = resample(bridges, 1)
    return KDTree(drawn).query(points, distance_upper_bound=reach)[0] < reach
