"""The biomarkers of a fundus photograph."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from tubemllm.biomarkers import columns, inputs, regions
from tubemllm.biomarkers.bends import Bends
from tubemllm.biomarkers.columns import EQUIVALENTS, KINDS, TEMPORAL_ANGLES, WHOLE_GRAPH
from tubemllm.biomarkers.disc import Disc, find_disc
from tubemllm.biomarkers.division import divide
from tubemllm.biomarkers.doubts import is_blurred, is_wide_field
from tubemllm.biomarkers.equivalents import FEWEST, measure_equivalents, measure_temporal_angles
from tubemllm.biomarkers.graph import skeleton_graph
from tubemllm.biomarkers.landmarks import NO_DISC, NO_EYE, NO_FOVEA, Landmarks, arcade_sweep
from tubemllm.biomarkers.measurements import Measurements, tabulate
from tubemllm.biomarkers.readings import NO_VESSELS, Missing, Readings, all_missing, pixel_size
from tubemllm.biomarkers.retinal_trees import Trees, by_kind, trace_trees
from tubemllm.biomarkers.tree import mean_calibre, measure_tree
from tubemllm.domain import FUNDUS
from tubemllm.domain.warnings import BLURRED, TOO_FEW_VESSELS, WIDE_FIELD
from tubemllm.errors import InputError
from tubemllm.imaging.resize import resize_mask
from tubemllm.imaging.spacing import Spacing

NO_KINDS = Missing("arteries and veins were not told apart")
TOO_WIDE = Missing("the picture is wide-field, which shrinks the vessels and distorts lengths")
TOO_BLURRED = Missing("the picture is blurred, which widens vessels and hides the thin ones")
OUT_OF_VIEW = Missing("under half of the region is in view")
PARTS = ("", *(f"{kind}_" for kind in KINDS))  # the prefixes of all vessels, and of each kind
IN_REGIONS = ("density", "calibre_px", "tortuosity", "sparsity")


def measure_fundus(
    vessels: np.ndarray,
    *,
    image: np.ndarray | None = None,
    field: np.ndarray | None = None,
    arteries: np.ndarray | Missing | None = None,
    veins: np.ndarray | Missing | None = None,
    disc: np.ndarray | Missing | None = None,
    fovea: inputs.Point | Missing | None = None,
    right_eye: float | None = None,
    bridges: Sequence[np.ndarray] = (),
    spacing: Spacing | None = None,
    widths_from_image: bool = False,
    is_whole_view: bool = False,
) -> Measurements:
    """Measure a photograph's vessel tree: as a whole, by kind of vessel, and by region.

    Parameters
    ----------
    vessels : (H, W) ndarray of bool
        The mask.
    field, disc : (H, W) ndarray of bool, optional
        The field of view, which is the whole frame by default, and the optic disc.
    arteries, veins : ndarray, optional
        Masks or probability maps of the whole frame, at any resolution. Give both or neither.
        Masks are taken as they are, and maps are resolved into two trees.
    fovea : (x, y), optional
        In pixels.
    right_eye : float, optional
        The probability that it is a right eye. A fovea's side of the disc counts for more.
    image : (H, W) or (H, W, 3) ndarray, optional
        The picture itself, which `widths_from_image` needs.
    bridges : sequence of (N, 2) ndarray, optional
        Paths of (row, column) that were drawn to close gaps. No width is measured on them.
    spacing : Spacing, optional
        A pixel's size, as from `tubemllm.imaging.spacing.parse_spacing("6um")`. Each length then
        has a twin in physical units.
    widths_from_image : bool, optional
        Fit widths to the image's green channel, instead of reading them from the mask.
    is_whole_view : bool, optional
        Whether this is a camera's whole view of a retina. The arcades then help to tell the eye,
        and a small disc means a wide-field picture, which leaves the zones and regions empty.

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
    if right_eye is not None and not 0 <= right_eye <= 1:
        raise InputError(f"right_eye must be a probability from 0 to 1, not {right_eye!r}")
    visible = np.ones_like(vessels) if field is None else inputs.mask_like(vessels, field, "field")
    if not visible.any():
        raise InputError("the field is empty")
    centre, extent = centre_and_diameter(visible)
    visible = visible | vessels
    landmarks = _landmarks(visible, disc, fovea, right_eye)
    masks = _by_kind(vessels, arteries, veins, extent, landmarks.disc)
    trees = trace_trees(masks, extent, landmarks.disc, paths, grey)
    no_kinds = arteries if isinstance(arteries, Missing) else NO_KINDS
    if is_whole_view and landmarks.disc:
        landmarks = replace(landmarks, sweep=arcade_sweep(trees.graph, landmarks.disc))
    readings = landmarks.readings(centre, extent)
    placed, codes = landmarks, []
    if (
        is_whole_view
        and landmarks.disc
        and is_wide_field(landmarks.disc, landmarks.distance, extent)
    ):
        placed, codes = Landmarks(None, None, no_disc=TOO_WIDE), [WIDE_FIELD]

    retina = _Retina(trees, masks | {"": vessels}, visible, extent, placed, no_kinds)
    readings |= retina.whole(len(paths)) | retina.in_zones() | retina.in_regions()
    used: list[np.ndarray] = []
    if placed.disc and (trees.kinds != "").any():
        equivalents, used = measure_equivalents(trees, placed)
        readings |= equivalents | all_missing(TEMPORAL_ANGLES, placed.no_fovea)
        readings |= measure_temporal_angles(trees, placed) if placed.distance else {}
    else:
        why = no_kinds if placed.disc else placed.no_disc
        readings |= all_missing([*EQUIVALENTS, *TEMPORAL_ANGLES], why)
    codes += [TOO_FEW_VESSELS] * any(
        isinstance(count := readings[name], int) and count < FEWEST
        for name in ("crae_vessels", "crve_vessels")
    )
    if placed.disc and is_blurred(trees.graph, placed.disc):
        kept = {each.name for each in (*columns.DISC, *columns.FOVEA, *TEMPORAL_ANGLES)}
        readings |= {name: TOO_BLURRED for name in readings if name not in kept}
        used, codes = [], [BLURRED]
    for name, twin in columns.RELATIVE.items():
        value, power = readings[name], -1 if twin.unit == "df" else 1
        if not isinstance(value, Missing):
            value = float(value) * placed.distance**power if placed.distance else placed.no_distance
        readings[twin.name] = value

    tables = readings, trees.graph, trees.junctions, pixel_mm, trees.kinds, landmarks.disc
    found = tabulate(FUNDUS.name, vessels.shape, *tables, further=trees.segment_cells())
    return replace(found, equivalents=used, passes=trees.passes.tolist(), warnings=codes)


