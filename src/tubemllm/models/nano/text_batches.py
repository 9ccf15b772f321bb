"""What `nano` learns its replies from: prompts alone, and whole pictures with masks to grade.

Both are made afresh for each step, in NumPy, so that worker processes can make them.
"""

from collections import defaultdict
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from tubemllm import topology
from tubemllm.core.sequence import PADDING
from tubemllm.datasets import appearance, candidates, damage
from tubemllm.datasets.sources import Source
from tubemllm.dialogue import grading
from tubemllm.dialogue.actions import action_tokens, spell
from tubemllm.dialogue.grammar import unused_words
from tubemllm.dialogue.prompts import PromptWriter
from tubemllm.domain import MODALITIES, VESSELS
from tubemllm.errors import InputError
from tubemllm.imaging.normalise import normalise
from tubemllm.imaging.resize import draw_paths, resize
from tubemllm.models.nano.config import ModelConfig
from tubemllm.models.nano.encoded_image import fragment_channel
from tubemllm.models.nano.tokenizer import Tokenizer

ROW = 256  # tokens; conversations are packed into rows of this length
MASKS_PER_PICTURE = 4
AIDED_SHARE = 0.45
MOST_LABEL_COMPONENTS = 20  # a label with more is too broken to be the measure of good topology
# How far a right answer's probability spreads to the neighbouring levels, in levels.
SPREADS = {grading.GOOD: 0.1, grading.PATHS: 1.0, grading.COMPONENTS: 0.5, grading.LOOPS: 0.5}


def conversation_tokens() -> list[str]:
    """Return the reply tokens that these batches need, but for the levels of the evidence."""
    asked = [token for name in MODALITIES for token in grading.questions(name, None)]
    return [*action_tokens(), *asked, grading.AIDED, *grading.GOOD.tokens]


class PackedPrompts(NamedTuple):
    """Conversations end to end, as [row, token]. Each is a prompt and the reply to it."""

    pieces: np.ndarray  # 0 in a reply
    ids: np.ndarray  # PADDING in a prompt
    positions: np.ndarray  # from the conversation's start
    owners: np.ndarray  # the conversation's number, from 1
    places: np.ndarray  # the flat indices of the tokens that the model replies to
    targets: np.ndarray  # and what it is to say at each
    conversations: int


class PromptBatches:
    def __init__(self, tokenizer: Tokenizer, long_share: float) -> None:
        self.tokenizer, self.long_share = tokenizer, long_share
        self.words = unused_words(tokenizer.words())

    def draw(self, count: int, rng: Generator) -> PackedPrompts:
        writer = PromptWriter(Random(int(rng.integers(1 << 62))), self.long_share, self.words)
        written = (writer.write() for _ in range(count))
        say = self.tokenizer
        return pack([(say.pieces(t), say.reply([f"<{m}>", *spell(a)])) for t, a, m in written])


def pack(conversations: Sequence[tuple[list[int], list[int]]]) -> PackedPrompts:
    """Pack each prompt's pieces and its reply's ids. The reply's first two ids are given."""
    fitting = [each for each in conversations if sum(map(len, each)) <= ROW]
    pieces, ids, positions, owners, targets = np.zeros((5, len(fitting), ROW), np.int64)
    targets[:], filled = PADDING, np.zeros(len(fitting), int)
    for owner, (prompt, reply) in enumerate(sorted(fitting, key=lambda c: -len(c[0])), 1):
        length = len(prompt) + len(reply) - 1
        row = int(np.argmax(filled + length <= ROW))
        start, middle, end = filled[row] + np.array([0, len(prompt), length])
        pieces[row, start:middle], ids[row, start:middle] = prompt, PADDING
        ids[row, middle:end], targets[row, middle + 1 : end] = reply[:-1], reply[2:]
        positions[row, start:end], owners[row, start:end] = range(length), owner
        filled[row] = end
    rows, places = np.count_nonzero(filled), np.flatnonzero(targets != PADDING)
    pieces, ids, positions, owners = np.stack([pieces, ids, positions, owners])[:, :rows].copy()
    said = targets.ravel()[places]
    return PackedPrompts(pieces, ids, positions, owners, places, said, len(fitting))


class GradedMasks(NamedTuple):
    """Pictures of one modality, each followed in `masks` by `MASKS_PER_PICTURE` of its own."""

    images: np.ndarray
    masks: np.ndarray
    fragments: np.ndarray  # as `fragment_channel` gives them
    ids: np.ndarray  # [mask, token]: the measurements, if any, and the questions
    places: np.ndarray  # [mask, question]: where each question stands
    targets: np.ndarray  # [mask, question, reply slot]: probabilities; all 0 if it has no answer


