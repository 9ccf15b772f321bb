"""Reads an image or a mask as an array, in one call."""

from importlib.resources import files
from numbers import Real
from pathlib import Path

import numpy as np

from tubemllm.errors import InputError
from tubemllm.imaging.binarise import Binarised, binarise
from tubemllm.imaging.picture import (
    ImageLike,
    Picture,
    describe,
    load,
    naming_failures,
    open_picture,
)
from tubemllm.imaging.pixels import on_black, rescale, split_alpha, to_8_bits
from tubemllm.topology.masks import require_no_noise


def sample_photograph() -> Path:
    """Return the path of scikit-image's retina, a photograph by Mikael Häggström (CC0)."""
    return Path(str(files("skimage") / "data" / "retina.jpg"))


def read_image(source: ImageLike | Picture) -> np.ndarray:
    """Read an image, or a cine's best-filled frame, as uint8 H×W×3 RGB.

    These are the pixels that the model analyses, rounded. Nothing is copied without need, so the
    result can be read-only or share memory with `source`.
    """
    return to_8_bits(open_picture(source).pixels())


def read_mask(source: ImageLike, threshold: float | None = None) -> np.ndarray:
    """Read a mask's vessels as a boolean H×W array. See `open_mask`."""
    return open_mask(source, threshold).mask


def open_mask(
    source: ImageLike, threshold: float | None = None, shape: tuple[int, ...] | None = None
) -> Binarised:
    """Read a mask or a probability map, and say how it was interpreted.

    Parameters
    ----------
    source : str, Path, bytes, ndarray or PIL.Image.Image
        Of two values or colours, the rarer is vessel. Anything with more shades is a map.
    threshold : float, optional
        The probability from which a map counts as vessel, above 0 and up to 1. By default, 0.5.
    shape : tuple of int, optional
        The image's. A mask of another size is refused before it is decoded.

    Returns
    -------
    mask : (H, W) ndarray of bool
    warnings : list of str
        `mask_inverted`, `mask_thresholded` and `mask_empty`, where they apply.

    Raises
    ------
    InputError
        If it cannot be read, holds several classes, or is a photograph, a cine or noise.

    Examples
    --------
    >>> black_on_white = 255 - 255 * np.eye(40, dtype=np.uint8)
    >>> mask, warnings = open_mask(black_on_white)
    >>> int(mask.sum()), warnings
    (40, ['mask_inverted'])
    """
    if threshold is not None and not (isinstance(threshold, Real) and 0 < threshold <= 1):
        raise InputError(f"the threshold must be above 0 and at most 1, not {threshold!r}")

    def check_size(width: int, height: int) -> None:
        # EXIF may yet turn it.
        if shape and sorted((height, width)) != sorted(shape[:2]):
            raise InputError(_size_mismatch((height, width), shape, "it", "the image"))

    with naming_failures(describe(source, "mask")):
        values = load(source, check_size)
        if not isinstance(values, np.ndarray):
            if values.frame_count > 1:
                raise InputError(f"it has {values.frame_count} frames; save the one to use alone")
            stored = values.values(1)
            values = stored << max(0, 16 - values.bits) if stored.dtype == np.uint16 else stored
        colour, alpha = split_alpha(values)
        if colour.dtype == bool:
            colour = rescale(colour)
        if alpha is not None:
            colour = on_black(colour, alpha)
            if not colour.any() and np.ptp(alpha) > 0:  # Black strokes on a transparent layer.
                colour = alpha
        found = binarise(colour, threshold)
        require_no_noise(found.mask)
    if shape:
        require_same_size(found.mask, shape)
    return found


def require_same_size(
    mask: np.ndarray, shape: tuple[int, ...], name: str = "The mask", other: str = "the image"
) -> None:
    """Refuse a mask whose height and width are not those of `shape`; the names go in the error."""
    if mask.shape[:2] != tuple(shape[:2]):
        is_turned = mask.shape[:2] == tuple(shape[1::-1])
        hint = " One looks turned, as by an EXIF rotation that the other lacks." * is_turned
        raise InputError(f"{_size_mismatch(mask.shape, shape, name, other)}.{hint}")


def _size_mismatch(found: tuple[int, ...], wanted: tuple[int, ...], name: str, other: str) -> str:
    return (
        f"{name} is {found[1]}×{found[0]} pixels but {other} is "
        f"{wanted[1]}×{wanted[0]} (width×height); they must be the same size"
    )
