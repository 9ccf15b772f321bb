"""The biomarkers of a vessel tree, or of any part of it."""

import numpy as np

from tubemllm.biomarkers.columns import TREE, WHOLE_GRAPH
from tubemllm.biomarkers.curves import Runs, norm, ratio
from tubemllm.biomarkers.graph import VesselGraph
from tubemllm.biomarkers.junctions import Junctions
from tubemllm.biomarkers.readings import NO_VESSELS, Missing, Reading, Readings, all_missing, known

BOXES_ACROSS = np.array([8, 16, 32, 64, 128])  # the field, for the fractal dimension
SHORTEST_STRETCH = 10  # steps; a shorter one is straight by smoothing alone
MOST_TORTUOUS = 10  # beyond this a stretch is a loop, whose chord means nothing
TOO_SHORT = "no open stretch between junctions is long enough"
NO_WIDTH = "no width can be read outside junctions and bridges"


def measure_tree(
    graph: VesselGraph,
    junctions: Junctions,
    extent: float,
    density: float,
    chosen: np.ndarray | None = None,
    inside: np.ndarray | None = None,
) -> Readings:
    """Measure the `chosen` segments' points that are `inside` a region; all by default."""
    runs = graph.runs
    chosen = np.ones(len(runs), bool) if chosen is None else chosen
    inside = np.ones(len(graph.points), bool) if inside is None else inside
    counted = chosen[runs.owner] & inside
    if not counted.any():
        return all_missing(TREE, NO_VESSELS)

    _, lengths, tortuosities, curvatures = stretches(graph, counted)
    is_inner = chosen & (graph.degrees[graph.ends] > 2).all(1) & inside[runs.middle]
    is_inner[junctions.overlaps] = False
    # A fork of one kind of vessel has a parent and two daughters of that kind.
    chosen_arms, fork_rows = chosen.repeat(2).tolist(), graph.end_rows.ravel()
    forks = [fork for fork in junctions.forks if inside[fork_rows[fork.arms[0]]]]
    splits = [max(0, sum(chosen_arms[arm] for arm in fork.arms) - 2) for fork in forks]
    angles = np.array([fork.angle for fork, split in zip(forks, splits, strict=True) if split])
    return {
        "density": float(density),
        "fractal_dimension": known(
            _fractal_dimension(graph.points[counted], extent, graph.step),
            "the vessels span too few boxes",
        ),
        "calibre_px": mean_calibre(graph, counted),
        "tortuosity": known(_mean(tortuosities, lengths), TOO_SHORT),
        "curvature_tortuosity_per_px": known(_mean(curvatures, lengths), TOO_SHORT),
        "segment_length_px": float(np.median(graph.lengths[is_inner]))
        if is_inner.any()
        else Missing("no segment lies between two junctions"),
        "branching_points": sum(splits),
        "branching_angle_deg": known(
            _mean(angles, np.ones(len(angles))), "no fork has a clear parent and two daughters"
        ),
    }


def segment_tortuosity(graph: VesselGraph, counted: np.ndarray) -> Reading:
    _, lengths, tortuosities, _ = stretches(graph, counted)
    return known(_mean(tortuosities, lengths), TOO_SHORT)


def mean_calibre(graph: VesselGraph, counted: np.ndarray) -> Reading:
    return known(_mean(graph.calibres, graph.runs.sum(graph.shares * counted)), NO_WIDTH)


def measure_graph(graph: VesselGraph, junctions: Junctions, bridges: int) -> Readings:
    if not len(graph.runs):
        return all_missing(WHOLE_GRAPH, NO_VESSELS)
    return {
        "vessel_length_px": float(graph.lengths.sum()),
        "segments": len(graph.runs),
        "end_points": int(np.count_nonzero(graph.degrees == 1)),
        "crossings": len(junctions.crossings),
        "bridges": bridges,
    }


def stretches(graph: VesselGraph, counted: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the segment, length, tortuosity and mean curvature of each run of counted points.

    Junctions are left out, because the skeleton swerves there to meet the other vessel.
    """
    rows, runs = Runs.within(counted & graph.is_clear, graph.runs.owner)
    first, last = rows[runs.first], rows[runs.last]
    arcs = graph.arc[last] - graph.arc[first]
    usable = np.where(arcs >= SHORTEST_STRETCH * graph.step, arcs, np.nan)
    tortuosities = np.maximum(ratio(usable, norm(graph.points[last] - graph.points[first])), 1)
    tortuosities[tortuosities > MOST_TORTUOUS] = np.nan
    return graph.runs.owner[first], arcs, tortuosities, runs.sum(graph.turns[rows]) / usable


def _mean(values: np.ndarray, weights: np.ndarray) -> float:
    is_known = np.isfinite(values)
    return float(ratio(values[is_known] @ weights[is_known], weights[is_known].sum()))


def _fractal_dimension(points: np.ndarray, extent: float, step: float) -> float:
    """Count boxes on the centreline. Their sizes follow the field, and so ignore its scale."""
    sides = extent / BOXES_ACROSS
    sides = sides[(sides >= 2 * step) & (sides <= np.ptp(points, axis=0).max() / 2)]
    if len(sides) < 3:
        return np.nan
    counts = []
    for side in sides:
        x, y = ((points - points.min(0)) / side).astype(int).T
        counts.append(np.count_nonzero(np.bincount(y * (x.max() + 1) + x)))
    return -np.polyfit(np.log(sides), np.log(counts), 1)[0]
