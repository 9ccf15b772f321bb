"""A DICOM file whose frames are decoded one at a time."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, cast

import cv2
import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.filereader import read_dataset, read_preamble
from pydicom.pixels import as_pixel_options, get_decoder
from pydicom.pixels.decoders.base import Decoder

from tubemllm.errors import InputError
from tubemllm.imaging.decode import open_binary, require_within_limit
from tubemllm.imaging.dicom import jpeg
from tubemllm.imaging.dicom.header import NEEDED_TAGS, lift_functional_groups, read_spacing
from tubemllm.imaging.dicom.privacy import discreetly
from tubemllm.imaging.dicom.shades import grey_table, palette_table
from tubemllm.imaging.pixels import to_8_bits

SAMPLED_FRAMES = 5
LARGEST_INFLATED = 300_000_000  # bytes

_PIXEL_DATA_TAGS = (b"\xe0\x7f\x10\0", b"\x7f\xe0\0\x10")  # in either byte order
_DAMAGED = "the DICOM file is truncated or damaged"


class DicomFile:
    """Holds the header only. The file is opened anew for each frame, so nothing needs closing."""

    def __init__(self, source: Path | bytes) -> None:
        self._source = source
        discreetly(self._read_header, _DAMAGED)

    def frame(self, number: int) -> np.ndarray:
        """The frame, counted from 1, as uint8 H×W×3 RGB."""
        failure = f"frame {number} is truncated or damaged" if self.frame_count > 1 else _DAMAGED
        return discreetly(lambda: self._shown(number), failure)

    def _read_header(self) -> None:
        with open_binary(self._source) as file:
            _require_bounded_inflation(file)
            header = dcmread(file, stop_before_pixels=True, force=True, specific_tags=NEEDED_TAGS)
            syntax = header.file_meta.get("TransferSyntaxUID") or _bare_syntax(header)
            is_deflated = syntax == uid.DeflatedExplicitVRLittleEndian
            rest = cast(BinaryIO, header.buffer) if is_deflated else file
            _require_readable_image(header, has_pixels=rest.read(4) in _PIXEL_DATA_TAGS)
            representation = rest.read(2)
            is_explicit = representation in (b"OB", b"OW", b"UN")
            self._offset = rest.tell() + (6 if is_explicit else 2)
            if is_deflated:
                rest.seek(0)
                self._source = rest.read()
        self._decoder = _decoder(syntax, header)
        self._options = as_pixel_options(header, pixel_keyword="PixelData")
        self._options["pixel_vr"] = representation.decode() if is_explicit else "OW"
        self.frame_count = max(1, int(self._options["number_of_frames"]))
        # Each frame takes at least eight bytes, so a damaged count cannot make work without end.
        if self.frame_count > _length(self._source) / 8:
            raise InputError(_DAMAGED)
        lift_functional_groups(header)
        self.spacing = read_spacing(header)
        self._header = header

    def _stored(self, number: int) -> tuple[np.ndarray, str]:
        """The frame's stored values, and their colour space."""
        with open_binary(self._source) as file:
            file.seek(self._offset)
            # Raw, because pydicom would convert YBR through a float copy.
            pixels, layout = self._decoder.as_array(
                file, index=number - 1, raw=True, **self._options
            )
        native = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
        return native, str(layout["photometric_interpretation"])

    def _shown(self, number: int) -> np.ndarray:
        pixels, colour_space = self._stored(number)
        if pixels.ndim == 3:
            pixels = to_8_bits(pixels, self._header.BitsStored if self.frame_count > 1 else None)
            if colour_space.startswith("YBR_FULL"):
                return cv2.cvtColor(pixels[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
            return np.ascontiguousarray(pixels)
        if self.frame_count == 1:
            table = self._table(lambda: (int(pixels.min()), int(pixels.max())))
        else:
            table = self._cine_table
        shown = table[pixels.view(f"u{pixels.itemsize}")]
        return shown if shown.ndim == 3 else cv2.cvtColor(shown, cv2.COLOR_GRAY2RGB)

    def _table(self, stored_range: Callable[[], tuple[int, int]]) -> np.ndarray:
        if self._header.PhotometricInterpretation == "PALETTE COLOR":
            return palette_table(self._header)
        return grey_table(self._header, stored_range)

    @cached_property
    def _cine_table(self) -> np.ndarray:
        return self._table(self._cine_range)

    def _cine_range(self) -> tuple[int, int]:
        bits = self._header.BitsStored
        if bits < 16 and not self._header.PixelRepresentation:
            return 0, 2**bits - 1
        # Such a header says little of the range in use, so a few frames stand for all.
        extremes = []
        for number in np.unique(np.linspace(1, self.frame_count, SAMPLED_FRAMES, dtype=int)):
            with suppress(Exception):  # A damaged frame is reported when it is asked for.
                pixels, _ = self._stored(int(number))
                extremes += [int(pixels.min()), int(pixels.max())]
        return min(extremes, default=0), max(extremes, default=2**bits - 1)


def _length(source: Path | bytes) -> int:
    return len(source) if isinstance(source, bytes) else source.stat().st_size


def _bare_syntax(header: Dataset) -> uid.UID:
    is_implicit, _ = header.original_encoding
    return uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian


def _require_bounded_inflation(file: BinaryIO) -> None:
    """pydicom inflates a deflated file whole, before its header can be checked."""
    read_preamble(file, force=True)
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while not inflater.eof and (chunk := file.read(1 << 14)):
            size += len(inflater.decompress(chunk))
            if size > LARGEST_INFLATED:
                raise InputError(
                    f"it is deflated from over {LARGEST_INFLATED // 10**6} MB, the limit"
                )
    file.seek(0)


def _require_readable_image(header: Dataset, has_pixels: bool) -> None:
    kind = uid.UID(header.file_meta.get("MediaStorageSOPClassUID") or "")
    if kind == uid.MediaStorageDirectoryStorage:
        raise InputError("it is a DICOMDIR, the index of a disc; give the folder that it lies in")
    if "Rows" not in header:
        # The name comes from pydicom's dictionary; an unknown UID is not quoted.
        if kind.keyword and "Image" not in kind.name:
            raise InputError(f"it is DICOM without an image ({kind.name.removesuffix(' Storage')})")
        raise InputError("it is DICOM without an image, or is truncated or damaged")
    require_within_limit(header.Columns, header.Rows)
    if header.BitsAllocated not in (1, 8, 16):
        raise InputError(f"DICOM is read at up to 16 bits, and it has {header.BitsAllocated:d}")
    if not has_pixels:
        raise InputError("the DICOM file ends before its pixels; it is truncated, or only a header")


def _decoder(syntax: uid.UID, header: Dataset) -> Decoder:
    is_deep = header.BitsStored > 8
    name = syntax.name if syntax.keyword else "a private one"
    if syntax == uid.JPEGExtended12Bit and is_deep:
        name = "12-bit lossy JPEG"
    elif syntax in uid.JPEG2000TransferSyntaxes and is_deep and header.SamplesPerPixel > 1:
        name = "JPEG 2000 in colour of over 8 bits"
    elif syntax in jpeg.SYNTAXES:
        decoder = Decoder(syntax)
        decoder.add_plugin("tubemllm", (jpeg.__name__, jpeg.decode_frame.__name__))
        return decoder
    else:
        with suppress(NotImplementedError):
            if get_decoder(syntax).is_available:
                return get_decoder(syntax)
    raise InputError(f"its compression ({name}) is not read; export it as uncompressed DICOM")
