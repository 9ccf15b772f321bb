"""`TubeMLLM`: images and text go in; a mask, text or both come out."""

from pathlib import Path

import numpy as np

from tubemllm.config import MODALITIES, PACKAGED_MODEL
from tubemllm.errors import DeclinedError, InputError
from tubemllm.imaging.read import Source, read_image, read_mask, require_same_size
from tubemllm.inference.dialogue import Dialogue, Reply
from tubemllm.inference.engine import Engine, OnnxEngine
from tubemllm.inference.segmentation import Segmentation
from tubemllm.inference.view import View
from tubemllm.language.tokenizer import Tokenizer

LONGEST_PROMPT = 2000  # characters
SHORTEST_SIDE = 32


class TubeMLLM:
    """An image or mask is a path, a NumPy array or a Pillow image.

    `modality` is "fundus" or "xray"; it is detected unless it is given.
    """

    def __init__(self, engine: Engine, tokenizer: Tokenizer) -> None:
        self.engine, self.tokenizer = engine, tokenizer
        self._latest: tuple[np.ndarray, str | None, View] | None = None

    @classmethod
    def load(cls, folder: str | Path | None = None, *, threads: int = 0) -> "TubeMLLM":
        """The packaged model, or the one in `folder`. With 0 `threads` it uses every core."""
        folder = PACKAGED_MODEL if folder is None else Path(folder)
        engine = OnnxEngine(folder, threads)
        return cls(engine, Tokenizer.load(folder, engine.config.reply_slots))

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
        if prompt is None:
            return self._read(image, (), modality)[0].draw("vessels", reconnect)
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
        if prompt is None:
            view, (given,) = self._read(image, (mask,), modality)
            return view.refine(view.read_mask(given), reconnect)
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

    def _read(
        self, image: Source, masks: tuple[Source, ...], modality: str | None
    ) -> tuple[View, list[np.ndarray]]:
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
        # Further requests about the same picture skip the encoder.
        latest = self._latest
        if not (latest and latest[1] == modality and _same_pixels(latest[0], pixels)):
            view = View(self.engine, self.tokenizer, pixels, modality)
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
