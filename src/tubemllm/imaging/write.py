"""Encodes masks and overlays for files."""

import cv2
import numpy as np

from tubemllm.domain import STRUCTURES
from tubemllm.imaging.resize import resize

LONGEST_OVERLAY = 1280
BRIDGE_COLOUR = (255, 255, 0)
OPACITY = 0.6


def encode_mask(mask: np.ndarray) -> bytes:
    """Encode a mask as an 8-bit PNG of 0 and 255."""
    return cv2.imencode(".png", np.multiply(mask, 255, dtype=np.uint8))[1].tobytes()


def encode_overlay(overlay: np.ndarray) -> bytes:
    """Encode an RGB picture as a JPEG."""
    bgr = cv2.cvtColor(overlay, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()


def draw_overlay(
    image: np.ndarray, mask: np.ndarray, structure: str, bridges: list[np.ndarray]
) -> np.ndarray:
    """Tint the mask over the image, with a ring around each bridge."""
    scale = min(1.0, LONGEST_OVERLAY / max(mask.shape))
    shape = tuple(max(1, round(side * scale)) for side in mask.shape)
    cover = mask.view(np.uint8) * np.uint8(255 * OPACITY)
    if scale < 1:
        image, cover = resize(image, shape), resize(cover, shape)
    tint = cv2.merge([cv2.multiply(cover, level / 255) for level in STRUCTURES[structure].colour])
    overlay = cv2.add(cv2.multiply(image, cv2.merge([~cover] * 3), scale=1 / 255), tint)
    for path in bridges:
        row, column = (path[len(path) // 2] * scale).astype(int).tolist()
        cv2.circle(overlay, (column, row), max(shape) // 100 + 2, BRIDGE_COLOUR, 1, cv2.LINE_AA)
    return overlay
