"""What each training step of `nano` learns from. Worker processes can make it ahead of time."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from torch.utils.data import Dataset

from tubemllm.datasets.sources import Source
from tubemllm.datasets.thumbnails import make_thumbnail
from tubemllm.errors import InputError
from tubemllm.models.nano.config import ModelConfig
from tubemllm.models.nano.mask_batches import MaskBatch, MaskBatches
from tubemllm.models.nano.settings import NanoSettings
from tubemllm.models.nano.text_batches import (
    GradedMasks,
    GradingBatches,
    PackedPrompts,
    PromptBatches,
)
from tubemllm.models.nano.tokenizer import Tokenizer
from tubemllm.training import processes
from tubemllm.training.loop import step_generators

THUMBNAIL_CYCLE = 5  # steps


class Thumbnails(NamedTuple):
    images: np.ndarray
    modalities: list[str]


class Batch(NamedTuple):
    masks: MaskBatch | None = None
    thumbnails: Thumbnails | None = None
    prompts: PackedPrompts | None = None
    graded: GradedMasks | None = None


class Batches(Dataset[Batch]):
    """Indexed by the step. A batch depends on the seed, the step and the rank alone."""

    def __init__(
        self,
        sources: list[Source],
        settings: NanoSettings,
        config: ModelConfig,
        tokenizer: Tokenizer,
    ) -> None:
        if not sources:
            raise InputError("the data has no image in the train split")
        if config.bright_vessels:
            sources = [replace(source, image=255 - source.image) for source in sources]
        self.settings, self.config, self.rank = settings, config, processes.rank()
        self.masks = MaskBatches(sources, settings, config.field_width, config.labels, config.maps)
        self.by_modality: dict[str, list[Source]] = defaultdict(list)
        for dataset in self.masks.shares:
            for source in self.masks.datasets[dataset]:
                self.by_modality[source.modality].append(source)
        self.prompts = (
            PromptBatches(tokenizer, settings.long_prompt_share) if settings.conversations else None
        )
        taught = [source for group in self.by_modality.values() for source in group]
        self.graded = GradingBatches(taught, tokenizer, config) if settings.graded_masks else None

    def __getitem__(self, step: int) -> Batch:
        cv2.setNumThreads(1)
        settings = self.settings
        common, rng = step_generators(settings.seed, step, self.rank)
        if settings.prompts_only:
            return Batch(prompts=self._prompts(rng))
        size = int(common.choice(settings.crop_sizes))
        size += -size % self.config.patch
        masks = self.masks.draw(size, common.random() < settings.refinement_share, rng)
        has_thumbnails = settings.thumbnails and step % THUMBNAIL_CYCLE == 0
        thumbnails = self._thumbnails(rng) if has_thumbnails else None
        # The two kinds of text take turns, which leaves more of a run's time to the masks.
        if self.graded and step % 2:
            return Batch(
                masks, thumbnails, graded=self.graded.draw(settings.graded_masks, common, rng)
            )
        return Batch(masks, thumbnails, self._prompts(rng))

    def _prompts(self, rng: Generator) -> PackedPrompts | None:
        return self.prompts.draw(self.settings.conversations, rng) if self.prompts else None

    def _thumbnails(self, rng: Generator) -> Thumbnails:
        count = self.settings.thumbnails
        modalities = (list(self.by_modality) * count)[:count]
        groups = [self.by_modality[modality] for modality in modalities]
        sources = [group[rng.integers(len(group))] for group in groups]
        images = [make_thumbnail(source, self.config.thumbnail, rng) for source in sources]
        return Thumbnails(np.stack(images), modalities)
