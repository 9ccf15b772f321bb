"""Opens a still or a cine, from a file or from memory."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from tubemllm.domain.warnings import PIXELS_NOT_SQUARE, SHUTTER_APPLIED
from tubemllm.errors import InputError
from tubemllm.imaging.decode import decode_file, open_binary, require_within_limit
from tubemllm.imaging.dicom import SIGNATURE_LENGTH, is_dicom
from tubemllm.imaging.filling import best_filled
from tubemllm.imaging.pixels import require_no_negatives, to_8_bits, to_rgb
from tubemllm.imaging.raster import SizeCheck, decode_pillow
from tubemllm.imaging.spacing import Spacing

if TYPE_CHECKING:
    from tubemllm.imaging.dicom.file import DicomFile

ImageLike = str | Path | bytes | np.ndarray | Image.Image


class Picture:
    """A still or a cine, as `open_picture` gives it. Frames count from 1, as in DICOM.

    Attributes
    ----------
    frame_count : int
        1 for a still.
    spacing : Spacing or None
        The size of a pixel, if a DICOM file states it.
    ignores_spacing : bool
        Whether the file states a spacing that is only a placeholder.
    aspect : float
        A pixel's height over its width.
    visible : (H, W) ndarray of bool, or None
        What the display shutter leaves open, if the file has one.
    eye : str
        "left" or "right", if a DICOM file states the side. Otherwise it is empty.
    warnings : list of str
        `shutter_applied` and `pixels_not_square`, where they apply.
    """

    def __init__(self, content: "np.ndarray | DicomFile", description: str) -> None:
        self._content, self._description = content, description
        file = None if isinstance(content, np.ndarray) else content
        self.frame_count: int = file.frame_count if file else 1
        self.spacing: Spacing | None = file.spacing if file else None
        self.ignores_spacing = bool(file and file.ignores_spacing)
        self.aspect: float = file.aspect if file else 1
        self.visible: np.ndarray | None = file.visible if file else None
        self.eye: str = file.eye if file else ""
        self.warnings = [SHUTTER_APPLIED] * (self.visible is not None)
        self.warnings += [PIXELS_NOT_SQUARE] * (self.aspect != 1)

    def __repr__(self) -> str:
        return f"Picture(frame_count={self.frame_count}, spacing={self.spacing})"

    def frame(self, number: int | None = None) -> np.ndarray:
        """Return a frame as a viewer shows it: at 8 bits, and through a DICOM file's window.

        To analyse a frame, give the model the picture itself and `frame=number`.

        Parameters
        ----------
        number : int, optional
            From 1. By default, the best-filled frame.

        Returns
        -------
        (H, W, 3) ndarray of uint8
            RGB. It may share memory with the picture's source: copy it before drawing on it.

        Raises
        ------
        InputError
            If there is no such frame, or it is damaged. The other frames stay readable.

        Examples
        --------
        >>> open_picture(np.full((40, 60), 4095, np.uint16)).frame()[0, 0].tolist()
        [255, 255, 255]
        """
        number, content = self._checked(number), self._content
        with naming_failures(self._description):
            return to_8_bits(content) if isinstance(content, np.ndarray) else content.shown(number)

    def pixels(self, number: int | None = None) -> np.ndarray:
        """Return a frame as the model analyses it: with every grey level, whatever the window.

        Parameters and errors are those of `frame`.

        Returns
        -------
        (H, W, 3) ndarray of uint8 or float32
            RGB from 0 to 255. It is float32 if 8 bits cannot hold it.

        Examples
        --------
        >>> ramp = np.arange(4096, dtype=np.uint16).reshape(64, 64)
        >>> len(np.unique(open_picture(ramp).pixels()))
        4096
        """
        number, content = self._checked(number), self._content
        with naming_failures(self._description):
            return content if isinstance(content, np.ndarray) else content.pixels(number)

    def angles(self, number: int | None = None) -> tuple[float, float] | None:
        """Return an angiogram's projection, if its DICOM file states it.

        Parameters and errors are those of `frame`.

        Returns
        -------
        (float, float) or None
            In degrees: LAO if positive or else RAO, and cranial if positive or else caudal.

        Examples
        --------
        >>> print(open_picture(np.zeros((40, 60), np.uint8)).angles())
        None
        """
        number, content = self._checked(number), self._content
        stated = [] if isinstance(content, np.ndarray) else content.angles
        return stated[number - 1] if stated else None

    def best_frame(self) -> int:
        """Find the readable frame whose vessels are best filled with contrast agent.

        Returns
        -------
        int
            Its number, from 1.

        Raises
        ------
        InputError
            If every frame of a cine is damaged.

        Examples
        --------
        >>> open_picture(np.zeros((40, 60), np.uint8)).best_frame()
        1
        """
        return self._best_frame

    @cached_property
    def _best_frame(self) -> int:
        if self.frame_count == 1:
            return 1
        if (number := best_filled(self._readable_frames())) is None:
            with naming_failures(self._description):
                raise InputError(f"all of its {self.frame_count} frames are truncated or damaged")
        return number

    def _readable_frames(self) -> Iterator[tuple[int, np.ndarray]]:
        for number in range(1, self.frame_count + 1):
            with suppress(InputError):
                yield number, self.pixels(number)

    def _checked(self, number: int | None) -> int:
        if number is None:
            return self.best_frame()
        if isinstance(number, Integral) and 1 <= number <= self.frame_count:
            return int(number)
        last = self.frame_count
        known = "its only frame is 1" if last == 1 else f"its frames are 1 to {last}"
        with naming_failures(self._description):
            raise InputError(f"there is no frame {number}; {known}")


def open_picture(source: ImageLike | Picture, *, check_size: SizeCheck | None = None) -> Picture:
    """Open an image or a cine. DICOM is decoded as frames are asked for, and all else at once.

    Parameters
    ----------
    source : str, Path, bytes, ndarray or PIL.Image.Image
        A path, the bytes of a file, an H×W or H×W×1, 3 (RGB) or 4 (RGBA) array, or a Pillow
        image at its current frame. A `Picture` is returned as it is.
    check_size : callable, optional
        Is given the width and height before anything is decoded, and raises `InputError` to
        refuse them.

    Returns
    -------
    Picture

    Raises
    ------
    InputError
        If it is missing, damaged, too large or no image. The message names the cause.

    Examples
    --------
    >>> picture = open_picture(np.zeros((40, 60), np.uint8))
    >>> picture.frame_count, picture.frame().shape, picture.spacing
    (1, (40, 60, 3), None)
    """
    if isinstance(source, Picture):
        return source
    description = describe(source, "image")
    with naming_failures(description):
        content = load(source, check_size)
        return Picture(to_rgb(content) if isinstance(content, np.ndarray) else content, description)


def count_frames(path: Path) -> int:
    """Count a file's frames from its header. One that cannot be read counts as 1."""
    with suppress(InputError), open_binary(path) as file:
        if is_dicom(file.read(SIGNATURE_LENGTH)):
            return open_picture(path).frame_count
    return 1


