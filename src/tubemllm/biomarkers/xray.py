"""Quantitative angiography: each artery's diameters, and its lesions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import cv2
import numpy as np

from tubemllm.biomarkers import inputs, lesions
from tubemllm.biomarkers.arteries import Artery
from tubemllm.biomarkers.cine import Cine, follow
from tubemllm.biomarkers.columns import BRANCHES, PROJECTION, STENOSIS
from tubemllm.biomarkers.findings import Findings
from tubemllm.biomarkers.graph import VesselGraph, build_graph
from tubemllm.biomarkers.junctions import read_junctions
from tubemllm.biomarkers.measurements import Measurements, tabulate
from tubemllm.biomarkers.readings import NO_VESSELS, Missing, all_missing, pixel_size
from tubemllm.biomarkers.routes import MARK_MARGIN, MARKED_TWIG, Roads, Route
from tubemllm.biomarkers.sections import value_at
from tubemllm.biomarkers.tree import measure_graph, measure_tree
from tubemllm.domain import TRUNKS, XRAY
from tubemllm.domain.warnings import LESION_NOT_GRADED
from tubemllm.errors import InputError
from tubemllm.imaging.spacing import Spacing

SHARPEST_BEND = 60  # degrees; past it, a thin tip has more likely met a catheter or another vessel
TOO_SMALL = Missing("no vessel is long and wide enough to have a reference diameter")
NO_CORONARY = Missing("no coronary artery was recognised")
NO_ANGLES = Missing("the file states no projection angles")


def measure_xray(
    vessels: np.ndarray,
    *,
    image: np.ndarray | None = None,
    field: np.ndarray | None = None,
    bridges: Sequence[np.ndarray] = (),
    spacing: Spacing | None = None,
    widths_from_image: bool = False,
    between: Sequence[inputs.Point] | None = None,
    arteries: Mapping[str, np.ndarray] | None = None,
    stenoses: np.ndarray | None = None,
    cine: Cine | None = None,
    angles: tuple[float, float] | None = None,
) -> Measurements:
    """Measure an angiogram's vessel tree, the diameters of its arteries, and their lesions.

    Parameters
    ----------
    vessels : (H, W) ndarray of bool
        The mask.
    image : (H, W) or (H, W, 3) ndarray, optional
        The picture itself, which `widths_from_image` needs.
    field : (H, W) ndarray of bool, optional
        What is in view, for the density. By default, the whole frame.
    bridges : sequence of (N, 2) ndarray, optional
        Paths of (row, column) that were drawn to close gaps. One on a main artery in
        which no lumen shows is a possible occlusion.
    spacing : Spacing, optional
        A pixel's size, as from `tubemllm.imaging.spacing.parse_spacing("6um")`. Each length then
        has a twin in physical units.
    widths_from_image : bool, optional
        Fit widths to the image's green channel, instead of reading them from the mask.
    between : sequence of (x, y), optional
        Profile only the artery that passes these two or more points, in their order.
    arteries : dict of ndarray, optional
        A mask or a probability map of each trunk, by "left_main", "lad", "lcx" or "rca". Any
        resolution will do, if it covers the whole frame.
    stenoses : ndarray, optional
        A mask or a probability map of the lesions, alike. Without it, every dip in diameter that
        stands out is a lesion.
    cine : Cine, optional
        The other frames, through which each lesion is followed if widths are read from the image.
    angles : pair of float, optional
        The projection's primary and secondary angle in degrees, which are only passed on.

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
    points = None if between is None else inputs.points_on(between, vessels.shape)
    names = None if arteries is None else _checked_names(arteries)
    marks = None if stenoses is None else inputs.belief_map(stenoses, "stenoses")
    extent = max(vessels.shape)
    graph = build_graph(vessels, extent, XRAY.name, paths, grey)
    junctions = read_junctions(graph, sharpest_bend=SHARPEST_BEND)
    area = vessels.size if field is None else inputs.mask_like(vessels, field, "field").sum()
    readings = measure_tree(graph, junctions, extent, np.count_nonzero(vessels) / max(1, area))
    readings |= measure_graph(graph, junctions, len(paths))
    readings |= all_missing(PROJECTION, NO_ANGLES)
    readings |= dict(zip((each.name for each in PROJECTION), angles or (), strict=False))

    branch_of = np.zeros(len(graph.runs), int)
    if not len(graph.runs):
        readings |= all_missing((*STENOSIS, *BRANCHES), NO_VESSELS)
        return tabulate(XRAY.name, vessels.shape, readings, graph, junctions, pixel_mm)
    is_bright = grey is not None and _are_bright(vessels, grey)
    search = _Search(graph, vessels, 255 - grey if grey is not None and is_bright else grey, names)
    findings = search.everywhere(marks) if points is None else search.between(points)
    if cine and grey is not None:
        graded = findings.graded
        followed = follow(graded, cine, vessels.shape, is_bright) if graded else []
        findings = replace(findings, by_frame=dict(zip(graded, followed, strict=True)))
    for number, route in reversed([*enumerate(search.routes, 1)]):
        branch_of[graph.runs.owner[route.rows[route.own]]] = number
    readings |= findings.readings()
    found = tabulate(
        XRAY.name, vessels.shape, readings, graph, junctions, pixel_mm, branches=branch_of
    )
    return replace(
        found,
        profiles=findings.profiles(),
        occlusions=findings.occlusions(),
        lesions=findings.rows(pixel_mm),
        warnings=[LESION_NOT_GRADED] * any(lesion.ungraded for lesion in findings.lesions),
    )


