"""Decodes JPEG streams, and refuses those that have lost data.

libjpeg makes up for lost data with grey, shifts all that follows the loss, and only warns. Pillow
and imagecodecs drop the warning.
"""

import math
import re
import struct
from functools import partial
from typing import NamedTuple

import numpy as np
import simplejpeg

_LOST_DATA = re.compile("premature end of|bad Huffman code|instead of RST", re.IGNORECASE)
END = b"\xff\xd9"
_FRAMES, _LOSSLESS = (0xC0, 0xC1, 0xC2, 0xC3), 0xC3
_SCAN, _RESTART_INTERVAL, _ADOBE = 0xDA, 0xDD, 0xEE
_FILLER = b"\xa5\x6c\x93\xda"  # any bits that decode to something other than a flat row


class Header(NamedTuple):
    """What a JPEG stream says before its first scan."""

    bits: int
    height: int
    width: int
    channels: int
    is_lossless: bool
    has_adobe_marker: bool  # which states the colour space
    unit: tuple[int, int]  # the height and width of a minimum coded unit
    restart_interval: int  # in those units; 0 without restart markers
    height_at: int  # the height's place in the stream
    scan_at: int


def read_header(stream: bytes) -> Header:
    """Parse the segments up to the first scan (ITU T.81, B.2)."""
    starts, at = {}, 2
    while _SCAN not in starts:
        at = stream.index(b"\xff", at) + 1
        if stream[at] not in (0, 0xFF):
            starts[stream[at]] = at + 3
            at += 1 + int.from_bytes(stream[at + 1 : at + 3])
    (kind,) = set(starts) & set(_FRAMES)
    frame = starts[kind]
    bits, height, width, channels = struct.unpack_from(">BHHB", stream, frame)
    block = 1 if kind == _LOSSLESS else 8
    sampling = stream[frame + 7 : frame + 6 + 3 * channels : 3] if channels > 1 else b"\x11"
    unit = block * max(n & 15 for n in sampling), block * max(n >> 4 for n in sampling)
    restart = starts.get(_RESTART_INTERVAL)
    interval = int.from_bytes(stream[restart : restart + 2]) if restart else 0
    facts = kind == _LOSSLESS, _ADOBE in starts, unit, interval
    return Header(bits, height, width, channels, *facts, frame + 1, at)


def decode_common(stream: bytes, colour_space: str) -> np.ndarray | None:
    """Decode an 8-bit lossy JPEG to "GRAY", "RGB" or "CMYK", with libjpeg's warnings as errors.

    Gives None if the complaint is harmless, such as the spare bytes that some cameras write.
    """
    try:
        return simplejpeg.decode_jpeg(stream, colour_space)
    except ValueError as complaint:
        if _LOST_DATA.search(str(complaint)):
            raise
        return None


def decode_any(stream: bytes, header: Header, keep_colours: bool) -> np.ndarray:
    """Decode a lossless or a sequential JPEG of 2 to 16 bits.

    With `keep_colours`, three channels come as they are stored, and otherwise as RGB.
    """
    from imagecodecs import jpeg8_decode

    space = "RGB" if keep_colours else None
    decode = partial(jpeg8_decode, colorspace=space, outcolorspace=space)
    end = stream.rindex(END, header.scan_at)
    rows, columns = map(math.ceil, np.divide((header.height, header.width), header.unit))
    if header.restart_interval:
        markers = len(re.findall(b"\xff[\xd0-\xd7]", stream[header.scan_at : end]))
        if (markers + 1) * header.restart_interval < rows * columns:
            raise ValueError("part of the JPEG is lost")
        return decode(stream)

    # Ask for one row more, and give it a few bits. It is made-up grey only if the data ran out.
    extra, at = rows * header.unit[0], header.height_at
    data = stream[at + 2 : end].rstrip(b"\xff")
    pixels = decode(stream[:at] + (extra + 1).to_bytes(2) + data + _FILLER + END)
    if (np.atleast_3d(pixels)[extra, :, -1] == 2 ** (header.bits - 1)).all():
        raise ValueError("part of the JPEG is lost")
    return pixels[: header.height]
