"""Telling arteries from veins, and Knudtson's central retinal equivalents of each."""

from collections.abc import Iterable

import numpy as np

from tubemllm.biomarkers.columns import KINDS, ZONES
from tubemllm.biomarkers.curves import Runs
from tubemllm.biomarkers.disc import Disc
from tubemllm.biomarkers.graph import VesselGraph, typical_width
from tubemllm.biomarkers.junctions import Junctions, follow_vessels, rows_along
from tubemllm.biomarkers.readings import Missing, Readings
from tubemllm.biomarkers.sections import value_at

# How many steps of a segment's own evidence a neighbour is worth.
CONTINUATION_WEIGHT, SIDE_BRANCH_WEIGHT = 60, 15
LEAST_VERDICT = 0.03  # a weaker belief leaves a segment without a kind
KNUDTSON = {"artery": ("crae", 0.88), "vein": ("crve", 0.95)}  # the column and the coefficient
WIDEST, FEWEST = 6, 3
CIRCLES = np.linspace(*ZONES["zone_b_"], 11)[1:-1]  # in disc radii


def classify(
    graph: VesselGraph,
    junctions: Junctions,
    arteries: np.ndarray,
    veins: np.ndarray,
    shape: tuple[int, ...],
) -> np.ndarray:
    """Return each segment's kind, "artery", "vein" or "", helped by the segments that it joins."""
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


def knudtson(widths: Iterable[float], coefficient: float) -> float:
    """Merge the widest with the narrowest of the six widest, until one trunk is left."""
    left = np.sort(list(widths))[-WIDEST:]
    while len(left) > 1:
        pairs = len(left) // 2
        trunks = coefficient * np.hypot(left[:pairs], left[::-1][:pairs])
        left = np.sort([*trunks, *left[pairs:-pairs]])
    return float(left[0])


def measure_equivalents(
    graph: VesselGraph, junctions: Junctions, kinds: np.ndarray, disc: Disc
) -> Readings:
    """Return CRAE, CRVE and AVR, as medians over circles around the disc.

    A circle meets each vessel once: a trunk or its branches, never both.
    """
    readings: Readings = {}
    for kind, (name, coefficient) in KNUDTSON.items():
        widths, nearest, furthest = _vessels_in_zone(graph, junctions, kinds == kind, disc)
        met = [widths[(nearest <= c) & (c < furthest) & np.isfinite(widths)] for c in CIRCLES]
        count = min(WIDEST, int(np.median([len(widths) for widths in met])))
        readings[f"{name}_vessels"] = count
        readings[f"{name}_px"] = (
            float(np.median([knudtson(w, coefficient) for w in met if len(w) >= count]))
            if count >= FEWEST
            else Missing(f"fewer than {FEWEST} {KINDS[kind]} cross zone B")
        )
    crae, crve = readings["crae_px"], readings["crve_px"]
    if isinstance(crae, Missing):
        return readings | {"avr": crae}
    return readings | {"avr": crve if isinstance(crve, Missing) else crae / crve}


def _vessels_in_zone(
    graph: VesselGraph, junctions: Junctions, is_counted: np.ndarray, disc: Disc
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each vessel's width in zone B, over the counted segments, and its span in radii."""
    vessels = [rows_along(graph, vessel) for vessel in follow_vessels(graph, junctions)]
    rows, vessel_of = np.concatenate(vessels), Runs([len(vessel) for vessel in vessels]).owner
    distances = disc.radii_to(graph.points[rows])
    inner, outer = ZONES["zone_b_"]
    is_inside = (distances >= inner) & (distances <= outer) & is_counted[graph.runs.owner[rows]]
    chosen, pieces = Runs.within(is_inside, vessel_of)
    nearest, furthest = -pieces.max(-distances[chosen]), pieces.max(distances[chosen])
    return typical_width(graph.widths[rows[chosen]], pieces), nearest, furthest
