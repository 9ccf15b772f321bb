"""A photograph's graph: the arteries' trees and the veins', each traced from its own mask."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from tubemllm.biomarkers.curves import Runs
from tubemllm.biomarkers.disc import Disc
from tubemllm.biomarkers.graph import VesselGraph, centred_graph, step_of, with_widths
from tubemllm.biomarkers.junctions import Junctions, follow_vessels, read_junctions, rows_along
from tubemllm.biomarkers.sections import value_at
from tubemllm.domain import FUNDUS

SLIVER = 3  # steps; vessel pixels this near to a kind's mask are the edge of its vessel
OFF_VESSEL = 3  # how much further a way from the disc counts where no vessel leads
TIP_REACH = 3  # radii; a vessel that ends this near to another has not crossed it
PER_POINT = ("points", "radii", "mask_widths", "widths", "on_bridge")


@dataclass(frozen=True, eq=False)
class Trees:
    """The graph, whose segments run away from the disc, and the whole vessels in it."""

    graph: VesselGraph
    junctions: Junctions
    kinds: np.ndarray  # of each segment: "artery", "vein" or ""
    parents: np.ndarray  # the segment that each one comes from, or −1
    rows: np.ndarray  # the points of each vessel in turn, in their order along it
    vessels: Runs  # of `rows`
    passes: np.ndarray  # the (x, y) where an artery and a vein cross

    def segment_cells(self) -> dict[str, list]:
        """Return each segment's vessel and parent."""
        vessels = np.full(len(self.kinds), -1)
        vessels[self.graph.runs.owner[self.rows]] = self.vessels.owner
        numbers = {"vessel": vessels, "parent_segment": self.parents}
        return {k: [n if n >= 0 else None for n in v.tolist()] for k, v in numbers.items()}


def by_kind(
    vessels: np.ndarray, arteries: np.ndarray, veins: np.ndarray, extent: float
) -> dict[str, np.ndarray]:
    """Return the vessels of each kind, and under "" any that have none."""
    masks = {"artery": arteries & vessels, "vein": veins & vessels}
    rest = vessels & ~(arteries | veins)
    if rest.any():
        square = np.ones((2 * round(SLIVER * step_of(extent)) + 1,) * 2, np.uint8)
        for mask in masks.values():
            mask |= rest & cv2.dilate(mask.view(np.uint8), square).view(bool)
            rest &= ~mask
    return {kind: mask for kind, mask in (masks | {"": rest}).items() if mask.any()}


def trace_trees(
    masks: dict[str, np.ndarray],
    extent: float,
    disc: Disc | None,
    bridges: Sequence[np.ndarray],
    grey: np.ndarray | None,
) -> Trees:
    """Trace each kind alone, so that a crossing is no junction and neighbours stay two vessels."""
    graphs = {kind: centred_graph(mask, extent, bridges) for kind, mask in masks.items()}
    passes = np.empty((0, 2))
    if {"artery", "vein"} <= graphs.keys():
        for kind, other in (("artery", masks["vein"]), ("vein", masks["artery"])):
            graph = graphs[kind]
            is_covered = value_at(other, graph.points, other.shape)
            graphs[kind] = replace(
                graph, mask_widths=np.where(is_covered, np.nan, graph.mask_widths)
            )
        passes = _passes(graphs["artery"], graphs["vein"], masks["vein"])
    kinds = np.repeat([*graphs], [len(graph.runs) for graph in graphs.values()])
    graph, parents = _joined([*graphs.values()]), np.full(len(kinds), -1)
    if disc and len(kinds):
        graph, parents = _outward(graph, disc)
    graph = with_widths(graph, grey, FUNDUS.name)
    junctions = read_junctions(graph, np.array([disc.x, disc.y]) if disc else None)
    vessels = [rows_along(graph, vessel) for vessel in follow_vessels(graph, junctions)]
    rows = np.concatenate([np.empty(0, int), *vessels])
    return Trees(graph, junctions, kinds, parents, rows, Runs([*map(len, vessels)]), passes)


def _joined(graphs: list[VesselGraph]) -> VesselGraph:
    firsts = np.cumsum([0, *(len(graph.degrees) for graph in graphs)])
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(g, name) for g in graphs]) for name in PER_POINT
    }
    ends = np.concatenate(
        [graph.ends + first for graph, first in zip(graphs, firsts, strict=False)]
    )
    runs = Runs(np.concatenate([graph.runs.counts for graph in graphs]))
    return replace(graphs[0], ends=ends, runs=runs, **arrays)


def _outward(graph: VesselGraph, disc: Disc) -> tuple[VesselGraph, np.ndarray]:
    """Turn each segment away from the disc along its tree, and find the one that it comes from."""
    direct = OFF_VESSEL * disc.radius * disc.radii_to(graph.nodes)
    ways, reached_by = graph.shortest_ways(graph.lengths, direct)
    is_turned, runs = ways[graph.ends[:, 0]] > ways[graph.ends[:, 1]], graph.runs
    places = np.arange(len(graph.points))
    rows = np.where(is_turned[runs.owner], (runs.first + runs.last)[runs.owner] - places, places)
    ends = np.where(is_turned[:, None], graph.ends[:, ::-1], graph.ends)
    arrays = {name: getattr(graph, name)[rows] for name in PER_POINT}
    return replace(graph, ends=ends, **arrays), reached_by[ends[:, 0]]


def _passes(arteries: VesselGraph, veins: VesselGraph, vein_mask: np.ndarray) -> np.ndarray:
    """Find where an artery's centreline runs over a vein, and neither ends."""
    is_covered = value_at(vein_mask, arteries.points, vein_mask.shape)
    rows, stretches = Runs.within(is_covered, arteries.runs.owner)
    if not len(rows) or not len(veins.runs):
        return np.empty((0, 2))
    from scipy.spatial import KDTree

    middles = rows[stretches.middle]
    places, reach = arteries.points[middles], TIP_REACH * arteries.radii[middles]
    tips = np.concatenate([graph.nodes[graph.degrees == 1] for graph in (arteries, veins)])
    is_kept = KDTree(tips).query(places)[0] > reach
    # A crossing at an artery's fork lies on several of its segments.
    is_kept[KDTree(places).query_pairs(reach.mean(), output_type="ndarray")[:, 1]] = False
    return places[is_kept]
