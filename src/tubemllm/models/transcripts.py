"""Conversations as ids, and the cross-entropy on the replies in them (equation 4)."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional

from tubemllm.core.context import padded
from tubemllm.core.engine import Engine
from tubemllm.core.model import Vocabulary
from tubemllm.core.sequence import PADDING
from tubemllm.datasets.tasks import Sample
from tubemllm.dialogue.answers import ASK_TO_COMPARE
from tubemllm.dialogue.replies import situation


class Transcript(NamedTuple):
    ids: list[int]
    targets: list[int]  # at each place the next id, or PADDING where the model is not speaking


def transcript(turns: Sequence[tuple[list[int], bool]]) -> Transcript:
    """Each turn is its ids, and whether the model says it."""
    ids, targets = [], []
    for turn, is_reply in turns:
        ids += turn
        targets += [*turn[1:], PADDING] if is_reply else [PADDING] * len(turn)
    return Transcript(ids, targets)


def conversation(sample: Sample, tokenizer: Vocabulary, whole: bool) -> Transcript:
    """Without `whole`, the model is told that it sees only a part of the image."""
    say = tokenizer.reply
    setting = situation(sample.modality, len(sample.masks), sample.aided, whole)
    turns = [(tokenizer.opening(setting, sample.prompt), False)]
    if sample.evidence:
        turns += [(say(ASK_TO_COMPARE), True), (say(sample.evidence), False)]
    return transcript([*turns, (say(sample.reply), True)])


def reply_loss(
    engine: Engine, hidden: Tensor, transcripts: Sequence[Transcript], reduction: str
) -> Tensor:
    """`hidden` is the transformer's output at the transcripts' ids."""
    targets = engine.array(padded([each.targets for each in transcripts]))
    is_said = targets != PADDING
    logits = engine.text_head(hidden[is_said]).float()
    return functional.cross_entropy(logits, targets[is_said], reduction=reduction)
