"""One image, encoded once, and the masks that `nano` draws of it."""

from collections.abc import Sequence

import cv2
import numpy as np

from tubemllm.core.context import Context, Piece
from tubemllm.core.engine import Engine
from tubemllm.core.flow import Array
from tubemllm.core.sampler import Sampler
from tubemllm.dialogue.replies import START, WHICH_MODALITY, instruction
from tubemllm.domain import MODALITIES
from tubemllm.imaging.field import find_field
from tubemllm.imaging.frame import Frame
from tubemllm.models.nano.config import ModelConfig
from tubemllm.models.nano.encoded_image import EncodedImage, NanoCanvas
from tubemllm.models.nano.tokenizer import Tokenizer
from tubemllm.pipeline.base_view import BaseView, Given
from tubemllm.pipeline.quality import Assessment, assess
from tubemllm.topology import dice
from tubemllm.topology.fragments import loose_fragments, mask_style

THUMBNAIL = 160
# The logits by which the model must disagree with a given mask to add to it, and to take from it.
TRUST = {"tidy": (1.0, 4.0), "speckled": (0.0, 0.0)}
LEAST_TRUSTED_DICE = 50  # with the model's own mask


class View(BaseView):
    """A mask depends on the model's own restatement, so every wording gets the same pixels."""

    def __init__(
        self,
        engine: Engine[ModelConfig],
        tokenizer: Tokenizer,
        image: np.ndarray,
        modality: str | None,
    ) -> None:
        self.engine, self.tokenizer = engine, tokenizer
        config, field = engine.config, find_field(image)
        modality = (
            config.modality or modality or self._detect_modality(Frame(image, field, THUMBNAIL))
        )
        frame = Frame(image, field, config.field_width[modality])
        if config.bright_vessels:
            frame.pixels = 255 - frame.pixels
        super().__init__(frame, modality, config.threshold[modality])
        self.structures = config.structures
        self.image = EncodedImage(engine, frame.network_input(modality)[None])
        self.context = Context.start(engine).read(self.image.piece)
        self._logits: dict[str, list[np.ndarray]] = {}
        self._assessment: Assessment | None = None

    def assess(self) -> Assessment:
        """Of the picture, so it is the same whatever is drawn."""
        if self._assessment is None:
            screens = self.engine.config.screens_pictures
            self._assessment = assess(self.sketch("vessels"), self.frame, screens)
        return self._assessment

    def _read_mask(self, mask: np.ndarray) -> Given:
        reduced = self.frame.reduce_mask(mask)
        return Given(mask, reduced, *self.image.encode_mask(self.frame.pad(reduced)[None]))

    def _draw(self, structure: str, reconnect: bool, prompt: str | None) -> np.ndarray:
        return _probability(self._drawn(structure), reconnect)

    def _refine(self, given: Given, reconnect: bool, prompt: str | None) -> np.ndarray | None:
        mask, reduced, piece, latent = given
        style = mask_style(mask[self.frame.field.box])
        if style == "tidy" and dice(reduced, self._drawn("vessels")[-1] > 0) < LEAST_TRUSTED_DICE:
            return None  # it is empty, or of another image
        steps = self._sample(instruction(self.modality, "refined", style), [piece], latent)
        to_add, to_take = TRUST[style]
        prior = np.where(reduced, np.float32(to_take), np.float32(-to_add))
        return _probability([step + prior for step in steps], reconnect)

    def _wording(self, prompt: str | None) -> None:
        return None

    def _drawn(self, structure: str) -> list[np.ndarray]:
        if structure not in self._logits:
            self._logits[structure] = self._sample(instruction(self.modality, structure))
        return self._logits[structure]

    def _sample(
        self, told: list[str], pieces: Sequence[Piece] = (), given: Array = None
    ) -> list[np.ndarray]:
        """The logits after each of the last two steps."""
        context = self.context.read(*pieces, self.image.text([self.tokenizer.reply(told)]))
        steps = list(Sampler(context, NanoCanvas(self.image, given)).trajectory())
        return [self.frame.unpad(self.engine.numpy(step.logits)[0, 0]) for step in steps[-2:]]

    def _detect_modality(self, thumbnail: Frame) -> str:
        if WHICH_MODALITY not in self.tokenizer.ids:  # a model that was taught masks only
            return next(iter(MODALITIES))
        image = EncodedImage(self.engine, thumbnail.network_input()[None])
        question = [*self.tokenizer.reply([WHICH_MODALITY]), self.tokenizer.ids[START]]
        logits = Context.start(self.engine).read(image.piece, image.text([question])).logits()
        return max(MODALITIES, key=lambda name: logits[self.tokenizer.ids[f"<{name}>"]])


def _probability(steps: list[np.ndarray], reconnect: bool) -> np.ndarray:
    logits = _with_fragments(steps[-1], steps[0]) if reconnect else steps[-1]
    return 1 / (1 + cv2.exp(-logits.clip(-30, 30)))


def _with_fragments(last: np.ndarray, before: np.ndarray) -> np.ndarray:
    """The last step gives up the fragments that it cannot join. Reconnection may yet join them."""
    loose = np.zeros(last.shape, np.uint8)
    loose[loose_fragments(before > 0)] = 1
    near = cv2.dilate(loose, np.ones((9, 9), np.uint8))
    return np.where(near, np.maximum(last, before), last)
