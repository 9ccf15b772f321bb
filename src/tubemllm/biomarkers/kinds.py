"""Artery or vein: one verdict for each segment, helped by the segments that it joins."""

import numpy as np

from tubemllm.biomarkers.graph import VesselGraph
from tubemllm.biomarkers.junctions import Junctions
from tubemllm.biomarkers.sections import value_at

# How many steps of a segment's own evidence a neighbour is worth.
CONTINUATION_WEIGHT, SIDE_BRANCH_WEIGHT = 60, 15
LEAST_VERDICT = 0.03  # a weaker belief leaves a segment without a kind


def classify(
    graph: VesselGraph,
    junctions: Junctions,
    arteries: np.ndarray,
    veins: np.ndarray,
    shape: tuple[int, ...],
) -> np.ndarray:
    """Each segment's kind: "artery", "vein" or ""."""
    from scipy.sparse import coo_array, diags_array
    from scipy.sparse.linalg import spsolve

    count = len(graph.runs)
    if not count:
        return np.empty(0, str)
    artery, vein = (value_at(m, graph.points, shape).astype(float) for m in (arteries, veins))
    weights = np.where(graph.is_clear, 1, 0.1)  # a junction's pixels belong to several vessels
    links = [(a // 2, b // 2, CONTINUATION_WEIGHT) for a, b in junctions.onward.items()]
    for fork in junctions.forks:
        links += [(a // 2, b // 2, SIDE_BRANCH_WEIGHT) for a in fork.arms for b in fork.arms]
    first, second, strength = np.array(links, int).reshape(-1, 3).T
    ties = coo_array((strength.astype(float), (first, second)), shape=(count, count))
    # Least squares: each verdict stays near its own evidence, and near its neighbours' verdicts.
    system = diags_array(graph.runs.sum(weights) + ties.sum(1)) - ties
    verdicts = spsolve(system.tocsr(), graph.runs.sum(weights * (artery - vein)))
    verdicts[junctions.overlaps] = 0
    return np.select([verdicts > LEAST_VERDICT, verdicts < -LEAST_VERDICT], ["artery", "vein"], "")
