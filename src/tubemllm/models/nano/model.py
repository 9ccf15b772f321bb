"""`nano` behind the model protocol: loading it, and the masks that it draws of an image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from tubemllm.core.cache import cached
from tubemllm.core.context import Context, Piece
from tubemllm.core.engine import OnnxEngine
from tubemllm.core.flow import Array
from tubemllm.core.model import Assessment, GivenMask, Prediction
from tubemllm.core.sampler import Sampler
from tubemllm.dialogue.replies import START, WHICH_MODALITY, instruction
from tubemllm.domain import FUNDUS, VESSELS
from tubemllm.errors import InputError
from tubemllm.imaging.field import Field
from tubemllm.imaging.scaled import ScaledImage
from tubemllm.models.nano import quality
from tubemllm.models.nano.config import PATCH, THUMBNAIL, ModelConfig
from tubemllm.models.nano.encoded_image import EncodedImage, NanoDenoiser
from tubemllm.models.nano.engine import PARTS, NanoEngine
from tubemllm.models.nano.tokenizer import Tokenizer
from tubemllm.topology import dice
from tubemllm.topology.fragments import loose_fragments, mask_style

# The logits by which the model must disagree with a given mask to add to it, and to take from it.
TRUST = {"tidy": (1.0, 4.0), "speckled": (0.0, 0.0)}
LEAST_TRUSTED_DICE = 50  # with the model's own mask


@dataclass
class NanoModel:
    engine: NanoEngine
    tokenizer: Tokenizer
    draws_from_wording = False  # it draws from its own restatement of a prompt

    @classmethod
    def load(cls, folder: Path, threads: int, device: str) -> "NanoModel":
        """Open the folder on ONNX Runtime for the CPU, and on PyTorch for a GPU."""
        engine: NanoEngine
        if device == "cpu":
            engine = OnnxEngine(folder, ModelConfig.load(folder), PARTS, threads)
        else:
            from tubemllm.core.devices import prepare_inference
            from tubemllm.core.torch_engine import TorchEngine
            from tubemllm.models.nano.network import Network

            place = prepare_inference(device, threads)
            engine = TorchEngine(Network.load(folder).requires_grad_(False).to(place))
        return cls(engine, Tokenizer.load(folder, engine.config.reply_slots))

    @property
    def structures(self) -> tuple[str, ...]:
        return self.engine.config.structures

    def encode(self, image: np.ndarray, field: Field, modality: str | None) -> "NanoEncoding":
        config = self.engine.config
        modality = config.modality or modality or self._detect_modality(image, field)
        if modality not in config.field_width:
            raise InputError(f"this model knows {' and '.join(config.field_width)} images only")
        scaled = ScaledImage(image, field, config.field_width[modality])
        if config.bright_vessels:
            scaled.pixels = 255 - scaled.pixels
        return NanoEncoding(self.engine, self.tokenizer, scaled, modality)

    def _detect_modality(self, image: np.ndarray, field: Field) -> str:
        """Ask about a thumbnail, since the answer sets the scale of all else."""
        ids = self.tokenizer.ids
        if WHICH_MODALITY not in ids:  # a model that was taught masks only
            return FUNDUS.name
        thumbnail = ScaledImage(image, field, THUMBNAIL).network_input(FUNDUS.name, PATCH)
        seen = EncodedImage(self.engine, thumbnail[None])
        question = [*self.tokenizer.reply([WHICH_MODALITY]), ids[START]]
        logits = Context.start(self.engine).read(seen.piece, seen.text([question])).logits()
        return max(self.engine.config.field_width, key=lambda name: logits[ids[f"<{name}>"]])


class NanoEncoding:
    def __init__(
        self, engine: NanoEngine, tokenizer: Tokenizer, scaled: ScaledImage, modality: str
    ) -> None:
        self.engine, self.tokenizer = engine, tokenizer
        self.scaled, self.modality = scaled, modality
        self.threshold = engine.config.threshold[modality]
        self.image = EncodedImage(engine, scaled.network_input(modality, PATCH)[None])
        self.context = Context.start(engine).read(self.image.piece)

    def encode_mask(self, mask: np.ndarray) -> GivenMask:
        reduced = self.scaled.reduce_mask(mask)
        padded = self.scaled.pad(reduced, PATCH)
        return GivenMask(mask, reduced, *self.image.encode_mask(padded[None]))

    def sample(self, structure: str, reconnect: bool, prompt: str | None) -> np.ndarray:
        return _probability(self._logits_of(structure), reconnect)

    def sample_refined(self, given: GivenMask, reconnect: bool, prompt: str | None) -> np.ndarray:
        style = mask_style(given.mask[self.scaled.field.box])
        if style == "tidy":
            own = self._logits_of(VESSELS.name)[-1] > 0
            if dice(given.reduced, own) < LEAST_TRUSTED_DICE:
                style = "speckled"  # so weak a mask gets no more trust than a network's raw output
        told = instruction(self.modality, "refined", style)
        steps = self._last_steps(told, [given.piece], given.encoded)
        to_add, to_take = TRUST[style]
        prior = np.where(given.reduced, np.float32(to_take), np.float32(-to_add))
        return _probability([step + prior for step in steps], reconnect)

    def assess(self, vessels: Callable[[], Prediction]) -> Assessment:
        return quality.assess(vessels(), self.scaled, self.engine.config.screens_pictures)

    @cached(12)
    def _logits_of(self, structure: str) -> list[np.ndarray]:
        """One trajectory serves a structure with and without reconnection."""
        return self._last_steps(instruction(self.modality, structure))

    def _last_steps(
        self, told: list[str], pieces: Sequence[Piece] = (), given: Array = None
    ) -> list[np.ndarray]:
        """Run the sampler, and return the logits after each of its last two steps."""
        context = self.context.read(*pieces, self.image.text([self.tokenizer.reply(told)]))
        steps = list(Sampler(context, NanoDenoiser(self.image, given)).trajectory())
        return [self.scaled.unpad(self.engine.numpy(step.logits)[0, 0]) for step in steps[-2:]]


def _probability(steps: list[np.ndarray], reconnect: bool) -> np.ndarray:
    logits = _with_fragments(steps[-1], steps[0]) if reconnect else steps[-1]
    return 1 / (1 + cv2.exp(-logits.clip(-30, 30)))


def _with_fragments(last: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Put back the fragments that the last step gave up, since reconnection may yet join them."""
    loose = np.zeros(last.shape, np.uint8)
    loose[loose_fragments(before > 0)] = 1
    near = cv2.dilate(loose, np.ones((9, 9), np.uint8))
    return np.where(near, np.maximum(last, before), last)
