"""One image, encoded once, and the masks that BAGEL draws of it."""

from collections import deque

import numpy as np

from tubemllm.core.context import Context
from tubemllm.dialogue.answers import kind_of_image
from tubemllm.domain import MODALITIES
from tubemllm.imaging.field import find_field
from tubemllm.imaging.frame import Frame
from tubemllm.imaging.resize import resize
from tubemllm.models.bagel.drawing import guided_sampler
from tubemllm.models.bagel.engine import BagelEngine, EncodedPicture
from tubemllm.models.bagel.pictures import Picture
from tubemllm.models.bagel.standard_prompts import WHICH_KIND, standard_prompt
from tubemllm.models.bagel.tokenizer import BagelTokenizer
from tubemllm.pipeline.base_view import BaseView, Given


class BagelView(BaseView):
    """As in the paper, a mask is drawn from the prompt as it was typed."""

    def __init__(
        self,
        engine: BagelEngine,
        tokenizer: BagelTokenizer,
        image: np.ndarray,
        modality: str | None,
    ) -> None:
        self.engine, self.tokenizer = engine, tokenizer
        field = find_field(image)
        self.image = self._encode(image[field.box])
        self.context = Context.start(engine).read(self.image.piece)
        frame = Frame(image, field, max(self.image.pixels.shape[2:]))
        super().__init__(frame, modality or self._detect_modality(), engine.config.threshold)

    def _read_mask(self, mask: np.ndarray) -> Given:
        picture = self._encode(mask[self.frame.field.box])
        return Given(mask, self.frame.reduce_mask(mask), picture.piece, picture)

    def _draw(self, structure: str, reconnect: bool, prompt: str | None) -> np.ndarray:
        return self._sample(prompt or standard_prompt(self.modality, structure))

    def _refine(self, given: Given, reconnect: bool, prompt: str | None) -> np.ndarray:
        return self._sample(prompt or standard_prompt(self.modality, "refined"), given.encoded)

    def _encode(self, pixels: np.ndarray) -> EncodedPicture:
        return EncodedPicture(self.engine, Picture.prepare(pixels, self.engine.config))

    def _sample(self, prompt: str, *masks: EncodedPicture) -> np.ndarray:
        """The brightness of what is drawn stands for the probability."""
        sampler = guided_sampler(self.engine, [self.image, *masks], self.tokenizer.prompt(prompt))
        (last,) = deque(sampler.trajectory(), maxlen=1)
        brightness = self.engine.numpy(self.engine.decode(last.clean))[0].mean(0)
        return resize(brightness, self.frame.shape).clip(0, 1)

    def _detect_modality(self) -> str:
        """In plain words, which BAGEL understands before any tuning too."""
        say = self.tokenizer
        asked = self.context.read_ids([*say.prompt(WHICH_KIND), say.start])
        return max(MODALITIES, key=lambda m: asked.likelihood(say.reply(kind_of_image(m))[1:]))
