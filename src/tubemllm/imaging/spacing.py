"""The size and shape of a pixel."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal

from tubemllm.errors import InputError

GIVEN = "given"
FROM_CATHETER = "catheter"
IN_PATIENT = "PixelSpacing"
CORRECTED = "ImagerPixelSpacing, corrected for magnification"
AT_DETECTOR = "ImagerPixelSpacing, at the detector"

# Wider than any camera or detector needs, so what lies outside is a slip or a placeholder.
SMALLEST_MM, LARGEST_MM = 0.0001, 5.0

SQUARE_TOLERANCE = 0.01
LARGEST_ASPECT = 4

# Case folding turns the micro sign into the Greek letter.
_WRITTEN = re.compile(
    r"(?P<number>(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?)\s*"
    r"(?P<unit>mm|[uμ]m|microns?)?\s*(/\s*(px|pixel))?"
)
_COULD_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Spacing:
    """A pixel's height and width in millimetres, and where the figures come from."""

    row_mm: float  # from one row to the next: a pixel's height
    column_mm: float
    source: str  # one of the texts above


def aspect_of(height: float, width: float) -> float:
    """Return a pixel's height over its width: exactly 1 if it is square but for rounding."""
    if not (0 < height < math.inf and 0 < width < math.inf):
        raise InputError(f"a pixel cannot measure {width:g} × {height:g}")
    if max(height, width) > LARGEST_ASPECT * min(height, width):
        raise InputError(
            f"a pixel's sides are as {width:g} to {height:g}; the limit is 1 to {LARGEST_ASPECT}"
        )
    return 1 if math.isclose(height, width, rel_tol=SQUARE_TOLERANCE) else height / width


def parse_spacing(text: str) -> Spacing:
    """Read the side of a square pixel.

    Parameters
    ----------
    text : str
        A size with its unit, such as "6um", "6.5 µm/px" or "0,2 mm".

    Returns
    -------
    Spacing

    Raises
    ------
    InputError
        If it has no unit, is ambiguous, or lies outside 0.1 µm to 5 mm.

    Examples
    --------
    >>> parse_spacing("6um")
    Spacing(row_mm=0.006, column_mm=0.006, source='given')
    """
    match = _WRITTEN.fullmatch(text.strip().casefold())
    if not match:
        raise InputError(f"the spacing {text!r} is not a size such as 6um or 0.2mm")
    number, unit = match["number"], match["unit"]
    if not unit:
        raise InputError(f"the spacing {text!r} has no unit; write {number}um or {number}mm")
    if _COULD_BE_THOUSANDS.fullmatch(number):
        raise InputError(f"the comma in the spacing {text!r} could mark thousands; use a point")
    size = float(Decimal(number.replace(",", ".")) / (1 if unit == "mm" else 1000))
    if not SMALLEST_MM <= size <= LARGEST_MM:
        raise InputError(
            f"the spacing {text!r} is not between {SMALLEST_MM * 1000:g} µm and {LARGEST_MM:g} mm"
        )
    return Spacing(size, size, GIVEN)
