"""Values, the reasons for missing ones, and their physical units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tubemllm.biomarkers.columns import LENGTH_UNITS, UNITS_PER_MM, physical_name
from tubemllm.errors import InputError
from tubemllm.imaging.spacing import SQUARE_TOLERANCE, Spacing


@dataclass(frozen=True)
class Missing:
    reason: str


Reading = float | int | Missing
Readings = dict[str, Reading]
NO_VESSELS = Missing("no vessel was found")


def known(value: float, otherwise: str) -> Reading:
    return float(value) if math.isfinite(value) else Missing(otherwise)


def all_missing(columns: Sequence[str], missing: Missing) -> Readings:
    return dict.fromkeys(columns, missing)


def pixel_size(spacing: Spacing | Missing | None) -> float | Missing | None:
    """A pixel's side in mm."""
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


def with_physical_units(row: dict, pixel_mm: float | Missing | None, modality: str) -> dict:
    """Put each length's twin after it, if there is a spacing."""
    if pixel_mm is None:
        return row
    unit, extended = LENGTH_UNITS[modality], {}
    for column, value in row.items():
        extended[column] = value
        if twin := physical_name(column, unit):
            if isinstance(value, Missing) or isinstance(pixel_mm, Missing):
                extended[twin] = value if isinstance(value, Missing) else pixel_mm
            elif column.endswith("_per_px"):
                extended[twin] = value / pixel_mm
            else:
                extended[twin] = value * pixel_mm * UNITS_PER_MM[unit]
    return extended


def split_reasons(row: dict) -> tuple[dict, dict[str, str]]:
    reasons = {name: value.reason for name, value in row.items() if isinstance(value, Missing)}
    return row | dict.fromkeys(reasons), reasons
