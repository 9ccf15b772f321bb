"""Centrelines of masks, their unbranched paths, and route lengths along them.

scipy and scikit-image are imported on use: loading them takes longer than counting components.
"""

import math

import numpy as np

from tubemllm.topology.masks import as_mask

NEIGHBOURS = np.ones((3, 3), np.uint8)
# Half of the 8 neighbours, so that each edge is listed once.
FORWARD_STEPS = ((0, 1), (1, -1), (1, 0), (1, 1))
RING = ((0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1))  # anticlockwise
MOST_LENGTHS = 4_000_000  # of routes, held at a time


def centreline(mask: np.ndarray) -> np.ndarray:
    """Return the one-pixel-wide skeleton of `mask` as a boolean H×W array."""
    from skimage.morphology import skeletonize

    return skeletonize(as_mask(mask))


def thin(mask: np.ndarray) -> np.ndarray:
    """Return Guo and Hall's skeleton of `mask`, which keeps the length of every vessel.

    `centreline` is the one that published metrics use, but it can shrink a bar at 45° to a dot.
    """
    framed = np.pad(as_mask(mask), 1)
    is_set = framed.ravel()
    offsets = [down * framed.shape[1] + across for down, across in RING]
    left = np.flatnonzero(is_set).astype(np.int32)
    # Each pixel's neighbours as bits, kept up to date, so that only the foreground is ever read.
    neighbours = np.zeros(is_set.shape, np.uint8)
    neighbours[left] = sum(is_set[left + o].view(np.uint8) << bit for bit, o in enumerate(offsets))
    sides, count_before = _removable(), -1
    while len(left) != count_before:
        count_before = len(left)
        for is_removable in sides:
            goes = is_removable.take(neighbours.take(left))
            gone, left = left[goes], left[~goes]
            is_set[gone] = False
            for bit, offset in enumerate(offsets):
                neighbours[gone - offset] -= 1 << bit
    return framed[1:-1, 1:-1]


def _removable() -> list[np.ndarray]:
    """For each of the two sides that are peeled in turn, the neighbourhoods whose pixel may go."""
    ring = (np.arange(256) >> np.arange(8)[:, None] & 1).astype(bool)
    sides, corners = ring[::2], ring[1::2]
    with_next_side = corners | np.roll(sides, -1, 0)
    keeps_topology = (~sides & with_next_side).sum(0) == 1
    occupied = np.minimum((sides | corners).sum(0), with_next_side.sum(0))
    is_spare = keeps_topology & (occupied >= 2) & (occupied <= 3)
    return [is_spare & ~(ring[i] & (ring[i + 1] | ring[i + 2] | ~ring[i - 1])) for i in (0, 4)]


class SkeletonGraph:
    """A skeleton as a graph of 8-neighbours, with edges of length 1 and √2.

    Node i is the pixel `points[i]` (row, column); nodes are in raster order.
    """

    def __init__(self, skeleton: np.ndarray) -> None:
        width, flat = skeleton.shape[1], np.flatnonzero(skeleton)
        self.points = np.column_stack(np.divmod(flat, width))
        places = flat + self.points[:, 0]  # as if each row ended in an empty pixel
        wanted = np.stack([places + down * (width + 1) + across for down, across in FORWARD_STEPS])
        neighbours = np.searchsorted(places, wanted)
        steps, starts = np.nonzero(np.append(places, -1)[neighbours] == wanted)
        self._edges = np.stack([starts, neighbours[steps, starts]])
        self._lengths = np.array([math.hypot(*step) for step in FORWARD_STEPS])[steps]
        self._skeleton = skeleton

    def nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each point's distance to the skeleton, which is not empty, and nearest node."""
        from scipy.spatial import KDTree

        return KDTree(self.points).query(points)

    def route_lengths(self, nodes: np.ndarray) -> np.ndarray:
        """Return the matrix of shortest routes between `nodes`; inf where there is none."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import dijkstra

        count, contracted, edges, lengths = self._contract_chains(keep=nodes)
        graph = csr_array((lengths, tuple(edges)), shape=(count, count))
        # Each search gives a length for every node, and noise has millions of nodes.
        ends = contracted[nodes]
        batches = np.array_split(ends, math.ceil(len(ends) * count / MOST_LENGTHS) or 1)
        return np.vstack([dijkstra(graph, False, starts)[:, ends] for starts in batches])

    def paths(self) -> list[list[int]]:
        """Return the nodes, in order, of each run from a tip or junction to the next.

        A ring starts and ends at the same node. Lone pixels are left out.
        """
        # A diagonal short cut past a corner would make a junction of every bend.
        (row, column), (next_row, next_column) = self.points[self._edges].transpose(0, 2, 1)
        has_corner = self._skeleton[row, next_column] | self._skeleton[next_row, column]
        edges = self._edges[:, (row == next_row) | (column == next_column) | ~has_corner]
        tails, heads = edges.ravel(), edges[::-1].ravel()
        in_run = np.bincount(tails, minlength=len(self.points)) == 2
        # Within a run, the sum of the two neighbours less the last one is the next one.
        neighbour_sum = np.bincount(tails, heads, len(self.points)).astype(int).tolist()
        is_inner, is_unvisited = in_run.tolist(), in_run.tolist()

        def walk(start: int, node: int) -> list[int]:
            path = [start, node]
            while is_unvisited[node]:
                is_unvisited[node] = False
                node = neighbour_sum[node] - path[-2]
                path.append(node)
            return path

        paths = []
        order = np.argsort(in_run[tails], kind="stable")  # what is left at the end is a ring
        for tail, head in zip(tails[order].tolist(), heads[order].tolist(), strict=True):
            if is_unvisited[head] or (tail < head and not is_inner[tail] and not is_inner[head]):
                is_unvisited[tail] = False
                paths.append(walk(tail, head))
        return paths

    def _contract_chains(self, keep: np.ndarray) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
        """Merge each unbranched run of pixels into one node, which leaves Dijkstra a tenth.

        Returns the new node count, each old node's new index, and the new edges and lengths.
        """
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import connected_components

        size = len(self.points)
        in_chain = np.bincount(self._edges.ravel(), minlength=size) == 2
        in_chain[keep] = False
        inner = in_chain[self._edges].all(axis=0)
        chains = csr_array((self._lengths[inner], tuple(self._edges[:, inner])), shape=(size, size))
        count, contracted = connected_components(chains, directed=False)
        chain_lengths = np.bincount(
            contracted[self._edges[0, inner]], self._lengths[inner], minlength=count
        )
        # A route through a chain uses both of its outer edges, so each carries half of it.
        edges = contracted[self._edges[:, ~inner]]
        lengths = self._lengths[~inner] + chain_lengths[edges].sum(axis=0) / 2
        return count, contracted, edges, lengths
