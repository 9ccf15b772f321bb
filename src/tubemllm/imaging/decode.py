"""Image files to upright pixel arrays, at the bit depth that the file holds."""

import re
import warnings
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from tubemllm.errors import InputError

MAX_PIXELS = 100_000_000
BAND = 256  # rows converted at a time, so that a large picture is not held several times over

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "PPM", "GIF", "WEBP")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_LOST_JPEG_DATA = re.compile("premature end of data|bad Huffman code|instead of RST")
_TOO_LARGE = f"the limit is {MAX_PIXELS // 10**6} megapixels"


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


def decode_file(file: BinaryIO) -> np.ndarray:
    """Return the file's pixels as H×W, or H×W×C with grey + alpha, RGB or RGBA channels."""
    file.seek(0)
    signature = file.read(4)
    if not signature:
        raise InputError("the file is empty")
    file.seek(0)
    try:
        # Pillow warns of a decompression bomb from 89 megapixels, which is within our limit.
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            return _decode_tiff(file) if signature in _TIFF_SIGNATURES else _decode_other(file)
    except (InputError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise InputError(f"it is too large; {_TOO_LARGE}") from None
    except UnidentifiedImageError:
        raise InputError(f"it is damaged or not an image ({', '.join(_FORMATS)}, DICOM)") from None
    except Exception as error:  # The decoders raise a dozen types on damaged data.
        raise InputError(f"the file is truncated or damaged ({error})") from error


def decode_pillow(image: Image.Image) -> np.ndarray:
    """Return the pixels of the image's current frame, laid out as by `decode_file`."""
    require_within_limit(*image.size)
    try:
        image.load()
    except OSError as error:
        raise InputError(f"the file is truncated or damaged ({error})") from error
    if image.mode.startswith(("I", "F")):
        mode = image.mode
    elif image.has_transparency_data:
        mode = "RGBA"
    else:
        mode = image.mode if image.mode in ("1", "L") else "RGB"

    def rows(top: int, count: int) -> np.ndarray:
        band = image.crop((0, top, image.width, min(top + count, image.height)))
        return np.asarray(band if band.mode == mode else band.convert(mode))

    first_row = rows(0, 1)
    pixels = np.empty((image.height, *first_row.shape[1:]), first_row.dtype)
    for top in range(0, image.height, BAND):
        pixels[top : top + BAND] = rows(top, BAND)
    return _upright(pixels, image.getexif().get(ExifTags.Base.Orientation))


def require_within_limit(width: int, height: int) -> None:
    """Refuse a picture of more than `MAX_PIXELS`."""
    if width * height > MAX_PIXELS:
        raise InputError(f"it is too large at {width}×{height} pixels; {_TOO_LARGE}")


def require_whole_jpeg(stream: bytes) -> None:
    """Where part of a JPEG is lost, libjpeg shifts the rest and warns. Pillow drops the warning."""
    try:
        simplejpeg.decode_jpeg(stream, "GRAY", min_height=1, min_width=1)
    except ValueError as complaint:
        # It also objects to harmless things, such as the spare bytes that some cameras write.
        if _LOST_JPEG_DATA.search(str(complaint)):
            raise


def _decode_other(file: BinaryIO) -> np.ndarray:
    with Image.open(file, formats=_FORMATS) as image:
        require_within_limit(*image.size)
        # The further frames of a camera's JPEG (MPO) are previews.
        if image.format != "MPO":
            _require_one_frame(getattr(image, "n_frames", 1))
        if image.format in ("JPEG", "MPO"):
            file.seek(0)
            require_whole_jpeg(file.read())
        if not _has_deep_colour(image):
            return decode_pillow(image)
        orientation = image.getexif().get(ExifTags.Base.Orientation)
        return _upright(_decode_opencv(file), orientation)


def _has_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Whether Pillow would keep only the top byte, which leaves 4 bits of a 12-bit picture."""
    if image.format not in ("PNG", "PPM") or image.mode not in ("RGB", "RGBA"):
        return False
    layout = image.tile[0].args
    return int(layout[-1]) > 255 if isinstance(layout, tuple) else ";16" in str(layout)


def _decode_tiff(file: BinaryIO) -> np.ndarray:
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        if not tiff.pages:
            raise InputError("the file is truncated or damaged (it holds no page)")
        page = tiff.pages.first
        require_within_limit(page.imagewidth, page.imagelength)
        # Thumbnails and pyramid levels are not further pictures.
        _require_one_frame(sum(not other.is_reduced for other in tiff.pages))
        kinds = tifffile.PHOTOMETRIC
        is_plain = page.photometric in (kinds.MINISWHITE, kinds.MINISBLACK, kinds.RGB)
        if page.bitspersample not in (16, 32, 64) or not is_plain:
            with Image.open(file) as image:
                return decode_pillow(image)
        if page.compression == tifffile.COMPRESSION.LZW:  # tifffile has no decoder of its own.
            if page.axes.startswith("S"):  # OpenCV scrambles these without an error.
                raise InputError("16-bit LZW in separate colour planes is not read; save it as PNG")
            pixels = _decode_opencv(file)
        else:
            pixels = page.asarray()
            if page.axes.startswith("S"):
                pixels = np.moveaxis(pixels, 0, -1)
            pixels = _upright(pixels, page.tags.valueof("Orientation"))
        return pixels.max() - pixels if page.photometric == kinds.MINISWHITE else pixels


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


def _require_one_frame(count: int) -> None:
    if count > 1:
        raise InputError(f"it is a stack of {count} pages or frames; save the one to use alone")


def _upright(pixels: np.ndarray, exif_orientation: int | None) -> np.ndarray:
    if exif_orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if exif_orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if exif_orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels
