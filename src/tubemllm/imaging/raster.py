"""What the decoders share: checks on a header, Pillow's pixels, and turning them upright."""

from collections.abc import Callable

import numpy as np
from PIL import ExifTags, Image

from tubemllm.errors import InputError
from tubemllm.imaging.pixels import BAND

# Is given a header's width and height before anything is decoded, and raises to refuse them.
SizeCheck = Callable[[int, int], None]


def decode_pillow(image: Image.Image, check_size: SizeCheck) -> np.ndarray:
    """Return the pixels of the image's current frame, laid out as by `decode_file`."""
    check_size(*image.size)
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
    return upright(pixels, image.getexif().get(ExifTags.Base.Orientation))


def require_one_frame(count: int) -> None:
    """Refuse a stack of pages or an animation."""
    if count > 1:
        raise InputError(f"it is a stack of {count} pages or frames; save the one to use alone")


def upright(pixels: np.ndarray, exif_orientation: int | None) -> np.ndarray:
    """Turn and mirror the pixels as a viewer does."""
    if exif_orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if exif_orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if exif_orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels
