"""A conversation about one image: the model reads each prompt, and the program carries it out."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from tubemllm.dialogue import actions as do
from tubemllm.dialogue.actions import Action
from tubemllm.dialogue.answers import Answers, Value
from tubemllm.dialogue.naming import with_letters
from tubemllm.dialogue.numbers import numbers_in
from tubemllm.dialogue.planning import Planner
from tubemllm.dialogue.sentences import SentenceLoop
from tubemllm.dialogue.speaking import Reading, readings
from tubemllm.domain import STRUCTURES
from tubemllm.domain.warnings import warned
from tubemllm.errors import DeclinedError, InputError
from tubemllm.pipeline.segmentation import Segmentation

LONGEST_PROMPT = 2000  # characters
LEAST_SURE = 0.6  # the probability of a plan, below which the prompt is declined
UNSURE = "I did not understand that. Please put it another way, in English."


@dataclass(frozen=True, eq=False)
class Reply:
    """The answer to a prompt.

    Attributes
    ----------
    text : str
        The answer in words. It names what was drawn, counted or measured.
    value : bool, int, float, str, tuple, list, dict or None
        The answer as data. It is None if there is none, or if the prompt asked for several.
    modality : str
        "fundus" or "xray".
    declined : bool
        Whether the request was refused.
    segmentation : Segmentation or None
        The last thing that the model drew for this reply.
    warnings : list of str
        Codes of what to beware of.
    actions : tuple of Action
        What the prompt was taken to ask for. It is empty if the request was refused.
    values : tuple
        The value of each of those actions.
    """

    text: str
    value: Value
    modality: str
    declined: bool = False
    segmentation: Segmentation | None = None
    warnings: list[str] = field(default_factory=list)
    actions: tuple[Action, ...] = ()
    values: tuple[Value, ...] = ()

    @property
    def mask(self) -> np.ndarray | None:
        return self.segmentation.mask if self.segmentation else None


class Chat:
    """A conversation about one image and its masks. `TubeMLLM.chat` starts one."""

    def __init__(
        self,
        answers: Answers,
        structures: Sequence[str],
        warnings: Sequence[str],
        names: Sequence[str] = (),
    ) -> None:
        """`structures` says what each given mask is of. Every reply gets the `warnings`."""
        self._warnings, self._names = warnings, names
        self._answers, self._pipeline = answers, answers.pipeline
        self._planner = Planner(self._pipeline.modality, tuple(structures))

    def send(self, prompt: str) -> Reply:
        """Reply to a prompt, which may refer to earlier ones.

        Parameters
        ----------
        prompt : str
            In English, of up to 2,000 characters.

        Returns
        -------
        Reply
            A request that is not wholly understood, or cannot be met, has `declined` set.

        Raises
        ------
        InputError
            If the prompt is empty or too long.

        Examples
        --------
        >>> from skimage.data import retina
        >>> from tubemllm import TubeMLLM
        >>> chat = TubeMLLM.load().chat(retina())
        >>> chat.send("Show the veins.").text
        'These are the veins.'
        """
        modality = self._pipeline.modality
        try:
            plan = self.plan(prompt)
            wording = prompt if len(plan) == 1 else None
            answers = [self._answers.answer(action, wording) for action in plan]
        except DeclinedError as error:
            text = f"{error} {self._answers.abilities()}"
            return warned(Reply(text, None, modality, declined=True), self._warnings)
        drawn = next((each.segmentation for each in answers[::-1] if each.segmentation), None)
        values = tuple(each.value for each in answers)
        asked = [
            v for v, a in zip(values, plan, strict=True) if not isinstance(a, do.Draw | do.Refine)
        ]
        reply = Reply(
            " ".join(dict.fromkeys(each.text for each in answers)),
            asked[0] if len(asked) == 1 else None,
            modality,
            segmentation=drawn and warned(drawn, self._warnings),
            actions=plan,
            values=values,
        )
        measured = (code for each in answers for code in each.warnings)
        return warned(reply, [*self._warnings, *measured, *(drawn.warnings if drawn else ())])

    def recall(self, prompts: Iterable[str]) -> None:
        """Take earlier prompts into account, without answering them again."""
        for prompt in prompts:
            with suppress(DeclinedError):
                self.plan(prompt)

    def look_at(self, subject: str) -> None:
        """Make "this mask" and "it" mean A, B or a structure, as when a viewer shows that."""
        if subject not in (known := (*do.GIVEN[: len(self._answers.masks)], *STRUCTURES)):
            raise InputError(f"what is shown must be one of {', '.join(known)}, not {subject!r}")
        self._planner = replace(self._planner, subject=subject, shown=subject)

    def plan(self, prompt: str) -> tuple[Action, ...]:
        """Read a prompt and remember it. Raises `DeclinedError` unless the model is sure of it."""
        require_usable_prompt(prompt)
        prompt = with_letters(prompt, self._names, len(self._answers.masks))
        # Readings that differ in what they leave unsaid can come to the same plan.
        plans: dict[tuple[Action, ...], float] = defaultdict(float)
        refusals = []
        for probability, actions in self._readings(prompt):
            try:
                if actions and _has_its_numbers(actions, prompt):
                    plans[self._planner.plan(actions)] += probability
            except DeclinedError as error:
                refusals.append((probability, str(error), actions))
        plan = max(plans, key=plans.__getitem__, default=())
        if plans[plan] >= LEAST_SURE:
            self._planner = self._planner.after(plan)
            return plan
        probability, text, actions = max(refusals, key=lambda each: each[0], default=(0, "", []))
        if probability < 0.5:
            text, actions = UNSURE, []
        # A follow-up to a refusal must not repeat the request before that.
        self._planner = replace(self._planner, last=tuple(actions), is_lost=not actions)
        raise DeclinedError(text)

    def _readings(self, prompt: str) -> Iterable[Reading]:
        answers, tokenizer = self._answers, self._pipeline.model.tokenizer
        if not tokenizer.can_read(prompt):
            return []
        if tokenizer.speaks_actions:
            return readings(self._pipeline, prompt, answers.masks)
        loop = SentenceLoop(self._pipeline, prompt, answers.masks, answers.aided)
        return [Reading(1.0, loop.actions())]


def require_usable_prompt(prompt: str) -> None:
    if not isinstance(prompt, str):
        raise InputError(f"the prompt must be text, not {type(prompt).__name__}")
    if not prompt.strip():
        raise InputError("the prompt is empty")
    if len(prompt) > LONGEST_PROMPT:
        raise InputError(f"the prompt has {len(prompt)} characters; the limit is {LONGEST_PROMPT}")
    try:
        prompt.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"character {error.start + 1} of the prompt is not valid text: "
            "it is half of an emoji, or was typed in another encoding than UTF-8"
        ) from None


def _has_its_numbers(actions: Sequence[Action], prompt: str) -> bool:
    """Whether the model copied its numbers rightly. "Is it connected?" implies a 1, "any" a 0."""
    checks = [each for each in actions if isinstance(each, do.Check)]
    numbers = {number for each in checks for number in (each.number, each.upper)}
    return numbers <= {None, 0, 1, *numbers_in(prompt)}
