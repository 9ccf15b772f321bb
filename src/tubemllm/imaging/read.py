"""Reads images and masks from files, bytes, arrays and Pillow images."""

import numpy as np

from tubemllm.errors import InputError
from tubemllm.imaging.binarise import binarise
from tubemllm.imaging.picture import open_picture
from tubemllm.imaging.pixels import on_black, split_alpha, to_8_bits
from tubemllm.imaging.source import Source, describe, load, naming_failures


def read_image(source: Source) -> np.ndarray:
    """Return the picture as uint8 H×W×3 RGB, upright, with transparent parts black.

    A cine gives its best-filled frame; `open_picture` gives the others.

    Arrays are H×W or H×W×1, 3 (RGB) or 4 (RGBA). Floats run from 0 to 1 or to 255. Integers have
    the smallest of 8, 10, 12, 14, 16… bits that holds their maximum. A Pillow image gives its
    current frame. Nothing is copied without need, so the result can be read-only or share
    memory with `source`: copy it before drawing on it.
    """
    return open_picture(source).frame()


def read_mask(source: Source, threshold: float | None = None) -> np.ndarray:
    """Return a mask's foreground as a boolean H×W array.

    Of two values or colours, the brighter is the foreground. Smoothed and JPEG edges are cut at
    half of the foreground's brightness. Several classes, or a photograph, raise `InputError`.
    """
    with naming_failures(describe(source, "mask")):
        pixels = load(source)
        if not isinstance(pixels, np.ndarray):
            if pixels.frame_count > 1:
                raise InputError(f"it has {pixels.frame_count} frames; save the one to use alone")
            pixels = pixels.frame(1)
        colour, alpha = split_alpha(pixels)
        if colour.dtype == bool:
            colour = to_8_bits(colour)
        if alpha is not None:
            colour = on_black(colour, alpha)
            if not colour.any() and np.ptp(alpha) > 0:  # Black strokes on a transparent layer.
                colour = alpha
        return binarise(colour, threshold)


def require_same_size(
    mask: np.ndarray, shape: tuple[int, ...], name: str = "The mask", other: str = "the image"
) -> None:
    """Refuse a mask whose height and width are not those of `shape`; the names go in the error."""
    if mask.shape[:2] != tuple(shape[:2]):
        is_turned = mask.shape[:2] == tuple(shape[1::-1])
        hint = " One looks turned, as by an EXIF rotation that the other lacks." * is_turned
        raise InputError(
            f"{name} is {mask.shape[1]}×{mask.shape[0]} pixels but {other} is "
            f"{shape[1]}×{shape[0]} (width×height); they must be the same size.{hint}"
        )