class _Search:
    """The search for lesions in one picture: along all main arteries, or between given points."""

    def __init__(
        self,
        graph: VesselGraph,
        vessels: np.ndarray,
        grey: np.ndarray | None,
        names: Mapping[str, np.ndarray] | None,
    ) -> None:
        self._graph, self._mask, self._grey = graph, vessels * np.uint8(255), grey
        self._roads, self._names = Roads(graph), names
        self.routes: list[Route] = []

    def everywhere(self, marks: np.ndarray | None) -> Findings:
        """`marks` is the model's probability of a lesion, if it has judged the picture."""
        roads, points, has_names = self._roads, self._graph.points, self._names is not None
        trunks = roads.trunks(
            {n: self._at(each, points) for n, each in (self._names or {}).items()}
        )
        is_foreign = marks is not None and has_names and not trunks
        if is_foreign:  # what the model marks means nothing then
            marks = np.zeros((1, 1))
        is_marked = np.zeros(len(points), bool) if marks is None else self._at(marks, points) > 0.5
        self.routes = trunks + roads.branches(trunks, is_marked)
        arteries, found = self._traced(), []
        for index, artery in enumerate(arteries):
            if artery.name or not (trunks or is_foreign):
                found += lesions.blanks(artery, roads.thinnest)
            if marks is None:
                found += lesions.candidates(artery, None, roads.thinnest)
            elif artery.name or artery.calibre >= MARKED_TWIG * roads.thinnest:
                beliefs = self._at(marks, artery.lumen.centres)
                if not artery.name:
                    beliefs *= ~artery.is_near(arteries[:index], MARK_MARGIN * self._graph.step)
                found += lesions.candidates(artery, beliefs, MARKED_TWIG * roads.thinnest)
        listed = lesions.believed(found)
        if is_foreign and not listed:
            self.routes = []
            return Findings([], [], NO_CORONARY, has_names)
        guess = None
        if all(lesion.ungraded for lesion in listed):
            guess = lesions.best_guess(found, marks is not None)
            if guess and guess.percent >= lesions.NOTABLE:
                listed = lesions.believed([guess, *listed], 0)
        return Findings(arteries, listed, TOO_SMALL, has_names, None if listed else guess)

    def between(self, points: np.ndarray) -> Findings:
        route, has_names = self._roads.through(points), self._names is not None
        if isinstance(route, Missing):
            return Findings([], [], route, has_names)
        own = self._graph.points[route.rows[route.own]]
        named = (n for n, share in (self._names or {}).items() if self._at(share, own).mean() > 0.5)
        self.routes = [replace(route, artery=next(named, None))]
        (artery,) = self._traced()
        places = lesions.candidates(artery, None, 0)
        dips = [each for each in places if each.confidence > 0]  # however doubtful
        ungraded = *lesions.blanks(artery, 0), *lesions.steps(artery), *lesions.hidden(artery)
        listed = lesions.believed([*dips, *ungraded], 0)
        tightest = lesions.best_guess(places, False)
        return Findings([artery], listed, TOO_SMALL, has_names, tightest, is_chosen=True)

    def _traced(self) -> list[Artery]:
        return [Artery.along(route, self._graph, self._mask, self._grey) for route in self.routes]

    def _at(self, belief: np.ndarray, points: np.ndarray) -> np.ndarray:
        return value_at(belief, points, self._mask.shape).astype(float)


def _checked_names(arteries: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    known = [trunk.name for trunk in TRUNKS]
    if not isinstance(arteries, Mapping) or set(arteries) - set(known):
        raise InputError(f"`arteries` must be a dict of masks, by {', '.join(known)}")
    return {name: inputs.belief_map(arteries[name], name) for name in known if name in arteries}


def _are_bright(vessels: np.ndarray, grey: np.ndarray) -> bool:
    """Tell whether vessels are brighter than what is beside them, as on an inverted display."""
    beside = cv2.dilate(vessels.view(np.uint8), np.ones((7, 7), np.uint8)).view(bool) & ~vessels
    return bool(beside.any() and grey[vessels].mean() > grey[beside].mean())
