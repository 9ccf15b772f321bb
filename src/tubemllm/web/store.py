"""The open images: in memory only, under ids that cannot be guessed, within a budget."""

import secrets
import threading
from collections import OrderedDict
from dataclasses import dataclass

import numpy as np
from starlette.exceptions import HTTPException

from tubemllm.imaging.picture import Picture, open_picture
from tubemllm.web.limits import MEGABYTE, Limits


@dataclass(frozen=True, eq=False)
class Upload:
    picture: Picture
    best_pixels: np.ndarray
    size: int  # bytes

    def pixels(self, frame: int | None) -> np.ndarray:
        if frame is None or frame == self.picture.best_frame():
            return self.best_pixels
        return self.picture.frame(frame)


class Store:
    """The image that has gone unused for longest makes room for a new one."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._uploads: OrderedDict[str, Upload] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, content: bytes) -> tuple[str, Upload]:
        upload, key = self._opened(content), secrets.token_urlsafe(16)
        with self._lock:
            self._uploads[key] = upload
            while sum(kept.size for kept in self._uploads.values()) > self._limits.stored_bytes:
                self._uploads.popitem(last=False)
        return key, upload

    def get(self, key: str) -> Upload:
        with self._lock:
            if key not in self._uploads:
                raise HTTPException(410, "This image is not open any more. Send it again.")
            self._uploads.move_to_end(key)
            return self._uploads[key]

    def remove(self, key: str) -> None:
        with self._lock:
            self._uploads.pop(key, None)

    def _opened(self, content: bytes) -> Upload:
        picture, limits = open_picture(content), self._limits
        pixels = picture.frame()
        height, width = pixels.shape[:2]
        if height * width > limits.pixels:
            raise HTTPException(
                413,
                f"This image has {width}×{height} pixels, and the page takes up to "
                f"{limits.pixels / 10**6:g} megapixels. The command line takes more.",
            )
        # Every frame counts, because a deflated cine is held inflated.
        size = len(content) + pixels.nbytes * picture.frame_count
        if size > limits.stored_bytes:
            raise HTTPException(
                413,
                f"Decoded, this file takes {size / MEGABYTE:.0f} MB, and the page has room for "
                f"{limits.stored_bytes / MEGABYTE:g} MB. The command line takes more.",
            )
        return Upload(picture, pixels, size)
