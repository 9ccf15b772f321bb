"""Centrelines of masks, and route lengths along them.

scipy and scikit-image are imported on use: loading them takes longer than counting components.
"""

import math

import numpy as np

from tubemllm.topology.masks import as_mask

NEIGHBOURS = np.ones((3, 3), np.uint8)
# Half of the 8 neighbours, so that each edge is listed once.
FORWARD_STEPS = ((0, 1), (1, -1), (1, 0), (1, 1))


def centreline(mask: np.ndarray) -> np.ndarray:
    """Return the one-pixel-wide skeleton of `mask` as a boolean H×W array."""
    from skimage.morphology import skeletonize

    return skeletonize(as_mask(mask))


class SkeletonGraph:
    """A skeleton as a graph of 8-neighbours, with edges of length 1 and √2.

    Node i is the pixel `points[i]` (row, column); nodes are in raster order.
    """

    def __init__(self, skeleton: np.ndarray) -> None:
        self.points = np.column_stack(np.divmod(np.flatnonzero(skeleton), skeleton.shape[1]))
        rows, columns = self.points.T + 1
        node_at = np.full((skeleton.shape[0] + 2, skeleton.shape[1] + 2), -1, np.int32)
        node_at[rows, columns] = np.arange(len(self.points))
        neighbours = np.stack([node_at[rows + dy, columns + dx] for dy, dx in FORWARD_STEPS])
        steps, starts = np.nonzero(neighbours >= 0)
        self._edges = np.stack([starts, neighbours[steps, starts]])
        self._lengths = np.array([math.hypot(*step) for step in FORWARD_STEPS])[steps]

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
        return dijkstra(graph, directed=False, indices=contracted[nodes])[:, contracted[nodes]]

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
