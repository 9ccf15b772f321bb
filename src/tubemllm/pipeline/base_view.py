"""What every model's view of an image offers: a context to talk in, and masks."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tubemllm.core.context import Context, Piece
from tubemllm.domain import STRUCTURES
from tubemllm.errors import DeclinedError
from tubemllm.imaging.frame import Frame
from tubemllm.pipeline.quality import Assessment
from tubemllm.pipeline.segmentation import Segmentation, Sketch, finish, mend
from tubemllm.topology import Reference

KEPT_SKETCHES = 8  # of one image; fewer are kept of what has the image's own size

Kept = TypeVar("Kept")


class Given(NamedTuple):
    """A user's mask, encoded once for both talk and refinement."""

    mask: np.ndarray
    reduced: np.ndarray  # to the frame's size
    piece: Piece
    encoded: Any  # what else the model needs to refine it


class BaseView(ABC):
    """Threads may share a view: at worst, two of them draw the same mask.

    A `prompt` is the user's own wording, if all that it asks for is the mask.
    """

    context: Context  # with the image read
    structures: tuple[str, ...] = tuple(STRUCTURES)  # that the model can draw
    keep_ungradable = False

    def __init__(self, frame: Frame, modality: str, threshold: float) -> None:
        self.frame, self.modality, self.threshold = frame, modality, threshold
        self._sketches: dict[tuple, Sketch] = {}
        self._finished: dict[tuple, Segmentation] = {}
        self._given: dict[tuple, Given] = {}
        self._contexts: dict[tuple, tuple[Context, Sequence[Given]]] = {}
        self._references: dict[tuple, Reference] = {}

    def assess(self) -> Assessment:
        return Assessment(None)

    def withholds_masks(self) -> bool:
        return bool(self.assess().reason) and not self.keep_ungradable

    def sketch(self, structure: str, reconnect: bool = True, prompt: str | None = None) -> Sketch:
        """At the frame's size, and whether or not the picture is gradable."""
        if structure not in self.structures:
            raise DeclinedError(
                f"this model was tuned to draw {' and '.join(self.structures)} only"
            )
        request = structure, reconnect, self._wording(prompt)

        def sketched() -> Sketch:
            return self._mend(self._draw(*request), structure, reconnect)

        return _kept(self._sketches, request, sketched, KEPT_SKETCHES)

    def draw(
        self, structure: str, reconnect: bool = True, prompt: str | None = None
    ) -> Segmentation:
        kept = self._drawing(structure, reconnect, self._wording(prompt))
        # The caller may edit what it gets.
        return replace(kept, mask=kept.mask.copy(), bridges=[path.copy() for path in kept.bridges])

    def bridges(self) -> list[np.ndarray]:
        """Those in the mask of all vessels."""
        return self._drawing("vessels", True, None).bridges

    def refine(
        self, given: Given, reconnect: bool = True, prompt: str | None = None
    ) -> Segmentation:
        probability = None if self.withholds_masks() else self._refine(given, reconnect, prompt)
        if probability is None:
            return self.draw("vessels", reconnect)
        return self._finish(self._mend(probability, "vessels", reconnect), given)

    def read_mask(self, mask: np.ndarray) -> Given:
        """Remembered, since a conversation goes on about the same masks."""
        return _kept(self._given, (_digest(mask),), lambda: self._read_mask(mask.copy()), 2)

    def context_with(self, masks: Sequence[Given]) -> Context:
        def read() -> tuple[Context, Sequence[Given]]:
            # Holding the masks keeps their ids from being used again.
            return self.context_with(masks[:-1]).read(masks[-1].piece), masks

        return _kept(self._contexts, tuple(map(id, masks)), read, 4)[0] if masks else self.context

    def reference(self, mask: np.ndarray) -> Reference:
        """With its centreline and routes, once they have been asked for."""
        return _kept(self._references, (_digest(mask),), lambda: Reference(mask), 3)

    @abstractmethod
    def _read_mask(self, mask: np.ndarray) -> Given: ...

    @abstractmethod
    def _draw(self, structure: str, reconnect: bool, prompt: str | None) -> np.ndarray:
        """The probability, at the frame's size."""

    @abstractmethod
    def _refine(self, given: Given, reconnect: bool, prompt: str | None) -> np.ndarray | None:
        """The probability, or None if the mask is better drawn anew."""

    def _drawing(self, structure: str, reconnect: bool, prompt: str | None) -> Segmentation:
        def drawn() -> Segmentation:
            if self.withholds_masks():
                nothing = np.zeros(self.frame.shape, np.float32)
                return self._finish(self._mend(nothing, structure, False))
            return self._finish(self.sketch(structure, reconnect, prompt))

        return _kept(self._finished, (structure, reconnect, prompt), drawn, 3)

    def _wording(self, prompt: str | None) -> str | None:
        """As much of the prompt as the mask depends on."""
        return prompt

    def _mend(self, probability: np.ndarray, structure: str, reconnect: bool) -> Sketch:
        inside = self.frame.within_field(probability)
        return mend(inside, structure, self.modality, self.threshold, reconnect)

    def _finish(self, sketch: Sketch, given: Given | None = None) -> Segmentation:
        finished = finish(sketch, self.frame, (given.mask, given.reduced) if given else None)
        return replace(finished, **self.assess()._asdict())


def _kept(store: dict[tuple, Kept], request: tuple, make: Callable[[], Kept], most: int) -> Kept:
    if (kept := store.pop(request, None)) is None:
        kept = make()
    store[request] = kept
    for oldest in list(store)[:-most]:
        store.pop(oldest, None)
    return kept


def _digest(mask: np.ndarray) -> bytes:
    return hashlib.sha256(np.packbits(mask).data).digest()
