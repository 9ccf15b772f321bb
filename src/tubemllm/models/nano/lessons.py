"""What one training step teaches: a batch of masks, and conversations beside it."""

from dataclasses import replace

from numpy.random import Generator
from torch import Tensor

from tubemllm.core.torch_engine import TorchEngine
from tubemllm.datasets.tubemdata import TubeMData
from tubemllm.dialogue.evidence import evidence_scales
from tubemllm.dialogue.replies import instruction
from tubemllm.domain import MODALITIES
from tubemllm.errors import InputError
from tubemllm.models.nano.encoded_image import EncodedImage
from tubemllm.models.nano.mask_batches import MaskBatches
from tubemllm.models.nano.objective import mask_loss
from tubemllm.models.nano.settings import NanoSettings
from tubemllm.models.nano.start import add_scale
from tubemllm.models.nano.text_batches import Conversations, reply_tokens
from tubemllm.models.nano.tokenizer import Tokenizer
from tubemllm.topology.fragments import MASK_STYLES

PICTURE_LESSON_CYCLE = 6  # steps; one has unaided questions and one has thumbnails
PICTURE_LESSON_WEIGHT = 0.3


class Lessons:
    def __init__(
        self, data: TubeMData, settings: NanoSettings, engine: TorchEngine, tokenizer: Tokenizer
    ) -> None:
        """Reads the `train` split, and adds the tokens that it needs to the tokenizer."""
        self.settings, self.engine, self.tokenizer = settings, engine, tokenizer
        sources = data.sources("train")
        if not sources:
            raise InputError("the data has no image in the train split")
        if engine.config.bright_vessels:
            sources = [replace(source, image=255 - source.image) for source in sources]
        self.masks = MaskBatches(sources, settings, engine.config.field_width, engine.config.labels)
        for modality in MODALITIES:
            for drawing in (*engine.config.labels, "refined"):
                for style in (None, *MASK_STYLES, *self.masks.shares):
                    tokenizer.extend(instruction(modality, drawing, style))
        self.conversations = None
        if settings.conversations:
            sources = [source for source in sources if source.dataset in self.masks.shares]
            names = {source.name for source in sources}
            samples = [sample for sample in data.samples("train") if sample.source in names]
            if not samples:
                raise InputError("the config asks for conversations, and the data has no samples")
            tokenizer.extend(reply_tokens(samples))
            for levels in evidence_scales():
                add_scale(engine.network, tokenizer, levels)
            self.conversations = Conversations(samples, sources, engine, tokenizer)

    def losses(self, step: int, common: Generator, rng: Generator) -> dict[str, Tensor]:
        settings = self.settings
        size = int(common.choice(settings.crop_sizes))
        batch = self.masks.draw(size, common.random() < settings.refinement_share, rng)
        image = EncodedImage(self.engine, batch.images)
        losses = {"mask": mask_loss(self.engine, self.tokenizer, image, batch, settings, rng)}
        if talks := self.conversations:
            masks = batch.targets[:, 0] > 0.5
            losses["text"] = talks.aided_loss(image, masks, settings.conversations, rng)
            # Batch norm must describe the crops alone, not these other pictures.
            vision = self.engine.network.vision
            was_training = vision.training
            vision.eval()
            if step % PICTURE_LESSON_CYCLE == 0 and talks.unaided:
                losses["unaided"] = PICTURE_LESSON_WEIGHT * talks.unaided_loss(common, rng)
            elif step % PICTURE_LESSON_CYCLE == PICTURE_LESSON_CYCLE // 2:
                losses["modality"] = PICTURE_LESSON_WEIGHT * talks.modality_loss(rng)
            vision.train(was_training)
        return losses
