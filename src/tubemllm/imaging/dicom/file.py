"""A DICOM file whose frames are decoded one at a time."""

import zlib
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.filereader import read_dataset, read_preamble
from pydicom.pixels import as_pixel_options, get_decoder
from pydicom.pixels.decoders.base import Decoder

from tubemllm.domain.eyes import eye_named
from tubemllm.errors import InputError
from tubemllm.imaging.decode import open_binary
from tubemllm.imaging.dicom import codecs
from tubemllm.imaging.dicom.geometry import (
    read_angles,
    read_aspect,
    read_shutter,
    read_spacing,
    states_spacing,
)
from tubemllm.imaging.dicom.header import NEEDED_TAGS, discreetly, lift_functional_groups
from tubemllm.imaging.dicom.shades import brightness, has_window, windowed
from tubemllm.imaging.pixels import Levels, find_levels, to_8_bits, to_rgb
from tubemllm.imaging.raster import SizeCheck

SAMPLED_FRAMES = 5
LARGEST_INFLATED = 300_000_000  # bytes

_PIXEL_DATA_TAGS = (b"\xe0\x7f\x10\0", b"\x7f\xe0\0\x10")  # in either byte order
_DAMAGED = "the DICOM file is truncated or damaged"


class DicomFile:
    """A DICOM still or cine. The file is opened anew for each frame, so nothing needs closing."""

    def __init__(self, source: Path | bytes, check_size: SizeCheck) -> None:
        self._source = source
        self._last: tuple[int, tuple[np.ndarray, str]] | None = None
        discreetly(lambda: self._read_header(check_size), _DAMAGED)

    def values(self, number: int) -> np.ndarray:
        """Decode a frame, counted from 1, to H×W×1 or H×W×3 values. Higher ones are brighter."""
        return discreetly(
            lambda: brightness(*self._stored(number), self._header), self._failure(number)
        )

    def pixels(self, number: int) -> np.ndarray:
        """Decode a frame to RGB at full precision, whatever its window."""
        shared = self._sampled_levels if self.frame_count > 1 and self.bits > 8 else []
        values = self.values(number)
        levels = _spanning([find_levels(values), *shared])
        return self._shuttered(to_rgb(values, levels))

    def shown(self, number: int) -> np.ndarray:
        """Decode a frame to uint8 RGB, through its window."""
        if not self._has_window:
            return to_8_bits(self.pixels(number))
        grey = discreetly(
            lambda: windowed(self._stored(number)[0], self._header), self._failure(number)
        )
        return self._shuttered(to_rgb(grey[..., None]))

    def _shuttered(self, pixels: np.ndarray) -> np.ndarray:
        return pixels if self.visible is None else pixels * self.visible[..., None]

    def _failure(self, number: int) -> str:
        return f"frame {number} is truncated or damaged" if self.frame_count > 1 else _DAMAGED

    def _read_header(self, check_size: SizeCheck) -> None:
        with open_binary(self._source) as file:
            _require_bounded_inflation(file)
            header = dcmread(file, stop_before_pixels=True, force=True, specific_tags=NEEDED_TAGS)
            syntax = header.file_meta.get("TransferSyntaxUID") or _bare_syntax(header)
            is_deflated = syntax == uid.DeflatedExplicitVRLittleEndian
            rest = cast(BinaryIO, header.buffer) if is_deflated else file
            _require_readable_image(header, has_pixels=rest.read(4) in _PIXEL_DATA_TAGS)
            check_size(header.Columns, header.Rows)
            representation = rest.read(2)
            is_explicit = representation in (b"OB", b"OW", b"UN")
            self._offset = rest.tell() + (6 if is_explicit else 2)
            if is_deflated:
                rest.seek(0)
                self._source = rest.read()
        self._decoder = _decoder(syntax)
        self._options = as_pixel_options(header, pixel_keyword="PixelData")
        self._options["pixel_vr"] = representation.decode() if is_explicit else "OW"
        self.frame_count = max(1, int(self._options["number_of_frames"]))
        # Each frame takes at least eight bytes, so a damaged count cannot make work without end.
        if self.frame_count > _length(self._source) / 8:
            raise InputError(_DAMAGED)
        self.angles = read_angles(header, self.frame_count)
        lift_functional_groups(header)
        self.spacing = read_spacing(header)
        self.ignores_spacing = not self.spacing and states_spacing(header)
        self.aspect = read_aspect(header, self.spacing)
        self.visible = read_shutter(header, self.aspect)
        self.eye = eye_named(str(header.get("ImageLaterality") or header.get("Laterality")))
        self.bits = int(header.BitsStored)
        self._header, self._has_window = header, has_window(header)

    def _stored(self, number: int) -> tuple[np.ndarray, str]:
        """The frame's stored values and colour space. The last are kept: a request reads twice."""
        if not (last := self._last) or last[0] != number:
            self._last = last = number, self._decode(number)
        return last[1]

    def _decode(self, number: int) -> tuple[np.ndarray, str]:
        with open_binary(self._source) as file:
            file.seek(self._offset)
            # Raw, because pydicom would convert YBR through a float copy.
            pixels, layout = self._decoder.as_array(
                file, index=number - 1, raw=True, **self._options
            )
        native = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
        return native, str(layout["photometric_interpretation"])

    @cached_property
    def _sampled_levels(self) -> list[Levels]:
        """The levels of a few frames, which give all frames of a cine one grey scale."""
        levels = []
        for number in np.unique(np.linspace(1, self.frame_count, SAMPLED_FRAMES, dtype=int)):
            with suppress(InputError):  # A damaged frame is reported when it is asked for.
                levels.append(find_levels(self.values(int(number))))
        return levels


def _spanning(levels: list[Levels]) -> Levels:
    return Levels(min(each.black for each in levels), max(each.white for each in levels))


def _length(source: Path | bytes) -> int:
    return len(source) if isinstance(source, bytes) else source.stat().st_size


def _bare_syntax(header: Dataset) -> uid.UID:
    is_implicit, _ = header.original_encoding
    return uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian


def _require_bounded_inflation(file: BinaryIO) -> None:
    """Refuse a huge deflated file, which pydicom would inflate whole before any check."""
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
    if header.BitsAllocated not in (1, 8, 16):
        raise InputError(f"DICOM is read at up to 16 bits, and it has {header.BitsAllocated:d}")
    if not has_pixels:
        raise InputError("the DICOM file ends before its pixels; it is truncated, or only a header")


def _decoder(syntax: uid.UID) -> Decoder:
    if syntax in codecs.SYNTAXES:
        decoder = Decoder(syntax)
        decoder.add_plugin("tubemllm", (codecs.__name__, codecs.decode_frame.__name__))
        return decoder
    with suppress(NotImplementedError):
        if get_decoder(syntax).is_available:
            return get_decoder(syntax)
    name = syntax.name if syntax.keyword else "a private one"
    raise InputError(f"its compression ({name}) is not read; export it as uncompressed DICOM")
