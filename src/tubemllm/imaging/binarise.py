"""Finds the vessels in a picture of a mask or a probability map, and refuses other pictures."""

from typing import NamedTuple

import cv2
import numpy as np

from tubemllm.domain.warnings import MASK_EMPTY, MASK_INVERTED, MASK_THRESHOLDED
from tubemllm.errors import InputError
from tubemllm.imaging.pixels import OVERSHOOT, bands

DEFAULT_THRESHOLD = 0.5
LARGEST_LABEL = 32  # whole numbers that all stay below this are class labels, and no shades
JUDGED_SIDE = 400  # pixels; a picture is told from a photograph at this size
GROUND_WINDOW = 51  # pixels at that size: several times the widest vessel

# JPEG keeps brightness at full resolution but smears colour.
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
_SQUARE = np.ones((3, 3), np.uint8)
_ADVICE = "a mask has one value for vessels and one for the background"


class Binarised(NamedTuple):
    """A mask's vessels, and the codes for how its picture was interpreted."""

    mask: np.ndarray
    warnings: list[str]


def binarise(values: np.ndarray, threshold: float | None = None) -> Binarised:
    """Find the vessels in H×W×1 or H×W×3 `values`. They are the minority, bright or dark."""
    if values.shape[2] == 3 and (values[..., 1:] == values[..., :-1]).all():
        values = values[..., :1]
    brightness = _brightness(values)
    darkest, brightest = brightness.min(), brightness.max()
    is_bright = brightness == brightest
    is_soft = not (is_bright | (brightness == darkest)).all()
    if is_soft:
        mask, is_inverted = _cut(values, brightness, threshold)
    elif darkest == brightest:
        is_soft = values.dtype.kind == "f" and 0 < brightest < 1
        mask = np.zeros_like(is_bright)
        is_inverted = brightest == 1 or brightest >= _white(values) / 2
    else:
        is_inverted = 2 * np.count_nonzero(is_bright) > is_bright.size
        mask = ~is_bright if is_inverted else is_bright
    codes = {MASK_INVERTED: is_inverted, MASK_THRESHOLDED: is_soft, MASK_EMPTY: not mask.any()}
    return Binarised(mask, [code for code, applies in codes.items() if applies])


def _cut(
    values: np.ndarray, brightness: np.ndarray, threshold: float | None
) -> tuple[np.ndarray, bool]:
    """The vessels of a picture with more than two shades, and whether they are the dark ones."""
    white, is_grey = _white(values), values.shape[2] == 1
    probability = brightness.astype(np.float32)
    probability /= white
    if is_inverted := 2 * np.count_nonzero(probability > 0.5) > probability.size:
        np.subtract(1, probability, out=probability)
    if _is_photograph(probability):
        raise InputError(f"it looks like a photograph; {_ADVICE}")
    if threshold is None or not is_grey:
        _require_one_class(brightness, probability, is_grey)
    if not is_grey:
        step = max(1, len(values) // 2000)  # enough to judge by, and small enough to hold as floats
        colours = values[::step, ::step].astype(np.float32)
        if _has_several_hues(white - colours if is_inverted else colours):
            raise InputError(f"it holds several classes (colours); {_ADVICE}")
        probability /= _peak(probability)  # A colour is as sure as it gets, however dark.
    return probability >= np.float32(threshold or DEFAULT_THRESHOLD), bool(is_inverted)


def _white(values: np.ndarray) -> float:
    """The value that stands for a probability of 1."""
    if values.dtype.kind == "u" and values.itemsize <= 2:
        return np.iinfo(values.dtype).max
    top = values.max()
    if values.dtype.kind == "f" and top <= 1 + OVERSHOOT:
        return 1
    return 255 if top <= 255 * (1 + OVERSHOOT) else 65535


def _brightness(values: np.ndarray) -> np.ndarray:
    if values.shape[2] == 1:
        return values[..., 0]
    brightness = np.empty(values.shape[:2], np.float32)
    for rows in bands(values):
        brightness[rows] = values[rows] @ _LUMA_WEIGHTS
    return brightness


def _peak(probability: np.ndarray) -> float:
    """The vessels' own level. It is not the maximum, which JPEG's ringing lifts."""
    return float(np.percentile(probability[probability >= probability.max() / 2], 90))


def _is_photograph(probability: np.ndarray) -> bool:
    """Whether there are wide areas of mid-tone, from which nothing stands out as vessels do."""
    scale = min(1, JUDGED_SIDE / max(probability.shape))
    size = [max(1, round(side * scale)) for side in probability.shape[::-1]]
    small = cv2.resize(probability, size, interpolation=cv2.INTER_AREA).clip(0, 1)
    ground = cv2.medianBlur((small * 255).astype(np.uint8), GROUND_WINDOW) / np.float32(255)
    is_shaded = ((ground > 0.06) & (ground < 0.9 * _peak(small))).view(np.uint8)
    is_wide = cv2.erode(is_shaded, _SQUARE, iterations=GROUND_WINDOW // 4) > 0
    if is_wide.mean() < 0.01:
        return False
    return bool(np.percentile((small - ground)[is_wide], 99) < np.median(ground[is_wide]))


def _require_one_class(brightness: np.ndarray, probability: np.ndarray, is_grey: bool) -> None:
    shades = cv2.convertScaleAbs(probability, alpha=200 / _peak(probability))
    levels = np.unique(brightness)
    are_labels = is_grey and 1 < levels[-1] < LARGEST_LABEL and not (levels % 1).any()
    is_few = len(levels) <= 4 and not _only_fringes_vessels(shades)
    if are_labels or is_few or _has_plateau(shades):
        found = "greys" if is_grey else "colours"
        if is_grey and (are_labels or is_few):
            found = "values " + ", ".join(f"{level:g}" for level in levels)
        hint = ". If it is a probability map, give a threshold" * is_grey
        raise InputError(f"it holds several classes ({found}); {_ADVICE}{hint}")


# In `shades`, the vessels' own level is 200.


def _only_fringes_vessels(shades: np.ndarray) -> bool:
    """Whether the in-between values hug the vessels, as a smoothed edge does."""
    beside = cv2.dilate((shades >= 170).view(np.uint8), _SQUARE)
    return bool(beside[shades > shades.min()].mean() > 0.99)


def _has_plateau(shades: np.ndarray) -> bool:
    """Whether one mid-tone fills shapes with steep edges, as a second class does in a JPEG."""
    is_flat = cv2.morphologyEx(shades, cv2.MORPH_GRADIENT, _SQUARE) < 20
    nearby = cv2.erode(shades, cv2.getStructuringElement(cv2.MORPH_CROSS, (5, 5)))
    ledges = np.bincount(shades[is_flat & (nearby < shades // 3)], minlength=256)
    alike = np.convolve(ledges, np.ones(21), "same")
    level = 60 + alike[60:160].argmax()
    beside = max(alike[level - 21], alike[level + 21])
    return bool(alike[level] > max(8 * beside, 0.01 * np.count_nonzero(shades > 60)))


def _has_several_hues(colours: np.ndarray) -> bool:
    strength = colours.max(axis=2)
    colours = colours[strength > strength.max() / 2]
    colours /= np.linalg.norm(colours, axis=1, keepdims=True)
    typical = np.median(colours, axis=0)
    return bool((colours @ typical < 0.85 * np.linalg.norm(typical)).mean() > 0.02)
