"""One record for each biomarker. The tables' columns and their dictionary follow from these."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from tubemllm.domain import FUNDUS, TRUNKS, XRAY

ZONES = {"zone_b_": (2, 3), "zone_c_": (2, 5)}  # in disc radii from the disc's centre
HALVES = {"superior_": "above", "inferior_": "below"}
ETDRS_RINGS = {"etdrs_centre_": (0, 1), "etdrs_inner_": (1, 3), "etdrs_outer_": (3, 6)}  # mm across
ETDRS_SECTORS = ("superior_", "inferior_", "temporal_", "nasal_")
KINDS = {"artery": "arteries", "vein": "veins"}
LENGTH_UNITS = {FUNDUS.name: "um", XRAY.name: "mm"}
UNITS_PER_MM = {"um": 1000, "mm": 1}


@dataclass(frozen=True)
class Biomarker:
    """A column of the results.

    Attributes
    ----------
    name : str
        The column's name.
    unit : str
        Empty for a pure number. A length in "px" or "1/px" has a twin in physical units, whereas
        a "coordinate" stays in pixels. "df" is the distance from the disc to the fovea.
    description : str
        What it measures, in a sentence.
    modalities : tuple of str
        The kinds of image that have it.
    """

    name: str
    unit: str
    description: str
    modalities: tuple[str, ...] = tuple(LENGTH_UNITS)

    def twin(self, modality: str) -> "Biomarker | None":
        """Return the same in physical units, if it has any."""
        unit = {"px": LENGTH_UNITS[modality], "1/px": "1/mm"}.get(self.unit)
        if unit is None:
            return None
        name = self.name.removesuffix("px") + unit.removeprefix("1/")
        return replace(self, name=name, unit=unit, modalities=(modality,))


_of_fundus = partial(Biomarker, modalities=(FUNDUS.name,))
_of_xray = partial(Biomarker, modalities=(XRAY.name,))

TREE = (
    Biomarker("density", "share", "Vessel pixels over those of the field of view"),
    Biomarker("fractal_dimension", "", "Box-counting dimension of the centrelines"),
    Biomarker("calibre_px", "px", "Mean width of the segments, weighted by length"),
    Biomarker("tortuosity", "", "Mean length of a stretch of vessel over its chord"),
    Biomarker("curvature_tortuosity_per_px", "1/px", "Mean absolute curvature"),
    Biomarker("segment_length_px", "px", "Median length of the segments between two junctions"),
    Biomarker("branching_points", "count", "Junctions that are not crossings"),
    Biomarker("branching_angle_deg", "degrees", "Mean angle between a fork's two daughters"),
)
WHOLE_GRAPH = (
    Biomarker("vessel_length_px", "px", "Total length of the centrelines"),
    Biomarker("segments", "count", "Stretches from a junction or an end to the next"),
    Biomarker("end_points", "count", "Tips of vessels"),
    Biomarker("crossings", "count", "Places where two vessels pass each other"),
    Biomarker("bridges", "count", "Gaps that reconnection closed"),
)
EQUIVALENTS = (
    _of_fundus("crae_px", "px", "Knudtson's central retinal artery equivalent, in zone B"),
    _of_fundus("crve_px", "px", "Knudtson's central retinal vein equivalent, in zone B"),
    _of_fundus("avr", "", "Artery-to-vein ratio: CRAE over CRVE"),
    _of_fundus("crae_vessels", "count", "Arteries that went into CRAE, at most 6"),
    _of_fundus("crve_vessels", "count", "Veins that went into CRVE, at most 6"),
    _of_fundus("temporal_crae_px", "px", "CRAE of the two temporal arcades alone"),
    _of_fundus("temporal_crve_px", "px", "CRVE of the two temporal arcades alone"),
)
TEMPORAL_ANGLES = (
    _of_fundus("temporal_angle_deg", "degrees", "Mean of the arteries' and the veins' angle"),
    *(
        _of_fundus(f"{kind}_temporal_angle_deg", "degrees", f"Between the arcades' {plural}")
        for kind, plural in KINDS.items()
    ),
)
DISC = (
    _of_fundus("disc_x_px", "coordinate", "The optic disc's centre, from the left"),
    _of_fundus("disc_y_px", "coordinate", "The optic disc's centre, from the top"),
    _of_fundus("disc_radius_px", "px", "Radius of the optic disc"),
    _of_fundus("zone_b_in_view", "share", "How much of zone B is inside the field of view"),
    _of_fundus("zone_c_in_view", "share", "How much of zone C is inside the field of view"),
)
FOVEA = (
    _of_fundus("fovea_x_px", "coordinate", "The fovea, from the left"),
    _of_fundus("fovea_y_px", "coordinate", "The fovea, from the top"),
    _of_fundus("disc_fovea_distance_px", "px", "From the disc's centre to the fovea"),
    _of_fundus("centred_on", "text", "What is in the middle: disc, macula or periphery"),
    _of_fundus("detected_eye", "text", "The eye that the picture shows: left or right"),
)
SHAPE = (
    _of_fundus("inflections", "count", "Places where a vessel starts to bend the other way"),
    _of_fundus("tortuosity_density", "", "Grisan's tortuosity density, per disc diameter"),
    _of_fundus("sparsity", "df", "Mean distance from the nearest centreline"),
)


def _by_kind(biomarkers: Iterable[Biomarker]) -> tuple[Biomarker, ...]:
    return tuple(
        _of_fundus(f"{kind}_{each.name}", each.unit, f"{each.description}, of the {plural} alone")
        for kind, plural in KINDS.items()
        for each in biomarkers
    )


def _within(places: dict[str, str], names: Iterable[str]) -> tuple[Biomarker, ...]:
    """Return the named biomarkers of all vessels and of each kind, for each prefix and place."""
    chosen = [each for each in (*TREE, *SHAPE) if each.name in names]
    return tuple(
        _of_fundus(prefix + each.name, each.unit, f"{each.description}, {place}")
        for prefix, place in places.items()
        for each in (*chosen, *_by_kind(chosen))
    )


BY_KIND = _by_kind(TREE)
IN_ZONES = _within(
    {zone: f"{near} to {far} disc radii out" for zone, (near, far) in ZONES.items()},
    [each.name for each in TREE],
)
IN_HALVES = _within(
    {half: f"{side} the disc-fovea line" for half, side in HALVES.items()},
    ("density", "calibre_px", "tortuosity", "sparsity"),
)
_RINGS = {ring: f"in the ETDRS ring of {a} to {b} mm" for ring, (a, b) in ETDRS_RINGS.items() if a}
IN_ETDRS = (
    _of_fundus("etdrs_centre_density", "share", "Density in the ETDRS grid's central 1 mm"),
    *_within(_RINGS, ("density", "calibre_px", "tortuosity")),
    *(
        _of_fundus(f"{ring}{side}density", "share", f"Density {place}, {side[:-1]} quarter")
        for ring, place in _RINGS.items()
        for side in ETDRS_SECTORS
    ),
)
RETINAL = (
    *(*EQUIVALENTS, *DISC, *BY_KIND, *IN_ZONES, *FOVEA, *TEMPORAL_ANGLES, *SHAPE),
    *(*_by_kind((*SHAPE, *WHOLE_GRAPH[:-1])), *IN_HALVES, *IN_ETDRS),
)
# By the column in pixels, the same in disc–fovea distances, which compare between cameras.
RELATIVE = {
    each.name: _of_fundus(each.name[:-2] + "df", each.unit[:-2] + "df", each.description)
    for each in (*TREE, *WHOLE_GRAPH, *RETINAL)
    if each.unit in ("px", "1/px") and each not in FOVEA
}
OVER_FRAMES = (
    _of_xray("median_stenosis_percent", "%", "The lesion's median over the frames of a cine"),
    _of_xray("stenosis_spread_percent", "%", "The standard deviation of those readings, in points"),
    _of_xray("stenosis_frames", "", "The frames of those readings, separated by spaces"),
)
STENOSIS = (
    _of_xray("max_stenosis_percent", "%", "Diameter stenosis of the tightest lesion, or place"),
    _of_xray("minimal_lumen_diameter_px", "px", "The diameter at that stenosis"),
    _of_xray("reference_diameter_px", "px", "The healthy diameter expected at that stenosis"),
    _of_xray("lesion_length_px", "px", "The length over which the artery is narrowed there"),
    _of_xray("stenosis_x_px", "coordinate", "That stenosis's place, from the left"),
    _of_xray("stenosis_y_px", "coordinate", "That stenosis's place, from the top"),
    _of_xray("stenosis_branch", "", "The number of that stenosis's profile"),
    _of_xray("stenosis_artery", "", "The trunk that it lies on: left_main, lad, lcx or rca"),
    *OVER_FRAMES,
)
BRANCHES = (
    _of_xray("lesions", "count", "Lesions, each of which has a row in lesions.csv"),
    _of_xray("ungraded_lesions", "count", "Those of them that have no percentage"),
    _of_xray("branches", "count", "Trunks and main branches, each of which has a diameter profile"),
    _of_xray("measured_share", "share", "How much of the profiles' length has a diameter"),
    *(
        _of_xray(
            f"{t.name}_measured_share", "share", f"How much of the {t.words[0]} has a diameter"
        )
        for t in TRUNKS
    ),
    _of_xray("possible_occlusions", "count", "Stretches of a main artery in which no lumen shows"),
    _of_xray("possible_main_occlusions", "count", "The same, as none is sought elsewhere"),
)
PROJECTION = (
    _of_xray("primary_angle_deg", "degrees", "The projection: LAO if positive, RAO if negative"),
    _of_xray("secondary_angle_deg", "degrees", "Cranial if positive, caudal if negative"),
)
CORONARY = (*STENOSIS, *BRANCHES, *PROJECTION)
BIOMARKERS = (*TREE, *WHOLE_GRAPH, *RETINAL, *RELATIVE.values(), *CORONARY)

OF_SEGMENTS = (
    Biomarker("segment", "", "Its number, as in the GraphML edge s0"),
    Biomarker("from_node", "", "The node where it starts, as in the GraphML node n0"),
    Biomarker("to_node", "", "The node where it ends"),
    Biomarker("kind", "", "Artery or vein"),
    Biomarker("branch", "", "The profile that it is part of"),
    Biomarker("x_px", "coordinate", "Its middle, from the left"),
    Biomarker("y_px", "coordinate", "Its middle, from the top"),
    Biomarker("length_px", "px", "Its length from node to node"),
    Biomarker("chord_px", "px", "The straight distance from node to node"),
    Biomarker("calibre_px", "px", "Its mean width"),
    Biomarker("tortuosity", "", "Its length over its chord, outside the junctions"),
    Biomarker("curvature_tortuosity_per_px", "1/px", "Its mean absolute curvature"),
    Biomarker("has_bridge", "", "Whether reconnection drew a part of it"),
    Biomarker("reason", "", "Why a measure is empty"),
    _of_fundus("vessel", "", "The whole vessel that it is part of, followed through its forks"),
    _of_fundus("parent_segment", "", "The segment that it comes from, on the disc's side"),
)
OF_LESIONS = (
    _of_xray("lesion", "", "Its number, from 1 for the tightest"),
    _of_xray("artery", "", "The trunk that it lies on; empty on a side branch"),
    _of_xray("branch", "", "The profile that it lies on"),
    _of_xray("x_px", "coordinate", "Its tightest place, from the left"),
    _of_xray("y_px", "coordinate", "Its tightest place, from the top"),
    _of_xray("distance_px", "px", "The way to that place along the profile"),
    _of_xray("stenosis_percent", "%", "Its diameter stenosis in the measured frame"),
    _of_xray("length_px", "px", "The length over which the artery is narrowed"),
    _of_xray("minimal_lumen_diameter_px", "px", "The diameter at its tightest place"),
    _of_xray("reference_diameter_px", "px", "The healthy diameter expected there"),
    _of_xray("confidence", "share", "How likely it is to be a lesion; not calibrated"),
    *OVER_FRAMES,
    _of_xray("reason", "", "Why a measure is empty"),
)


def _with_twins(biomarkers: Iterable[Biomarker]) -> dict[str, Biomarker]:
    columns: dict[str, Biomarker] = {}
    for each in biomarkers:
        for column in filter(None, [each, *map(each.twin, each.modalities)]):
            is_shared = column.name in columns  # as 1/mm is, by both modalities
            columns[column.name] = (
                replace(column, modalities=each.modalities) if is_shared else column
            )
    return columns


DICTIONARY, SEGMENT_DICTIONARY = _with_twins(BIOMARKERS), _with_twins(OF_SEGMENTS)
COLUMNS, SEGMENT_COLUMNS = tuple(DICTIONARY), tuple(SEGMENT_DICTIONARY)
LESION_DICTIONARY = _with_twins(OF_LESIONS)
LESION_COLUMNS = tuple(LESION_DICTIONARY)

# What `summary.csv` has. A retinal value is here only if it repeats on a second photograph.
MAIN = {
    FUNDUS.name: (
        *("detected_eye", "centred_on", "avr", "crae_px", "crve_px", "tortuosity"),
        *("artery_tortuosity", "density", "artery_density", "vein_density"),
        *("fractal_dimension", "sparsity", "temporal_angle_deg", "disc_fovea_distance_px"),
    ),
    XRAY.name: (
        *("max_stenosis_percent", "median_stenosis_percent", "stenosis_artery", "lesions"),
        *("minimal_lumen_diameter_px", "reference_diameter_px", "lesion_length_px"),
        *("measured_share", "primary_angle_deg", "secondary_angle_deg"),
    ),
}


def main_columns(modality: str) -> list[str]:
    """Return a modality's main values, each length with its twins in the other units."""
    names = []
    for name in MAIN[modality]:
        twins = DICTIONARY[name].twin(modality), RELATIVE.get(name)
        names += [name, *(twin.name for twin in twins if twin)]
    return names


@cache
def repeatability() -> dict[str, float]:
    """Return each column's ICC(1,1) on second photographs, as measured with the packaged model."""
    measured = json.loads(Path(__file__).with_name("repeatability.json").read_bytes())["icc"]
    twins = {DICTIONARY[name].twin(FUNDUS.name): icc for name, icc in measured.items()}
    return {twin.name: icc for twin, icc in twins.items() if twin} | measured