def load(source: ImageLike, check_size: SizeCheck | None = None) -> "np.ndarray | DicomFile":
    """Return a still's unscaled values as H×W×C, or a DICOM file that is not decoded yet."""

    def check(width: int, height: int) -> None:
        if check_size:
            check_size(width, height)
        require_within_limit(width, height)

    if isinstance(source, np.ndarray):
        # Files can hold grey + alpha, but an array's two channels could be anything.
        return _with_channels(np.asarray(source), (1, 3, 4), check)
    if isinstance(source, Image.Image):
        return _with_channels(decode_pillow(source, check), (1, 2, 3, 4), check)
    if not isinstance(source, str | PathLike | bytes):
        raise InputError(f"expected a path, bytes, NumPy array or Pillow image, not {type(source)}")
    # Absolute, because a cine is read later, perhaps from another working folder.
    content = source if isinstance(source, bytes) else Path(source).absolute()
    with open_binary(content) as file:
        if not is_dicom(file.read(SIGNATURE_LENGTH)):
            return _with_channels(decode_file(file, check), (1, 2, 3, 4), check)
    from tubemllm.imaging.dicom.file import DicomFile

    return DicomFile(content, check)


def _with_channels(
    values: np.ndarray, channel_counts: tuple[int, ...], check_size: SizeCheck
) -> np.ndarray:
    """The values as H×W×C, if they can be a picture."""
    shape = values.shape
    if values.size == 0:
        raise InputError(f"it is empty, with shape {shape}")
    if values.ndim == 2:
        values = values[..., None]
    if values.ndim != 3 or values.shape[2] not in channel_counts:
        is_channel_first = len(shape) == 3 and shape[0] in (1, 3, 4)
        hint = "; it looks channel-first, so use np.moveaxis(array, 0, -1)" * is_channel_first
        raise InputError(f"its shape is {shape}, not H×W or H×W×1, 3 or 4{hint}")
    check_size(shape[1], shape[0])
    if values.dtype.kind not in "buif":
        raise InputError(f"it holds {values.dtype}, not integers, floats or booleans")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise InputError("it holds NaN or infinite values")
    require_no_negatives(values)
    return values


def describe(source: ImageLike, role: str) -> str:
    """Name an input for a message: by its role, and by its path if it has one."""
    return f"the {role} {source}" if isinstance(source, str | PathLike) else f"the {role}"


@contextmanager
def naming_failures(description: str) -> Iterator[None]:
    """Put the input's name before the cause in any `InputError`, which keeps its type."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"Cannot read {description}: {error}.") from error
