"""One way in for every picture: a still or a cine, from a file or from memory."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from pathlib import Path

import numpy as np

from tubemllm.errors import InputError
from tubemllm.imaging.decode import open_binary
from tubemllm.imaging.dicom import SIGNATURE_LENGTH, is_dicom
from tubemllm.imaging.filling import best_filled
from tubemllm.imaging.pixels import to_rgb
from tubemllm.imaging.source import Source, describe, load, naming_failures
from tubemllm.imaging.spacing import Spacing


@dataclass(frozen=True, eq=False)
class Picture:
    """A still or a cine. Frames count from 1, as in DICOM."""

    frame_count: int
    spacing: Spacing | None
    _decode: Callable[[int], np.ndarray] = field(repr=False)
    _description: str = field(repr=False)

    def frame(self, number: int | None = None) -> np.ndarray:
        """That frame, or the best, as uint8 H×W×3 RGB. A damaged one leaves the others readable."""
        number = self.best_frame() if number is None else number
        with naming_failures(self._description):
            if not (isinstance(number, Integral) and 1 <= number <= self.frame_count):
                last = self.frame_count
                known = "its only frame is 1" if last == 1 else f"its frames are 1 to {last}"
                raise InputError(f"there is no frame {number}; {known}")
            return self._decode(int(number))

    def best_frame(self) -> int:
        """The number of the readable frame whose vessels are best filled with contrast agent."""
        return self._best_frame

    @cached_property
    def _best_frame(self) -> int:
        if self.frame_count == 1:
            return 1
        with naming_failures(self._description):
            if (number := best_filled(self._readable_frames())) is None:
                raise InputError(f"all of its {self.frame_count} frames are truncated or damaged")
        return number

    def _readable_frames(self) -> Iterator[tuple[int, np.ndarray]]:
        for number in range(1, self.frame_count + 1):
            with suppress(InputError):
                yield number, self._decode(number)


def open_picture(source: Source | Picture) -> Picture:
    """Open a path, the bytes of a file, a NumPy array or a Pillow image.

    DICOM is decoded as its frames are asked for, and anything else at once.
    """
    if isinstance(source, Picture):
        return source
    description = describe(source, "image")
    with naming_failures(description):
        loaded = load(source)
        if isinstance(loaded, np.ndarray):
            still = to_rgb(loaded)
            return Picture(1, None, lambda _: still, description)
        return Picture(loaded.frame_count, loaded.spacing, loaded.frame, description)


def count_frames(path: Path) -> int:
    """From the header alone. A file that cannot be read counts as one, and fails when opened."""
    with suppress(InputError), open_binary(path) as file:
        if is_dicom(file.read(SIGNATURE_LENGTH)):
            return open_picture(path).frame_count
    return 1
