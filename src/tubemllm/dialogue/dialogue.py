"""The text loop: the model replies, and the program draws and measures what the reply names."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tubemllm import topology
from tubemllm.core.context import Context
from tubemllm.core.model import Vocabulary
from tubemllm.dialogue import replies
from tubemllm.dialogue.evidence import compare, evidence_tokens
from tubemllm.dialogue.replies import CHOICE, COMPARE, DECLINED, VERDICTS, Value
from tubemllm.pipeline.segmentation import Segmentation
from tubemllm.pipeline.steps import Pipeline

UNSURE = "I did not understand that. Please put it another way, in English."


@dataclass(frozen=True, eq=False)
class Reply:
    text: str
    value: Value  # bool, int, "A" or "B"; None if there is no such answer
    modality: str
    declined: bool = False
    segmentation: Segmentation | None = None  # what the model drew, if anything
    warnings: list[str] = field(default_factory=list)  # codes of `domain.warnings`

    @property
    def mask(self) -> np.ndarray | None:
        return self.segmentation.mask if self.segmentation else None


class Dialogue:
    def __init__(
        self,
        pipeline: Pipeline,
        tokenizer: Vocabulary,
        prompt: str,
        masks: Sequence[np.ndarray],
        aided: bool,
    ) -> None:
        self.pipeline, self.tokenizer, self.prompt, self.masks = pipeline, tokenizer, prompt, masks
        self._opening = tokenizer.opening(
            replies.situation(pipeline.modality, len(masks), aided), prompt
        )
        self._given = [pipeline.encode_mask(mask) for mask in masks]
        self._first_turn: list[str] = []
        self._drawn: Segmentation | None = None
        self._comparisons: list[dict[str, float]] = []

    def reply(self, reconnect: bool = True) -> Reply:
        tokens = self._first_turn = self._speak() if self.tokenizer.can_read(self.prompt) else []
        if not self._can_be_carried_out(tokens):
            return Reply(UNSURE, None, self.pipeline.modality, declined=True)
        drawing = replies.drawing_asked_for(tokens)
        instruction = self.prompt if replies.is_only_a_drawing(tokens) else None
        if drawing == "refined":
            self._drawn = self.pipeline.refine(self._given[0], reconnect, instruction)
        elif drawing:
            self._drawn = self.pipeline.segment(drawing, reconnect, instruction)
        if self._drawn and self.pipeline.withholds_masks():
            text = f"This picture is ungradable: {self._drawn.reason}."
            text += " Your mask is unchanged." * (drawing == "refined")
            return Reply(text, None, self.pipeline.modality, False, self._drawn)
        if COMPARE in tokens and self._drawn:
            own, *given = map(self.pipeline.reference, [self._drawn.mask, *self.masks])
            self._comparisons = [compare(reference, own) for reference in given]
            tokens = self._speak()
            if not self._can_be_carried_out(tokens):
                return Reply(UNSURE, None, self.pipeline.modality, declined=True)
        text, value = replies.read_out(tokens, self._measure)
        return Reply(text, value, self.pipeline.modality, DECLINED in tokens, self._drawn)

    def _can_be_carried_out(self, tokens: list[str]) -> bool:
        """A reply that is empty, or names a mask that is not there, is no answer."""
        said = " ".join(tokens)
        for_two = ":B>" in said or CHOICE in said
        for_one = ":A>" in said or COMPARE in said or replies.draw_token("refined") in said
        has_drawing = self._drawn or replies.drawing_asked_for(tokens)
        return (
            bool(tokens)
            and len(self.masks) >= (2 if for_two else for_one)
            and bool(has_drawing or not (":drawn>" in said or COMPARE in said))
        )

    def _measure(self, quantity: str, name: str) -> int:
        is_drawn = name == "drawn"
        mask = self._drawn.mask if is_drawn and self._drawn else self.masks["AB".index(name)]
        return topology.COUNTERS[quantity](mask)

    def _context(self, said: Sequence[int], order: int = 1) -> Context:
        """Everything up to now, and then `said`. An `order` of −1 swaps the two masks."""
        ids = list(self._opening)
        if self._comparisons:
            ids += self.tokenizer.reply(self._first_turn)
            ids += self.tokenizer.reply(evidence_tokens(self._comparisons[::order]))
        return self.pipeline.context_with(*self._given[::order]).read_ids([*ids, *said])

    def _speak(self) -> list[str]:
        """Greedy decoding. A reply that never ends counts as empty."""
        start, end = self.tokenizer.reply([])
        context, said = self._context([start]), list[int]()
        while len(said) < self.tokenizer.longest_reply:
            tokens = self.tokenizer.tokens(said)
            if tokens[-1:] == [CHOICE]:
                ids = self._verdict([start, *said])
            else:
                ids = [int(context.logits()[: len(self.tokenizer)].argmax())]
            if ids == [end]:
                return tokens
            said += ids
            context = context.read_ids(ids)
        return []

    def _verdict(self, said: list[int]) -> list[int]:
        """Weigh both orders of the two masks, so that swapping them cannot change the choice."""
        context, swapped = self._context(said), self._context(said, -1)
        before = len(self.tokenizer.reply([CHOICE])) - 1
        first, second, neither = verdicts = [
            self.tokenizer.reply([CHOICE, verdict])[before:-1] for verdict in VERDICTS
        ]
        votes = [
            context.likelihood(ids) + swapped.likelihood(mirrored)
            for ids, mirrored in zip(verdicts, (second, first, neither), strict=True)
        ]
        return neither if votes[0] == votes[1] else verdicts[int(np.argmax(votes))]
