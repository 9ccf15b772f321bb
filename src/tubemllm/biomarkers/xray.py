"""Quantitative angiography: diameter profiles and stenosis."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tubemllm.biomarkers import inputs
from tubemllm.biomarkers.columns import BRANCHES, STENOSIS
from tubemllm.biomarkers.curves import norm
from tubemllm.biomarkers.graph import VesselGraph, build_graph
from tubemllm.biomarkers.junctions import Junctions, follow_vessels, read_junctions, rows_along
from tubemllm.biomarkers.measurements import Measurements, tabulate
from tubemllm.biomarkers.readings import NO_VESSELS, Missing, Readings, all_missing, pixel_size
from tubemllm.biomarkers.stenosis import Profile, find_occlusions, read_profile
from tubemllm.biomarkers.tree import measure_graph, measure_tree
from tubemllm.domain import XRAY
from tubemllm.imaging.spacing import Spacing

# In a coronary frame the thinnest graded vessel is then about 1.5 mm wide.
GRADED_STEPS = 10
GRADED_SHARES = 0.4, 0.6  # that limit's own bounds, in the widest branch's diameter
THINNEST_GRADED = 3.5  # pixels
MAIN_AREA = 0.15  # of the largest branch's
SHORTEST_BRANCH = 4  # diameters
SHARPEST_BEND = 60  # degrees; past it, a thin tip has more likely met a catheter or another vessel
FORK_REACH = 2.0  # junction radii, within which a fork still widens its parent
FURTHEST_AIM = 20  # steps from a vessel's wall, for a point that the user gives


def measure_xray(
    vessels: np.ndarray,
    *,
    image: np.ndarray | None = None,
    field: np.ndarray | None = None,
    bridges: Sequence[np.ndarray] = (),
    spacing: Spacing | None = None,
    widths_from_image: bool = False,
    between: Sequence[inputs.Point] | None = None,
) -> Measurements:
    """Measure an angiogram's vessel tree, the diameters of its main branches, and stenosis.

    Parameters
    ----------
    vessels : (H, W) ndarray of bool
        The mask.
    image : (H, W) or (H, W, 3) ndarray, optional
        The picture itself, which `widths_from_image` needs.
    field : (H, W) ndarray of bool, optional
        What is in view, for the density. By default, the whole frame.
    bridges : sequence of (N, 2) ndarray, optional
        Paths of (row, column) that were drawn to close gaps. No width is measured on them.
    spacing : Spacing, optional
        A pixel's size, as from `tubemllm.imaging.spacing.parse_spacing("6um")`. Each length then
        has a twin in physical units.
    widths_from_image : bool, optional
        Fit widths to the image's green channel, instead of reading them from the mask.
    between : pair of (x, y), optional
        Profile only the vessel from one of these points to the other.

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
    >>> vessels[44:56, 10:290] = True
    >>> vessels[44:47, 140:160] = vessels[53:56, 140:160] = False
    >>> round(measure_xray(vessels).values["max_stenosis_percent"], -1)
    50.0
    """
    vessels, pixel_mm = inputs.vessel_mask(vessels), pixel_size(spacing)
    grey = inputs.width_source(vessels, image, widths_from_image)
    paths = inputs.bridge_paths(bridges)
    points = None if between is None else inputs.two_points(between, vessels.shape)
    extent = max(vessels.shape)
    graph = build_graph(vessels, extent, XRAY.name, paths, grey)
    junctions = read_junctions(graph, sharpest_bend=SHARPEST_BEND)
    area = vessels.size if field is None else inputs.mask_like(vessels, field, "field").sum()
    readings = measure_tree(graph, junctions, extent, np.count_nonzero(vessels) / max(1, area))
    readings |= measure_graph(graph, junctions, len(paths))

    is_joint = ~graph.has_own_walls(FORK_REACH) | np.isin(graph.runs.owner, junctions.overlaps)
    branches: list[np.ndarray] = []
    thinnest = None
    ungraded = Missing("no vessel is long and wide enough to have a reference diameter")
    if not len(graph.runs):
        ungraded = NO_VESSELS
    elif points is None:
        branches, thinnest = _main_branches(graph, junctions, is_joint)
    elif isinstance(way := _route(graph, points), Missing):
        ungraded = way
    else:
        branches = [way]
    profiles = [
        read_profile(number, graph, rows, is_joint, thinnest)
        for number, rows in enumerate(branches, 1)
    ]
    occlusions = find_occlusions(paths, profiles, graph.step)
    readings |= _tightest(profiles) or all_missing(STENOSIS, ungraded)
    counts = {"branches": len(profiles), "possible_occlusions": len(occlusions)}
    counts["possible_main_occlusions"] = sum(each.branch is not None for each in occlusions)
    readings |= counts if len(graph.runs) else all_missing(BRANCHES, NO_VESSELS)

    branch_of = np.zeros(len(graph.runs), int)
    for number, rows in enumerate(branches, 1):
        branch_of[graph.runs.owner[rows]] = number
    result = tabulate(
        XRAY.name, vessels.shape, readings, graph, junctions, pixel_mm, branches=branch_of
    )
    return replace(result, profiles=profiles, occlusions=occlusions)


def _main_branches(
    graph: VesselGraph, junctions: Junctions, is_joint: np.ndarray
) -> tuple[list[np.ndarray], float]:
    """Return each main branch's points, largest branch first, and the least diameter to grade."""
    diameters, found = np.where(is_joint, np.nan, graph.widths), []
    for vessel in follow_vessels(graph, junctions):
        rows = rows_along(graph, vessel)
        widths = diameters[rows][np.isfinite(diameters[rows])]
        calibre = float(np.percentile(widths, 75)) if len(widths) > 2 else np.inf
        if len(widths) * graph.step >= SHORTEST_BRANCH * calibre:
            first, second = np.array_split(widths, 2)
            found.append(
                (widths.sum(), calibre, rows[:: 1 if first.mean() >= second.mean() else -1])
            )
    found.sort(key=lambda branch: -branch[0])
    found = [branch for branch in found if branch[0] >= MAIN_AREA * found[0][0]]
    widest = max((calibre for _, calibre, _ in found), default=0)
    least, most = (share * widest for share in GRADED_SHARES)
    thinnest = max(THINNEST_GRADED, float(np.clip(GRADED_STEPS * graph.step, least, most)))
    return [rows for _, calibre, rows in found if calibre >= thinnest], thinnest


