"""Chooses the frame of a cine whose vessels are best filled with contrast agent.

Filled vessels are narrow shadows. Closing a frame paints them over, and the share of light that
they take from that background is their depth. Ribs, spine and diaphragm are too broad to be painted
over, a catheter adds the same to every frame, and a share does not change with the exposure. No
frames are subtracted, so motion does no harm.
"""

from collections.abc import Iterable

import cv2
import numpy as np

from tubemllm.imaging.resize import resize

SIDE = 256  # pixels; frames are judged at this size
WIDEST_VESSEL = 13  # pixels at that size, or 8 mm of a 16 cm field
NOISE_FLOOR = 3  # times the median depth, which is that of noise as vessels cover far below half
FULL_DEPTH = 0.25  # deeper counts no more, so a whole tree outweighs one dense pool
ALIKE = 0.1  # of the rise in filling over the cine
SEAM = 0.08  # of the exposure; a lesser step across the frame can be noise or anatomy


def best_filled(frames: Iterable[tuple[int, np.ndarray]]) -> int | None:
    """Return the number of the best of the numbered RGB `frames`, or None if there are none."""
    judged = [(number, *_judge(pixels)) for number, pixels in frames]
    if not judged:
        return None
    numbers, fillings, steps = zip(*judged, strict=True)
    # A garbled frame is still better than a blank one.
    return numbers[_first_peak(np.where(_garbled(np.array(steps)), 0.1, 1) * fillings)]


def _first_peak(fillings: np.ndarray) -> int:
    """Pick the peak of the first full heartbeat, which has the least agent in muscle and veins."""
    rise = fillings.max() - np.quantile(fillings, 0.25)
    is_full = np.append(fillings >= fillings.max() - ALIKE * rise, False)
    start = int(is_full.argmax())
    return start + int(fillings[start : start + is_full[start:].argmin()].argmax())


def _judge(pixels: np.ndarray) -> tuple[float, np.ndarray]:
    """How much narrow shadow the frame holds, and the step in brightness across each row."""
    grey = resize(cv2.extractChannel(pixels, 1), (SIDE, SIDE)).astype(np.float32)
    grey = cv2.GaussianBlur(grey, (0, 0), 0.8)
    # Extended, or a thin black border would be painted over like a vessel.
    extended = np.pad(grey, WIDEST_VESSEL, "edge")
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (WIDEST_VESSEL, WIDEST_VESSEL))
    closed = cv2.morphologyEx(extended, cv2.MORPH_CLOSE, disc)
    background = closed[WIDEST_VESSEL:-WIDEST_VESSEL, WIDEST_VESSEL:-WIDEST_VESSEL]
    exposure = float(background.mean()) + 1
    # The floor under the light keeps noise in dark corners from counting as deep.
    depth = (background - grey) / np.maximum(background, exposure / 2)
    lit = depth[::2, ::2][background[::2, ::2] > exposure / 4]  # without the collimator's border
    noise = NOISE_FLOOR * np.median(lit) if lit.size else 0
    # Squared, so that what is left of bones, wide but faint, weighs little.
    filling = float(np.square((depth - noise).clip(0, FULL_DEPTH)).mean())
    return filling, np.median(grey[4:, ::4] - grey[:-4, ::4], axis=1) / exposure


def _garbled(steps: np.ndarray) -> np.ndarray:
    """Which frames have a seam that neither neighbour has.

    A damaged frame often still decodes, with all rows below the damage too bright or too dark.
    """
    seams = np.abs(np.diff(steps, axis=0)).max(axis=1) > SEAM
    return np.append(seams, True) & np.append(True, seams)
