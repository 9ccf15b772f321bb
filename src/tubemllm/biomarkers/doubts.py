"""Checking the model's disc, fovea, arteries and veins against the anatomy of a retina."""

import numpy as np

from tubemllm.biomarkers.disc import Disc, find_disc
from tubemllm.biomarkers.division import Division
from tubemllm.biomarkers.graph import VesselGraph
from tubemllm.biomarkers.landmarks import CLEAR_SWEEP, NO_DISC, arcade_sweep
from tubemllm.biomarkers.sections import value_at

# In field diameters. In a view of 45°, the disc's radius is about 0.065 and the fovea 0.36 from it.
TINY_DISC, SMALL_DISC, LARGEST_DISC = 0.035, 0.05, 0.2
NEAR_FOVEA = 0.28
LEAST_TRUNKS = 2.5  # widths of a trunk in the disc's radius; 4 to 7 in any view
DARK_SPOT = 0.92  # of the green around it; a fovea has about 0.7
FOVEA_RADII = (3.0, 9.0)  # from the disc's centre; 5.4 in an average eye
NEAREST, FURTHEST = 0.06, 0.3  # field diameters: the vessels that count towards a place
PLACES, POINTS = 120, 400  # along the vessels: those tried as the disc, and those that point to it
MOST_BLUR, SHARP = 0.035, 2.0  # in disc radii, about 30 µm; but so many pixels always pass
LEAST_CONVERGENCE = 0.65
CREDIBLE_AVR = (0.45, 1.05)
LEAST_AGREEMENT, LEAST_KIND = 0.6, 0.2


def convergence(graph: VesselGraph, disc: Disc, extent: float) -> float:
    """Return how strongly wide vessels point to the disc, against the best place on any vessel."""
    if not len(graph.runs):
        return 0.0
    points, tangents = (each @ (1, 1j) for each in (graph.points, graph.tangents))
    radii = graph.segment_radii[graph.runs.owner]
    weights = np.cumsum(radii**2)
    # Evenly spaced in weight, so that each sample counts the same.
    places, rows = (
        np.searchsorted(weights, (np.arange(count) + 0.5) / count * weights[-1])
        for count in (PLACES, POINTS)
    )
    around = np.append(0, np.exp(2j * np.pi * np.arange(6) / 6)) * disc.radius * 0.6
    centres = np.append(complex(disc.x, disc.y) + around, points[places])
    offsets = (points[rows] - centres[:, None]) / extent
    distances = np.maximum(abs(offsets), 1e-9)
    along = (offsets * tangents[rows].conj()).real / distances
    is_near = (distances > NEAREST) & (distances < FURTHEST)
    scores = ((along**4 - 3 / 8) * is_near / np.sqrt(distances)).sum(1)  # 0 for random directions
    return float(scores[: len(around)].max() / max(scores.max(), 1e-9))


def credible_disc(
    mask: np.ndarray, field: np.ndarray, graph: VesselGraph
) -> tuple[Disc | None, str]:
    """Return the disc of a mask that is cut to the field's box, or why it is not believed."""
    disc, extent = find_disc(mask, field), max(field.shape)
    if disc is None:
        return None, NO_DISC.reason
    trunk = 2 * np.percentile(graph.radii, 95) if len(graph.radii) else 0
    if not LEAST_TRUNKS * trunk < disc.radius < LARGEST_DISC * extent:
        return None, "the optic disc is doubtful, as no disc has that size"
    if convergence(graph, disc, extent) < LEAST_CONVERGENCE:
        return None, "the optic disc is doubtful, as the vessels do not spread from it"
    return disc, ""


def doubt_fovea(fovea: tuple[float, float], disc: Disc, graph: VesselGraph) -> str:
    nearest, furthest = FOVEA_RADII
    if not nearest < disc.radii_to(np.array(fovea)) < furthest:
        return "the fovea is doubtful, as it is too near the disc or too far from it"
    if arcade_sweep(graph, disc) * np.sign(fovea[0] - disc.x) < -CLEAR_SWEEP / 2:
        return "the fovea is doubtful, as the arcades bend away from it"
    return ""


def is_dark_spot(green: np.ndarray, place: tuple[float, float], distance: float) -> bool:
    """Tell whether a place is darker than the retina around it, as a fovea mostly is."""
    rays = np.exp(2j * np.pi * np.arange(24) / 24)
    points = complex(*place) + distance * np.outer([0.02, 0.05, 0.22, 0.28], rays)
    levels = value_at(
        green, np.column_stack([points.real.ravel(), points.imag.ravel()]), green.shape
    )
    spot, around = np.median(levels.reshape(2, -1), axis=1)
    return bool(spot < DARK_SPOT * around)


def doubt_ratio(avr: float | None) -> str:
    if avr is not None and not CREDIBLE_AVR[0] < avr < CREDIBLE_AVR[1]:
        return "the arteries and veins are doubtful, as their ratio suggests a swapped trunk"
    return ""


def doubt_kinds(division: Division) -> str:
    lengths = division.graph.lengths @ division.holds
    if lengths.min() <= LEAST_KIND * lengths.sum():
        return "the arteries and veins are doubtful, as nearly all vessels look like one kind"
    if division.agreement < LEAST_AGREEMENT:
        return "the arteries and veins are doubtful, as the model cannot tell them apart"
    return ""


def is_blurred(graph: VesselGraph, disc: Disc) -> bool:
    return graph.blur > max(MOST_BLUR * disc.radius, SHARP)


def is_wide_field(disc: Disc, fovea_distance: float, extent: float) -> bool:
    """A small disc means a wide view, unless a fovea at the usual distance shows otherwise."""
    return disc.radius / extent < (
        TINY_DISC if fovea_distance > NEAR_FOVEA * extent else SMALL_DISC
    )
