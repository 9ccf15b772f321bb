"""Keeps the open images in memory, under ids that cannot be guessed and within the limits."""

import hashlib
import secrets
import threading
from collections import OrderedDict
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass

from starlette.exceptions import HTTPException

from tubemllm.errors import InputError
from tubemllm.imaging.decode import TOO_LARGE
from tubemllm.imaging.picture import Picture, open_picture

MEGABYTE = 10**6


@dataclass(frozen=True)
class Limits:
    """What bounds the server's memory."""

    file_bytes: int = 256 * MEGABYTE
    json_bytes: int = 16 * MEGABYTE
    stored_bytes: int = 1000 * MEGABYTE  # of all open images, as files and decoded
    pixels: int = 40 * 10**6  # of a frame: the page keeps several layers of this size
    requests_at_once: int = 4
    large_pixels: int = 5 * 10**6  # larger images are decoded and analysed one at a time
    encoded_images: int = 8
    stall_seconds: float = 30  # without a byte of an upload


class TooLargeError(InputError):
    """An image is beyond the page's limits."""


@dataclass(frozen=True, eq=False)
class Upload:
    """An open image or cine."""

    picture: Picture
    shape: tuple[int, ...]  # height and width
    size: int  # bytes
    digest: str  # of the file


class Store:
    """The open images. The one that has gone unused for longest makes room for a new one."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._uploads: OrderedDict[str, Upload] = OrderedDict()
        self._lock, self._large_work = threading.Lock(), threading.Lock()

    def add(self, content: bytes) -> tuple[str, Upload]:
        """Open a file's bytes, and return them with their new id."""
        upload, key = self._opened(content), secrets.token_urlsafe(16)
        with self._lock:
            self._uploads[key] = upload
            while sum(kept.size for kept in self._uploads.values()) > self._limits.stored_bytes:
                self._uploads.popitem(last=False)
        return key, upload

    def get(self, key: str) -> Upload:
        """Return an open image, which then counts as the last used."""
        with self._lock:
            if key not in self._uploads:
                raise HTTPException(410, "This image is not open any more. Send it again.")
            self._uploads.move_to_end(key)
            return self._uploads[key]

    def remove(self, key: str) -> None:
        """Forget an image, if it is open."""
        with self._lock:
            self._uploads.pop(key, None)

    def turn(self, height: int, width: int) -> AbstractContextManager:
        """Return what to hold while working on an image of this size."""
        return self._large_work if height * width > self._limits.large_pixels else nullcontext()

    def _opened(self, content: bytes) -> Upload:
        limits, shape = self._limits, list[int]()
        limit = f"the page takes up to {limits.pixels / 10**6:g} megapixels"

        def admit(width: int, height: int) -> None:
            if height * width > limits.pixels:
                raise TooLargeError(
                    f"it has {width}×{height} pixels, and {limit}. The command line takes more"
                )
            if not shape:
                waiting.enter_context(self.turn(height, width))
            shape[:] = height, width

        with ExitStack() as waiting:
            try:
                picture = open_picture(content, check_size=admit)
            except InputError as error:
                if TOO_LARGE not in str(error):
                    raise
                # Pillow refuses the very largest before their size can be checked.
                raise TooLargeError(str(error).replace(TOO_LARGE, limit)) from None
            # Every frame counts, because a deflated cine is held inflated.
            size = len(content) + 3 * shape[0] * shape[1] * (picture.frame_count - 1)
            self._require_room(size)
            pixels = picture.pixels()
        self._require_room(size := size + pixels.nbytes)
        return Upload(picture, pixels.shape[:2], size, hashlib.sha256(content).hexdigest())

    def _require_room(self, size: int) -> None:
        if size > (room := self._limits.stored_bytes):
            raise TooLargeError(
                f"Decoded, this file takes {size / MEGABYTE:.0f} MB, and the page has room for "
                f"{room / MEGABYTE:g} MB. The command line takes more."
            )
