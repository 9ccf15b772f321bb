"""Dividing a vessel mask into arteries and veins, by one decision over its whole graph.

Each segment is an artery, a vein, or both: where two cross at a slant or run together. The
choice weighs what the model sees along the segment against the sense that each kind makes, as a
tree, at the segment's two junctions.
"""

from dataclasses import dataclass
from functools import cache
from itertools import combinations, product

import cv2
import numpy as np

from tubemllm.biomarkers.curves import norm, unit
from tubemllm.biomarkers.disc import Disc
from tubemllm.biomarkers.graph import VesselGraph
from tubemllm.biomarkers.junctions import Arms
from tubemllm.biomarkers.sections import value_at

HOLDS = np.array([[True, False], [False, True], [True, True]])  # [state, kind]: artery, vein, both
SURE = 3.0  # log odds; the model's errors run along a vessel, so no point counts for more
# A retina has about as much of each kind, so most of a whole picture's lean is its camera's.
CAMERAS_SHARE, WHOLE_RETINA = 0.7, 6  # the latter in field diameters of centreline
FAINTEST = 0.02
# Costs are in steps of vessel whose kind is given against the model's sure word.
LOOSE_END = 40  # a vessel stops at another
NO_INFLOW, TWO_INFLOWS = 30, 12  # none of a kind's arms leads to the disc; two of them do
FORK, FOURTH_ARM = 4, 20
FREE_BEND, PER_DEGREE, PER_OCTAVE, WORST_JOIN = 35, 0.2, 6, 20
SHARED, SHARED_ON_DISC = 0.5, 0.1  # for each step of a segment that is both
# A loose piece is joined to its tree along the other kind, over this share of its own length.
DETOUR, LONGEST_DETOUR, DETOUR_ON_DISC = 0.3, 70, 0.2  # at most so many steps; fewer on the disc
MOST_ARMS = 5  # a knot of more says nothing of its arms
ROUNDS, DAMPING = 14, 0.3
FRACTION_BITS = 3