class GradingBatches:
    """Experts' masks in several styles, and those masks with faults, scored as they are made."""

    def __init__(
        self, sources: Sequence[Source], tokenizer: Tokenizer, config: ModelConfig
    ) -> None:
        self.tokenizer, self.config = tokenizer, config
        self.sources: dict[str, list[Source]] = defaultdict(list)
        for source in sources:
            is_manual = (
                VESSELS.name in source.coverage.keys() - source.model_labelled - source.known.keys()
            )
            if (
                is_manual
                and topology.count_components(source.label(VESSELS.name)) <= MOST_LABEL_COMPONENTS
            ):
                self.sources[source.modality].append(source)
        if not self.sources:
            raise InputError("the config asks for graded masks, and no train image has a whole one")

    def draw(self, count: int, common: Generator, rng: Generator) -> GradedMasks:
        """Make about `count` masks. `common` picks the modality, and so the size."""
        modality = str(common.choice(list(self.sources)))

        def other() -> np.ndarray:
            return self._label(self._source(modality, rng))

        images, masks, told, targets = [], [], [], []
        for _ in range(max(1, count // MASKS_PER_PICTURE)):
            image, label, stored = self._picture(modality, rng)
            images.append(image)
            styled = damage.restyle(label, rng)
            reference, stored = topology.Reference(styled), stored if styled is label else []
            for _ in range(MASKS_PER_PICTURE):
                masks.append(mask := candidates.random_candidate(styled, other, stored, rng))
                scores = reference.score(reference if mask is styled else mask)
                counts, known, evidence = candidates.count(mask), candidates.grades(scores), None
                if rng.random() < AIDED_SHARE:
                    evidence = candidates.simulated_evidence(scores, counts, rng)
                told.append(self.tokenizer.reply(grading.questions(modality, evidence))[:-1])
                targets.append(self._targets(known if evidence else known | counts))
        asked = len(grading.QUESTIONS)
        ids = np.zeros((len(told), 3 + len(grading.EVIDENCE) + asked), np.int64)
        for row, text in zip(ids, told, strict=True):
            row[: len(text)] = text
        places = np.array([range(len(text) - asked, len(text)) for text in told])
        stacked = np.stack([self._pad(mask, modality) for mask in masks])
        pictures = np.stack(images).astype(np.float16)
        return GradedMasks(
            pictures, stacked, fragment_channel(stacked), ids, places, np.stack(targets)
        )

    def _source(self, modality: str, rng: Generator) -> Source:
        return self.sources[modality][rng.integers(len(self.sources[modality]))]

    def _shape(self, source: Source) -> tuple[int, ...]:
        scale = self.config.field_width[source.modality] / max(source.field_mask.shape)
        return tuple(round(scale * side) for side in source.field_mask.shape)

    def _label(self, source: Source) -> np.ndarray:
        shape = self._shape(source)
        line = draw_paths(source.centrelines[VESSELS.name], shape)
        return (resize(source.coverage[VESSELS.name], shape) > 127) | line

    def _picture(
        self, modality: str, rng: Generator
    ) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """Return a turned picture as the network sees it, its label, and any one stored mask."""
        source = self._source(modality, rng)
        shape, turns, step = self._shape(source), int(rng.integers(4)), rng.choice((1, -1))

        def placed(picture: np.ndarray) -> np.ndarray:
            if picture.dtype == bool and picture.shape != shape:
                picture = resize(picture * np.uint8(255), shape) > 100
            return np.ascontiguousarray(np.rot90(picture, turns)[:, ::step])

        pixels = resize(source.image, shape)
        if rng.random() < 0.5:
            pixels = appearance.to_bytes(appearance.vary_colour(pixels / np.float32(255), rng, 0.1))
        pixels, field = (self._pad(placed(each), modality) for each in (pixels, source.field_mask))
        stored = [mask for name, mask in source.candidates.items() if name.startswith("network")]
        picked = [placed(stored[rng.integers(len(stored))])] if stored else []
        return normalise(pixels, field, modality), placed(self._label(source)), picked

    def _pad(self, picture: np.ndarray, modality: str) -> np.ndarray:
        side = self.config.field_width[modality]
        margins = [(0, side + -side % self.config.patch - length) for length in picture.shape[:2]]
        return np.pad(picture, margins + [(0, 0)] * (picture.ndim - 2))

    def _targets(self, known: dict[str, float]) -> np.ndarray:
        targets = np.zeros((len(grading.QUESTIONS), self.config.reply_slots), np.float32)
        for row, scale in zip(targets, grading.QUESTIONS, strict=True):
            if scale.name in known:
                away = (np.arange(len(scale.levels)) - scale.place(known[scale.name])) / SPREADS[
                    scale
                ]
                weights = np.exp(-(away**2) / 2)
                row[[self.tokenizer.ids[token] for token in scale.tokens]] = weights / weights.sum()
        return targets
