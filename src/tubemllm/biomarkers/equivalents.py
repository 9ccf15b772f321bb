"""Knudtson's central retinal artery and vein equivalents."""

from collections.abc import Iterable

import numpy as np

from tubemllm.biomarkers.columns import ZONES
from tubemllm.biomarkers.curves import Runs
from tubemllm.biomarkers.disc import Disc
from tubemllm.biomarkers.graph import VesselGraph, typical_width
from tubemllm.biomarkers.junctions import Junctions, follow_vessels, rows_along
from tubemllm.biomarkers.readings import Missing, Readings

EQUIVALENTS = {"artery": ("crae", 0.88), "vein": ("crve", 0.95)}  # and Knudtson's coefficients
PLURALS = {"artery": "arteries", "vein": "veins"}
WIDEST, FEWEST = 6, 3
CIRCLES = np.linspace(*ZONES["zone_b_"], 11)[1:-1]  # in disc radii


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
    """A circle around the disc meets each vessel once: a trunk or its branches, never both."""
    readings: Readings = {}
    for kind, (name, coefficient) in EQUIVALENTS.items():
        widths, nearest, furthest = _vessels_in_zone(graph, junctions, kinds == kind, disc)
        met = [widths[(nearest <= c) & (c < furthest) & np.isfinite(widths)] for c in CIRCLES]
        count = min(WIDEST, int(np.median([len(widths) for widths in met])))
        readings[f"{name}_vessels"] = count
        readings[f"{name}_px"] = (
            float(np.median([knudtson(w, coefficient) for w in met if len(w) >= count]))
            if count >= FEWEST
            else Missing(f"fewer than {FEWEST} {PLURALS[kind]} cross zone B")
        )
    crae, crve = readings["crae_px"], readings["crve_px"]
    if isinstance(crae, Missing):
        return readings | {"avr": crae}
    return readings | {"avr": crve if isinstance(crve, Missing) else crae / crve}


def _vessels_in_zone(
    graph: VesselGraph, junctions: Junctions, is_counted: np.ndarray, disc: Disc
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The width of each vessel in zone B, over the counted segments, and its span in radii."""
    vessels = [rows_along(graph, vessel) for vessel in follow_vessels(graph, junctions)]
    rows, vessel_of = np.concatenate(vessels), Runs([len(vessel) for vessel in vessels]).owner
    distances = disc.radii_to(graph.points[rows])
    inner, outer = ZONES["zone_b_"]
    is_inside = (distances >= inner) & (distances <= outer) & is_counted[graph.runs.owner[rows]]
    chosen, pieces = Runs.within(is_inside, vessel_of)
    nearest, furthest = -pieces.max(-distances[chosen]), pieces.max(distances[chosen])
    return typical_width(graph.widths[rows[chosen]], pieces), nearest, furthest
