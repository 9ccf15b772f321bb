"""One way in for every picture: a still or a cine, from a file or from memory."""

import numpy as np

from tubemllm.errors import InputError
from tubemllm.imaging.read import Source, read_image
from tubemllm.imaging.spacing import Spacing


class Picture:
    """A still or a cine. Frames count from 1, as in DICOM."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.frame_count: int = 1
        self.spacing: Spacing | None = None
        self._pixels = pixels

    def frame(self, number: int) -> np.ndarray:
        """Return the frame as uint8 H×W×3 RGB."""
        if number != 1:
            raise InputError(f"there is no frame {number}; the only frame is 1")
        return self._pixels

    def best_frame(self) -> int:
        """The number of the frame whose vessels are best filled."""
        return 1


def open_picture(source: Source) -> Picture:
    """Open a path, a NumPy array, a Pillow image or the bytes of a file."""
    return Picture(read_image(source))
