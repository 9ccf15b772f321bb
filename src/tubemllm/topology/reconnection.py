"""Mends a thresholded mask along the routes that its probabilities nearly support."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from tubemllm.topology.betti import label_components
from tubemllm.topology.skeleton import FORWARD_STEPS, NEIGHBOURS

LEAST_PROBABILITY = 0.01  # no bridge crosses a pixel below this
STEP_COST = 0.05  # so that the shorter of two equally likely routes wins


@dataclass(frozen=True)
class Limits:
    """How far reconnection may go. Lengths and areas are in pixels of the probability map."""

    longest_bridge: int = 30
    cost_per_root_area: float = 2.0  # a larger fragment is worth a costlier bridge
    largest_cost: float = 30.0
    smallest_kept: int = 200  # a piece this large stays even if no bridge reaches it


class Reconnected(NamedTuple):
    mask: np.ndarray
    bridges: list[np.ndarray]  # each a path of (row, column), from vessel to vessel
    dropped: np.ndarray


def reconnect(
    probability: np.ndarray, threshold: float = 0.5, limits: Limits | None = None
) -> Reconnected:
    """Join fragments where the cost −log(p / threshold) allows, and drop the other small ones.

    It does not force a single tree: a real occlusion stays open.

    Parameters
    ----------
    probability : (H, W) ndarray of float
        From 0 to 1.
    threshold : float
        Above it, a pixel is foreground.
    limits : Limits, optional
        Of bridges and fragments. The defaults suit a fundus photograph about 800 pixels wide.

    Returns
    -------
    Reconnected
        The `mask`, its `bridges` as paths of (row, column), and the pixels that were `dropped`.

    Examples
    --------
    >>> probability = np.pad(np.full((3, 100), 0.9, np.float32), 8)
    >>> probability[8:11, 56:60] = 0.4
    >>> joined = reconnect(probability)
    >>> label_components(joined.mask)[0], len(joined.bridges)
    (1, 1)
    """
    limits = limits or Limits()
    mask = probability > threshold
    count, labels = label_components(mask)
    areas = np.bincount(labels[mask], minlength=count + 1)
    group = np.arange(count + 1)
    joins = []
    waiting = list(_cheapest_routes(probability, threshold, labels, limits)) if count > 1 else []
    # A fragment that has joined another may then be worth a bridge that it was not worth alone.
    for _ in range(3):
        for cost, path in waiting:
            first, second = group[labels[tuple(path[[0, -1]].T)]]
            allowance = limits.cost_per_root_area * np.sqrt(min(areas[first], areas[second]))
            if first != second and cost <= allowance:
                areas[first] += areas[second]
                group[group == second] = first
                joins.append(path)

    mended = (areas[group] >= limits.smallest_kept)[labels]
    dropped = mask & ~mended
    bridges = [path for path in joins if mended[tuple(path[0])]]
    for path in bridges:
        mended[tuple(path.T)] = True
    return Reconnected(mended, bridges, dropped)


def _cheapest_routes(
    probability: np.ndarray, threshold: float, labels: np.ndarray, limits: Limits
) -> Iterator[tuple[float, np.ndarray]]:
    """The best route between each two neighbouring components, cheapest first.

    One search grows all components at once; a route is where two of them meet.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    # Every route has an end outside the largest component, so most of the image can be skipped.
    is_vessel = labels > 0
    smaller = is_vessel & (labels != np.bincount(labels[is_vessel]).argmax())
    reach = np.ones((2 * limits.longest_bridge + 1,) * 2, np.uint8)
    is_near = cv2.dilate(smaller.view(np.uint8), reach).view(bool)
    is_open = is_near & ~is_vessel & (probability >= LEAST_PROBABILITY)
    is_node = is_open | (is_vessel & cv2.dilate(is_open.view(np.uint8), NEIGHBOURS).view(bool))
    points = np.column_stack(np.divmod(np.flatnonzero(is_node), labels.shape[1]))
    if not len(points):
        return
    owner = labels[is_node]
    cost = np.log(threshold / np.minimum(probability[is_node], threshold)) + STEP_COST
    node_at = np.full(np.add(labels.shape, 2), -1, np.int32)
    node_at[1:-1, 1:-1][is_node] = np.arange(len(points))
    steps = np.array(FORWARD_STEPS)
    ahead = np.stack([node_at[tuple((points + 1 + step).T)] for step in steps], 1)
    tails, direction = np.nonzero(ahead >= 0)
    heads = ahead[tails, direction]
    weights = (cost[tails] + cost[heads]) / 2 * np.hypot(*steps.T)[direction]

    distance, previous, origin = dijkstra(
        csr_array((weights, (tails, heads)), shape=(len(points),) * 2),
        directed=False,
        indices=np.flatnonzero(owner),
        min_only=True,
        return_predecessors=True,
        limit=limits.largest_cost / 2,
    )
    component = np.where(origin >= 0, owner[np.maximum(origin, 0)], 0)
    sides = np.stack([component[tails], component[heads]])
    meetings = np.flatnonzero(sides.all(0) & (sides[0] != sides[1]))
    totals = (distance[tails] + weights + distance[heads])[meetings]
    meetings, totals = meetings[np.argsort(totals)], np.sort(totals)
    _, best = np.unique(np.sort(sides[:, meetings], axis=0), axis=1, return_index=True)

    def back_to_vessel(node: int) -> list[int]:
        nodes = [node]
        while previous[nodes[-1]] >= 0:
            nodes.append(previous[nodes[-1]])
        return nodes

    for index in np.sort(best):
        edge = meetings[index]
        nodes = [*back_to_vessel(tails[edge])[::-1], *back_to_vessel(heads[edge])]
        if len(nodes) <= limits.longest_bridge and totals[index] <= limits.largest_cost:
            yield float(totals[index]), points[nodes]
