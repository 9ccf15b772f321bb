"""`TubeMLLM`: images and text go in; a mask, text or both come out."""

from pathlib import Path

import numpy as np

from tubemllm.config import MODALITIES
from tubemllm.errors import DeclinedError, InputError
from tubemllm.imaging.read import Source, read_image, read_mask, require_same_size
from tubemllm.inference.base_view import BaseView
from tubemllm.inference.dialogue import Dialogue, Reply
from tubemllm.inference.engine import Engine
from tubemllm.inference.loading import ViewMaker, open_model
from tubemllm.inference.segmentation import Segmentation
from tubemllm.inference.view import View
from tubemllm.language.tokenizer import Vocabulary
from tubemllm.model.locate import locate

LONGEST_PROMPT = 2000  # characters
SHORTEST_SIDE = 32


class TubeMLLM:
    """An image or mask is a path, a NumPy array or a Pillow image.

    `modality` is "fundus" or "xray"; it is detected unless it is given.
    """

    def __init__(self, engine: Engine, tokenizer: Vocabulary, make_view: ViewMaker = View) -> None:
        self.engine, self.tokenizer, self._make_view = engine, tokenizer, make_view
        self._latest: tuple[np.ndarray, str | None, BaseView] | None = None

    @classmethod
    def load(
        cls, folder_or_repo_id: str | Path | None = None, *, threads: int = 0, device: str = "cpu"
    ) -> "TubeMLLM":
        """The packaged model, the one in a folder, or the one in a Hugging Face repository.

        With 0 `threads` it uses every core. BAGEL, and any model on "cuda", runs on PyTorch.
        """
        return cls(*open_model(locate(folder_or_repo_id), threads, device))

    def __call__(
        self,
        prompt: str,
        image: Source,
        *masks: Source,
        modality: str | None = None,
        reconnect: bool = True,
        unaided: bool = False,
    ) -> Reply:
        """Reply to any request about an image and up to two masks, A and B (equation 1).

        `unaided` has the model estimate and judge without exact measurements, as in the paper.
        """
        require_usable_prompt(prompt)
        view, given = self._read(image, masks, modality)
        return Dialogue(view, self.tokenizer, prompt, given, not unaided).reply(reconnect)

    def segment(
        self,
        image: Source,
        prompt: str | None = None,
        reconnect: bool = True,
        *,
        modality: str | None = None,
    ) -> Segmentation:
        """All vessels, or what `prompt` asks for: the arteries, the veins or the optic disc."""
        if prompt is None or self._is_drawn_unread(prompt):
            return self._read(image, (), modality)[0].draw("vessels", reconnect, prompt)
        return _mask_of(self(prompt, image, modality=modality, reconnect=reconnect), prompt)

    def refine(
        self,
        image: Source,
        mask: Source,
        prompt: str | None = None,
        reconnect: bool = True,
        *,
        modality: str | None = None,
    ) -> Segmentation:
        """Mend a vessel mask. Where the model changes nothing, the mask's own pixels stay."""
        if prompt is None or self._is_drawn_unread(prompt):
            view, (given,) = self._read(image, (mask,), modality)
            return view.refine(view.read_mask(given), reconnect, prompt)
        return _mask_of(self(prompt, image, mask, modality=modality, reconnect=reconnect), prompt)

    def ask(
        self,
        question: str,
        image: Source,
        *masks: Source,
        modality: str | None = None,
        unaided: bool = False,
    ) -> Reply:
        """Count, check, judge a mask, or choose between two. See `.text` and `.value`."""
        return self(question, image, *masks, modality=modality, unaided=unaided)

    def _is_drawn_unread(self, prompt: str) -> bool:
        require_usable_prompt(prompt)
        return self.tokenizer.draws_any_prompt

    def _read(
        self, image: Source, masks: tuple[Source, ...], modality: str | None
    ) -> tuple[BaseView, list[np.ndarray]]:
        if modality not in (None, *MODALITIES):
            raise InputError(f"the modality must be {' or '.join(MODALITIES)}, not {modality!r}")
        if len(masks) > 2:
            raise InputError(f"at most two masks can be given, not {len(masks)}")
        pixels, given = read_image(image), [read_mask(mask) for mask in masks]
        if min(pixels.shape[:2]) < SHORTEST_SIDE:
            raise InputError(
                f"the image is {pixels.shape[1]}×{pixels.shape[0]} pixels; "
                f"each side must be at least {SHORTEST_SIDE}"
            )
        for mask in given:
            require_same_size(mask, pixels.shape)
        # Further requests about the same picture skip the encoder. Other threads may replace
        # `_latest` at any time, so it is read once and written whole.
        latest = self._latest
        if not (latest and latest[1] == modality and _same_pixels(latest[0], pixels)):
            view = self._make_view(self.engine, self.tokenizer, pixels, modality)
            self._latest = latest = pixels.copy(), modality, view
        return latest[2], given


def require_usable_prompt(prompt: str) -> None:
    if not isinstance(prompt, str):
        raise InputError(f"the prompt must be text, not {type(prompt).__name__}")
    if not prompt.strip():
        raise InputError("the prompt is empty")
    if len(prompt) > LONGEST_PROMPT:
        raise InputError(f"the prompt has {len(prompt)} characters; the limit is {LONGEST_PROMPT}")


def _same_pixels(first: np.ndarray, second: np.ndarray) -> bool:
    return np.array_equal(first[::64], second[::64]) and np.array_equal(first, second)


def _mask_of(reply: Reply, prompt: str) -> Segmentation:
    if reply.declined:
        raise DeclinedError(f"the model declined {prompt!r}: {reply.text}")
    if reply.segmentation is None or reply.value is not None:
        raise DeclinedError(f"the model read {prompt!r} as a question; use `ask` for those")
    return reply.segmentation
