"""Following arteries through the vessel graph: between points, by their names, or by their size."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise, permutations

import numpy as np

from tubemllm.biomarkers.curves import Runs, norm, unit
from tubemllm.biomarkers.graph import VesselGraph
from tubemllm.biomarkers.readings import Missing

# Lengths along a vessel are in its own diameters, unless they are said to be in steps.
RIGHT_ANGLE = 8  # the detour that is as unlikely as a turn of 90°
LONGEST_GAP = 40  # steps that an artery may go unseen beyond a tip
GAP_CONE = 35  # degrees to either side of the tip's direction
GAP_TOLL = 2  # times the gap's length
FURTHEST_AIM = 20  # steps from a vessel's wall, for a point that the user gives
BEYOND = 7  # how far past its ends an artery is followed, for a reference diameter
NAMED = 0.4  # the share of a name from which a point adds to that artery
SHORTEST_TRUNK, SHORTEST_BRANCH = 1, 4
# In a coronary frame the thinnest main branch is then about 1.5 mm wide.
MAIN_STEPS = 10
MAIN_SHARES = 0.4, 0.6  # that limit's own bounds, in the widest vessel's diameter
THINNEST_MAIN = 3.5  # pixels
MARKED_TWIG = 0.7  # of that limit, for a branch on which a lesion is marked
MAIN_AREA = 0.15  # of the largest artery's
MOST_BRANCHES = 12


@dataclass(frozen=True, eq=False)
class Route:
    """The graph's points along an artery, and on for a little way past both of its ends."""

    rows: np.ndarray
    own: slice  # of `rows`, without those continuations
    artery: str | None = None


