"""Tables from a file's stored values to the 8-bit shades that a viewer shows.

A table has an entry for each bit pattern of a stored value, so a frame needs no float copy.
"""

from collections.abc import Callable

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_color_lut

from tubemllm.imaging.dicom.header import number, numbers
from tubemllm.imaging.pixels import bits_to_hold, to_8_bits


def palette_table(header: Dataset) -> np.ndarray:
    """RGB for each index."""
    indices = np.arange(2**header.BitsAllocated)
    return to_8_bits(apply_color_lut(indices, header)[:, :3])


def grey_table(header: Dataset, stored_range: Callable[[], tuple[int, int]]) -> np.ndarray:
    """Rescale, then window (PS3.3 C.11). `stored_range` is asked only where there is no window."""
    size = max(1, header.BitsAllocated // 8)
    patterns = np.arange(256**size, dtype=f"u{size}")
    stored = patterns.view(f"{'ui'[header.PixelRepresentation]}{size}").astype(float)
    slope = number(header, "RescaleSlope") or 1
    # An angiogram's LUT undoes its logarithm for subtraction, and is not meant for display.
    is_logarithmic = header.get("PixelIntensityRelationship") == "LOG"
    modality_lut = None if is_logarithmic else header.get("ModalityLUTSequence")
    if modality_lut:
        values = _look_up(stored, modality_lut[0])
    else:
        values = stored * slope + number(header, "RescaleIntercept")

    if voi_lut := header.get("VOILUTSequence"):
        shades = _look_up(values, voi_lut[0])
        shades /= 2 ** min(voi_lut[0].LUTDescriptor[2], bits_to_hold(int(shades.max()))) - 1
    elif numbers(header, "WindowCenter") and number(header, "WindowWidth") > 1:
        shades = _window(values, header)
    elif modality_lut:
        shades = values / max(values.max(), 1)
    else:
        shades = _whole_range(stored, *stored_range())
        shades = 1 - shades if slope < 0 else shades
    table = (shades.clip(0, 1) * 255).round().astype(np.uint8)
    return ~table if header.PhotometricInterpretation == "MONOCHROME1" else table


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


def _whole_range(stored: np.ndarray, low: int, high: int) -> np.ndarray:
    """Drop the lowest bits, as for a 16-bit TIFF. Stretching would change the contrast."""
    black = -(2 ** (-low - 1).bit_length()) if low < 0 else 0
    return (stored - black) // 2 ** (bits_to_hold(high - black) - 8) / 255
