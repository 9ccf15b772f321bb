"""Batches of TubeMData's conversations, and the cross-entropy on their replies."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from tubemllm.core.context import Context, Piece
from tubemllm.core.sequence import Segment
from tubemllm.core.torch_engine import TorchEngine
from tubemllm.datasets.candidates import cut_window, random_window
from tubemllm.datasets.sources import Source
from tubemllm.datasets.tasks import Sample
from tubemllm.datasets.thumbnails import make_thumbnail
from tubemllm.dialogue.answers import ASK_TO_COMPARE
from tubemllm.dialogue.replies import WHICH_MODALITY, situation
from tubemllm.domain import MODALITIES
from tubemllm.imaging.normalise import normalise
from tubemllm.imaging.resize import resize, resize_mask
from tubemllm.models.nano.config import THUMBNAIL
from tubemllm.models.nano.encoded_image import EncodedImage
from tubemllm.models.nano.tokenizer import Tokenizer
from tubemllm.models.transcripts import Transcript, conversation, reply_loss, transcript

GLIMPSE = 192  # the side of the crop that an unaided question is trained on
PICTURES = 4  # in a batch of unaided questions or of thumbnails
GLANCE = (1, 2)  # the patches of each picture that an aided conversation gets
LENGTH_GROUPS = (0, 0.5, 0.85, 1)  # a batch runs in parts of like length, to save padding
TOKENS_THAT_MATTER = 3  # about this many in a reply are decisions, and the rest follow


def reply_tokens(samples: Sequence[Sample]) -> list[str]:
    """Every token that these conversations use, but for the evidence."""
    tokens = {token for sample in samples for token in sample.reply}
    for modality in MODALITIES:
        for count in range(3):
            for aided, whole in ((True, True), (False, True), (False, False)):
                tokens.update(situation(modality, count, aided, whole))
    return sorted(tokens | {WHICH_MODALITY, *ASK_TO_COMPARE, *"0123456789"})


class Conversations:
    def __init__(
        self,
        samples: list[Sample],
        sources: list[Source],
        engine: TorchEngine,
        tokenizer: Tokenizer,
    ) -> None:
        self.engine, self.tokenizer = engine, tokenizer
        self.sources = {source.name: source for source in sources}
        self.by_modality: dict[str, list[Source]] = defaultdict(list)
        for source in sources:
            self.by_modality[source.modality].append(source)
        self.aided = [sample for sample in samples if sample.aided]
        unaided = [sample for sample in samples if not sample.aided]
        by_mask_count = ([s for s in unaided if len(s.masks) == count] for count in range(3))
        self.unaided = [group for group in by_mask_count if group]

    def aided_loss(
        self, image: EncodedImage, masks: np.ndarray, count: int, rng: Generator
    ) -> Tensor:
        """These replies depend on words and measurements only, whatever the pictures show.

        So they borrow a few patches from the step's crops, which makes them many times cheaper.
        """
        samples = [self.aided[index] for index in rng.integers(len(self.aided), size=count)]
        transcripts = sorted((self._abridged(s, rng) for s in samples), key=lambda t: len(t.ids))
        with torch.no_grad():
            mask_piece, _ = image.encode_mask(masks)
        losses = []
        for start, stop in pairwise(sorted({round(count * edge) for edge in LENGTH_GROUPS})):
            pictures = [image.piece, *[mask_piece] * int(rng.integers(3))]
            pieces = [self._glance(piece, stop - start, rng) for piece in pictures]
            losses.append(self._loss(image, pieces, transcripts[start:stop]) * (stop - start))
        return torch.stack(losses).sum() / count

    def unaided_loss(self, common: Generator, rng: Generator) -> Tensor:
        """A question about a whole image is trained on a crop of it, with the whole's answer."""
        alike = self.unaided[common.integers(len(self.unaided))]
        samples = [alike[index] for index in rng.integers(len(alike), size=PICTURES)]
        images, masks = [], []
        for sample in samples:
            source, shape = self.sources[sample.source], (GLIMPSE, GLIMPSE)
            window = sample.window or random_window(source.image.shape, rng)
            field = cut_window(source.field_mask, window).view(np.uint8)
            pixels = resize(cut_window(source.image, window), shape)
            images.append(normalise(pixels, cv2.resize(field, shape), source.modality))
            parts = [cut_window(source.mask(name), window) for name in sample.masks]
            masks.append([resize_mask(part, shape) for part in parts])
        with torch.no_grad():
            image = EncodedImage(self.engine, np.stack(images))
        pieces = [image.encode_mask(np.stack(each))[0] for each in zip(*masks, strict=True)]
        transcripts = [self._transcript(sample) for sample in samples]
        return self._loss(image, [image.piece, *pieces], transcripts)

    def modality_loss(self, rng: Generator) -> Tensor:
        modalities = (list(self.by_modality) * PICTURES)[:PICTURES]
        groups = [self.by_modality[modality] for modality in modalities]
        thumbnails = [
            make_thumbnail(group[rng.integers(len(group))], THUMBNAIL, rng) for group in groups
        ]
        image = EncodedImage(self.engine, np.stack(thumbnails))
        question = self.tokenizer.reply([WHICH_MODALITY]), False
        answers = [(self.tokenizer.reply([f"<{modality}>"]), True) for modality in modalities]
        return self._loss(image, [image.piece], [transcript([question, a]) for a in answers])

    def _glance(self, piece: Piece, count: int, rng: Generator) -> Piece:
        length = len(piece.segment)
        places = rng.integers(1, length - 1, (count, GLANCE[0] * GLANCE[1] + 2))
        places[:, 0], places[:, -1] = 0, length - 1
        tokens = piece.tokens.detach()[rng.integers(len(piece.tokens), size=(count, 1)), places]
        return Piece(Segment.picture(piece.segment.kind, GLANCE, count), tokens)

    def _transcript(self, sample: Sample) -> Transcript:
        return conversation(sample, self.tokenizer, whole=not sample.window)

    def _abridged(self, sample: Sample, rng: Generator) -> Transcript:
        """Most replies are settled by their first words, so the rest is seldom worth reading."""
        ids, targets = self._transcript(sample)
        if sample.answer is None and not sample.intent.startswith(("count", "check", "choose")):
            end = len(ids) - (len(sample.reply) - 2 if rng.random() < 0.8 else 0)
            return Transcript(ids[:end], targets[:end])
        return Transcript(ids, targets)

    def _loss(
        self, image: EncodedImage, pieces: list[Piece], transcripts: list[Transcript]
    ) -> Tensor:
        text = image.text([each.ids for each in transcripts])
        hidden = Context.start(self.engine, len(transcripts)).read(*pieces, text).at(text)
        total = reply_loss(self.engine, hidden, transcripts, "sum")
        return total / (TOKENS_THAT_MATTER * len(transcripts))
