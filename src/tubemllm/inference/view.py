"""One image, encoded once, and the masks that the model draws of it."""

from collections.abc import Sequence

import cv2
import numpy as np

from tubemllm.config import MODALITIES
from tubemllm.flow import Array
from tubemllm.imaging.field import find_field
from tubemllm.imaging.frame import Frame
from tubemllm.inference.context import Context, EncodedImage, Piece
from tubemllm.inference.engine import Engine
from tubemllm.inference.sampler import Sampler
from tubemllm.inference.segmentation import Segmentation, finish
from tubemllm.language.replies import START, WHICH_MODALITY, instruction
from tubemllm.language.tokenizer import Tokenizer
from tubemllm.topology import dice
from tubemllm.topology.fragments import loose_fragments, mask_style

THUMBNAIL = 160
# The logits by which the model must disagree with a given mask to add to it, and to take from it.
TRUST = {"tidy": (1.0, 4.0), "speckled": (0.0, 0.0)}
LEAST_TRUSTED_DICE = 50  # with the model's own mask


class View:
    def __init__(
        self, engine: Engine, tokenizer: Tokenizer, image: np.ndarray, modality: str | None
    ) -> None:
        self.engine, self.tokenizer = engine, tokenizer
        field = find_field(image)
        self.modality = modality or self._detect_modality(Frame(image, field, THUMBNAIL))
        self.frame = Frame(image, field, engine.config.field_width[self.modality])
        self.image = EncodedImage(engine, self.frame.network_input(self.modality)[None])
        self.context = Context.start(engine).read(self.image.piece)
        self._logits: dict[str, list[np.ndarray]] = {}

    def draw(self, structure: str, reconnect: bool = True) -> Segmentation:
        """The mask depends on the instruction alone, so every wording gets the same pixels."""
        return self._finish(self._drawn(structure), structure, reconnect)

    def refine(self, mask: np.ndarray, reconnect: bool = True) -> Segmentation:
        reduced = self.frame.reduce_mask(mask)
        style = mask_style(mask[self.frame.field.box])
        if style == "tidy" and dice(reduced, self._drawn("vessels")[-1] > 0) < LEAST_TRUSTED_DICE:
            return self.draw("vessels", reconnect)  # it is empty, or of another image
        piece, latent = self.image.encode_mask(self.frame.pad(reduced)[None])
        steps = self._sample(instruction(self.modality, "refined", style), [piece], latent)
        to_add, to_take = TRUST[style]
        prior = np.where(reduced, np.float32(to_take), np.float32(-to_add))
        return self._finish([step + prior for step in steps], "vessels", reconnect, (mask, reduced))

    def mask_piece(self, mask: np.ndarray) -> Piece:
        return self.image.encode_mask(self.frame.pad(self.frame.reduce_mask(mask))[None])[0]

    def _drawn(self, structure: str) -> list[np.ndarray]:
        if structure not in self._logits:
            self._logits[structure] = self._sample(instruction(self.modality, structure))
        return self._logits[structure]

    def _sample(
        self, told: list[str], pieces: Sequence[Piece] = (), given: Array = None
    ) -> list[np.ndarray]:
        """The logits after each of the last two steps."""
        context = self.context.read(*pieces, self.image.text([self.tokenizer.reply(told)]))
        steps = list(Sampler(context, self.image, given).trajectory())
        return [self.frame.unpad(self.engine.numpy(step.logits)[0, 0]) for step in steps[-2:]]

    def _finish(
        self,
        steps: list[np.ndarray],
        structure: str,
        reconnect: bool,
        given: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> Segmentation:
        logits = _with_fragments(steps[-1], steps[0]) if reconnect else steps[-1]
        return finish(
            self.frame.within_field(1 / (1 + cv2.exp(-logits.clip(-30, 30)))),
            self.frame,
            structure=structure,
            modality=self.modality,
            threshold=self.engine.config.threshold[self.modality],
            reconnect=reconnect,
            given=given,
        )

    def _detect_modality(self, thumbnail: Frame) -> str:
        if WHICH_MODALITY not in self.tokenizer.ids:  # a model that was taught masks only
            return MODALITIES[0]
        image = EncodedImage(self.engine, thumbnail.network_input()[None])
        question = [*self.tokenizer.reply([WHICH_MODALITY]), self.tokenizer.ids[START]]
        logits = Context.start(self.engine).read(image.piece, image.text([question])).logits()
        return max(MODALITIES, key=lambda name: logits[self.tokenizer.ids[f"<{name}>"]])


def _with_fragments(last: np.ndarray, before: np.ndarray) -> np.ndarray:
    """The last step gives up the fragments that it cannot join. Reconnection may yet join them."""
    loose = np.zeros(last.shape, np.uint8)
    loose[loose_fragments(before > 0)] = 1
    near = cv2.dilate(loose, np.ones((9, 9), np.uint8))
    return np.where(near, np.maximum(last, before), last)
