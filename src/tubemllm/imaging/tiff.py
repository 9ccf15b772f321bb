"""Decodes the one full-size picture of a TIFF file."""

from typing import BinaryIO

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from tubemllm.errors import InputError
from tubemllm.imaging.pixels import invert
from tubemllm.imaging.raster import SizeCheck, decode_pillow, require_one_frame, upright

MOST_SAMPLES = 5  # CMYK and alpha
_GREY = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK)


def decode_tiff(file: BinaryIO, check_size: SizeCheck) -> np.ndarray:
    """Return the upright pixels, laid out as by `decode_file`."""
    with tifffile.TiffFile(file) as tiff:
        page = _full_picture(tiff)
        check_size(page.imagewidth, page.imagelength)
        require_one_frame(page.imagedepth)
        if page.samplesperpixel > MOST_SAMPLES:
            raise InputError(f"it has {page.samplesperpixel} channels; save it as grey or RGB")
        # The JPEG codec would make up the rest.
        if np.add(page.dataoffsets, page.databytecounts).max() > tiff.filehandle.size:
            raise InputError("the file is truncated or damaged (it ends before its pixels do)")
        is_jpeg = (page.photometric, page.compression) == (PHOTOMETRIC.YCBCR, COMPRESSION.JPEG)
        if is_jpeg or page.photometric in (*_GREY, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE):
            return upright(_values(page), page.tags.valueof("Orientation"))
        if page.is_subifd:
            raise InputError(f"its colours are {page.photometric.name}; save it as grey or RGB")
        with Image.open(file) as image:  # It converts CMYK and the like.
            image.seek(page.index)
            return decode_pillow(image, check_size)


def _full_picture(tiff: tifffile.TiffFile) -> tifffile.TiffPage:
    """The largest page. Thumbnails and pyramid levels may come before it, or hold it."""
    pages = [page for top in tiff.pages for page in (top, *(top.pages or ())) if not page.is_mask]
    if not pages:
        raise InputError("the file is truncated or damaged (it holds no page)")
    full = max(pages, key=lambda page: (page.imagewidth * page.imagelength, not page.is_reduced))

    def is_preview(page: tifffile.TiffPage) -> bool:
        scale = page.imagewidth / full.imagewidth  # Not every writer marks its previews.
        is_alike = abs(page.imagelength - scale * full.imagelength) < 2
        return page.is_reduced or (scale < 0.6 and is_alike)

    require_one_frame(sum(not is_preview(page) for page in pages))
    return full


def _values(page: tifffile.TiffPage) -> np.ndarray:
    values = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # [plane, row, column, sample]
    values = values[0] if len(values) == 1 else np.moveaxis(values[..., 0], 0, -1)
    if page.photometric == PHOTOMETRIC.PALETTE:
        colours = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        return colours.astype(np.uint8)[values[..., 0].astype(np.uint16)]
    if 1 < page.bitspersample < 8:
        values = values * np.uint8(255 // (2**page.bitspersample - 1))
    # Three channels that are marked as grey are RGB from a writer that was not told so.
    count = 1 if values.shape[2] < 3 else 3
    has_alpha = values.shape[2] > count and any(
        kind != EXTRASAMPLE.UNSPECIFIED for kind in page.extrasamples[-1:]
    )
    colour = values[..., :count]
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        colour = invert(colour)
    return np.dstack([colour, values[..., -1:]]) if has_alpha else colour
