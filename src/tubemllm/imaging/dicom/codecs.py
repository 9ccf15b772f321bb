"""A pydicom decoder plugin for JPEG, JPEG-LS and JPEG 2000.

pydicom's own plugins need a GPL library or GDCM, and convert the colours of an Adobe JPEG twice.
"""

import struct

import numpy as np
from pydicom import uid
from pydicom.pixels.decoders.base import DecodeRunner

from tubemllm.imaging import jpeg

SYNTAXES = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)


def is_available(syntax: str) -> bool:
    """Tell pydicom whether this plugin decodes a transfer syntax."""
    return syntax in SYNTAXES


def decode_frame(stream: bytes, runner: DecodeRunner) -> bytes:
    """Decode one frame, and tell pydicom how its samples are laid out."""
    if runner.transfer_syntax in uid.JPEGTransferSyntaxes:
        pixels = _decode_jpeg(stream, runner)
    elif runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        pixels = _decode_jpeg_ls(stream, runner)
    else:
        pixels = _decode_jpeg_2000(stream, runner)
    # Files state either layout, and sometimes 16 bits for 8, whatever the stream holds.
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    return pixels.tobytes()


def _decode_jpeg(stream: bytes, runner: DecodeRunner) -> np.ndarray:
    header = jpeg.read_header(stream)
    _require_stated_size(header.height, header.width, header.channels, runner)
    if jpeg.END not in stream[header.scan_at :]:  # Some writers leave it out.
        stream += jpeg.END
    is_colour = header.channels == 3
    is_stored_as_rgb = runner.photometric_interpretation == "RGB" and not header.has_adobe_marker
    if header.is_lossless or is_stored_as_rgb:
        return jpeg.decode_any(stream, header, keep_colours=is_colour)
    if is_colour:
        runner.set_option("photometric_interpretation", "RGB")
    colour_space = "RGB" if is_colour else "GRAY"
    pixels = jpeg.decode_common(stream, colour_space) if header.bits == 8 else None
    return jpeg.decode_any(stream, header, keep_colours=False) if pixels is None else pixels


def _decode_jpeg_ls(stream: bytes, runner: DecodeRunner) -> np.ndarray:
    from imagecodecs import jpegls_decode

    height, width, channels = struct.unpack_from(">HHB", stream, stream.index(b"\xff\xf7") + 5)
    _require_stated_size(height, width, channels, runner)
    return jpegls_decode(stream)


def _decode_jpeg_2000(stream: bytes, runner: DecodeRunner) -> np.ndarray:
    from imagecodecs import jpeg2k_decode

    size = stream.index(b"\xff\x4f\xff\x51")
    right, bottom, left, top, channels = struct.unpack_from(">4I16xH", stream, size + 8)
    _require_stated_size(bottom - top, right - left, channels, runner)
    return jpeg2k_decode(stream)


def _require_stated_size(height: int, width: int, channels: int, runner: DecodeRunner) -> None:
    """Refuse a stream of another size, as a decoder allocates whatever the stream asks for."""
    if (height, width, channels) != (runner.rows, runner.columns, runner.samples_per_pixel):
        raise ValueError("the frame is not of the stated size")
