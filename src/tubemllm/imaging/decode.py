"""Decodes image files to upright arrays, at the bit depth that the file holds."""

import warnings
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from tubemllm.errors import InputError
from tubemllm.imaging import jpeg
from tubemllm.imaging.raster import SizeCheck, decode_pillow, require_one_frame, upright

MAX_PIXELS = 100_000_000

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "PPM", "GIF", "WEBP")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
TOO_LARGE = f"the limit is {MAX_PIXELS // 10**6} megapixels"


def open_binary(source: Path | bytes) -> BinaryIO:
    """Open a file, or the bytes of one."""
    try:
        return BytesIO(source) if isinstance(source, bytes) else source.open("rb")
    except FileNotFoundError:
        raise InputError("the file does not exist") from None
    except IsADirectoryError:
        raise InputError("it is a folder, not a file") from None
    except OSError as error:
        raise InputError(str(error.strerror).lower()) from None


def decode_file(file: BinaryIO, check_size: SizeCheck) -> np.ndarray:
    """Return the file's pixels as H×W, or H×W×C with grey + alpha, RGB or RGBA channels."""
    file.seek(0)
    signature = file.read(4)
    if not signature:
        raise InputError("the file is empty")
    file.seek(0)
    try:
        # Pillow warns of a decompression bomb from 89 megapixels, which is within our limit.
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            if signature not in _TIFF_SIGNATURES:
                return _decode_other(file, check_size)
            from tubemllm.imaging.tiff import decode_tiff  # tifffile is slow to import

            return decode_tiff(file, check_size)
    except (InputError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise InputError(f"it is too large; {TOO_LARGE}") from None
    except UnidentifiedImageError:
        raise InputError(f"it is damaged or not an image ({', '.join(_FORMATS)}, DICOM)") from None
    except Exception as error:  # The decoders raise a dozen types on damaged data.
        raise InputError(f"the file is truncated or damaged ({error})") from error


def require_within_limit(width: int, height: int) -> None:
    """Refuse a picture of more than `MAX_PIXELS`."""
    if width * height > MAX_PIXELS:
        raise InputError(f"it is too large at {width}×{height} pixels; {TOO_LARGE}")


def _decode_other(file: BinaryIO, check_size: SizeCheck) -> np.ndarray:
    with Image.open(file, formats=_FORMATS) as image:
        check_size(*image.size)
        if image.format in ("JPEG", "MPO"):  # The further frames of an MPO are previews.
            pixels = _decode_jpeg(file, image)
        else:
            require_one_frame(getattr(image, "n_frames", 1))
            pixels = _decode_opencv(file) if _has_deep_colour(image) else None
        if pixels is None:
            return decode_pillow(image, check_size)
        return upright(pixels, image.getexif().get(ExifTags.Base.Orientation))


def _decode_jpeg(file: BinaryIO, image: Image.Image) -> np.ndarray | None:
    file.seek(0)
    # Some writers leave out the end marker. Only a progressive file needs it to be known whole.
    stream = file.read() + jpeg.END * ("progressive" not in image.info)
    pixels = jpeg.decode_common(stream, "GRAY" if image.mode == "L" else image.mode)
    if pixels is None or image.mode != "CMYK":
        return pixels
    inks = Image.frombytes("CMYK", image.size, pixels.data, "raw", "CMYK;I")  # as Adobe stores them
    return np.asarray(inks.convert("RGB"))


def _has_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Whether Pillow would keep only the top byte, which leaves 4 bits of a 12-bit picture."""
    if image.format not in ("PNG", "PPM") or image.mode not in ("RGB", "RGBA"):
        return False
    layout = image.tile[0].args
    return int(layout[-1]) > 255 if isinstance(layout, tuple) else ";16" in str(layout)


def _decode_opencv(file: BinaryIO) -> np.ndarray:
    file.seek(0)
    pixels = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise InputError("the file is truncated or damaged")
    if pixels.ndim == 3:
        cv2.cvtColor(
            pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA, pixels
        )
    return pixels
