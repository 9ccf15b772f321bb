"""Pictures, as they travel to the page."""

from base64 import b64encode

import cv2
import numpy as np

LABEL_STEP = 16  # grey levels between labels, as a browser's canvas may be off by one
FRAME_OPTIONS = {"jpeg": [cv2.IMWRITE_JPEG_QUALITY, 95], "png": []}


def mask_text(mask: np.ndarray) -> str:
    """A 1-bit PNG, in base64."""
    return _png_text(
        mask.view(np.uint8), [cv2.IMWRITE_PNG_BILEVEL, 1, cv2.IMWRITE_PNG_COMPRESSION, 4]
    )


def labels_text(labels: np.ndarray) -> str:
    return _png_text(labels * np.uint8(LABEL_STEP), [])


def frame_file(pixels: np.ndarray, kind: str) -> bytes:
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(f".{kind}", bgr, FRAME_OPTIONS[kind])[1].tobytes()


def _png_text(pixels: np.ndarray, options: list[int]) -> str:
    return b64encode(cv2.imencode(".png", pixels, options)[1].tobytes()).decode()
