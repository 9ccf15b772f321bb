"""What a prompt can ask the value of: counts, biomarkers, and metrics between two masks."""

from dataclasses import dataclass

from tubemllm.domain import FUNDUS, MODALITIES, XRAY


@dataclass(frozen=True)
class Quantity:
    """A value with a name in prompts. Its wordings are the table of that name in `wordings/`."""

    name: str
    title: str  # in replies; of a count, the singular of what is counted
    column: str = ""  # of `measure`, whose ending gives the unit
    modalities: tuple[str, ...] = tuple(MODALITIES)
    is_count: bool = False
    is_of_any_tree: bool = False  # so arteries and veins each have their own
    factor: int = 1  # times the column
    weight: float = 1  # how often training asks for it


def _of_trees(name: str, title: str, column: str, weight: float = 1) -> Quantity:
    return Quantity(name, title, column, is_of_any_tree=True, weight=weight)


def _counted(name: str, title: str, weight: float = 1) -> Quantity:
    return Quantity(name, title, name, is_count=True, is_of_any_tree=True, weight=weight)


def _retinal(name: str, title: str, column: str, weight: float = 1, factor: int = 1) -> Quantity:
    return Quantity(name, title, column, (FUNDUS.name,), factor=factor, weight=weight)


def _coronary(name: str, title: str, column: str, weight: float = 1) -> Quantity:
    return Quantity(name, title, column, (XRAY.name,), weight=weight)


def _by_name(*quantities: Quantity) -> dict[str, Quantity]:
    return {quantity.name: quantity for quantity in quantities}


BETTI = "betti"  # both Betti numbers at once
OVERVIEW = "overview"  # the main biomarkers at once
ALL_METRICS = "all"

BETTI_NUMBERS = _by_name(
    Quantity("components", "connected component", is_count=True, is_of_any_tree=True),
    Quantity("loops", "loop", is_count=True, is_of_any_tree=True),
)
BIOMARKERS = _by_name(
    _of_trees("density", "density", "density", 4),
    _of_trees("fractal_dimension", "fractal dimension", "fractal_dimension", 3),
    _of_trees("calibre", "mean calibre", "calibre_px", 3),
    _of_trees("tortuosity", "tortuosity", "tortuosity", 4),
    _of_trees("curvature", "mean curvature", "curvature_tortuosity_per_px"),
    _of_trees("tortuosity_density", "tortuosity density", "tortuosity_density"),
    _of_trees("sparsity", "sparsity", "sparsity"),
    _of_trees("vessel_length", "total length", "vessel_length_px", 1.5),
    _of_trees("segment_length", "median segment length", "segment_length_px"),
    _of_trees("branching_angle", "mean branching angle", "branching_angle_deg", 1.5),
    _counted("branching_points", "branching point", 4),
    _counted("crossings", "crossing"),
    _counted("end_points", "end point"),
    _counted("segments", "segment"),
    _counted("inflections", "inflection"),
    _retinal("avr", "AVR", "avr", 3),
    _retinal("crae", "CRAE", "crae_px", 2.5),
    _retinal("crve", "CRVE", "crve_px", 2.5),
    _retinal("temporal_angle", "temporal angle", "temporal_angle_deg"),
    _retinal("disc_fovea_distance", "distance from disc to fovea", "disc_fovea_distance_px"),
    _retinal("disc_radius", "optic disc's radius", "disc_radius_px", 0.4),
    _retinal("disc_diameter", "optic disc's diameter", "disc_radius_px", factor=2),
    _retinal("eye", "side of the eye", "detected_eye", 3),
    _retinal("centred_on", "centre of the photograph", "centred_on", 1.5),
    _coronary("max_stenosis", "tightest stenosis", "max_stenosis_percent", 3),
    _coronary("minimal_lumen_diameter", "minimal lumen diameter", "minimal_lumen_diameter_px"),
    _coronary("reference_diameter", "reference diameter", "reference_diameter_px"),
    _coronary("lesion_length", "length of the tightest lesion", "lesion_length_px"),
)
QUANTITIES = BETTI_NUMBERS | BIOMARKERS
MAIN_BIOMARKERS = (
    "avr",
    "crae",
    "crve",
    "max_stenosis",
    "minimal_lumen_diameter",
    "density",
    "fractal_dimension",
    "calibre",
    "tortuosity",
    "branching_points",
)
# The keys of `topology.score`, each with its title and unit.
METRICS = {
    "dice": ("Dice", "%"),
    "cldice": ("clDice", "%"),
    "betti0_number": ("β0 number error", ""),
    "betti0_matching": ("β0 matching error", ""),
    "betti1_number": ("β1 number error", ""),
    "correct_paths": ("correct paths", "%"),
}
