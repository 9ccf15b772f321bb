"""Reads images and masks from files, arrays and Pillow images."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from tubemllm.errors import InputError
from tubemllm.imaging.binarise import binarise
from tubemllm.imaging.decode import decode_file, decode_pillow, require_within_limit

Source = str | Path | np.ndarray | Image.Image

# The share of a float range by which resampling may overshoot it.
_OVERSHOOT = 0.25


def read_image(source: Source) -> np.ndarray:
    """Return the picture as uint8 H×W×3 RGB, upright, with transparent parts black.

    Arrays are H×W or H×W×1, 3 (RGB) or 4 (RGBA). Floats run from 0 to 1 or to 255. Integers have
    the smallest of 8, 10, 12, 14, 16… bits that holds their maximum. A Pillow image gives its
    current frame. Nothing is copied without need, so the result can be read-only or share
    memory with `source`: copy it before drawing on it.
    """
    with _naming_failures(source, "image"):
        colour, opacity = _split_alpha(_pixels(source))
        colour = _to_8_bits(colour)
        if opacity is not None:
            colour = (colour * opacity).round().astype(np.uint8)
        if colour.shape[2] == 1:
            return cv2.cvtColor(colour, cv2.COLOR_GRAY2RGB)
        return np.ascontiguousarray(colour)


def read_mask(source: Source) -> np.ndarray:
    """Return a mask's foreground as a boolean H×W array.

    Of two values or colours, the brighter is the foreground. Smoothed and JPEG edges are cut at
    half of the foreground's brightness. Several classes, or a photograph, raise `InputError`.
    """
    with _naming_failures(source, "mask"):
        colour, opacity = _split_alpha(_pixels(source))
        if colour.dtype == bool:
            colour = _to_8_bits(colour)
        if opacity is not None:
            colour = colour * opacity
            if not colour.any() and np.ptp(opacity) > 0:  # Black strokes on a transparent layer.
                colour = opacity
        return binarise(colour)


def require_same_size(
    mask: np.ndarray, shape: tuple[int, ...], name: str = "The mask", other: str = "the image"
) -> None:
    """Refuse a mask whose height and width are not those of `shape`; the names go in the error."""
    if mask.shape[:2] != tuple(shape[:2]):
        raise InputError(
            f"{name} is {mask.shape[1]}×{mask.shape[0]} pixels but {other} is "
            f"{shape[1]}×{shape[0]} (width×height); they must be the same size."
        )


@contextmanager
def _naming_failures(source: Source, role: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        name = f" {source}" if isinstance(source, str | PathLike) else ""
        raise InputError(f"Cannot read the {role}{name}: {error}.") from error


def _pixels(source: Source) -> np.ndarray:
    """Return the source's values unscaled, as H×W×C."""
    if isinstance(source, str | PathLike):
        pixels = decode_file(Path(source))
    elif isinstance(source, Image.Image):
        pixels = decode_pillow(source)
    elif isinstance(source, np.ndarray):
        pixels = np.asarray(source)
    else:
        raise InputError(f"expected a path, NumPy array or Pillow image, not {type(source)}")
    shape = pixels.shape
    if pixels.size == 0:
        raise InputError(f"it is empty, with shape {shape}")
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    # Files can hold grey + alpha, but an array's two channels could be anything.
    channel_counts = (1, 3, 4) if isinstance(source, np.ndarray) else (1, 2, 3, 4)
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


def _split_alpha(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the colour channels, and H×W×1 opacity from 0 to 1 unless all is opaque."""
    if pixels.shape[2] in (1, 3):
        return pixels, None
    alpha = _to_8_bits(pixels[..., -1:])
    return pixels[..., :-1], None if alpha.min() == 255 else alpha / np.float32(255)


def _to_8_bits(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype == bool:
        return np.where(pixels, np.uint8(255), np.uint8(0))
    low, high = float(pixels.min()), float(pixels.max())
    if pixels.dtype.kind == "f":
        white = 1 if high <= 1 + _OVERSHOOT else 255
        if low < -_OVERSHOOT * min(white, high) or high > (1 + _OVERSHOOT) * white:
            raise InputError(f"its floats run from {low:g} to {high:g}, not from 0 to 1 or to 255")
        return (pixels * np.float32(255 / white)).clip(0, 255).round().astype(np.uint8)
    if low < 0:
        raise InputError(f"it holds negative values, down to {low:g}")
    # Cameras store 10, 12 or 14 bits in 16, and files seldom say so.
    bits = max(8, int(high).bit_length())
    return (pixels >> (bits + bits % 2 - 8)).astype(np.uint8)