def centre_and_diameter(field: np.ndarray) -> tuple[complex, float]:
    """Return the field's centre as x + iy, and its longest side however the image is turned."""
    stride = max(1, max(field.shape) // 1000)
    small = np.ascontiguousarray(field[::stride, ::stride]).view(np.uint8)
    outlines, _ = cv2.findContours(small, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not outlines:
        return 0j, stride
    centre, sides, _ = cv2.minAreaRect(np.concatenate(outlines))
    return stride * complex(*centre), stride * (max(sides) + 1)


def _landmarks(
    field: np.ndarray,
    disc: np.ndarray | Missing | None,
    fovea: inputs.Point | Missing | None,
    right_eye: float | None,
) -> Landmarks:
    circle = place = None
    if not isinstance(disc, Missing | None):
        circle = find_disc(inputs.mask_like(field, disc, "disc"), field)
    if not isinstance(fovea, Missing | None):
        place = inputs.one_point(fovea, field.shape, "fovea")
        if circle and circle.radii_to(np.array([place.real, place.imag])) < 1:
            raise InputError(f"the fovea ({place.real:g}, {place.imag:g}) lies on the optic disc")
    no_disc = disc if isinstance(disc, Missing) else NO_DISC
    no_fovea = fovea if isinstance(fovea, Missing) else NO_FOVEA
    return Landmarks(circle, place, right_eye, no_disc, no_fovea)


def _by_kind(
    vessels: np.ndarray,
    arteries: np.ndarray | Missing | None,
    veins: np.ndarray | Missing | None,
    extent: float,
    disc: Disc | None,
) -> dict[str, np.ndarray]:
    if isinstance(arteries, Missing | None) or isinstance(veins, Missing | None):
        return {"": vessels}
    arteries, veins = inputs.belief_map(arteries, "arteries"), inputs.belief_map(veins, "veins")
    if arteries.dtype == veins.dtype == bool:
        arteries, veins = (resize_mask(mask, vessels.shape) for mask in (arteries, veins))
    else:
        graph = skeleton_graph(vessels, extent)
        arteries, veins = divide(graph, vessels.shape, arteries, veins, disc).masks(vessels)
    return by_kind(vessels, arteries, veins, extent) or {"": vessels}


class _Retina:
    """Measures all vessels, the arteries and the veins, in the whole field and in its regions."""

    def __init__(
        self,
        trees: Trees,
        masks: dict[str, np.ndarray],
        field: np.ndarray,
        extent: float,
        landmarks: Landmarks,
        no_kinds: Missing,
    ) -> None:
        self.trees, self.field, self.extent, self.landmarks = trees, field, extent, landmarks
        self.graph, self.places = trees.graph, trees.graph.points @ (1, 1j)
        self.chosen: dict[str, np.ndarray] = {}  # each part's segments
        self.absent: dict[str, Missing] = {}
        for part in PARTS:
            chosen = (trees.kinds == part[:-1]) | (not part)
            if chosen.any():
                self.chosen[part] = chosen
            elif (trees.kinds != "").any():
                self.absent[part] = Missing(f"no {part[:-1]} was found")
            else:
                self.absent[part] = no_kinds if len(chosen) else NO_VESSELS
        self.counted = {part: each[self.graph.runs.owner] for part, each in self.chosen.items()}
        self.masks = {part: masks[part[:-1]] for part in self.chosen}
        lines = {part: self.graph.points[counted] for part, counted in self.counted.items()}
        self.cover, self.bends = (
            regions.Cover(field, self.masks, lines, extent),
            Bends(trees, extent),
        )

    def whole(self, bridges: int) -> Readings:
        graph, junctions, disc = self.graph, self.trees.junctions, self.landmarks.disc
        found = self._absent(
            "", [each.name for each in (*columns.TREE, *columns.SHAPE, *WHOLE_GRAPH)]
        )
        for part, chosen in self.chosen.items():
            counted, nodes = self.counted[part], np.unique(graph.ends[chosen])
            density = np.count_nonzero(self.masks[part]) / np.count_nonzero(self.field)
            is_crossing = np.isin([each[0] for each in junctions.crossings], nodes)
            values = measure_tree(graph, junctions, self.extent, density, chosen) | {
                "vessel_length_px": float(graph.lengths @ chosen),
                "segments": int(chosen.sum()),
                "end_points": int(np.count_nonzero(graph.degrees[nodes] == 1)),
                "crossings": int(is_crossing.sum()) + len(self.trees.passes),
                "bridges": bridges,
                "tortuosity": self.bends.tortuosity(counted),
                "inflections": self.bends.inflections(counted),
                "tortuosity_density": self.bends.tortuosity_density(counted, 2 * disc.radius)
                if disc
                else self.landmarks.no_disc,
                "sparsity": self._sparsity(part, np.ones(len(self.cover.places), np.float32)),
            }
            found |= {part + name: value for name, value in values.items()}
        return found

    def in_zones(self) -> Readings:
        found = all_missing([*columns.IN_ZONES, *columns.DISC[-2:]], self.landmarks.no_disc)
        for prefix, zone in regions.zones(self.landmarks).items():
            found[f"{prefix}in_view"] = zone.in_view(self.field)
            found |= self._absent(prefix, [each.name for each in columns.TREE])
            cells, inside = zone.holds(self.cover.places), zone.holds(self.places)
            for part, chosen in self.chosen.items():
                density = self.cover.density(part, cells)
                about = self.graph, self.trees.junctions, self.extent, density, chosen
                values = measure_tree(*about, inside & (density > 0))
                if not isinstance(values["density"], Missing):
                    values["tortuosity"] = self.bends.tortuosity(self.counted[part] & inside)
                found |= {prefix + part + name: value for name, value in values.items()}
        return found

    def in_regions(self) -> Readings:
        """Measure the halves and the ETDRS grid."""
        landmarks, halves = self.landmarks, regions.halves(self.landmarks)
        found = all_missing(columns.IN_HALVES, NO_EYE if landmarks.disc else landmarks.no_disc)
        found |= all_missing(columns.IN_ETDRS, landmarks.no_distance)
        for prefix, region in (halves | regions.etdrs(landmarks)).items():
            cells = region.holds(self.cover.places).astype(np.float32)
            # A half is in view as far as it has its half of the field.
            in_view = (
                2 * cells.sum() / max(1, len(cells))
                if prefix in halves
                else region.in_view(self.field)
            )
            if in_view < 0.5 or not cells.any():
                found |= {
                    prefix + part + name: OUT_OF_VIEW for part in PARTS for name in IN_REGIONS
                }
                continue
            found |= self._absent(prefix, IN_REGIONS)
            for part, counted in self.counted.items():
                found[f"{prefix}{part}density"] = self.cover.density(part, cells)
                if f"{prefix}calibre_px" not in columns.DICTIONARY:
                    break
                inside = counted & region.holds(self.places)
                found[f"{prefix}{part}calibre_px"] = mean_calibre(self.graph, inside)
                found[f"{prefix}{part}tortuosity"] = self.bends.tortuosity(inside)
                found[f"{prefix}{part}sparsity"] = self._sparsity(part, cells)
        return found

    def _sparsity(self, part: str, cells: np.ndarray) -> float | Missing:
        distance = self.landmarks.distance
        return self.cover.gap(part, cells) / distance if distance else self.landmarks.no_distance

    def _absent(self, prefix: str, names: Sequence[str]) -> Readings:
        return {prefix + part + name: why for part, why in self.absent.items() for name in names}
