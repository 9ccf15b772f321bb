"""Arrays of any depth, with or without alpha, to 8-bit RGB."""

import cv2
import numpy as np

from tubemllm.errors import InputError
from tubemllm.imaging.decode import BAND, require_within_limit

# The share of a float range by which resampling may overshoot it.
_OVERSHOOT = 0.25


def with_channels(pixels: np.ndarray, channel_counts: tuple[int, ...]) -> np.ndarray:
    """Return the values unscaled, as H×W×C, if they can be a picture."""
    shape = pixels.shape
    if pixels.size == 0:
        raise InputError(f"it is empty, with shape {shape}")
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] not in channel_counts:
        is_channel_first = len(shape) == 3 and shape[0] in (1, 3, 4)
        hint = "; it looks channel-first, so use np.moveaxis(array, 0, -1)" * is_channel_first
        raise InputError(f"its shape is {shape}, not H×W or H×W×1, 3 or 4{hint}")
    require_within_limit(shape[1], shape[0])
    if pixels.dtype.kind not in "buif":
        raise InputError(f"it holds {pixels.dtype}, not integers, floats or booleans")
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise InputError("it holds NaN or infinite values")
    return pixels


def to_rgb(pixels: np.ndarray) -> np.ndarray:
    """H×W×C values to uint8 H×W×3, with transparent parts black."""
    colour, alpha = split_alpha(pixels)
    colour = to_8_bits(colour)
    if alpha is not None:
        colour = on_black(colour, alpha)
    if colour.shape[2] == 1:
        return cv2.cvtColor(colour, cv2.COLOR_GRAY2RGB)
    return np.ascontiguousarray(colour)


def split_alpha(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the colour channels, and H×W×1 alpha from 0 to 255 unless all is opaque."""
    if pixels.shape[2] in (1, 3):
        return pixels, None
    alpha = to_8_bits(pixels[..., -1:])
    return pixels[..., :-1], None if alpha.min() == 255 else alpha


def on_black(colour: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    shown = np.empty(colour.shape, colour.dtype)
    for rows in bands(colour):
        band = colour[rows] * (alpha[rows] / np.float32(255))
        shown[rows] = band if colour.dtype.kind == "f" else band.round()
    return shown


def bits_to_hold(value: int) -> int:
    """Cameras store 10, 12 or 14 bits in 16, and files seldom say so."""
    bits = max(8, value.bit_length())
    return bits + bits % 2


def to_8_bits(pixels: np.ndarray, bits: int | None = None) -> np.ndarray:
    """Integers have `bits` bits, or else the fewest that hold their maximum."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype == bool:
        return np.where(pixels, np.uint8(255), np.uint8(0))
    low, high = float(pixels.min()), float(pixels.max())
    reduced = np.empty(pixels.shape, np.uint8)
    if pixels.dtype.kind == "f":
        white = 1 if high <= 1 + _OVERSHOOT else 255
        if low < -_OVERSHOOT * min(white, high) or high > (1 + _OVERSHOOT) * white:
            raise InputError(f"its floats run from {low:g} to {high:g}, not from 0 to 1 or to 255")
        for rows in bands(pixels):
            reduced[rows] = (pixels[rows] * np.float32(255 / white)).clip(0, 255).round()
        return reduced
    if low < 0:
        raise InputError(f"it holds negative values, down to {low:g}")
    dropped = max(0, (bits or bits_to_hold(int(high))) - 8)
    return np.right_shift(pixels, dropped, out=reduced, casting="unsafe")


def bands(pixels: np.ndarray) -> list[slice]:
    return [slice(top, top + BAND) for top in range(0, len(pixels), BAND)]
