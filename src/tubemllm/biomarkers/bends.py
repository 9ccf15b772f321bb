"""How whole vessels bend: tortuosity, inflections and tortuosity density."""

import numpy as np

from tubemllm.biomarkers.curves import Runs, norm, ratio, resample
from tubemllm.biomarkers.readings import Reading, known
from tubemllm.biomarkers.retinal_trees import Trees
from tubemllm.biomarkers.tree import SHORTEST_STRETCH, TOO_SHORT, segment_tortuosity

WINDOW = 0.1  # of the field's diameter
LEAST_NETWORK = 3  # field diameters of centreline; with less, each segment is taken whole
HIGHEST = 1.5  # a window or a turn counts as no more tortuous than this, as it may be mistraced
HEADING_SMOOTHING = 4  # steps
LEAST_TURN = np.radians(15)


class Bends:
    """Each vessel as evenly spaced points, with straight lines through its junctions."""

    def __init__(self, trees: Trees, extent: float) -> None:
        graph, is_clear = trees.graph, trees.graph.is_clear[trees.rows]
        table = np.column_stack([graph.points[trees.rows], np.arange(len(trees.rows))])[is_clear]
        paths = np.split(table, np.cumsum(trees.vessels.sum(is_clear)).astype(int))
        paths = [path for path in paths if len(path) > SHORTEST_STRETCH]
        table, self._runs = resample(paths, graph.step) if paths else (table[:0], Runs([]))
        self._points, self._rows = table[:, :2], trees.rows[table[:, 2].round().astype(int)]
        self._arc = self._runs.arc(self._points)
        self._lengths = self._runs.slope(self._arc) / 2
        self._graph, self._is_network = graph, self._lengths.sum() > LEAST_NETWORK * extent
        self._excess, self._weights = self._windows(max(2, round(WINDOW * extent / graph.step)))
        # Wide vessels are found in every photograph, and twigs are not.
        self._weights *= np.nan_to_num(graph.calibres)[graph.runs.owner[self._rows]] ** 2
        self._inflections, self._turn_excess = self._turns()

    def tortuosity(self, counted: np.ndarray) -> Reading:
        """Average over the graph's `counted` points. Roots keep a few bends from deciding it."""
        if not self._is_network:
            return segment_tortuosity(self._graph, counted)
        weights = self._weights * counted[self._rows]
        return known(1 + ratio(np.sqrt(self._excess) @ weights, weights.sum()) ** 2, TOO_SHORT)

    def inflections(self, counted: np.ndarray) -> int:
        return int(counted[self._rows[self._inflections]].sum())

    def tortuosity_density(self, counted: np.ndarray, unit: float) -> Reading:
        """Return Grisan's measure per `unit` pixels, in a mean over vessels weighted by length."""
        chosen = counted[self._rows]
        return known(unit * ratio(self._turn_excess @ chosen, self._lengths @ chosen), TOO_SHORT)

    def _bent(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """Return arc ÷ chord − 1 between points."""
        chords = np.maximum(norm(self._points[last] - self._points[first]), 1e-9)
        return np.maximum((self._arc[last] - self._arc[first]) / chords - 1, 0)

    def _windows(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the excess of the window around each point, and that point's weight."""
        runs = self._runs
        start, end = runs.first[runs.owner], runs.last[runs.owner]
        first = np.maximum(np.minimum(np.arange(len(start)) - size // 2, end - size), start)
        last = np.minimum(first + size, end)
        excess = np.minimum(self._bent(first, last), HIGHEST - 1)
        return excess, self._lengths * ((last - first) / size) ** 2

    def _turns(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the inflections, and at one point of each turn its term of Grisan's sum."""
        runs, terms = self._runs, np.zeros(len(self._rows))
        heading = np.unwrap(np.angle(runs.slope(self._points) @ (1, 1j)))
        turning = runs.smooth(runs.slope(heading) / 2, HEADING_SMOOTHING)
        _, turns = Runs.within(np.ones(len(turning), bool), 2 * runs.owner + (turning > 0))
        angles = turns.sum(turning)
        is_turn = abs(angles) > LEAST_TURN
        first, last, is_left = turns.first[is_turn], turns.last[is_turn], angles[is_turn] > 0
        changes = (is_left[1:] != is_left[:-1]) & (runs.owner[first[1:]] == runs.owner[last[:-1]])
        inflections = ((last[:-1] + first[1:]) // 2)[changes]
        starts, ends = (
            np.sort([*each, *inflections]).astype(int) for each in (runs.first, runs.last)
        )
        counts = np.bincount(runs.owner[starts])[runs.owner[starts]]
        excess = np.minimum(self._bent(starts, ends), HIGHEST - 1)
        terms[(starts + ends) // 2] = excess * (counts - 1) / counts
        return inflections, terms
