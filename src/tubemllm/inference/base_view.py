"""What every model's view of an image offers: a context to talk in, and masks."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tubemllm.imaging.frame import Frame
from tubemllm.inference.context import Context, Piece
from tubemllm.inference.segmentation import Segmentation, finish

KEPT_MASKS = 8  # of one image


class Given(NamedTuple):
    """A user's mask, encoded once for both talk and refinement."""

    mask: np.ndarray
    reduced: np.ndarray  # to the frame's size
    piece: Piece
    encoded: Any  # what else the model needs to refine it


class BaseView(ABC):
    """Threads may share a view: at worst, two of them draw the same mask."""

    context: Context  # with the image read

    def __init__(self, frame: Frame, modality: str, threshold: float) -> None:
        self.frame, self.modality, self.threshold = frame, modality, threshold
        self._finished: dict[tuple, Segmentation] = {}

    def draw(
        self, structure: str, reconnect: bool = True, prompt: str | None = None
    ) -> Segmentation:
        """`prompt` is the user's own wording, if all that it asks for is this mask."""
        request = structure, reconnect, prompt
        kept = self._finished.get(request)
        if kept is None:
            kept = self._draw(*request)
            recent = list(self._finished.items())[1 - KEPT_MASKS :]
            self._finished = dict([*recent, (request, kept)])
        # The caller may edit what it gets.
        return replace(kept, mask=kept.mask.copy(), bridges=[path.copy() for path in kept.bridges])

    @abstractmethod
    def read_mask(self, mask: np.ndarray) -> Given: ...

    @abstractmethod
    def refine(
        self, given: Given, reconnect: bool = True, prompt: str | None = None
    ) -> Segmentation: ...

    @abstractmethod
    def _draw(self, structure: str, reconnect: bool, prompt: str | None) -> Segmentation: ...

    def _finish(
        self, probability: np.ndarray, structure: str, reconnect: bool, given: Given | None = None
    ) -> Segmentation:
        return finish(
            self.frame.within_field(probability),
            self.frame,
            structure=structure,
            modality=self.modality,
            threshold=self.threshold,
            reconnect=reconnect,
            given=(given.mask, given.reduced) if given else None,
        )
