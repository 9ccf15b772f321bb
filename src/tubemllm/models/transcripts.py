"""Conversations as ids, and the cross-entropy on the replies in them (equation 4)."""

from collections.abc import Sequence
from typing import NamedTuple

from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from tubemllm.core.context import padded
from tubemllm.core.engine import Engine
from tubemllm.core.model import Vocabulary
from tubemllm.core.sequence import PADDING
from tubemllm.datasets.tasks import Sample
from tubemllm.dialogue import grading


class Transcript(NamedTuple):
    ids: list[int]
    targets: list[int]  # at each place the next id, or PADDING where the model is not speaking


def transcript(turns: Sequence[tuple[list[int], bool]]) -> Transcript:
    """Join turns, each of which is its ids and whether the model says it."""
    ids, targets = [], []
    for turn, is_reply in turns:
        ids += turn
        targets += [*turn[1:], PADDING] if is_reply else [PADDING] * len(turn)
    return Transcript(ids, targets)


def reading_of(sample: Sample, tokenizer: Vocabulary) -> Transcript:
    """Return a sample's prompt, and the actions that reply to it."""
    told = [f"<{sample.modality}>"]
    ids = tokenizer.reply([*told, *sample.reply])
    return _completion(tokenizer.prompt(sample.prompt), ids, len(tokenizer.reply(told)) - 1)


def grading_of(sample: Sample, index: int, tokenizer: Vocabulary, rng: Generator) -> Transcript:
    """Return one question about one of a sample's masks, and its answer."""
    known = sample.grades[index]
    scales = [scale for scale in grading.QUESTIONS if scale.name in known]
    scale = scales[rng.integers(len(scales))]
    evidence = sample.evidence[index] if sample.evidence else None
    told = grading.questions(sample.modality, evidence, scale)
    ids = tokenizer.reply([*told, scale.token(known[scale.name])])
    return _completion([], ids[:-1], len(tokenizer.reply(told)) - 1)


def _completion(before: list[int], turn: list[int], given: int) -> Transcript:
    """Return a turn of which the model says all but the first `given` ids."""
    return transcript([(before + turn[: given - 1], False), (turn[given - 1 :], True)])


def reply_loss(
    engine: Engine, hidden: Tensor, transcripts: Sequence[Transcript], reduction: str
) -> Tensor:
    """Return the cross-entropy. `hidden` is the transformer's output at the transcripts' ids."""
    targets = engine.array(padded([each.targets for each in transcripts]))
    is_said = targets != PADDING
    logits = engine.text_head(hidden[is_said]).float()
    return functional.cross_entropy(logits, targets[is_said], reduction=reduction)
