"""A pydicom decoder plugin for the JPEG syntaxes.

pydicom's own plugins for lossless JPEG need a GPL library or the 43 MB GDCM, and its Pillow plugin
converts the colours of an Adobe JPEG twice.
"""

import re
import struct
from io import BytesIO

from PIL import Image
from pydicom import uid
from pydicom.pixels.decoders.base import DecodeRunner
from pydicom_jpeg_decoder import decode_jpeg

from tubemllm.imaging.decode import require_whole_jpeg

_LOSSLESS = (uid.JPEGLossless, uid.JPEGLosslessSV1)
_END, _FILL = b"\xff\xd9", b"\xff"
_NO_CODE = b"\xff\0" * 8  # one bits, escaped; no Huffman code has only those
SYNTAXES = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, *_LOSSLESS)


def is_available(syntax: str) -> bool:
    return syntax in SYNTAXES


def decode_frame(stream: bytes, runner: DecodeRunner) -> bytes:
    decode = _decode_lossless if runner.transfer_syntax in _LOSSLESS else _decode_lossy
    samples = decode(stream, runner)
    # Files state either layout, and sometimes 16 bits for 8, whatever the stream holds.
    runner.set_option("planar_configuration", 0)
    count = runner.rows * runner.columns * runner.samples_per_pixel
    runner.set_option("bits_allocated", 8 * len(samples) // count)
    return samples


def _decode_lossy(stream: bytes, runner: DecodeRunner) -> bytes:
    with Image.open(BytesIO(stream), formats=["JPEG"]) as image:
        if image.size != (runner.columns, runner.rows):
            raise ValueError("the frame is not of the stated size")
        require_whole_jpeg(stream)
        if runner.photometric_interpretation == "RGB" and "adobe_transform" not in image.info:
            image.draft("YCbCr", image.size)  # Keeps Pillow from converting what is RGB already.
        if runner.samples_per_pixel == 3:
            runner.set_option("photometric_interpretation", "RGB")
        return image.tobytes()


def _decode_lossless(stream: bytes, runner: DecodeRunner) -> bytes:
    # The decoder allocates whatever the stream's own header asks for.
    size = re.escape(struct.pack(">HH", runner.rows, runner.columns))
    if not re.search(b"\xff\xc3..." + size, stream, re.DOTALL):
        raise ValueError("the frame is not of the stated size")
    # Past the end of its data, the decoder would make up pixels. Now it meets an invalid code.
    data, end, _ = stream.rpartition(_END)
    try:
        return decode_jpeg(data.rstrip(_FILL) + _NO_CODE + end).pixel_data
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # It reports damage by a Rust panic, which is no Exception.
        raise ValueError("the frame is damaged") from error
