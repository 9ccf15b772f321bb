"""Which segments continue one another, and which junctions are forks rather than crossings."""

import cmath
import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from tubemllm.biomarkers.curves import unit
from tubemllm.biomarkers.graph import JUNCTION_REACH, VesselGraph

SIGHT_RADII, SIGHT_STEPS, SIGHT_PIXELS = 4, 20, 24  # a direction is read over the longest of these
CROSSING_BEND = 45  # degrees: the most that a vessel turns while it passes another
LONGEST_OVERLAP = 12  # in junction radii
SHARPEST_BEND = 100  # degrees, for a vessel to go on through a fork
WIDEST_ANGLE = 160  # degrees; beyond it, the parent was mistaken
DEGREES_PER_OCTAVE = 60  # the bend that is as unlikely as a halving of the width

Arm = int  # one end of a segment: 2 × segment, plus 1 at its last point


@dataclass(frozen=True)
class Fork:
    node: int
    arms: list[Arm]
    angle: float  # between the daughters, in degrees; NaN if it cannot be told


@dataclass(frozen=True)
class Junctions:
    forks: list[Fork]
    crossings: list[list[int]]  # each one node, or the two at the ends of an overlap
    overlaps: list[int]  # the segments that are two vessels, one over the other
    onward: dict[Arm, Arm]  # where a vessel goes on, in both directions


