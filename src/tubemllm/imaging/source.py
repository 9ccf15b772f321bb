"""What a picture can be given as, and the first step of reading each."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from tubemllm.errors import InputError
from tubemllm.imaging.decode import decode_file, decode_pillow, open_binary
from tubemllm.imaging.dicom import SIGNATURE_LENGTH, is_dicom
from tubemllm.imaging.pixels import with_channels

if TYPE_CHECKING:
    from tubemllm.imaging.dicom.file import DicomFile

Source = str | Path | bytes | np.ndarray | Image.Image


def load(source: Source) -> "np.ndarray | DicomFile":
    """A still's values, unscaled and as H×W×C, or a DICOM file that is not decoded yet."""
    if isinstance(source, np.ndarray):
        # Files can hold grey + alpha, but an array's two channels could be anything.
        return with_channels(np.asarray(source), (1, 3, 4))
    if isinstance(source, Image.Image):
        return with_channels(decode_pillow(source), (1, 2, 3, 4))
    if not isinstance(source, str | PathLike | bytes):
        raise InputError(f"expected a path, bytes, NumPy array or Pillow image, not {type(source)}")
    # Absolute, because a cine is read later, perhaps from another working folder.
    content = source if isinstance(source, bytes) else Path(source).absolute()
    with open_binary(content) as file:
        if not is_dicom(file.read(SIGNATURE_LENGTH)):
            return with_channels(decode_file(file), (1, 2, 3, 4))
    from tubemllm.imaging.dicom.file import DicomFile

    return DicomFile(content)


def describe(source: Source, role: str) -> str:
    return f"the {role} {source}" if isinstance(source, str | PathLike) else f"the {role}"


@contextmanager
def naming_failures(description: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {description}: {error}.") from error
