"""The replies of a model that words its own: a model folder of format 1, or untuned BAGEL.

Such a reply is a list of words and tokens. `<draw:veins>` asks for a mask, `<loops:A>` names a
count that the program fills in, and `<=…>` states the answer's value. It is turned into actions.
"""

import re
from collections.abc import Sequence

import numpy as np

from tubemllm.core.context import Context
from tubemllm.dialogue import actions as do
from tubemllm.dialogue.actions import Action
from tubemllm.domain import MODALITIES, VESSELS
from tubemllm.errors import DeclinedError
from tubemllm.pipeline.steps import Pipeline
from tubemllm.topology import COUNTERS, Reference, betti0_matching, count_loops

COMPARE = "<compare>"  # asks to be shown how the given masks compare with the model's own
CHOICE = "<choice>"  # the next token is a verdict on two masks
VERDICTS = ("<A is better>", "<B is better>", "<neither is better>")
DECLINED = "<declined>"
ESTIMATE = "<estimate>"  # the digits that follow are an unaided count
VALUES: dict[str, bool | str] = {"<=true>": True, "<=false>": False, "<=A>": "A", "<=B>": "B"}
_COUNT = re.compile(r"<(components|loops):(A|B|drawn)>")
_UNITS = {"components": "connected component", "loops": "loop"}

# The sizes that each piece of evidence is rounded to: for one mask, and for A's lead over B.
_COUNTS = (0, 1, 2, 3, 4, 6, 8, 10, 12, 15, 18, 22, 27, 35, 50, 80)
_SHARES = range(0, 101, 4), (0, 1, 2, 4, 6, 8, 11, 14, 18, 24, 32, 45)
_LEVELS = dict.fromkeys(("paths kept", "paths confirmed", "cldice"), _SHARES) | dict.fromkeys(
    ("unmatched", "extra loops"), (_COUNTS, _COUNTS)
)


def actions_in(reply: Sequence[str]) -> list[Action]:
    """Return the drawing, count or check that a reply calls for, if that is all that it does."""
    said = " ".join(reply)
    drawn, counts = re.search(r"<draw:(\w+)>", said), _COUNT.findall(said)
    if DECLINED in reply or COMPARE in reply or VALUES.keys() & {*reply}:
        return []
    if not counts and not drawn:
        return [do.Modality()] if any(each.noun in said for each in MODALITIES.values()) else []
    if not counts and drawn:
        return [do.Refine(subject="A") if drawn[1] == "refined" else do.Draw(structure=drawn[1])]
    quantity, subject = counts[0]
    if subject == "drawn":
        subject = drawn[1] if drawn else VESSELS.name
    subject = do.EACH_MASK if len(counts) == 2 else subject
    relation = next((name for name in do.RELATIONS if f"<{name}>" in reply), None)
    if relation and (digits := _digits(reply)):
        return [do.Check(quantity=quantity, relation=relation, number=int(digits), subject=subject)]
    return [do.Count(quantity=quantity, subject=subject)]


class SentenceLoop:
    """Greedy decoding of one reply, with a second turn if the model asks for evidence."""

    def __init__(
        self, pipeline: Pipeline, prompt: str, masks: Sequence[np.ndarray], aided: bool
    ) -> None:
        self.pipeline, self.tokenizer, self.masks = pipeline, pipeline.model.tokenizer, masks
        mode = "<aided>" if aided else "<unaided>"
        situation = [f"<{pipeline.modality}>", f"<masks:{len(masks)}>", mode]
        self._opening = self.tokenizer.opening(situation, prompt)
        self._first_turn: list[str] = []
        self._evidence: list[dict[str, float]] = []

    def actions(self) -> list[Action]:
        """Return what the reply comes to, or nothing if it cannot be carried out."""
        reply = self._first_turn = self._speak()
        if COMPARE in reply and self.masks:
            if self.pipeline.withholds_masks():
                return [do.Draw(structure=VESSELS.name)]  # which says why there is no mask
            own = self.pipeline.reference(self.pipeline.segment(VESSELS.name).mask)
            self._evidence = [_compare(self.pipeline.reference(mask), own) for mask in self.masks]
            reply = self._speak()
        if actions := actions_in(reply):
            return actions
        said = " ".join(reply)
        if not reply or COMPARE in reply or ":drawn>" in said:
            return []
        if len(self.masks) < (2 if ":B>" in said or CHOICE in said else ":A>" in said):
            return []
        if DECLINED in reply:
            raise DeclinedError(self._text(reply))
        value: bool | int | str | None = next(
            (VALUES[token] for token in reply if token in VALUES), None
        )
        if ESTIMATE in reply and (digits := _digits(reply)):
            value = int(digits)
        return [do.Say(text=self._text(reply), value=None if VERDICTS[2] in reply else value)]

    def _text(self, reply: Sequence[str]) -> str:
        words = []
        for token in reply:
            if named := _COUNT.fullmatch(token):
                count = COUNTERS[named[1]](self.masks[do.GIVEN.index(named[2])])
                words.append(f"{count} {_UNITS[named[1]]}{'' if count == 1 else 's'}")
            elif not token.startswith("<"):
                words.append(token)
        return re.sub(r" (?=[.,:;])|(?<=\d) (?=\d)", "", " ".join(words))

    def _context(self, said: Sequence[int], order: int = 1) -> Context:
        """Read everything up to now, and then `said`. An `order` of −1 swaps the two masks."""
        ids = list(self._opening)
        if self._evidence:
            ids += self.tokenizer.reply(self._first_turn)
            ids += self.tokenizer.reply(_evidence_tokens(self._evidence[::order]))
        given = [self.pipeline.encode_mask(mask) for mask in self.masks[::order]]
        return self.pipeline.context_with(*given).read_ids([*ids, *said])

    def _speak(self) -> list[str]:
        """Decode a turn. One that never ends counts as empty."""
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


def _digits(reply: Sequence[str]) -> str:
    return "".join(token for token in reply if token.isdecimal())


def _compare(given: Reference, own: Reference) -> dict[str, float]:
    return {
        "paths kept": own.correct_paths(given),
        "paths confirmed": given.correct_paths(own),
        "cldice": own.cldice(given),
        "unmatched": betti0_matching(given.mask, own.mask),
        "extra loops": count_loops(given.mask) - count_loops(own.mask),
    }


def _evidence_tokens(comparisons: Sequence[dict[str, float]]) -> list[str]:
    """Spell one mask's measurements, or the differences between two masks'."""
    tokens, is_pair = [], len(comparisons) == 2
    for name, levels in _LEVELS.items():
        value = comparisons[0][name] - (comparisons[1][name] if is_pair else 0)
        # Rounding the size alone makes a swap of the two masks change only the sign.
        sizes = np.array(levels[is_pair])
        level = int(np.sign(value) * sizes[np.abs(sizes - abs(value)).argmin()])
        tokens.append(f"<{name}{' lead' if is_pair else ''}:{level}>")
    return tokens
