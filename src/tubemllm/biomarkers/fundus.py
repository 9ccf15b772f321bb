"""The biomarkers of a fundus photograph."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from tubemllm.biomarkers import inputs
from tubemllm.biomarkers.artery_vein import classify, measure_equivalents
from tubemllm.biomarkers.columns import DISC, EQUIVALENTS, IN_ZONES, KINDS, TREE, ZONES
from tubemllm.biomarkers.disc import Disc, find_disc
from tubemllm.biomarkers.graph import VesselGraph, build_graph
from tubemllm.biomarkers.junctions import Junctions, read_junctions
from tubemllm.biomarkers.measurements import Measurements, tabulate
from tubemllm.biomarkers.readings import NO_VESSELS, Missing, Readings, all_missing, pixel_size
from tubemllm.biomarkers.tree import measure_graph, measure_tree
from tubemllm.domain import FUNDUS
from tubemllm.errors import InputError
from tubemllm.imaging.spacing import Spacing

ZONE_SAMPLES = 300  # across a zone, whose area is counted on a grid
NO_DISC = Missing("no optic disc was found")
NO_KINDS = Missing("arteries and veins were not told apart")


def measure_fundus(
    vessels: np.ndarray,
    *,
    image: np.ndarray | None = None,
    field: np.ndarray | None = None,
    arteries: np.ndarray | None = None,
    veins: np.ndarray | None = None,
    disc: np.ndarray | None = None,
    bridges: Sequence[np.ndarray] = (),
    spacing: Spacing | None = None,
    widths_from_image: bool = False,
) -> Measurements:
    """Measure a photograph's vessel tree: as a whole, by kind of vessel, and around the disc.

    Parameters
    ----------
    vessels : (H, W) ndarray of bool
        The mask.
    field, disc : (H, W) ndarray of bool, optional
        The field of view, which is the whole frame by default, and the optic disc.
    arteries, veins : ndarray, optional
        Masks or probability maps of the whole frame, at any resolution. Give both or neither.
    image : (H, W) or (H, W, 3) ndarray, optional
        The picture itself, which `widths_from_image` needs.
    bridges : sequence of (N, 2) ndarray, optional
        Paths of (row, column) that were drawn to close gaps. No width is measured on them.
    spacing : Spacing, optional
        A pixel's size, as from `tubemllm.imaging.spacing.parse_spacing("6um")`. Each length then
        has a twin in physical units.
    widths_from_image : bool, optional
        Fit widths to the image's green channel, instead of reading them from the mask.

    Returns
    -------
    Measurements

    Raises
    ------
    InputError
        If the arrays differ in size, or the mask has a solid area over 400 pixels wide.

    Examples
    --------
    >>> import numpy as np
    >>> vessels = np.zeros((100, 300), bool)
    >>> vessels[46:54, 10:290] = True
    >>> found = measure_fundus(vessels)
    >>> round(found.values["calibre_px"]), found.values["avr"], found.reasons["avr"]
    (8, None, 'no optic disc was found')
    """
    vessels, pixel_mm = inputs.vessel_mask(vessels), pixel_size(spacing)
    grey = inputs.width_source(vessels, image, widths_from_image)
    paths = inputs.bridge_paths(bridges)
    if (arteries is None) != (veins is None):
        raise InputError("give both the arteries and the veins, or neither")
    visible = np.ones_like(vessels) if field is None else inputs.mask_like(vessels, field, "field")
    if not visible.any():
        raise InputError("the field is empty")
    extent = _diameter(visible)
    visible = visible | vessels
    circle = None if disc is None else find_disc(inputs.mask_like(vessels, disc, "disc"), visible)

    graph = build_graph(vessels, extent, FUNDUS.name, paths, grey)
    junctions = read_junctions(graph, np.array([circle.x, circle.y]) if circle else None)
    kinds = np.full(len(graph.runs), "")
    if arteries is not None and veins is not None:
        beliefs = inputs.belief_map(arteries, "arteries"), inputs.belief_map(veins, "veins")
        kinds = classify(graph, junctions, *beliefs, vessels.shape)

    readings = measure_graph(graph, junctions, len(paths))
    density = float(np.count_nonzero(vessels) / np.count_nonzero(visible))
    readings |= _measure_region("", graph, junctions, kinds, extent, density)
    if circle:
        readings |= {"disc_x_px": circle.x, "disc_y_px": circle.y, "disc_radius_px": circle.radius}
        distances = circle.radii_to(graph.points)
        for zone, (inner, outer) in ZONES.items():
            readings[f"{zone}in_view"], density = _cover(circle, inner, outer, visible, vessels)
            inside = (distances >= inner) & (distances <= outer) & (density > 0)
            readings |= _measure_region(zone, graph, junctions, kinds, extent, density, inside)
    else:
        readings |= all_missing([*DISC, *IN_ZONES], NO_DISC)
    if circle and (kinds != "").any():
        readings |= measure_equivalents(graph, junctions, kinds, circle)
    else:
        readings |= all_missing(EQUIVALENTS, NO_KINDS if circle else NO_DISC)
    return tabulate(FUNDUS.name, vessels.shape, readings, graph, junctions, pixel_mm, kinds, circle)


def _diameter(field: np.ndarray) -> float:
    """Return the field's longest side or its circle's diameter, however the image is turned."""
    stride = max(1, max(field.shape) // 1000)
    small = np.ascontiguousarray(field[::stride, ::stride]).view(np.uint8)
    outlines, _ = cv2.findContours(small, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not outlines:
        return stride
    return stride * (max(cv2.minAreaRect(np.concatenate(outlines))[1]) + 1)


def _measure_region(
    zone: str,
    graph: VesselGraph,
    junctions: Junctions,
    kinds: np.ndarray,
    extent: float,
    density: float,
    inside: np.ndarray | None = None,
) -> Readings:
    """Measure all vessels, the arteries and the veins, in the field or in one zone."""
    parts = {"": measure_tree(graph, junctions, extent, density, inside=inside)}
    areas = graph.runs.sum(
        graph.shares * (2 * graph.radii - 1) * (True if inside is None else inside)
    )
    for kind in KINDS:
        chosen = kinds == kind
        if areas[chosen].any():
            share = areas[chosen].sum() / areas.sum()
            parts[f"{kind}_"] = measure_tree(
                graph, junctions, extent, density * share, chosen, inside
            )
        else:
            absent = Missing(f"no {kind} was found") if (kinds != "").any() else NO_KINDS
            parts[f"{kind}_"] = all_missing(TREE, absent if areas.any() else NO_VESSELS)
    return {zone + part + name: value for part in parts for name, value in parts[part].items()}


def _cover(
    disc: Disc, inner: float, outer: float, field: np.ndarray, vessels: np.ndarray
) -> tuple[float, float]:
    """Return the share of a ring that is in view, and the share of that which is vessel."""
    reach = outer * disc.radius
    stride = max(1, round(2 * reach / ZONE_SAMPLES))
    y, x = (
        np.arange(math.floor(c - reach), math.ceil(c + reach), stride) for c in (disc.y, disc.x)
    )
    distances = np.hypot(y[:, None] - disc.y, x - disc.x) / disc.radius
    in_ring = (distances >= inner) & (distances <= outer)
    has_row, has_column = (y >= 0) & (y < field.shape[0]), (x >= 0) & (x < field.shape[1])
    pixels = np.ix_(y[has_row], x[has_column])
    in_view = in_ring[np.ix_(has_row, has_column)] & field[pixels]
    density = vessels[pixels][in_view].mean() if in_view.any() else np.nan
    return float(in_view.sum() / in_ring.sum()), density
