"""BAGEL behind the model protocol: loading it, and the masks that it draws of an image."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tubemllm.core.context import Context
from tubemllm.core.devices import has_bfloat16, prepare_inference
from tubemllm.core.model import Assessment, GivenMask, Prediction
from tubemllm.domain import MODALITIES, STRUCTURES
from tubemllm.imaging.field import Field
from tubemllm.imaging.pixels import to_8_bits
from tubemllm.imaging.resize import resize
from tubemllm.imaging.scaled import ScaledImage
from tubemllm.models.bagel import memory
from tubemllm.models.bagel.config import BagelConfig
from tubemllm.models.bagel.engine import BagelEngine, EncodedPicture
from tubemllm.models.bagel.files import load_network, load_vae, stored_bytes
from tubemllm.models.bagel.pictures import ResizedPicture
from tubemllm.models.bagel.prompts import WHICH_KIND, kind_of_image, standard_prompt
from tubemllm.models.bagel.sampling import guided_sampler
from tubemllm.models.bagel.tokenizer import BagelTokenizer


@dataclass
class BagelModel:
    engine: BagelEngine
    tokenizer: BagelTokenizer
    draws_from_wording = True  # as in the paper

    @classmethod
    def load(cls, folder: Path, threads: int, device: str) -> "BagelModel":
        """Open a folder in BAGEL's layout on PyTorch, if the device has the memory for it."""
        place, config = prepare_inference(device, threads), BagelConfig.load(folder)
        is_widened = not has_bfloat16(place)  # to float32, which takes twice the memory
        needed = (stored_bytes(folder) + memory.to_sample(config)) * (1 + is_widened)
        advice = "the packaged model needs far less"
        memory.require_memory(needed, place, f"running {folder}", advice)
        tokenizer = BagelTokenizer.load(folder, config)
        network = load_network(folder, config, place).requires_grad_(False)
        if is_widened:
            network.float()
        vae, dtype = load_vae(folder, config, place), network.text_head.weight.dtype
        return cls(BagelEngine(network, vae, tokenizer.markers, dtype), tokenizer)

    @property
    def structures(self) -> tuple[str, ...]:
        """Every structure, since BAGEL reads their names as text and no tensor lists them."""
        return tuple(STRUCTURES)

    def encode(self, image: np.ndarray, field: Field, modality: str | None) -> "BagelEncoding":
        return BagelEncoding(self, image, field, modality)

    def read_prompt(self, prompt: str, pictures: Callable[[], Context]) -> Context:
        return pictures().read_ids(self.tokenizer.prompt(prompt))


class BagelEncoding:
    def __init__(
        self, model: BagelModel, image: np.ndarray, field: Field, modality: str | None
    ) -> None:
        self.engine, self.tokenizer = model.engine, model.tokenizer
        self.image = self._encode(to_8_bits(image[field.box]), field)
        self.context = Context.start(self.engine).read(self.image.piece)
        self.scaled = ScaledImage(image, field, max(self.image.pixels.shape[2:]))
        self.modality = modality or self._detect_modality()
        self.threshold = self.engine.config.threshold

    def encode_mask(self, mask: np.ndarray) -> GivenMask:
        picture = self._encode(mask[self.scaled.field.box], self.scaled.field)
        return GivenMask(mask, self.scaled.reduce_mask(mask), picture.piece, picture)

    def sample(self, structure: str, reconnect: bool, prompt: str | None) -> np.ndarray:
        return self._brightness(prompt or standard_prompt(self.modality, structure))

    def share(self, part: str) -> None:
        return None

    def sample_refined(self, given: GivenMask, reconnect: bool, prompt: str | None) -> np.ndarray:
        return self._brightness(prompt or standard_prompt(self.modality, "refined"), given.encoded)

    def assess(self, vessels: Callable[[], Prediction]) -> Assessment:
        """BAGEL gives no quality, and calls no picture ungradable."""
        return Assessment(None)

    def _encode(self, pixels: np.ndarray, field: Field) -> EncodedPicture:
        resized = ResizedPicture.prepare(pixels, self.engine.config, field.aspect)
        return EncodedPicture(self.engine, resized)

    def _brightness(self, prompt: str, *masks: EncodedPicture) -> np.ndarray:
        """Run the sampler. The brightness of the picture that it draws stands for a probability."""
        sampler = guided_sampler(self.engine, [self.image, *masks], self.tokenizer.prompt(prompt))
        (last,) = deque(sampler.trajectory(), maxlen=1)
        brightness = self.engine.numpy(self.engine.decode(last.clean))[0].mean(0)
        return resize(brightness, self.scaled.shape).clip(0, 1)

    def _detect_modality(self) -> str:
        """Ask in plain words, which BAGEL understands before any tuning too."""
        say = self.tokenizer
        asked = self.context.read_ids([*say.prompt(WHICH_KIND), say.start])
        return max(MODALITIES, key=lambda m: asked.likelihood(say.reply(kind_of_image(m))[1:]))
