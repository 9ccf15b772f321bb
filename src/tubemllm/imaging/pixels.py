"""Brings pixel values of any depth to the scale of 0 to 255, without losing their precision."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from tubemllm.errors import InputError

BAND = 256  # rows converted at a time, so that a large picture is not held several times over
OVERSHOOT = 0.25  # the share of a float range by which resampling may overshoot it

SAMPLED_SIDE = 512  # pixels; the range is judged at about this size
WIDEST_STROKE = 9  # pixels at that size, of burnt-in text
PEDESTAL = 0.75  # of the brightest value; a darkest value above it is an offset, and no light
ROUNDING = 0.13  # grey levels; the most by which 8 bits are off once stored as 10 bits or more


class Levels(NamedTuple):
    """The stored values that stand for black and for white."""

    black: float
    white: float


def find_levels(values: np.ndarray) -> Levels:
    """Find black and white from a picture's own range, without hot pixels and burnt-in text.

    The span is a power of two, not the range itself: stretching would change the contrast, and
    the same picture would look different at 8 and at 12 bits.
    """
    if values.dtype in (np.uint8, bool):
        return Levels(0, 255 if values.dtype == np.uint8 else 1)
    low, high = _own_range(values)
    if values.dtype.kind == "f" and 0 < high <= 1 + OVERSHOOT:
        return Levels(0, 1 if high > 1 / 8 else 2 ** math.ceil(math.log2(high)))
    if values.dtype.kind == "f" and high <= 255 * (1 + OVERSHOOT):
        return Levels(0, 255)
    if low < 0 and values.dtype.kind == "i":
        black = -(2 ** int(-low - 1).bit_length())
    else:
        black = int(low) if high > 255 and PEDESTAL * high < low < high else 0
    return Levels(black, black + 2 ** max(8, int(high - black).bit_length()) - 1)


def _own_range(values: np.ndarray) -> tuple[float, float]:
    stride = math.ceil(max(values.shape[:2]) / SAMPLED_SIDE)
    sample = np.atleast_3d(values)[::stride, ::stride].astype(np.float32)
    return -_brightest(-sample.min(2)), _brightest(sample.max(2))


def _brightest(grey: np.ndarray) -> float:
    """The highest value, without what is both far above the rest and thin or of one value."""
    is_top = grey == grey.max()
    between = grey[~is_top & (grey > grey.min())]
    if not len(between):
        return float(grey.max())
    low, body = np.percentile(between, (5, 95))
    stroke = np.ones((WIDEST_STROKE,) * 2, np.uint8)
    body = max(body, cv2.erode(np.where(is_top, low, grey).astype(np.float32), stroke).max())
    reach = body + max(2 * (body - low), abs(body) / 2)
    return float(next(top for top in (grey.max(), between.max(), body) if top <= reach))


def rescale(values: np.ndarray, levels: Levels | None = None) -> np.ndarray:
    """Scale H×W×C values to 0–255: as uint8 if that loses nothing, and otherwise as float32."""
    if values.dtype == np.uint8:
        return values
    if values.dtype == bool:
        return np.where(values, np.uint8(255), np.uint8(0))
    black, white = levels or find_levels(values)
    span = white - black

    def scaled(rows: slice, gain: float) -> np.ndarray:
        return ((values[rows].astype(np.float32) - black) * np.float32(gain)).clip(0, 255)

    def holds_8_bits(gain: float) -> bool:
        parts = (scaled(rows, gain) for rows in bands(values))
        return all(np.abs(part - part.round()).max() < ROUNDING for part in parts)

    # 8 bits are widened either by a stretch or by a shift.
    gains = [255 / span, 256 / (span + 1)] if span > 255 else [255 / span]
    exact = next(filter(holds_8_bits, gains), None)
    is_ready = values.dtype == np.float32 and (black, white) == (0, 255)
    if is_ready and not exact and 0 <= values.min() <= values.max() <= 255:
        return values
    result = np.empty(values.shape, np.uint8 if exact else np.float32)
    for rows in bands(values):
        result[rows] = scaled(rows, exact).round() if exact else scaled(rows, gains[0])
    if float(values.max()) > (limit := white + span / 2):
        _paint_over(result, np.asarray((values > limit).any(axis=2)))
    return result


def _paint_over(pixels: np.ndarray, is_stray: np.ndarray) -> None:
    """Fill hot pixels and text from their surroundings. Wide areas, such as margins, stay white."""
    side = WIDEST_STROKE * math.ceil(max(is_stray.shape) / SAMPLED_SIDE) | 1
    stray = is_stray.view(np.uint8)
    thin = cv2.morphologyEx(stray, cv2.MORPH_TOPHAT, np.ones((side, side), np.uint8))
    thin = cv2.dilate(thin, np.ones((3, 3), np.uint8)) > 0  # with their smoothed edges
    is_known, window = ~(thin | is_stray), (side + 2, side + 2)
    weights = cv2.blur(is_known.astype(np.float32), window)[thin]
    for plane in np.moveaxis(pixels, 2, 0):
        sums = cv2.blur(plane * is_known.astype(np.float32), window)[thin]
        plane[thin] = np.where(weights > 1e-4, sums / np.maximum(weights, 1e-4), 255).round()


def invert(values: np.ndarray) -> np.ndarray:
    """Swap black and white, for a file in which higher values are darker."""
    if values.dtype in (np.uint8, bool):
        return ~values
    if values.dtype.kind == "i" and values.min() < 0:
        return ~values
    if values.dtype.kind == "f":
        return np.maximum(find_levels(values).white - values, 0)
    bits = max(8, int(_own_range(values)[1]).bit_length())
    white = values.dtype.type(min(2**bits - 1, np.iinfo(values.dtype).max))
    return white - np.minimum(values, white)


def to_rgb(values: np.ndarray, levels: Levels | None = None) -> np.ndarray:
    """Convert H×W×C values to H×W×3 RGB as `rescale` gives it, with transparent parts black."""
    colour, alpha = split_alpha(values)
    colour = rescale(colour, levels)
    if alpha is not None and alpha.any():  # Nobody means a wholly transparent picture.
        colour = on_black(colour, alpha)
    if colour.shape[2] == 1:
        return cv2.cvtColor(colour, cv2.COLOR_GRAY2RGB)
    return np.ascontiguousarray(colour)


def to_8_bits(pixels: np.ndarray) -> np.ndarray:
    """Round pixels that run from 0 to 255 to uint8, for showing them."""
    if pixels.dtype == np.uint8:
        return pixels
    rounded = np.empty(pixels.shape, np.uint8)
    for rows in bands(pixels):
        rounded[rows] = pixels[rows].clip(0, 255).round()
    return rounded


def require_no_negatives(values: np.ndarray) -> None:
    """Refuse values below zero, beyond the little by which resampling undershoots."""
    if values.dtype.kind in "if" and (low := values.min()) < 0:
        allowed = OVERSHOOT * float(values.max()) if values.dtype.kind == "f" else 0
        if low < -allowed:
            raise InputError(f"it holds negative values, down to {low:g}")


def split_alpha(values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the colour channels, and H×W×1 alpha from 0 to 255 unless all is opaque."""
    if values.shape[2] in (1, 3):
        return values, None
    alpha = values[..., -1:]
    if alpha.dtype != np.uint8:
        alpha = to_8_bits(rescale(alpha, Levels(0, float(alpha.max()) or 1)))
    return values[..., :-1], None if alpha.min() == 255 else alpha


def on_black(colour: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Lay a partly transparent picture on black."""
    shown = np.empty(colour.shape, colour.dtype)
    for rows in bands(colour):
        band = colour[rows] * (alpha[rows] / np.float32(255))
        shown[rows] = band if colour.dtype.kind == "f" else band.round()
    return shown


def bands(pixels: np.ndarray) -> list[slice]:
    """Split a picture's rows into slices of `BAND`."""
    return [slice(top, top + BAND) for top in range(0, len(pixels), BAND)]
