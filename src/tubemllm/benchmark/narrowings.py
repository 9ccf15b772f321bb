"""Narrowings of a known percentage, warped into the arteries of real angiograms.

They share no code with the lesions that training paints, nor with the way that `measure` follows
an artery.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from tubemllm.biomarkers.curves import norm, resample, unit
from tubemllm.biomarkers.graph import build_graph
from tubemllm.biomarkers.junctions import follow_vessels, read_junctions, rows_along
from tubemllm.domain import XRAY

REACH = 45  # pixels from a site to each of the two points
THINNEST = 7  # pixels
EVEN = 0.8  # of its median, the least width of an artery that has no narrowing of its own
BEND = 35  # degrees, between the directions half-way to each point
LENGTHS = 2, 4  # diameters
SURROUNDINGS = 2.5  # radii beyond the wall, over which the warp fades
FINE = 3  # the warp is drawn this many times larger, then reduced


class Site(NamedTuple):
    kind: str  # plain, bend or fork
    axis: np.ndarray  # (x, y) a pixel apart, with the site in the middle
    radius: float

    @property
    def ends(self) -> list[list[float]]:
        return self.axis[[0, -1]].tolist()


def sites_in(mask: np.ndarray, rng: Generator) -> list[Site]:
    """Pick a site of each kind that a manual mask has, on arteries that are wide and even."""
    graph = build_graph(mask, max(mask.shape), XRAY.name)
    junctions = read_junctions(graph, sharpest_bend=60)
    forks = graph.nodes[graph.degrees > 2]
    found: dict[str, list[Site]] = {"plain": [], "bend": [], "fork": []}
    for vessel in follow_vessels(graph, junctions):
        rows = rows_along(graph, vessel)
        table, run = resample([np.column_stack([graph.points[rows], graph.radii[rows]])], 1)
        axis, widths = run.smooth_curves(table[:, :2], 5), run.smooth(2 * table[:, 2] - 1, 2)
        for middle in range(REACH + 5, len(axis) - REACH - 5, 5):
            near = slice(middle - REACH, middle + REACH + 1)
            width = np.median(widths[near])
            if (
                width < THINNEST
                or widths[near].min() < EVEN * width
                or widths[middle] > width / EVEN
            ):
                continue
            before, after = unit(
                np.diff(axis[middle + np.array([-2, -1, 1, 2]) * REACH // 3], axis=0)
            )[::2]
            kind = "bend" if before @ after < np.cos(np.radians(BEND)) else "plain"
            kind = "fork" if norm(forks - axis[middle]).min(initial=np.inf) < width else kind
            found[kind].append(Site(kind, axis[near], width / 2))
    return [sites[rng.integers(len(sites))] for sites in found.values() if sites]


def narrowed(image: np.ndarray, site: Site, percent: float, rng: Generator) -> np.ndarray:
    """Squeeze the artery towards its axis or one wall. What lies beside it stretches to fill in."""
    length = min(2 * site.radius * rng.uniform(*LENGTHS), 1.4 * REACH)
    pivot, edge = site.radius * rng.choice([0, rng.uniform(-1, 1)]), 1.3 * site.radius + 1
    outer = edge + SURROUNDINGS * site.radius
    axis, run = resample([site.axis], 1 / FINE)
    normals = unit(run.slope(axis))[:, ::-1] * (-1, 1)
    size = np.array(image.shape[1::-1])
    low = np.maximum(site.axis[REACH] - length / 2 - outer, 0).astype(int)
    high = np.minimum(site.axis[REACH] + length / 2 + outer + 1, size).astype(int)
    x, y = (
        (np.arange(a * FINE, b * FINE) + 0.5) / FINE - 0.5 for a, b in zip(low, high, strict=True)
    )
    places = np.stack(np.meshgrid(x, y), -1)
    nearest = KDTree(axis).query(places)[1]
    across = ((places - axis[nearest]) * normals[nearest]).sum(-1)
    phase = ((nearest - len(axis) / 2) / FINE / length).clip(-0.5, 0.5)
    kept = 1 - percent / 100 * np.cos(np.pi * phase) ** 2

    within = pivot + (across - pivot) / kept
    side = np.sign(within)
    moved_edge = pivot + (side * edge - pivot) * kept
    beside = side * edge + (across - moved_edge) * side * (outer - edge) / (
        side * outer - moved_edge
    )
    source = np.where(abs(within) < edge, within, np.where(abs(across) < outer, beside, across))
    maps = (places + (source - across)[..., None] * normals[nearest]).astype(np.float32)
    patch = cv2.remap(image, maps, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    warped = image.copy()
    box = np.s_[low[1] : high[1], low[0] : high[0]]
    warped[box] = cv2.resize(patch, (high - low).tolist(), interpolation=cv2.INTER_AREA)
    return warped
