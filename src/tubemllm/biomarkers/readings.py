"""Values, the reasons for missing ones, and their physical units."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from tubemllm.biomarkers.columns import UNITS_PER_MM, Biomarker
from tubemllm.errors import InputError
from tubemllm.imaging.spacing import SQUARE_TOLERANCE, Spacing


@dataclass(frozen=True)
class Missing:
    """Stands for a value that cannot be measured."""

    reason: str


Reading = float | int | str | Missing
Readings = dict[str, Reading]
Columns = list[tuple[str, Biomarker | None]]  # each name, and its twin in physical units
NO_VESSELS = Missing("no vessel was found")


def known(value: float, otherwise: str) -> Reading:
    return float(value) if math.isfinite(value) else Missing(otherwise)


def all_missing(biomarkers: Iterable[Biomarker], missing: Missing) -> Readings:
    return {each.name: missing for each in biomarkers}


def pixel_size(spacing: Spacing | Missing | None) -> float | Missing | None:
    """Return a pixel's side in mm, or why it has none."""
    if isinstance(spacing, Missing | None):
        return spacing
    if not isinstance(spacing, Spacing):
        raise InputError(f"the spacing must be a Spacing, not {spacing!r}; see parse_spacing")
    height, width = spacing.row_mm, spacing.column_mm
    if not (0 < height < math.inf and 0 < width < math.inf):
        raise InputError(f"a pixel cannot measure {width:g} × {height:g} mm")
    if not math.isclose(height, width, rel_tol=SQUARE_TOLERANCE):
        return Missing(f"the pixels are not square ({width:g} × {height:g} mm)")
    return (height + width) / 2


def columns_of(biomarkers: Iterable[Biomarker], modality: str) -> Columns:
    return [(each.name, each.twin(modality)) for each in biomarkers if modality in each.modalities]


def as_row(
    readings: dict, columns: Columns, pixel_mm: float | Missing | None
) -> tuple[dict, dict[str, str]]:
    """Return the values of these columns, with None for a missing one, and the reasons for those.

    If there is a spacing, each length's twin in physical units follows it.
    """
    row = {}
    for name, twin in columns:
        row[name] = value = readings[name]
        if twin and pixel_mm is not None:
            if isinstance(value, Missing) or isinstance(pixel_mm, Missing):
                row[twin.name] = value if isinstance(value, Missing) else pixel_mm
            elif twin.unit in UNITS_PER_MM:
                row[twin.name] = value * pixel_mm * UNITS_PER_MM[twin.unit]
            else:
                row[twin.name] = value / pixel_mm
    reasons = {name: value.reason for name, value in row.items() if isinstance(value, Missing)}
    return row | dict.fromkeys(reasons), reasons