@dataclass(frozen=True, eq=False)
class Division:
    """The kinds of a mask's segments. It divides that mask at any resolution."""

    graph: VesselGraph
    shape: tuple[int, ...]  # of the mask that was traced
    holds: np.ndarray  # [segment, kind]
    sides: np.ndarray  # at each point, from −1 to 1: the artery's side of a shared segment
    agreement: float  # the share of the vessels' area where the model clearly sees the chosen kind

    def masks(self, vessels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the arteries and the veins. Both run through a crossing."""
        if not self.holds.any():
            return np.zeros_like(vessels), np.zeros_like(vessels)
        artery, vein = (self._distance_to(kind, vessels) for kind in (0, 1))
        nearest = np.minimum(artery, vein)
        if (has_none := self.holds.sum(1) == 0).any():
            points, widths = self.graph.points, 2 * self.graph.segment_radii
            nearest = np.minimum(nearest, self._distance(vessels, has_none, points, widths) + 0.5)
        arteries, veins = vessels.copy(), vessels.copy()
        arteries[vessels], veins[vessels] = artery == nearest, vein == nearest
        return arteries, veins

    def _distance_to(self, kind: int, vessels: np.ndarray) -> np.ndarray:
        """Return each vessel pixel's distance to the tubes of one kind."""
        graph, is_shared = self.graph, self.holds.all(1)
        radii = graph.segment_radii
        # In a shared segment, a vessel is as wide as it comes and goes, and keeps to its side.
        is_own, widest = self.holds[:, kind] & ~is_shared, np.zeros(len(graph.degrees))
        np.maximum.at(widest, graph.ends[is_own], radii[is_own, None])
        own = np.where(is_shared, widest[graph.ends].max(1).clip(radii / 2, radii), radii)
        aside = (radii - own)[graph.runs.owner] * self.sides * (1 - 2 * kind)
        points = graph.points + aside[:, None] * graph.normals
        return self._distance(vessels, self.holds[:, kind], points, 2 * own)

    def _distance(
        self, vessels: np.ndarray, chosen: np.ndarray, points: np.ndarray, widths: np.ndarray
    ) -> np.ndarray:
        graph, scale = self.graph, np.divide(vessels.shape, self.shape)[::-1]
        # Each kind's segments meet at the mean of their own ends, and not at the other kind's.
        ends = graph.ends[chosen].ravel()
        sums = [np.bincount(ends, axis) for axis in points[graph.end_rows[chosen].ravel()].T]
        meetings = np.column_stack(sums) / np.maximum(np.bincount(ends), 1)[:, None]
        points, nodes = (
            (((each + 0.5) * scale - 0.5) * (1 << FRACTION_BITS)).round().astype(np.int32)
            for each in (points, meetings)
        )
        outside = np.ones(vessels.shape, np.uint8)
        pens = np.maximum(np.round(widths * scale.mean() - 1), 1).astype(int)
        for segment in np.flatnonzero(chosen).tolist():
            first, last = nodes[graph.ends[segment], None]
            line = np.concatenate([first, points[graph.runs.rows(segment)][::4], last])
            cv2.polylines(outside, [line], False, 0, pens[segment], shift=FRACTION_BITS)
        return cv2.distanceTransform(outside, cv2.DIST_L1, 3, dstType=cv2.CV_8U)[vessels]


def divide(
    graph: VesselGraph,
    shape: tuple[int, ...],
    arteries: np.ndarray,
    veins: np.ndarray,
    disc: Disc | None,
    faintest: float = FAINTEST,
) -> Division:
    """Decide each segment's kind from two probability maps of the frame, at any resolution.

    A segment gets none where neither is as likely as `faintest`.
    """
    if not len(runs := graph.runs):
        return Division(graph, shape, np.empty((0, 2), bool), np.empty(0), 0.0)
    across = graph.normals * graph.radii[:, None] / 2
    artery, vein = (
        np.array([value_at(each, graph.points + s * across, shape) for s in (1, -1)], float)
        for each in (arteries, veins)
    )
    left, right = np.log((artery + 1e-3) / (vein + 1e-3)).clip(-SURE, SURE) / SURE
    weights = np.where(graph.is_clear, 1, 0.25)  # a junction's pixels belong to several vessels
    lean, contrast = (left + right) / 2, runs.smooth((left - right) / 2, 3)
    on_disc = disc.radii_to(graph.points) < 1 if disc else np.zeros(len(lean), bool)
    sharing = np.where(on_disc, SHARED_ON_DISC, SHARED) - abs(contrast) / 2
    is_retina = graph.lengths.sum() > WHOLE_RETINA * max(shape)
    bias = CAMERAS_SHARE * np.average(lean, weights=weights) * is_retina
    for_artery = runs.sum(weights * (lean - bias)) / 2
    states = _cheapest(graph, disc, np.column_stack([-for_artery, for_artery, runs.sum(sharing)]))

    holds = HOLDS[states] & (runs.mean(np.maximum(artery, vein).max(0)) >= faintest)[:, None]
    detours = runs.sum(np.where(on_disc, DETOUR_ON_DISC, 1))
    holds |= np.column_stack([_links(graph, own, detours) for own in holds.T])
    sign = (holds[:, 0].astype(int) - holds[:, 1])[runs.owner]
    areas = graph.radii * graph.is_clear * abs(sign)
    agreement = float(areas @ (sign * (lean - bias) * SURE > np.log(1.5)) / max(areas.sum(), 1))
    return Division(graph, shape, holds, (4 * contrast).clip(-1, 1), agreement)


def _links(graph: VesselGraph, own: np.ndarray, detours: np.ndarray) -> np.ndarray:
    """Return the segments that a kind must share, for its pieces to be one tree."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links, count = np.zeros(len(own), bool), len(graph.degrees)
    _, pieces = connected_components(coo_array((own[own], graph.ends[own].T), (count, count)))
    sizes = np.bincount(pieces[graph.ends[:, 0]], own * graph.runs.counts, pieces.max() + 1)
    starts = np.where(pieces == sizes.argmax(), 0, np.inf)
    ways, reached_by = graph.shortest_ways(np.where(own, 0, detours), starts)
    # Each piece is entered once, by a segment of the other kind.
    for node in np.flatnonzero((reached_by >= 0) & ~own[reached_by] & (sizes[pieces] > 0)):
        path: list[int] = []
        at = node
        while not path or not sizes[pieces[at]]:
            path.append(reached_by[at])
            at = graph.ends[path[-1]].sum() - at
        if ways[node] - ways[at] <= min(LONGEST_DETOUR, DETOUR * sizes[pieces[node]]):
            links[path] = True
    return links


def _cheapest(graph: VesselGraph, disc: Disc | None, own_costs: np.ndarray) -> np.ndarray:
    """Return each segment's state, by min-sum belief propagation between the junctions."""
    nodes, arms = graph.ends.ravel(), Arms(graph)
    inwardness = np.zeros(len(nodes))
    if disc:
        to_disc = (disc.x, disc.y) - graph.nodes[nodes]
        facing = (np.array(arms.directions).conj() * (unit(to_disc) @ (1, 1j))).real
        inwardness = (2 * facing).clip(-1, 1) * (norm(to_disc) / disc.radius - 1).clip(0, 1)
    by_node, junctions = np.argsort(nodes, kind="stable"), []
    for degree in range(2, MOST_ARMS + 1):
        meeting = by_node[graph.degrees[nodes[by_node]] == degree].reshape(-1, degree)
        if len(meeting):
            costs = _costs_as_one_tree(meeting, arms, inwardness)
            junctions.append((meeting, costs[:, _arms_by_kind(degree)].sum(-1)))

    told = np.zeros((len(nodes), len(HOLDS)))  # to each arm, by its junction
    for _ in range(ROUNDS):
        heard = own_costs.repeat(2, 0) + told[np.arange(len(nodes)) ^ 1]
        for meeting, costs in junctions:
            states, groups = _states(meeting.shape[1])
            total = costs + heard[meeting][:, np.arange(meeting.shape[1]), states].sum(-1)
            best = total[:, groups].min(-1) - heard[meeting]
            best -= best.min(-1, keepdims=True)
            told[meeting] = DAMPING * told[meeting] + (1 - DAMPING) * best
    return (own_costs + told[::2] + told[1::2]).argmin(1)


def _costs_as_one_tree(meeting: np.ndarray, arms: Arms, inwardness: np.ndarray) -> np.ndarray:
    """Return [junction, subset]: the cost if those arms, as bits, are all that one kind has."""
    places, directions, octaves = (
        np.array(each)[meeting] for each in (arms.places, arms.directions, arms.octaves)
    )
    degree, joins = meeting.shape[1], {}
    for a, b in combinations(range(degree), 2):
        across = places[:, b] - places[:, a]
        turns = -directions[:, a] * across.conj(), across * directions[:, b].conj()
        bend = np.maximum(abs(np.angle(turns, deg=True)).sum(0) - FREE_BEND, 0)
        unlike = abs(octaves[:, a] - octaves[:, b])
        joins[a, b] = np.minimum(PER_DEGREE * bend + PER_OCTAVE * unlike, WORST_JOIN)
    # A twig may well be a stray one, but a trunk does not end.
    weights = 2 ** (octaves - np.median(arms.octaves)).clip(-1, 1)
    costs = np.zeros((len(meeting), 2**degree))
    for subset in range(1, 2**degree):
        chosen = [arm for arm in range(degree) if subset >> arm & 1]
        inflows = np.sort(inwardness[meeting[:, chosen]])
        cost = NO_INFLOW * np.maximum(-inflows[:, -1], 0)
        if len(chosen) == 1:
            cost += LOOSE_END * weights[:, chosen[0]]
        else:
            join = np.min([joins[pair] for pair in combinations(chosen, 2)], 0)
            cost += join if len(chosen) == 2 else join / 2 + FORK + FOURTH_ARM * (len(chosen) - 3)
            cost += TWO_INFLOWS * np.maximum(inflows[:, -2], 0)
        costs[:, subset] = cost
    return costs


@cache
def _states(degree: int) -> tuple[np.ndarray, np.ndarray]:
    """Return every choice of states for some arms, and [arm, state]: the choices that have it."""
    states = np.array([*product(range(len(HOLDS)), repeat=degree)])
    return states, np.argsort(states.T, kind="stable").reshape(degree, len(HOLDS), -1)


def _arms_by_kind(degree: int) -> np.ndarray:
    """Return [choice, kind]: the arms that hold the kind, as bits."""
    return (HOLDS[_states(degree)[0]] << np.arange(degree)[:, None]).sum(1)
