"""The text loop: the model's reading of a prompt, and its answers about a mask that it sees."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tubemllm.core.context import softmax
from tubemllm.dialogue import grading
from tubemllm.dialogue.actions import Action, parse
from tubemllm.dialogue.grading import Scale
from tubemllm.domain import VESSELS
from tubemllm.pipeline.steps import Pipeline

LEAST_FOLLOWED = 0.03  # the probability below which a reading is given up


class Reading(NamedTuple):
    """What a prompt may ask for."""

    probability: float
    actions: list[Action]


def readings(pipeline: Pipeline, prompt: str, masks: Sequence[np.ndarray]) -> Iterator[Reading]:
    """Yield each likely reply to a prompt. Nearly always there is one, found greedily."""
    tokenizer = pipeline.model.tokenizer
    *opening, end = tokenizer.reply([f"<{pipeline.modality}>"])
    asked = pipeline.model.read_prompt(
        prompt, lambda: pipeline.context_with(*map(pipeline.encode_mask, masks))
    )
    unfinished = [(1.0, list[int](), asked.read_ids(opening))]
    while unfinished:
        probability, said, context = unfinished.pop()
        continued = probability * softmax(context.logits()[: len(tokenizer)])
        for token in np.flatnonzero(continued >= LEAST_FOLLOWED).tolist():
            if token == end:
                yield Reading(float(continued[token]), parse(tokenizer.tokens(said)))
            elif len(said) < tokenizer.longest_reply:
                unfinished.append((continued[token], [*said, token], context.read_ids([token])))


class Look:
    """The model's answers about one mask of an image."""

    def __init__(self, pipeline: Pipeline, mask: np.ndarray, aided: bool) -> None:
        self._pipeline, self._measured = pipeline, None
        self._context = pipeline.context_with(pipeline.encode_mask(mask))
        if aided:
            own = pipeline.reference(pipeline.segment(VESSELS.name).mask)
            self._measured = grading.evidence(pipeline.reference(mask), own)

    def mean(self, scale: Scale) -> float:
        return float(self._probabilities(scale) @ scale.levels)

    def median(self, scale: Scale) -> int:
        below = np.cumsum([0, *self._probabilities(scale)])
        place = np.interp(0.5, below, np.arange(len(below)) - 0.5)
        return round(float(np.interp(place, range(len(scale.levels)), scale.levels)))

    def _probabilities(self, scale: Scale) -> np.ndarray:
        say = self._pipeline.model.tokenizer.reply
        told = grading.questions(self._pipeline.modality, self._measured, scale)
        asked = say(told)[:-1]
        context = self._context.read_ids(asked)
        answers = (say([*told, token])[len(asked) : -1] for token in scale.tokens)
        return softmax([context.likelihood(ids) for ids in answers])
