"""The text loop: the model replies, and the program draws and measures what the reply names."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tubemllm import topology
from tubemllm.errors import InputError
from tubemllm.inference.context import Context
from tubemllm.inference.segmentation import Segmentation
from tubemllm.inference.view import View
from tubemllm.language import replies
from tubemllm.language.evidence import compare, evidence_tokens
from tubemllm.language.replies import CHOICE, COMPARE, DECLINED, END, START, VERDICTS, Value

LONGEST_REPLY = 48
UNSURE = "I did not understand that. Please put it another way, in English."


@dataclass(frozen=True, eq=False)
class Reply:
    text: str
    value: Value  # bool, int, "A" or "B"; None if there is no such answer
    modality: str
    declined: bool = False
    segmentation: Segmentation | None = None  # what the model drew, if anything

    @property
    def mask(self) -> np.ndarray | None:
        return self.segmentation.mask if self.segmentation else None


class Dialogue:
    def __init__(self, view: View, prompt: str, masks: Sequence[np.ndarray], aided: bool) -> None:
        self.view, self.masks, self.tokenizer = view, masks, view.tokenizer
        situation = replies.situation(view.modality, len(masks), aided)
        if not all(token in self.tokenizer.ids for token in situation):
            raise InputError("this model was trained on masks only, so it cannot read prompts")
        self._opening = [*self.tokenizer.reply(situation), *self.tokenizer.prompt(prompt)]
        self._is_readable = _is_mostly_latin(prompt)
        self._mask_pieces = [view.mask_piece(mask) for mask in masks]
        self._drawn: Segmentation | None = None
        self._comparisons: list[dict[str, float]] = []

    @cached_property
    def first_turn(self) -> list[str]:
        return self._speak()

    def reply(self, reconnect: bool = True) -> Reply:
        tokens = self.first_turn
        if not (self._is_readable and self._can_be_carried_out(tokens)):
            return Reply(UNSURE, None, self.view.modality, declined=True)
        drawing = replies.drawing_asked_for(tokens)
        if drawing == "refined":
            self._drawn = self.view.refine(self.masks[0], reconnect)
        elif drawing:
            self._drawn = self.view.draw(drawing, reconnect)
        if COMPARE in tokens and self._drawn:
            own = topology.Reference(self._drawn.mask)
            self._comparisons = [compare(topology.Reference(mask), own) for mask in self.masks]
            tokens = self._speak()
            if not self._can_be_carried_out(tokens):
                return Reply(UNSURE, None, self.view.modality, declined=True)
        text, value = replies.read_out(tokens, self._measure)
        return Reply(text, value, self.view.modality, DECLINED in tokens, self._drawn)

    def _can_be_carried_out(self, tokens: list[str]) -> bool:
        """A reply that never ends, or names a mask that is not there, is no answer."""
        said = " ".join(tokens)
        for_two = ":B>" in said or CHOICE in said
        for_one = ":A>" in said or COMPARE in said or replies.draw_token("refined") in said
        has_drawing = self._drawn or replies.drawing_asked_for(tokens)
        return (
            0 < len(tokens) < LONGEST_REPLY
            and len(self.masks) >= (2 if for_two else for_one)
            and bool(has_drawing or not (":drawn>" in said or COMPARE in said))
        )

    def _measure(self, quantity: str, name: str) -> int:
        is_drawn = name == "drawn"
        mask = self._drawn.mask if is_drawn and self._drawn else self.masks["AB".index(name)]
        return topology.COUNTERS[quantity](mask)

    def _context(self, reply_so_far: Sequence[str], order: int = 1) -> Context:
        """Everything said up to now. An `order` of −1 swaps the two masks."""
        ids = list(self._opening)
        if self._comparisons:
            ids += self.tokenizer.reply(self.first_turn)
            ids += self.tokenizer.reply(evidence_tokens(self._comparisons[::order]))
        ids += [self.tokenizer.ids[token] for token in (START, *reply_so_far)]
        return self.view.context.read(*self._mask_pieces[::order], self.view.image.text([ids]))

    def _speak(self) -> list[str]:
        vocabulary = self.tokenizer.reply_tokens
        context, tokens = self._context([]), list[str]()
        while len(tokens) < LONGEST_REPLY:
            logits = context.logits()[: len(vocabulary)]
            if tokens[-1:] == [CHOICE]:
                token = self._verdict(logits, self._context(tokens, -1).logits())
            else:
                token = vocabulary[logits.argmax()]
            if token == END:
                break
            tokens.append(token)
            context = context.read(self.view.image.text([[self.tokenizer.ids[token]]]))
        return tokens

    def _verdict(self, logits: np.ndarray, swapped: np.ndarray) -> str:
        """Weigh both orders of the two masks, so that swapping them cannot change the choice."""
        first, second, neither = (self.tokenizer.ids[token] for token in VERDICTS)
        votes = logits[[first, second, neither]] + swapped[[second, first, neither]]
        return VERDICTS[2] if votes[0] == votes[1] else VERDICTS[votes.argmax()]


def _is_mostly_latin(prompt: str) -> bool:
    """Other scripts have no word pieces, so the model would be guessing. β is as in β0."""
    letters = [letter.isascii() or letter == "β" for letter in prompt if letter.isalpha()]
    return 2 * sum(letters) > len(letters)
