"""Checks that turn a caller's arrays into boolean masks."""

import numpy as np

from tubemllm.errors import InputError

LONGEST_OUTLINE = 3_000_000  # sides of pixels; the vessels of 100 megapixels have about a million


def as_mask(array: np.ndarray) -> np.ndarray:
    """Return `array` as a contiguous boolean H×W mask; every non-zero value is foreground.

    One that is such a mask already is not copied.
    """
    array = np.asarray(array)
    if array.ndim != 2 or array.size == 0:
        raise InputError(f"A mask must be a 2D array of at least one pixel, not {array.shape}.")
    if array.dtype.kind not in "buif":
        raise InputError(f"A mask must hold booleans or numbers, not {array.dtype}.")
    if array.dtype.kind == "f" and np.isnan(array).any():
        raise InputError("The mask holds NaN values.")
    # skeletonize takes neither read-only arrays nor Pillow's booleans, which are stored as 255.
    stored = array.view(np.uint8) if array.dtype == bool else array
    is_ready = array.dtype == bool and array.flags.writeable and stored.max() <= 1
    return np.ascontiguousarray(array if is_ready else stored != 0)


def as_mask_pair(prediction: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return both as masks, which must have the same shape."""
    prediction, reference = as_mask(prediction), as_mask(reference)
    require_same_shape(prediction, reference)
    return prediction, reference


def require_no_noise(mask: np.ndarray) -> None:
    """Refuse a mask with so long an outline that following its routes would take many minutes."""
    outline = sum(np.count_nonzero(lines[1:] != lines[:-1]) for lines in (mask, mask.T))
    if outline > LONGEST_OUTLINE:
        raise InputError(
            f"the mask looks like noise: its outline is {outline:,} pixels long, "
            f"and the limit is {LONGEST_OUTLINE:,}"
        )


def require_same_shape(prediction: np.ndarray, reference: np.ndarray) -> None:
    """Refuse two masks of different shapes."""
    if prediction.shape != reference.shape:
        raise InputError(
            f"The prediction has shape {prediction.shape} but the reference {reference.shape}."
        )
