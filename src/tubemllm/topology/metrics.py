"""The six scores of a predicted mask against a reference.

Masks are H×W arrays of one shape whose non-zero values are foreground. Identical masks always
score perfectly: 100 for the percentages and 0 for the errors. That includes two empty masks;
when only one is empty, the percentages are 0.
"""

import math
from functools import cached_property

import numpy as np

from tubemllm.topology.betti import betti0_matching, count_components, count_loops
from tubemllm.topology.masks import as_mask, as_mask_pair, require_no_noise, require_same_shape
from tubemllm.topology.skeleton import SkeletonGraph, centreline

METRICS = ("dice", "cldice", "betti0_number", "betti0_matching", "betti1_number", "correct_paths")

PROBE_COUNT = 100
PROBE_REACH_PER_SIDE = 0.005
ROUTE_TOLERANCE = 0.1


def score(prediction: np.ndarray, reference: np.ndarray, connectivity: int = 8) -> dict[str, float]:
    """Score a mask against a reference by every metric in `METRICS`.

    Parameters
    ----------
    prediction, reference : (H, W) ndarray
        Any value but 0 is foreground.
    connectivity : {8, 4}
        The foreground's neighbours. It changes only the Betti errors.

    Returns
    -------
    dict
        By metric: percentages as floats, and Betti errors as ints.

    Raises
    ------
    InputError
        If the masks are not 2D arrays of one shape, or one is noise.

    Examples
    --------
    >>> line = np.pad(np.ones((1, 40), bool), 4)
    >>> broken = line & (np.arange(48) != 24)
    >>> scores = score(broken, line)
    >>> round(scores["dice"]), scores["betti0_number"]
    (99, 1)
    """
    return Reference(reference).score(prediction, connectivity)


def dice(prediction: np.ndarray, reference: np.ndarray) -> float:
    """Return the overlap of the masks in percent."""
    prediction, reference = as_mask_pair(prediction, reference)
    total = np.count_nonzero(prediction) + np.count_nonzero(reference)
    return float(200 * np.count_nonzero(prediction & reference) / total) if total else 100.0


def cldice(prediction: np.ndarray, reference: np.ndarray) -> float:
    """Return the harmonic mean of each centreline's share inside the other mask, in percent."""
    return Reference(reference).cldice(prediction)


def correct_paths(prediction: np.ndarray, reference: np.ndarray) -> float:
    """Return the share of routes through the reference that the prediction keeps, in percent.

    100 probes are spread over the reference's centreline. The route between two of them is kept
    if the prediction's centreline passes within τ = 0.005·√(H·W) of both, and joins them by a
    route whose length differs by at most 10% + 2τ. A reference without any route, such as a
    single pixel, gives the share of probes that the prediction passes within τ.
    """
    return Reference(reference).correct_paths(prediction)


class Reference:
    """A reference mask that keeps its centreline and routes, to score many predictions.

    A prediction may be a `Reference` too, whose centreline is then used again.

    Parameters
    ----------
    mask : (H, W) ndarray
        Any value but 0 is foreground.

    Raises
    ------
    InputError
        If the mask is not a 2D array of numbers, or is noise.

    Examples
    --------
    >>> line = np.pad(np.ones((1, 40), bool), 4)
    >>> broken = line & (np.arange(48) != 24)
    >>> Reference(line).score(broken) == score(broken, line)
    True
    """

    def __init__(self, mask: np.ndarray) -> None:
        self.mask = as_mask(mask).copy()
        require_no_noise(self.mask)

    def score(self, other: "np.ndarray | Reference", connectivity: int = 8) -> dict[str, float]:
        """Return the same as `score(other, self.mask, connectivity)`."""
        other = self._comparable(other)
        prediction, reference = other.mask, self.mask
        components = [count_components(mask, connectivity) for mask in (prediction, reference)]
        loops = [count_loops(mask, connectivity) for mask in (prediction, reference)]
        return {
            "dice": dice(prediction, reference),
            "cldice": self.cldice(other),
            "betti0_number": abs(components[0] - components[1]),
            "betti0_matching": betti0_matching(prediction, reference, connectivity),
            "betti1_number": abs(loops[0] - loops[1]),
            "correct_paths": self.correct_paths(other),
        }

    @cached_property
    def skeleton(self) -> np.ndarray:
        """The reference's centreline."""
        return centreline(self.mask)

    @cached_property
    def _probes_and_routes(self) -> tuple[np.ndarray, np.ndarray]:
        graph = SkeletonGraph(self.skeleton)
        nodes = np.unique(np.linspace(0, len(graph.points) - 1, PROBE_COUNT).round().astype(int))
        return graph.points[nodes], graph.route_lengths(nodes)

    def _comparable(self, other: "np.ndarray | Reference") -> "Reference":
        other = other if isinstance(other, Reference) else Reference(other)
        require_same_shape(other.mask, self.mask)
        return other

    def cldice(self, other: "np.ndarray | Reference") -> float:
        """Return the same as `cldice(other, self.mask)`."""
        other = self._comparable(other)
        prediction, skeleton = other.mask, other.skeleton
        if not (skeleton.any() and self.skeleton.any()):
            return 100.0 * np.array_equal(prediction, self.mask)
        precision = self.mask[skeleton].mean()
        recall = prediction[self.skeleton].mean()
        return float(200 * precision * recall / (precision + recall)) if precision else 0.0

    def correct_paths(self, other: "np.ndarray | Reference") -> float:
        """Return the same as `correct_paths(other, self.mask)`."""
        skeleton = self._comparable(other).skeleton
        if not (skeleton.any() and self.skeleton.any()):
            return 100.0 * np.array_equal(skeleton, self.skeleton)
        probes, true_routes = self._probes_and_routes
        reach = PROBE_REACH_PER_SIDE * math.sqrt(self.mask.size)
        graph = SkeletonGraph(skeleton)
        distances, nodes = graph.nearest(probes)
        found = distances <= reach
        first, second = np.nonzero(np.triu(np.isfinite(true_routes), k=1))
        if len(first) == 0:
            return float(100 * found.mean())
        true_lengths = true_routes[first, second]
        errors = np.abs(graph.route_lengths(nodes)[first, second] - true_lengths)
        kept = found[first] & found[second] & (errors <= ROUTE_TOLERANCE * true_lengths + 2 * reach)
        return float(100 * kept.mean())
