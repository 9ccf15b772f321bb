"""From a probability to a mask at the image's own size: the last step, and the way back."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import cv2
import numpy as np

from tubemllm import topology
from tubemllm.core.model import Prediction
from tubemllm.domain import MODALITIES, STRUCTURES, Structure
from tubemllm.imaging.resize import centreline_links, draw_paths, resize
from tubemllm.imaging.scaled import ScaledImage
from tubemllm.topology.betti import count_outlines
from tubemllm.topology.reconnection import Limits, Reconnected
from tubemllm.topology.skeleton import NEIGHBOURS

PINHOLE = 3  # pixels of the scaled image; a smaller hole is an artefact of resizing
LONGEST_SPECK_OUTLINE = 200  # pixels of the scaled image; labelling a large image takes much memory


@dataclass(frozen=True, eq=False)
class Segmentation:
    """A structure's mask at the image's own size, as `segment` and `refine` return it.

    Attributes
    ----------
    mask : (H, W) ndarray of bool
    structure, modality : str
        Names in `domain.STRUCTURES` and `domain.MODALITIES`.
    probability : (H, W) ndarray of float32
        The model's belief before the last step. It is computed when first asked for.
    bridges : list of (N, 2) ndarray
        The paths of (row, column) pixels that reconnection drew.
    dropped_area : int
        The pixels of the fragments that the last step removed.
    components, loops : int
        The mask's Betti numbers, at 8-connectivity.
    quality : float or None
        From 0 to 1: the Dice to expect of this picture's vessels, if the model can tell.
    status, reason : str
        "ok" and nothing, or "ungradable" and why.
    warnings : list of str
        Codes of `domain.warnings`.

    Examples
    --------
    >>> from tubemllm import TubeMLLM
    >>> blank = TubeMLLM.load().segment(np.zeros((64, 64), np.uint8))
    >>> blank.status, blank.components
    ('ungradable', 0)
    """

    mask: np.ndarray = field(repr=False)
    structure: str
    modality: str
    bridges: list[np.ndarray] = field(repr=False)
    dropped_area: int
    _scaled: ScaledImage = field(repr=False)
    _probability: np.ndarray = field(repr=False)
    quality: float | None = None
    reason: str = ""
    warnings: list[str] = field(default_factory=list)

    @property
    def status(self) -> str:
        return "ungradable" if self.reason else "ok"

    @cached_property
    def probability(self) -> np.ndarray:
        """The probability at the image's size."""
        return self._scaled.paste(resize(self._probability, self._scaled.field.shape).clip(0, 1))

    @property
    def components(self) -> int:
        return self._counts[0]

    @property
    def loops(self) -> int:
        return self._counts[1]

    @cached_property
    def _counts(self) -> tuple[int, int]:
        return count_outlines(self.mask)


class Segmenter(Protocol):
    """Whatever draws an image's vessels, as `TubeMLLM` does."""

    def segment(self, image: np.ndarray, *, modality: str) -> Segmentation: ...


def take_last_step(
    probability: np.ndarray, structure: str, modality: str, threshold: float, reconnect: bool
) -> Prediction:
    """Turn a probability into a mask by the structure's last step, or by the threshold alone."""
    if not reconnect:
        drawn = probability > threshold
        mended = Reconnected(drawn, [], np.zeros_like(drawn))
    elif STRUCTURES[structure].last_step == "reconnect":
        kind = MODALITIES[modality]
        limits = Limits(longest_bridge=kind.longest_bridge, smallest_kept=kind.smallest_kept)
        mended = topology.reconnect(probability, threshold, limits)
    else:
        mended = _select_pieces(probability, threshold, STRUCTURES[structure])
    return Prediction(structure, modality, probability, threshold, *mended)


def restore(
    prediction: Prediction, scaled: ScaledImage, given: tuple[np.ndarray, np.ndarray] | None = None
) -> Segmentation:
    """Bring a prediction to the image's own size, with the same topology.

    `given` is the mask under refinement, at the image's size and at the scaled one.
    """
    structure, modality, probability, threshold, small, bridges, dropped = prediction
    shape = scaled.field.shape
    # A probability keeps the edge's place between pixels, which a mask would lose.
    belief = np.where(small, np.maximum(probability, threshold + 0.01), probability)
    belief[dropped] = 0
    mask = resize((belief * 255 + 0.5).astype(np.uint8), shape) > threshold * 255
    paths = [(path[:, ::-1] + 0.5) / scaled.shape[::-1] for path in bridges]
    if given:
        # Wherever the model changed nothing, the user's own pixels stay.
        edited = cv2.dilate((small != given[1]).view(np.uint8), NEIGHBOURS)
        edited = cv2.resize(edited, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        mask = np.where(edited, mask, given[0][scaled.field.box])
    mask |= draw_paths(paths, shape, max(1, round(scaled.scale)))
    mask = _with_topology_of(small, mask, scaled.scale)

    corner = np.array([side.start for side in scaled.field.box])
    return Segmentation(
        mask=scaled.paste(mask),
        structure=structure,
        modality=modality,
        bridges=[(path[:, ::-1] * shape).astype(int) + corner for path in paths],
        dropped_area=round(np.count_nonzero(dropped) * scaled.scale**2),
        _scaled=scaled,
        _probability=probability,
    )


def _with_topology_of(small: np.ndarray, mask: np.ndarray, scale: float) -> np.ndarray:
    """Undo the breaks, specks and pinholes that resizing `small` to `mask` has made."""
    line = draw_paths(centreline_links(small), mask.shape)
    joined, specks = (mask | line).view(np.uint8), []
    outlines, family = cv2.findContours(joined, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    for outline, (*_, parent) in zip(outlines, family[0] if outlines else [], strict=True):
        # A hole's outline runs through the pixels around it.
        if parent >= 0 and cv2.contourArea(outline) - len(outline) / 2 + 1 < PINHOLE * scale**2:
            cv2.drawContours(joined, [outline], 0, 1, cv2.FILLED)
        elif parent < 0 and len(outline) < LONGEST_SPECK_OUTLINE * max(1, scale):
            left, top, width, height = cv2.boundingRect(outline)
            box = np.s_[top : top + height, left : left + width]
            piece = cv2.fillPoly(np.zeros_like(joined[box]), [outline - (left, top)], 1) > 0
            if not line[box][piece].any():
                specks.append(outline)
    return cv2.fillPoly(joined, specks, 0).view(bool)


def _select_pieces(probability: np.ndarray, threshold: float, structure: Structure) -> Reconnected:
    """Take the last step of a structure that is no tube."""
    drawn = probability > threshold
    count, labels = topology.label_components(drawn)
    is_kept = np.bincount(labels[drawn], minlength=count + 1) >= max(1, structure.smallest_area)
    if count and structure.last_step != "pieces":
        likeliest = np.bincount(labels[drawn], probability[drawn] ** 4).argmax()
        is_kept &= np.arange(count + 1) == likeliest
    mask = is_kept[labels].view(np.uint8)
    if structure.last_step == "hull" and is_kept.any():
        cv2.fillConvexPoly(mask, cv2.convexHull(cv2.findNonZero(mask)), 1)
    return Reconnected(mask.view(bool), [], drawn & (mask == 0))
