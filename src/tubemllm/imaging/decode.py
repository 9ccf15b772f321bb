"""Image files to upright pixel arrays, at the bit depth that the file holds."""

import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from tubemllm.errors import InputError

MAX_PIXELS = 100_000_000

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "PPM", "GIF", "WEBP")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_TOO_LARGE = f"the limit is {MAX_PIXELS // 10**6} megapixels"


def decode_file(path: Path) -> np.ndarray:
    """Return the file's pixels as H×W, or H×W×C with grey + alpha, RGB or RGBA channels."""
    try:
        with path.open("rb") as file:
            header = file.read(132)
    except FileNotFoundError:
        raise InputError("the file does not exist") from None
    except IsADirectoryError:
        raise InputError("it is a folder, not a file") from None
    except OSError as error:
        raise InputError(str(error.strerror).lower()) from None
    if not header:
        raise InputError("the file is empty")
    is_tiff = header.startswith(_TIFF_SIGNATURES)
    if header[128:] == b"DICM" or path.suffix.lower() == ".dcm":
        raise InputError("DICOM is not read yet; export the frame as PNG or TIFF")
    try:
        # Pillow warns of a decompression bomb from 89 megapixels, which is within our limit.
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            return _decode_tiff(path) if is_tiff else _decode_other(path)
    except (InputError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise InputError(f"it is too large; {_TOO_LARGE}") from None
    except UnidentifiedImageError:
        raise InputError(f"it is damaged or not an image ({', '.join(_FORMATS)})") from None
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
        converted = image
    elif image.has_transparency_data:
        converted = image if image.mode == "RGBA" else image.convert("RGBA")
    else:
        converted = image if image.mode in ("1", "L", "RGB") else image.convert("RGB")
    return _upright(np.asarray(converted), image.getexif().get(ExifTags.Base.Orientation))


def require_within_limit(width: int, height: int) -> None:
    """Refuse a picture of more than `MAX_PIXELS`."""
    if width * height > MAX_PIXELS:
        raise InputError(f"it is too large at {width}×{height} pixels; {_TOO_LARGE}")


def _decode_other(path: Path) -> np.ndarray:
    with Image.open(path, formats=_FORMATS) as image:
        require_within_limit(*image.size)
        # The further frames of a camera's JPEG (MPO) are previews.
        if image.format != "MPO":
            _require_one_frame(getattr(image, "n_frames", 1))
        if not _has_deep_colour(image):
            return decode_pillow(image)
        orientation = image.getexif().get(ExifTags.Base.Orientation)
        return _upright(_decode_opencv(path), orientation)


def _has_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Whether Pillow would keep only the top byte, which leaves 4 bits of a 12-bit picture."""
    if image.format not in ("PNG", "PPM") or image.mode not in ("RGB", "RGBA"):
        return False
    layout = image.tile[0].args
    return layout[-1] == 65535 if isinstance(layout, tuple) else ";16" in str(layout)


def _decode_tiff(path: Path) -> np.ndarray:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        if not tiff.pages:
            raise InputError("the file is truncated or damaged (it holds no page)")
        page = tiff.pages.first
        require_within_limit(page.imagewidth, page.imagelength)
        # Thumbnails and pyramid levels are not further pictures.
        _require_one_frame(sum(not other.is_reduced for other in tiff.pages))
        kinds = tifffile.PHOTOMETRIC
        is_plain = page.photometric in (kinds.MINISWHITE, kinds.MINISBLACK, kinds.RGB)
        if page.bitspersample not in (16, 32, 64) or not is_plain:
            with Image.open(path) as image:
                return decode_pillow(image)
        if page.compression == tifffile.COMPRESSION.LZW:  # tifffile has no decoder of its own.
            if page.axes.startswith("S"):  # OpenCV scrambles these without an error.
                raise InputError("16-bit LZW in separate colour planes is not read; save it as PNG")
            pixels = _decode_opencv(path)
        else:
            pixels = page.asarray()
            if page.axes.startswith("S"):
                pixels = np.moveaxis(pixels, 0, -1)
            pixels = _upright(pixels, page.tags.valueof("Orientation"))
        return pixels.max() - pixels if page.photometric == kinds.MINISWHITE else pixels


def _decode_opencv(path: Path) -> np.ndarray:
    # imread cannot open non-ASCII paths on Windows.
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise InputError("the file is truncated or damaged")
    return pixels if pixels.ndim == 2 else pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]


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