def _tightest(profiles: list[Profile]) -> Readings:
    graded = [(profile.stenosis, profile.branch) for profile in profiles if profile.stenosis]
    if not graded:
        return {}
    stenosis, branch = max(graded, key=lambda pair: pair[0].percent)
    return {
        "max_stenosis_percent": stenosis.percent,
        "minimal_lumen_diameter_px": stenosis.minimal_diameter,
        "reference_diameter_px": stenosis.reference_diameter,
        "stenosis_x_px": stenosis.x,
        "stenosis_y_px": stenosis.y,
        "stenosis_branch": branch,
    }


def _route(graph: VesselGraph, between: np.ndarray) -> np.ndarray | Missing:
    """Return the indices of the points on the shortest way between two (x, y) places."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    gaps = norm(graph.points - between[:, None])
    start, stop = gaps.argmin(1)
    for (x, y), miss in zip(between, (gaps - graph.radii).min(1), strict=True):
        if miss > FURTHEST_AIM * graph.step:
            return Missing(f"the point ({x:g}, {y:g}) is not near a vessel")

    count = len(graph.points)
    places = np.concatenate([graph.points, graph.nodes])
    onward = np.delete(np.arange(count), graph.runs.last)
    tails = np.concatenate([onward, graph.end_rows.ravel()])
    heads = np.concatenate([onward + 1, count + graph.ends.ravel()])
    lengths = norm(places[tails] - places[heads]) + 1e-6  # 0 would mean no link
    links = csr_array((lengths, (tails, heads)), shape=(len(places),) * 2)
    distances, towards_stop = dijkstra(links, False, stop, return_predecessors=True)
    if np.isinf(distances[start]):
        return Missing("no vessel joins the two points; it may be occluded")
    rows = [start]
    while rows[-1] != stop:
        rows.append(towards_stop[rows[-1]])
    return np.array([row for row in rows if row < count])
