"""`nano` behind the model protocol: loading it, and the masks that it draws of an image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from tubemllm.core.cache import cached
from tubemllm.core.context import Context, Piece
from tubemllm.core.engine import OnnxEngine
from tubemllm.core.flow import Array
from tubemllm.core.model import Assessment, GivenMask, Prediction
from tubemllm.core.sampler import Sampler
from tubemllm.core.sequence import Segment
from tubemllm.dialogue.replies import START, WHICH_MODALITY, instruction
from tubemllm.domain import FUNDUS, STRUCTURES, VESSELS
from tubemllm.errors import InputError
from tubemllm.imaging.field import Field
from tubemllm.imaging.scaled import ScaledImage
from tubemllm.models.nano import judgement, quality
from tubemllm.models.nano.config import CELL, ModelConfig
from tubemllm.models.nano.encoded_image import EncodedImage, NanoDenoiser, map_logits
from tubemllm.models.nano.engine import PARTS, PROMPT_ENCODER, NanoEngine
from tubemllm.models.nano.tokenizer import Tokenizer
from tubemllm.topology import dice
from tubemllm.topology.faults import label_gaps
from tubemllm.topology.fragments import loose_fragments, mask_style
from tubemllm.topology.skeleton import thin

# The logits by which the model must disagree with a given mask to add to it, and to take from it.
TRUST = {"tidy": (1.0, 4.0), "speckled": (0.0, 0.0)}
LEAST_TRUSTED_DICE = 50  # with the model's own mask


class Sampled(NamedTuple):
    """All that one trajectory gives."""

    steps: list[np.ndarray]  # the mask's logits after each of the last two
    maps: dict[str, np.ndarray]  # further structures' logits, at the latent's size
    instruction: Array  # the transformer's output at its tokens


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
            engine = OnnxEngine(folder, ModelConfig.load(folder), PARTS, threads, [PROMPT_ENCODER])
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

    def read_prompt(self, prompt: str, pictures: Callable[[], Context]) -> Context:
        """Read the prompt alone, so that it means the same whatever the pictures show."""
        pieces = np.array([self.tokenizer.pieces(prompt)], np.int64)
        tokens = self.engine.prompt_encoder(pieces, np.arange(pieces.size)[None], 0 * pieces)
        return Context.start(self.engine).read(Piece(Segment.text(pieces), tokens))

    def _detect_modality(self, image: np.ndarray, field: Field) -> str:
        """Ask about a thumbnail, since the answer sets the scale of all else."""
        ids, config = self.tokenizer.ids, self.engine.config
        if WHICH_MODALITY not in ids:  # a model that was taught masks only
            return FUNDUS.name
        thumbnail = ScaledImage(image, field, config.thumbnail).network_input(
            FUNDUS.name, config.patch
        )
        seen = EncodedImage(self.engine, thumbnail[None])
        question = [*self.tokenizer.reply([WHICH_MODALITY]), ids[START]]
        logits = Context.start(self.engine).read(seen.piece, seen.text([question])).logits()
        return max(config.field_width, key=lambda name: logits[ids[f"<{name}>"]])


class NanoEncoding:
    def __init__(
        self, engine: NanoEngine, tokenizer: Tokenizer, scaled: ScaledImage, modality: str
    ) -> None:
        self.engine, self.tokenizer = engine, tokenizer
        self.scaled, self.modality = scaled, modality
        self.threshold = engine.config.threshold[modality]
        self.image = EncodedImage(engine, scaled.network_input(modality, engine.config.patch)[None])
        self.context = Context.start(engine).read(self.image.piece)

    def encode_mask(self, mask: np.ndarray) -> GivenMask:
        reduced = self.scaled.reduce_mask(mask)
        padded = self.scaled.pad(reduced, self.engine.config.patch)
        return GivenMask(mask, reduced, *self.image.encode_mask(padded[None]))

    def sample(self, structure: str, reconnect: bool, prompt: str | None) -> np.ndarray:
        if structure not in self.engine.config.maps:
            return _probability(self._sampled(structure).steps, reconnect)
        return self._map(structure)

    def share(self, part: str) -> np.ndarray | None:
        return self._map(part) if part in self.engine.config.maps else None

    @cached(6)
    def _map(self, structure: str) -> np.ndarray:
        if self.modality not in STRUCTURES[structure].modalities:
            return np.zeros(self.scaled.shape, np.float32)
        logits = self._sampled(VESSELS.name).maps[structure]
        return _sigmoid(self.scaled.unpad(cv2.resize(logits, None, fx=CELL, fy=CELL)))

    def sample_refined(self, given: GivenMask, reconnect: bool, prompt: str | None) -> np.ndarray:
        style = mask_style(given.mask[self.scaled.field.box])
        if style == "tidy":
            own = self._sampled(VESSELS.name).steps[-1] > 0
            if dice(given.reduced, own) < LEAST_TRUSTED_DICE:
                style = "speckled"  # so weak a mask gets no more trust than a network's raw output
        told = instruction(self.modality, "refined", style)
        steps = self._draw(told, [given.piece], given.encoded).steps
        to_add, to_take = TRUST[style]
        prior = np.where(given.reduced, np.float32(to_take), np.float32(-to_add))
        steps = [step + prior for step in steps]
        if style == "tidy" and (longest := self.engine.config.longest_gap):
            logits = self._sampled(VESSELS.name).steps[0]
            gaps = _short_gaps(steps[-1] > 0, logits > 0, longest)
            steps = [np.where(gaps, np.maximum(step, logits), step) for step in steps]
        return _probability(steps, reconnect)

    def assess(self, vessels: Callable[[], Prediction]) -> Assessment:
        config = self.engine.config
        if not config.judges:
            return quality.assess(vessels(), self.scaled, config.screens_pictures)
        answers = judgement.answer_logits(
            self.engine, self.tokenizer, self._sampled(VESSELS.name).instruction
        )
        logits = judgement.Judgement(*(self.engine.numpy(each)[0] for each in answers))
        return judgement.assess(logits, vessels(), config.screens_pictures)

    @cached(12)
    def _sampled(self, structure: str) -> Sampled:
        """One trajectory serves a structure and its maps, with and without reconnection."""
        return self._draw(instruction(self.modality, structure))

    def _draw(self, told: list[str], pieces: Sequence[Piece] = (), given: Array = None) -> Sampled:
        engine, config = self.engine, self.engine.config
        questions = judgement.QUESTIONS if config.judges else ()
        text = self.image.text([self.tokenizer.reply([*told, *questions])])
        context = self.context.read(*pieces, text)
        steps = list(Sampler(context, NanoDenoiser(self.image, given)).trajectory())
        masks = [self.scaled.unpad(engine.numpy(step.logits)[0, 0]) for step in steps[-2:]]
        maps = engine.numpy(map_logits(steps[-1].clean, config))[0]
        return Sampled(masks, dict(zip(config.maps, maps, strict=True)), context.at(text))


def _probability(steps: list[np.ndarray], reconnect: bool) -> np.ndarray:
    return _sigmoid(_with_fragments(steps[-1], steps[0]) if reconnect else steps[-1])


def _short_gaps(mask: np.ndarray, own: np.ndarray, longest: int) -> np.ndarray:
    """Find the surroundings of the places where `mask` breaks off and `own` runs on."""
    line = thin(own)
    stretches, is_gap = label_gaps(mask, line, 2)
    is_gap &= np.bincount(stretches[line], minlength=len(is_gap)) <= longest
    return cv2.dilate(is_gap[stretches].view(np.uint8), np.ones((5, 5), np.uint8)) > 0


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + cv2.exp(-logits.clip(-30, 30)))


def _with_fragments(last: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Put back the fragments that the last step gave up, since reconnection may yet join them."""
    loose = np.zeros(last.shape, np.uint8)
    loose[loose_fragments(before > 0)] = 1
    near = cv2.dilate(loose, np.ones((9, 9), np.uint8))
    return np.where(near, np.maximum(last, before), last)