def read_junctions(
    graph: VesselGraph, source: np.ndarray | None = None, sharpest_bend: float = SHARPEST_BEND
) -> Junctions:
    """Tell forks from crossings. `source` is the (x, y) that vessels spread from, if known."""
    arms = Arms(graph)
    at_node: dict[int, list[Arm]] = {}
    for arm, node in enumerate(graph.ends.ravel().tolist()):
        if graph.degrees[node] > 2:
            at_node.setdefault(node, []).append(arm)

    crossings, overlaps, pairs = [], [], []
    is_short = graph.lengths < LONGEST_OVERLAP * graph.junction_radii.min(1)
    is_short &= graph.ends[:, 0] != graph.ends[:, 1]
    for segment in sorted(np.flatnonzero(is_short).tolist(), key=graph.lengths.__getitem__):
        nodes = graph.ends[segment].tolist()
        near, far = ([a for a in at_node.get(node, []) if a // 2 != segment] for node in nodes)
        if len(near) == len(far) == 2 and (passing := arms.passing(near, far)):
            crossings.append(nodes)
            overlaps.append(segment)
            pairs += passing
            del at_node[nodes[0]], at_node[nodes[1]]

    forks = []
    for node, meeting in at_node.items():
        through = arms.continuations(meeting, sharpest_bend)
        if len(through) > 1 and all(arms.passes(*pair) for pair in through[:2]):
            crossings.append([node])
            pairs += through[:2]
            continue
        angle = np.nan
        if len(meeting) == 3:
            angle = arms.fork_angle(meeting, None if source is None else source - graph.nodes[node])
        forks.append(Fork(node, meeting, angle))
        pairs += through[:1]
    return Junctions(forks, crossings, overlaps, dict(pairs) | {b: a for a, b in pairs})


def follow_vessels(graph: VesselGraph, junctions: Junctions) -> list[list[Arm]]:
    """Follow each vessel through its junctions, as the arms by which it enters its segments."""
    unused = set(range(len(graph.runs))) - set(junctions.overlaps)
    vessels = []
    # Free ends come first; what is left after them is closed.
    for arm in sorted(range(2 * len(graph.runs)), key=junctions.onward.__contains__):
        vessel = []
        while arm // 2 in unused:
            unused.remove(arm // 2)
            vessel.append(arm)
            arm = junctions.onward.get(arm ^ 1, arm)
        if vessel:
            vessels.append(vessel)
    return vessels


def rows_along(graph: VesselGraph, vessel: list[Arm]) -> np.ndarray:
    """Return the indices of a vessel's points, in order."""
    spans = [np.arange(graph.runs.first[a // 2], graph.runs.last[a // 2] + 1) for a in vessel]
    return np.concatenate([s[::-1] if a % 2 else s for a, s in zip(vessel, spans, strict=True)])


class Arms:
    """Where each arm lies and points, read beyond the junction, which bends the skeleton.

    Places and directions are complex numbers.
    """

    def __init__(self, graph: VesselGraph) -> None:
        last = graph.runs.counts[:, None] - 1
        radii = graph.junction_radii / graph.step
        margin = np.minimum(JUNCTION_REACH * radii, last / 3)
        sight = np.maximum(SIGHT_RADII * radii, max(SIGHT_STEPS, SIGHT_PIXELS / graph.step))
        stop = np.minimum(margin + sight, last - margin[:, ::-1] / 2)
        along = np.linspace(0, 1, 12)
        places = np.round(margin[..., None] + (stop - margin)[..., None] * along).astype(int)
        rows = graph.end_rows[..., None] + places * np.array([[1], [-1]])
        seen = graph.points[rows.reshape(-1, len(along))]
        self.places = (seen.mean(1) @ (1, 1j)).tolist()
        self.directions = (unit((along - 0.5) @ seen) @ (1, 1j)).tolist()
        inscribed = 2 * graph.segment_radii - 1
        measured = graph.runs.median(graph.mask_widths)
        widths = np.where(np.isfinite(measured), measured, inscribed)
        self.octaves = np.log2(np.maximum(widths, 1)).repeat(2).tolist()

    def bend(self, first: Arm, second: Arm) -> float:
        """Return the degrees of the turn from one arm into the other, a sidestep included."""
        across = self.places[second] - self.places[first]
        return _angle(-self.directions[first], across) + _angle(across, self.directions[second])

    def passes(self, first: Arm, second: Arm) -> bool:
        is_alike = abs(self.octaves[first] - self.octaves[second]) < 1
        return is_alike and self.bend(first, second) < CROSSING_BEND

    def passing(self, near: list[Arm], far: list[Arm]) -> list[tuple[Arm, Arm]]:
        """Return the two vessels that pass through two neighbouring forks, if there are two."""
        choices = [list(zip(near, order, strict=True)) for order in (far, far[::-1])]
        pairs = min(choices, key=lambda pairs: sum(self._mismatch(*pair) for pair in pairs))
        return pairs if all(self.passes(*pair) for pair in pairs) else []

    def continuations(self, meeting: list[Arm], sharpest_bend: float) -> list[tuple[Arm, Arm]]:
        """List the pairs of arms that could be one vessel, the straightest and widest first."""
        bends = {pair: self.bend(*pair) for pair in combinations(meeting, 2)}

        def cost(pair: tuple[Arm, Arm]) -> float:
            return bends[pair] - DEGREES_PER_OCTAVE * min(self.octaves[a] for a in pair)

        pairs: list[tuple[Arm, Arm]] = []
        for pair in sorted(bends, key=cost):
            if bends[pair] < sharpest_bend and not any({*pair} & {*p} for p in pairs):
                pairs.append(pair)
        return pairs

    def fork_angle(self, meeting: list[Arm], to_source: np.ndarray | None) -> float:
        """Measure a fork, whose parent is wide, opposite its daughters, and faces the source."""

        def between_daughters(parent: Arm) -> float:
            return _angle(*(self.directions[arm] for arm in meeting if arm != parent))

        def cost(parent: Arm) -> float:
            astray = (
                0 if to_source is None else _angle(self.directions[parent], complex(*to_source))
            )
            wide = 2 * DEGREES_PER_OCTAVE * self.octaves[parent]
            return between_daughters(parent) + astray / 4 - wide

        angle = between_daughters(min(meeting, key=cost))
        return angle if angle <= WIDEST_ANGLE else np.nan

    def _mismatch(self, first: Arm, second: Arm) -> float:
        unlike = abs(self.octaves[first] - self.octaves[second])
        return self.bend(first, second) + DEGREES_PER_OCTAVE * unlike


def _angle(first: complex, second: complex) -> float:
    return abs(math.degrees(cmath.phase(first * second.conjugate())))
