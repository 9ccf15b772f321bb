"""The shortest way along the vessels from one place to another."""

import numpy as np

from tubemllm.biomarkers.curves import norm
from tubemllm.biomarkers.graph import VesselGraph
from tubemllm.biomarkers.readings import Missing

FURTHEST_AIM = 20  # steps from a vessel's wall


def route(graph: VesselGraph, between: np.ndarray) -> np.ndarray | Missing:
    """The indices of the points on the way between the nearest ones to two (x, y) places."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    gaps = norm(graph.points - between[:, None])
    start, stop = gaps.argmin(1)
    for (x, y), miss in zip(between, (gaps - graph.radii).min(1), strict=True):
        if miss > FURTHEST_AIM * graph.step:
            return Missing(f"the point ({x:g}, {y:g}) is not near a vessel")

    count = len(graph.points)
    places = np.concatenate([graph.points, graph.nodes])
    onward = np.delete(np.arange(count), graph.runs.last)
    tails = np.concatenate([onward, graph.end_rows.ravel()])
    heads = np.concatenate([onward + 1, count + graph.ends.ravel()])
    lengths = norm(places[tails] - places[heads]) + 1e-6  # 0 would mean no link
    links = csr_array((lengths, (tails, heads)), shape=(len(places),) * 2)
    distances, towards_stop = dijkstra(links, False, stop, return_predecessors=True)
    if np.isinf(distances[start]):
        return Missing("no vessel joins the two points; it may be occluded")
    rows = [start]
    while rows[-1] != stop:
        rows.append(towards_stop[rows[-1]])
    return np.array([row for row in rows if row < count])