class Roads:
    """The graph as one-way roads, on which a turn at a junction or a jump over a gap has a cost.

    Of N points, state i passes point i forwards, and state N + i passes it backwards.
    """

    def __init__(self, graph: VesselGraph) -> None:
        self.graph, self.count = graph, len(graph.points)
        runs = graph.runs
        self.widths = np.maximum(2 * runs.smooth(graph.radii, 4) - 1, 1)
        # Neither a lesion nor a junction changes a segment's calibre.
        self.calibres = runs.median(self.widths)[runs.owner]
        widest = np.percentile(self.calibres, 95)
        least, most = (share * widest for share in MAIN_SHARES)
        self.thinnest = max(THINNEST_MAIN, float(np.clip(MAIN_STEPS * graph.step, least, most)))

        ahead = np.delete(np.arange(self.count), runs.last)
        along = np.column_stack([ahead, ahead + 1, 0 * ahead])
        links = np.concatenate([along, self._gaps()])
        back = np.column_stack([*self._reversed(links[:, [1, 0]]).T, links[:, 2]])
        links = np.concatenate([links, back, self._turns()])
        links = links[np.unique(links[:, :2] @ (2 * self.count, 1), return_index=True)[1]]
        self._tails, self._heads = links[:, :2].T.astype(int)
        self._penalties = links[:, 2]
        tails, heads = (graph.points[states % self.count] for states in (self._tails, self._heads))
        self._lengths = norm(heads - tails) + 1e-6  # 0 would mean no link

    def through(self, points: np.ndarray) -> Route | Missing:
        """Find the widest and straightest way through (x, y) places, in their order."""
        misses = norm(self.graph.points - points[:, None]) - self.calibres / 2
        for (x, y), miss in zip(points, misses.min(1), strict=True):
            if miss > FURTHEST_AIM * self.graph.step:
                return Missing(f"the point ({x:g}, {y:g}) is not near a vessel")
        stops = misses.argmin(1)
        tolls = np.maximum(self.calibres[stops].max() / self.calibres, 1) ** 2
        states: list[int] = []
        for start, stop in pairwise(stops):
            costs, before = self._search([start, start + self.count], tolls)
            last = min(stop, stop + self.count, key=costs.__getitem__)
            if np.isinf(costs[last]):
                return Missing("no vessel joins the points; it may be occluded")
            states += _way_to(last, before)
        return self._continued(np.array(states))

    def trunks(self, shares: Mapping[str, np.ndarray]) -> list[Route]:
        """Find each named artery as one unbranched way. `shares` has its probability by point."""
        routes, is_free = [], np.ones(self.count, bool)
        for name in sorted(shares, key=lambda name: -shares[name] @ self.widths):
            share = shares[name] * is_free
            gains = (share - NAMED) * np.minimum(self.widths / self.thinnest, 1)
            rows, pieces = Runs.within((share > 0.5) & (gains > 0), self.graph.runs.owner)
            if not len(rows):
                continue
            seed = rows[pieces.middle[pieces.sum((gains * self.widths)[rows]).argmax()]]
            states = self._both_ways(seed, gains, 1 + 3 * (1 - share))
            own = states % self.count
            if self._diameters_long(own) >= SHORTEST_TRUNK and self._calibre(own) >= THINNEST_MAIN:
                routes.append(self._continued(self._downstream(states), name))
                is_free[own] = False
        return routes

    def branches(self, taken: list[Route], is_marked: np.ndarray) -> list[Route]:
        """Find the other main branches, largest first, and lesser ones that have marked points."""
        is_free, areas = np.ones(self.count, bool), [0.0]
        for route in taken:
            is_free[route.rows[route.own]] = False
            areas.append(self.widths[route.rows[route.own]].sum())
        limits = self.thinnest * np.where(is_marked, MARKED_TWIG / 2, 1)
        is_seed, found = is_free & (self.widths >= limits), []
        for _ in range(3 * MOST_BRANCHES):
            rows, pieces = Runs.within(is_seed & is_free, self.graph.runs.owner)
            if not len(rows):
                break
            best = pieces.sum(self.widths[rows] ** 2).argmax()
            gains = np.where(is_free, np.minimum(self.widths / self.thinnest, 2) - 0.4, -2)
            gains[is_marked & is_free] = 1
            states = self._both_ways(rows[pieces.middle[best]], gains, np.where(is_free, 1, 5))
            own = states % self.count
            is_seed[own] = is_seed[rows[pieces.rows(best)]] = False
            area, calibre = self.widths[own].sum(), self._calibre(own) / self.thinnest
            is_main = calibre >= 1 and area >= MAIN_AREA * max(areas)
            is_wanted = is_main and self._diameters_long(own) >= SHORTEST_BRANCH
            if is_wanted or (is_marked[own].any() and calibre >= MARKED_TWIG and len(own) > 2):
                found.append((area, self._continued(self._downstream(states))))
                areas.append(area)
                is_free[own] = False
        return [route for _, route in sorted(found, key=lambda pair: -pair[0])[:MOST_BRANCHES]]

    def _calibre(self, rows: np.ndarray) -> float:
        return float(np.percentile(self.widths[rows], 75))

    def _diameters_long(self, rows: np.ndarray) -> float:
        return len(rows) * self.graph.step / self._calibre(rows)

    def _reversed(self, states: np.ndarray) -> np.ndarray:
        return (states + self.count) % (2 * self.count)

    def _downstream(self, states: np.ndarray) -> np.ndarray:
        """Turn a way so that it starts with its wider half."""
        first, second = np.array_split(self.widths[states % self.count], 2)
        is_turned = len(second) and first.mean() < second.mean()
        return self._reversed(states[::-1]) if is_turned else states

    def _both_ways(self, seed: int, gains: np.ndarray, tolls: np.ndarray) -> np.ndarray:
        ahead = self._onward(seed, gains, tolls, [])
        behind = self._onward(seed + self.count, gains, tolls, ahead[1:])
        return np.concatenate([self._reversed(behind[:0:-1]), ahead])

    def _continued(self, states: np.ndarray, artery: str | None = None) -> Route:
        """Go on past both ends, along whatever is most like the artery."""
        rows, ends = states % self.count, []
        calibre = self._calibre(rows)
        gains = np.minimum(self.widths / calibre, 1)
        tolls = np.ones(self.count)
        for state in (self._reversed(states[0]), states[-1]):
            used = np.concatenate([rows, *ends])
            way = self._onward(state, gains, tolls, used, (BEYOND + RIGHT_ANGLE) * calibre)
            ends.append(way[1 : int(BEYOND * calibre / self.graph.step)] % self.count)
        before, after = ends
        own = slice(len(before), len(before) + len(rows))
        return Route(np.concatenate([before[::-1], rows, after]), own, artery)

    def _onward(
        self,
        state: int,
        gains: np.ndarray,
        tolls: np.ndarray,
        used: np.ndarray | list[int],
        reach: float = np.inf,
    ) -> np.ndarray:
        """Of the cheapest ways from a state, return the one that gains most, less its turns."""
        _, before = self._search([state], tolls, reach)
        gains = gains.copy()
        gains[np.asarray(used, int) % self.count] = -1e3
        links = np.flatnonzero(before[self._heads] == self._tails)
        heads, totals = self._heads[links], np.zeros(len(before))
        totals[heads] = gains[heads % self.count] * self._lengths[links]
        totals[heads] -= self._penalties[links] / RIGHT_ANGLE
        totals[heads] -= (self._lengths[links] > 3 * self.graph.step) * self._lengths[links] / 2
        above = np.where(before < 0, np.arange(len(before)), before)
        while (above != above[above]).any():  # sums along each way, by doubling
            totals, above = totals + totals[above], above[above]
        way = np.array(_way_to(totals.argmax() if totals.max() > 0 else state, before))
        is_new = np.zeros(len(way) + 1, bool)  # a way may come back to itself around a loop
        is_new[np.unique(way % self.count, return_index=True)[1]] = True
        return way[: is_new.argmin()]

    def _search(
        self, starts: list[int], tolls: np.ndarray, reach: float = np.inf
    ) -> tuple[np.ndarray, np.ndarray]:
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import dijkstra

        costs = (self._lengths + self._penalties) * tolls[self._heads % self.count]
        links = csr_array((costs, (self._tails, self._heads)), shape=(2 * self.count,) * 2)
        found = dijkstra(links, True, starts, True, limit=reach, min_only=True)
        return found[0], found[1]

    def _arms(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the state that enters each end of each segment, and the direction that it takes."""
        graph, inward = self.graph, np.array([1, -1])
        last, radii = graph.runs.counts[:, None] - 1, graph.radii[graph.end_rows] / graph.step
        near = np.minimum(graph.junction_radii / graph.step, last / 3).astype(int)
        far = np.minimum(near + np.maximum(3 * radii, 12), last).astype(int)
        start, stop = (graph.points[graph.end_rows + inward * depth] for depth in (near, far))
        return (graph.end_rows + (0, self.count)).ravel(), unit(stop - start).reshape(-1, 2)

    def _turn(self, cosine: np.ndarray, states: np.ndarray) -> np.ndarray:
        turns = np.arccos(np.clip(cosine, -1, 1)) / (np.pi / 2)
        return RIGHT_ANGLE * turns**2 * self.calibres[states % self.count].mean(-1)

    def _turns(self) -> np.ndarray:
        """Link the segments that meet at each node: rows of tail, head and penalty."""
        (entries, directions), meeting = self._arms(), {}
        for arm, node in enumerate(self.graph.ends.ravel().tolist()):
            meeting.setdefault(node, []).append(arm)
        pairs = [pair for arms in meeting.values() for pair in permutations(arms, 2)]
        come, go = np.array(pairs, int).reshape(-1, 2).T
        states = np.column_stack([self._reversed(entries[come]), entries[go]])
        cosines = -(directions[come] * directions[go]).sum(1)
        return np.column_stack([states, self._turn(cosines, states)])

    def _gaps(self) -> np.ndarray:
        """Link each tip to the nearest point ahead of it, as a tight lesion may break the mask."""
        from scipy.spatial import KDTree

        graph, links = self.graph, []
        entries, directions = self._arms()
        tips = np.flatnonzero(graph.degrees[graph.ends.ravel()] == 1)
        rows = entries[tips] % self.count
        reaches = LONGEST_GAP * graph.step + self.calibres[rows]
        within = KDTree(graph.points).query_ball_point(graph.points[rows], reaches)
        for tip, row, near in zip(tips, rows, map(np.array, within), strict=True):
            strides = graph.points[near] - graph.points[row]
            is_ahead = unit(strides) @ -directions[tip] > np.cos(np.radians(GAP_CONE))
            is_ahead &= graph.runs.owner[near] != graph.runs.owner[row]
            if is_ahead.any():
                best = np.where(is_ahead, norm(strides), np.inf).argmin()
                cosine = graph.tangents[near[best]] @ -directions[tip]
                states = np.array([entries[tip], near[best] + self.count * (cosine < 0)])
                states[0] = self._reversed(states[0])
                penalty = GAP_TOLL * norm(strides[best]) + self._turn(abs(cosine), states)
                links.append([*states, penalty])
        return np.reshape(links, (-1, 3))


def _way_to(state: int, before: np.ndarray) -> list[int]:
    way = [state]
    while before[way[-1]] >= 0:
        way.append(before[way[-1]])
    return way[::-1]
