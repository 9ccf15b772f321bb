"""Following arteries through the vessel graph: between points, by their names, or by their size."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, permutations

import numpy as np

from tubemllm.biomarkers.curves import Runs, norm, unit
from tubemllm.biomarkers.graph import VesselGraph
from tubemllm.biomarkers.readings import Missing
from tubemllm.domain.structures import LEFT_MAIN, RCA

# Lengths along a vessel are in its own diameters, unless they are said to be in steps.
RIGHT_ANGLE = 8  # the detour that is as unlikely as a turn of 90°
HALVING = 0.2  # of the width at a junction, in right angles
SHARPEST_SWERVE = 0.5  # right angles squared, or 64°, for a branch that nothing names
WIDEST_RUNG = 0.65  # of the vessels that pass its two ends
PENALTY_SHARE = 0.25  # of those detours, which counts against a way's gain
MARK_MARGIN = 12  # steps beside a trunk, within which a mark is the trunk's
LONGEST_GAP = 40  # steps that an artery may go unseen beyond a tip
GAP_CONE = 35  # degrees to either side of the tip's direction
GAP_TOLL = 2  # times the gap's length
FURTHEST_AIM = 20  # steps from a vessel's wall, for a point that the user gives
NEAREST_POINTS = 5  # steps
ALIKE = 0.25  # the logarithm of two halves' widths, up to which they do not show the way of flow
BEYOND = 7  # how far past its ends an artery is followed, for a reference diameter
NAMED = 0.4  # the share of a name from which a point adds to that artery
SHORTEST_TRUNK, SHORTEST_BRANCH = 3, 4  # but the left main may be as short as it is wide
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
        self._own_widths = np.where(graph.has_own_walls(), self.widths, 0)
        widest = np.percentile(self.calibres, 95)
        least, most = (share * widest for share in MAIN_SHARES)
        self.thinnest = max(THINNEST_MAIN, float(np.clip(MAIN_STEPS * graph.step, least, most)))

        self._tolls = np.maximum(widest / self.calibres, 1) ** 2  # a thin short cut is no artery

        ahead = np.delete(np.arange(self.count), runs.last)
        along = np.column_stack([ahead, ahead + 1, 0 * ahead, 0 * ahead])
        links = np.concatenate([along, self._gaps()])
        back = np.column_stack([self._reversed(links[:, [1, 0]]), links[:, 2:]])
        links = np.concatenate([links, back, self._turns()])
        links = links[np.unique(links[:, :2] @ (2 * self.count, 1), return_index=True)[1]]
        self._tails, self._heads = links[:, :2].T.astype(int)
        self._swerves, self._is_gap = links[:, 2], links[:, 3] > 0
        tails, heads = self._tails % self.count, self._heads % self.count
        self._lengths = norm(graph.points[heads] - graph.points[tails]) + 1e-6  # 0 means no link
        self._penalties = GAP_TOLL * self._is_gap * self._lengths
        self._penalties += RIGHT_ANGLE * self._swerves * self.calibres[[tails, heads]].mean(0)

    def through(self, points: np.ndarray) -> Route | Missing:
        """Find the widest and straightest way through (x, y) places, in their order."""
        misses = norm(self.graph.points - points[:, None]) - self.calibres / 2
        for (x, y), miss in zip(points, misses.min(1), strict=True):
            if miss > FURTHEST_AIM * self.graph.step:
                return Missing(f"the point ({x:g}, {y:g}) is not near a vessel")
        stops = misses.argmin(1)
        if norm(np.ptp(self.graph.points[stops], axis=0)) < NEAREST_POINTS * self.graph.step:
            return Missing("the points lie at one place of the artery: put them along it")
        tolls = np.maximum(self.calibres[stops].max() / self.calibres, 1) ** 2
        states: list[int] = []
        for start, stop in pairwise(stops):
            costs, before = self._search([start, start + self.count], self._costs(tolls))
            last = min(stop, stop + self.count, key=costs.__getitem__)
            if np.isinf(costs[last]):
                return Missing("no vessel joins the points; it may be occluded")
            states += _way_to(last, before)
        return self._continued(np.array(states))

    def trunks(self, shares: Mapping[str, np.ndarray]) -> list[Route]:
        """Find each named artery as one unbranched way. `shares` has its probability by point."""
        sizes = {name: np.maximum(share - 0.5, 0) @ self.widths for name, share in shares.items()}
        is_right = 2 * sizes.get(RCA.name, 0) > sum(sizes.values())  # one side is injected
        routes, is_free = {}, np.ones(self.count, bool)
        for name in sorted(shares, key=sizes.__getitem__, reverse=True):
            share = shares[name] * is_free
            rows, pieces = Runs.within(share > 0.5, self.graph.runs.owner)
            if not len(rows) or (name == RCA.name) != is_right:
                continue
            gains = (share - NAMED) * np.minimum(self.widths / self.thinnest, 1)
            seed = rows[pieces.middle[pieces.sum((gains * self.widths)[rows]).argmax()]]
            # The half that is sought first may turn back and take the other's way, so try both.
            costs = self._costs((4 - 3 * share) * self._tolls)
            ways = [self._both_ways(state, gains, costs) for state in (seed, seed + self.count)]
            states = ways[int(np.argmax([gains[way % self.count].sum() for way in ways]))]
            own = states % self.count
            shortest = 1 if name == LEFT_MAIN.name else SHORTEST_TRUNK
            if (
                THINNEST_MAIN
                <= np.median(self.widths[own])
                <= len(own) * self.graph.step / shortest
            ):
                routes[name] = self._continued(self._downstream(states), name)
                is_free[own] = False
        return [routes[name] for name in shares if name in routes]

    def branches(self, trunks: list[Route], is_marked: np.ndarray) -> list[Route]:
        """Find the other main branches, largest first, and lesser ones that have marked points."""
        found, areas = [], [self.widths[trunk.rows[trunk.own]].sum() for trunk in trunks]
        is_free, is_marked = np.ones(self.count, bool), is_marked.copy()
        for trunk in trunks:
            is_free &= ~self._near(trunk.rows[trunk.own], 0)
            is_marked &= ~self._near(trunk.rows[trunk.own], MARK_MARGIN)
        is_seed = self._own_widths >= self.thinnest * np.where(is_marked, MARKED_TWIG / 2, 1)
        gains = np.where(is_marked, 1, np.minimum(self.widths / self.thinnest, 2) - 0.4)
        for _ in range(3 * MOST_BRANCHES):
            rows, pieces = Runs.within(is_seed & is_free, self.graph.runs.owner)
            if not len(rows):
                break
            best = int(pieces.sum(self.widths[rows] ** 2).argmax())
            costs = self._smooth_costs(is_marked, self._tolls)
            states = self._both_ways(rows[pieces.middle[best]], np.where(is_free, gains, -2), costs)
            own = states % self.count
            is_seed[own] = is_seed[rows[pieces.rows(best)]] = False
            area, calibre = self.widths[own].sum(), self._calibre(own)
            is_main = calibre >= self.thinnest and area >= MAIN_AREA * max(areas, default=0)
            is_wanted = is_main and len(own) * self.graph.step >= SHORTEST_BRANCH * calibre
            if is_wanted or (is_marked[own].any() and calibre >= MARKED_TWIG * self.thinnest):
                found.append((area, self._continued(self._downstream(states), None, is_free)))
                areas.append(area)
                is_free &= ~self._near(own, 0)
        return [route for _, route in sorted(found, key=lambda pair: -pair[0])[:MOST_BRANCHES]]

    def _near(self, rows: np.ndarray, margin: float) -> np.ndarray:
        """Tell which points lie within the walls around these, or `margin` steps beyond."""
        from scipy.spatial import KDTree

        distances, nearest = KDTree(self.graph.points[rows]).query(self.graph.points)
        return distances <= self.widths[rows[nearest]] / 2 + margin * self.graph.step

    def _calibre(self, rows: np.ndarray) -> float:
        widths = self._own_widths[rows]
        return float(np.percentile(widths[widths > 0], 75)) if np.count_nonzero(widths) > 2 else 1

    def _reversed(self, states: np.ndarray) -> np.ndarray:
        return (states + self.count) % (2 * self.count)

    def _downstream(self, states: np.ndarray) -> np.ndarray:
        """Turn a way so that it starts with its wider half or, if they are alike, at the top."""
        rows, half = states % self.count, (len(states) + 1) // 2
        taper = np.log(np.median(self.widths[rows[:half]]) / np.median(self.widths[rows[-half:]]))
        descent = unit(self.graph.points[rows[-1]] - self.graph.points[rows[0]])[1]
        is_turned = taper + ALIKE * descent < 0
        return self._reversed(states[::-1]) if is_turned else states

    def _costs(self, tolls: np.ndarray) -> np.ndarray:
        """Return the cost of each link, from that of a pixel's way at each point."""
        return (self._lengths + self._penalties) * tolls[self._heads % self.count]

    def _smooth_costs(self, may_jump: np.ndarray, tolls: np.ndarray) -> np.ndarray:
        """Close the links that an artery would take only if something showed that it does."""
        is_closed = self._is_gap & ~may_jump[self._tails % self.count]
        is_closed |= self._swerves > SHARPEST_SWERVE
        return np.where(is_closed, np.inf, self._costs(tolls))

    def _both_ways(self, seed: int, gains: np.ndarray, costs: np.ndarray) -> np.ndarray:
        ahead = self._onward(seed, gains, costs, np.empty(0, int))
        behind = self._onward((seed + self.count) % (2 * self.count), gains, costs, ahead[1:])
        return np.concatenate([self._reversed(behind[:0:-1]), ahead])

    def _continued(
        self, states: np.ndarray, artery: str | None = None, is_free: np.ndarray | None = None
    ) -> Route:
        """Go on past both ends, along whatever is most like the artery.

        Downstream only free points will do, since a twig that ends on an artery is no lesion.
        """
        rows, ends = states % self.count, list[np.ndarray]()
        calibre = float(np.percentile(self.widths[rows], 75))
        gains = np.minimum(self.widths / calibre, 1)
        costs = self._smooth_costs(
            np.zeros(self.count, bool), np.maximum(calibre / self.calibres, 1)
        )
        for state in (self._reversed(states[0]), states[-1]):
            used = np.concatenate([rows, *ends])
            if ends and is_free is not None:
                used = np.append(used, np.flatnonzero(~is_free))
            way = self._onward(int(state), gains, costs, used, (2 * BEYOND + RIGHT_ANGLE) * calibre)
            ends.append(way[1 : int(BEYOND * calibre / self.graph.step)] % self.count)
        before, after = ends
        own = slice(len(before), len(before) + len(rows))
        return Route(np.concatenate([before[::-1], rows, after]), own, artery)

    def _onward(
        self,
        state: int,
        gains: np.ndarray,
        costs: np.ndarray,
        used: np.ndarray,
        reach: float = np.inf,
    ) -> np.ndarray:
        """Of the cheapest ways from a state, return the one that gains most, less its turns."""
        _, before = self._search([state], costs, reach)
        gains = gains.copy()
        gains[used % self.count] = -1e3
        links = np.flatnonzero(before[self._heads] == self._tails)
        heads, totals = self._heads[links], np.zeros(len(before))
        totals[heads] = gains[heads % self.count] * self._lengths[links]
        totals[heads] -= PENALTY_SHARE * self._penalties[links]
        above = np.where(before < 0, np.arange(len(before)), before)
        while (above != above[above]).any():  # sums along each way, by doubling
            totals, above = totals + totals[above], above[above]
        way = np.array(_way_to(int(totals.argmax()) if totals.max() > 0 else state, before))
        is_new = np.zeros(len(way) + 1, bool)  # a way may come back to itself around a loop
        is_new[np.unique(way % self.count, return_index=True)[1]] = True
        return way[: is_new.argmin()]

    def _search(
        self, starts: list[int], costs: np.ndarray, reach: float = np.inf
    ) -> tuple[np.ndarray, np.ndarray]:
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import dijkstra

        is_open = np.isfinite(costs)
        ends = self._tails[is_open], self._heads[is_open]
        links = csr_array((costs[is_open], ends), shape=(2 * self.count,) * 2)
        return dijkstra(links, True, starts, True, limit=reach, min_only=True)[:2]

    @cached_property
    def _arms(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The state that enters each end of each segment, its direction, and its width."""
        graph, inward = self.graph, np.array([1, -1])
        last, radii = graph.runs.counts[:, None] - 1, graph.radii[graph.end_rows] / graph.step
        near = np.minimum(graph.junction_radii / graph.step, last / 3).astype(int)
        far = np.minimum(near + np.maximum(4 * radii, 16), last - near[:, ::-1] // 2).astype(int)
        start, stop = (graph.end_rows + inward * depth for depth in (near, far))
        directions = unit(graph.points[stop] - graph.points[start]).reshape(-1, 2)
        widths = np.maximum(self.widths[stop], self.calibres[stop]).ravel()
        return (graph.end_rows + np.array([0, self.count])).ravel(), directions, widths

    def _turns(self) -> np.ndarray:
        """Link the segments that meet at each node: rows of tail, head, swerve and 0."""
        (entries, directions, widths), meeting = self._arms, defaultdict(list)
        for arm, node in enumerate(self.graph.ends.ravel().tolist()):
            meeting[node].append(arm)
        pairs = [pair for arms in meeting.values() for pair in permutations(arms, 2)]
        come, go = np.array(pairs, int).reshape(-1, 2).T
        swerves = _swerve(-(directions[come] * directions[go]).sum(1), widths[come] / widths[go])
        # A thin segment that meets a passing vessel at both ends only lies across the two.
        passing = np.zeros(len(self.graph.degrees))
        nodes, is_smooth = self.graph.ends.ravel(), swerves < SHARPEST_SWERVE
        np.maximum.at(
            passing, nodes[come[is_smooth]], np.minimum(widths[come], widths[go])[is_smooth]
        )
        calibres = self.calibres[self.graph.runs.first, None]
        is_rung = (calibres < WIDEST_RUNG * passing[self.graph.ends]).all(1)
        swerves += is_rung[come // 2] | is_rung[go // 2]
        return np.column_stack([self._reversed(entries[come]), entries[go], swerves, 0 * go])

    def _gaps(self) -> np.ndarray:
        """Link each tip to the nearest point ahead of it, as a tight lesion may break the mask."""
        from scipy.spatial import KDTree

        graph, links = self.graph, []
        entries, directions, widths = self._arms
        tips = np.flatnonzero(graph.degrees[graph.ends.ravel()] == 1)
        rows = entries[tips] % self.count
        reaches = LONGEST_GAP * graph.step + widths[tips]
        within = KDTree(graph.points).query_ball_point(graph.points[rows], reaches)
        for tip, row, near in zip(tips, rows, map(np.array, within), strict=True):
            strides = graph.points[near] - graph.points[row]
            is_ahead = unit(strides) @ -directions[tip] > np.cos(np.radians(GAP_CONE))
            is_ahead &= graph.runs.owner[near] != graph.runs.owner[row]
            if is_ahead.any():
                met = near[np.where(is_ahead, norm(strides), np.inf).argmin()]
                cosine = graph.tangents[met] @ -directions[tip]
                swerve = _swerve(abs(cosine), widths[tip] / self.calibres[met])
                head = met + self.count * (cosine < 0)
                links.append([self._reversed(entries[tip]), head, swerve, 1])
        return np.array(links, float).reshape(-1, 4)


def _swerve(cosine: np.ndarray, ratio: np.ndarray) -> np.ndarray:
    """Tell how unlike one vessel two are, by their angle and widths. A right angle counts 1."""
    return (np.arccos(np.clip(cosine, -1, 1)) / (np.pi / 2)) ** 2 + HALVING * np.log2(ratio) ** 2


def _way_to(state: int, before: np.ndarray) -> list[int]:
    way = [state]
    while before[way[-1]] >= 0:
        way.append(before[way[-1]])
    return way[::-1]
