"""Finds the foreground in a picture of a mask, and refuses pictures that are not one."""

import cv2
import numpy as np

from tubemllm.errors import InputError
from tubemllm.imaging.pixels import bands

# JPEG keeps brightness at full resolution but smears colour.
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
_FULL = 200  # the foreground's shade
# Between these shades a pixel is neither black nor foreground.
_MID_TONES = (0.06 * _FULL, 0.85 * _FULL)
# Whole numbers that all stay below this are class labels rather than shades.
_LARGEST_LABEL = 32
_ADVICE = "a mask has one foreground value on black"


def binarise(pixels: np.ndarray, threshold: float | None = None) -> np.ndarray:
    """Return the foreground of H×W×1 or H×W×3 `pixels` as a boolean H×W array."""
    if pixels.shape[2] == 3 and (pixels[..., 1:] == pixels[..., :-1]).all():
        pixels = pixels[..., :1]
    is_grey = pixels.shape[2] == 1
    brightness = pixels[..., 0] if is_grey else _luma(pixels)
    darkest, brightest = brightness.min(), brightness.max()
    if darkest < -0.25 * float(brightest):  # Resampling undershoots a little.
        raise InputError(f"it holds negative values, down to {darkest:g}; {_ADVICE}")
    if darkest == brightest:
        return brightness > 0
    if ((brightness == darkest) | (brightness == brightest)).all():
        return brightness == brightest

    # Not the maximum, which JPEG's ringing lifts.
    level = np.percentile(brightness[brightness > brightest / 2], 90)
    shades = np.empty(brightness.shape, np.uint8)
    for rows in bands(brightness):
        shades[rows] = (brightness[rows] * np.float32(_FULL / level)).clip(0, 255).round()
    mid_tones = (shades > _MID_TONES[0]) & (shades < _MID_TONES[1])
    values = np.unique(brightness[brightness > darkest])
    are_labels = is_grey and 1 < brightest < _LARGEST_LABEL and not (values % 1).any()
    if are_labels or (len(values) <= 3 and not _only_fringes_foreground(shades)):
        found = "values " + ", ".join(f"{value:g}" for value in (darkest, *values))
        raise InputError(f"it holds several classes ({found if is_grey else 'colours'}); {_ADVICE}")
    if mid_tones.mean() > 0.5 or _has_shaded_areas(shades, mid_tones):
        raise InputError(f"it looks like a photograph, or holds several classes; {_ADVICE}")
    if not is_grey and _has_several_hues(pixels):
        raise InputError(f"it holds several classes (colours); {_ADVICE}")
    if threshold is not None:
        return brightness >= threshold * (1 if brightest <= 1 else 255)
    is_probability = pixels.dtype.kind == "f" and is_grey and brightest <= 1
    return brightness >= 0.5 if is_probability else brightness >= level / 2


def _luma(pixels: np.ndarray) -> np.ndarray:
    brightness = np.empty(pixels.shape[:2], np.float32)
    for rows in bands(pixels):
        brightness[rows] = pixels[rows] @ _LUMA_WEIGHTS
    return brightness


def _only_fringes_foreground(shades: np.ndarray) -> bool:
    """Whether the in-between values hug the foreground, as a smoothed edge does."""
    foreground = (shades >= _MID_TONES[1]).view(np.uint8)
    return bool(cv2.dilate(foreground, np.ones((3, 3)))[shades > shades.min()].mean() > 0.99)


def _has_shaded_areas(shades: np.ndarray, mid_tones: np.ndarray) -> bool:
    """Whether mid-tones fill areas; those of smoothing and ringing are steep and narrow."""
    flat = cv2.morphologyEx(shades, cv2.MORPH_GRADIENT, np.ones((3, 3))) < 0.1 * _FULL
    flat &= cv2.erode(mid_tones.view(np.uint8), np.ones((3, 3))) > 0
    wide = cv2.erode(mid_tones.view(np.uint8), np.ones((9, 9))) > 0
    return bool(np.count_nonzero(flat | wide) > 0.05 * np.count_nonzero(shades > _MID_TONES[0]))


def _has_several_hues(pixels: np.ndarray) -> bool:
    step = max(1, len(pixels) // 2000)
    pixels = pixels[::step, ::step]  # enough to judge by, and small enough to hold as floats
    strength = pixels.max(axis=2)
    colours = pixels[strength > strength.max() / 2].astype(np.float32)
    colours /= np.linalg.norm(colours, axis=1, keepdims=True)
    typical = np.median(colours, axis=0)
    return bool((colours @ typical < 0.85 * np.linalg.norm(typical)).mean() > 0.02)
