"""The names of everything that is measured. `docs/biomarkers.md` defines them."""

from itertools import product

ZONES = {"zone_b_": (2, 3), "zone_c_": (2, 5)}  # in disc radii from the disc's centre
KINDS = ("artery", "vein")
LENGTH_UNITS = {"fundus": "um", "xray": "mm"}
UNITS_PER_MM = {"um": 1000, "mm": 1}

TREE = (
    "density",
    "fractal_dimension",
    "calibre_px",
    "tortuosity",
    "curvature_tortuosity_per_px",
    "segment_length_px",
    "branching_points",
    "branching_angle_deg",
)
WHOLE_GRAPH = ("vessel_length_px", "segments", "end_points", "crossings", "bridges")
EQUIVALENTS = ("crae_px", "crve_px", "avr", "crae_vessels", "crve_vessels")
DISC = ("disc_x_px", "disc_y_px", "disc_radius_px", *(f"{zone}in_view" for zone in ZONES))
STENOSIS = (
    "max_stenosis_percent",
    "minimal_lumen_diameter_px",
    "reference_diameter_px",
    "stenosis_x_px",
    "stenosis_y_px",
    "stenosis_branch",
)
BRANCHES = ("branches", "possible_occlusions", "possible_main_occlusions")
_KIND_PREFIXES = [f"{kind}_" for kind in KINDS]
BY_KIND = tuple(map("".join, product(_KIND_PREFIXES, TREE)))
IN_ZONES = tuple(map("".join, product(ZONES, (*TREE, *BY_KIND))))
PIXEL_COLUMNS = {
    "fundus": (*TREE, *WHOLE_GRAPH, *EQUIVALENTS, *DISC, *BY_KIND, *IN_ZONES),
    "xray": (*TREE, *WHOLE_GRAPH, *STENOSIS, *BRANCHES),
}
PIXEL_SEGMENT_COLUMNS = (
    "segment",
    "from_node",
    "to_node",
    "kind",
    "branch",
    "x_px",
    "y_px",
    "length_px",
    "chord_px",
    "calibre_px",
    "tortuosity",
    "curvature_tortuosity_per_px",
    "has_bridge",
    "reason",
)


def physical_name(column: str, unit: str) -> str | None:
    """The column's twin in physical units, if it has one. Coordinates stay in pixels."""
    if column.endswith("_per_px"):
        return column.removesuffix("px") + "mm"
    if column.endswith("_px") and column.split("_")[-2] not in ("x", "y"):
        return column.removesuffix("px") + unit
    return None


def _with_twins(columns: dict[str, tuple[str, ...]]) -> tuple[str, ...]:
    names = []
    for column in dict.fromkeys(name for group in columns.values() for name in group):
        units = [LENGTH_UNITS[modality] for modality in columns if column in columns[modality]]
        names += [column, *(physical_name(column, unit) for unit in units)]
    return tuple(dict.fromkeys(name for name in names if name))


COLUMNS = _with_twins(PIXEL_COLUMNS)
SEGMENT_COLUMNS = _with_twins(dict.fromkeys(LENGTH_UNITS, PIXEL_SEGMENT_COLUMNS))
