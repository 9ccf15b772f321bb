"""Turns a DICOM file's stored values into brightness: for analysis, and as a viewer shows it."""

import cv2
import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_color_lut

from tubemllm.imaging.dicom.header import number, numbers
from tubemllm.imaging.pixels import invert


def brightness(stored: np.ndarray, colour_space: str, header: Dataset) -> np.ndarray:
    """Return H×W×1 or H×W×3 values in which higher is brighter, with every stored level kept.

    Of the rescale and the VOI LUT, only the direction counts.
    """
    if colour_space == "PALETTE COLOR":
        return apply_color_lut(stored, header)[..., :3]
    if colour_space.startswith("YBR_FULL"):
        spare_bits = 8 * stored.itemsize - header.BitsStored  # OpenCV centres colours in the type
        return cv2.cvtColor(stored[..., [0, 2, 1]] << spare_bits, cv2.COLOR_YCrCb2RGB) >> spare_bits
    if stored.ndim == 3:
        return stored
    reversals = [colour_space == "MONOCHROME1"]
    if lut := _modality_lut(header):
        stored = _look_up(stored, lut).astype(np.uint16)
    else:
        reversals.append(number(header, "RescaleSlope") < 0)
    if voi_lut := header.get("VOILUTSequence"):
        first, last = _look_up(np.array([-np.inf, np.inf]), voi_lut[0])
        reversals.append(first > last)
    return (invert(stored) if sum(reversals) % 2 else stored)[..., None]


def has_window(header: Dataset) -> bool:
    """Whether the file is grey, and has a window or a VOI LUT."""
    is_stated = numbers(header, "WindowCenter") and number(header, "WindowWidth") > 1
    is_grey = str(header.PhotometricInterpretation).startswith("MONOCHROME")
    return is_grey and bool(is_stated or header.get("VOILUTSequence"))


def windowed(stored: np.ndarray, header: Dataset) -> np.ndarray:
    """Rescale grey values, and then apply the VOI LUT or the window (PS3.3 C.11). Gives uint8."""
    # A table with an entry for each bit pattern saves a float copy of the frame.
    unsigned = f"u{stored.itemsize}"
    values = np.arange(256**stored.itemsize, dtype=unsigned).view(stored.dtype).astype(float)
    if lut := _modality_lut(header):
        values = _look_up(values, lut)
    else:
        values = values * (number(header, "RescaleSlope") or 1) + number(header, "RescaleIntercept")
    if voi_lut := header.get("VOILUTSequence"):
        shades = _look_up(values, voi_lut[0])
        shades /= 2 ** max(8, int(shades.max()).bit_length()) - 1
    else:
        shades = _window(values, header)
    table = (shades.clip(0, 1) * 255).round().astype(np.uint8)
    is_reversed = header.PhotometricInterpretation == "MONOCHROME1"
    return (~table if is_reversed else table)[stored.view(unsigned)]


def _modality_lut(header: Dataset) -> Dataset | None:
    # With LOG or DISP, the LUT leads back to the beam's intensity, for subtraction (C.8.7.1.1.2).
    if header.get("PixelIntensityRelationship") in ("LOG", "DISP"):
        return None
    return next(iter(header.get("ModalityLUTSequence") or ()), None)


def _look_up(values: np.ndarray, lut: Dataset) -> np.ndarray:
    count, first, _ = lut.LUTDescriptor
    entries = lut.LUTData
    if isinstance(entries, bytes):
        entries = np.frombuffer(entries, "u1" if len(entries) == count else "<u2")
    return np.interp(values, first + np.arange(len(entries)), entries)


def _window(values: np.ndarray, header: Dataset) -> np.ndarray:
    centre, width = number(header, "WindowCenter"), number(header, "WindowWidth")
    function = header.get("VOILUTFunction")
    if function == "SIGMOID":
        return 0.5 + 0.5 * np.tanh(2 * (values - centre) / width)
    if function == "LINEAR_EXACT":
        return 0.5 + (values - centre) / width
    return 0.5 + (values - centre + 0.5) / (width - 1)
