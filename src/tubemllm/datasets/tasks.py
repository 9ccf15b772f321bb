"""TubeMData's samples: a prompt about a source and its masks, the right reply, and its answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any

from numpy.random import Generator

from tubemllm.datasets.candidates import HARD_FAULTS, Facts, grades, is_better, quality
from tubemllm.dialogue import actions as do
from tubemllm.dialogue.actions import GIVEN, Action, spell
from tubemllm.dialogue.prompts import PromptWriter
from tubemllm.dialogue.quantities import BETTI_NUMBERS
from tubemllm.dialogue.sentences import DECLINED, actions_in
from tubemllm.domain import STRUCTURES, VESSELS

UNAIDED_SHARE = 0.4  # of the verdicts
TRIES = 300


@dataclass
class Sample:
    task: str
    split: str
    source: str
    modality: str
    prompt: str
    masks: list[str]  # the source's labels or candidates, as A and B
    reply: list[str]  # the tokens of the actions
    answer: bool | int | str | None = None  # by `topology`
    # For each mask, the answers to `grading.QUESTIONS` that are known, and any measurements that
    # the model is shown first.
    grades: list[dict[str, float]] = field(default_factory=list)
    evidence: list[dict[str, float]] = field(default_factory=list)

    @classmethod
    def from_format_1(cls, record: dict[str, Any]) -> "Sample":
        """Turn a sentence into actions. That of an unaided count names none, so it is emptied."""
        verb, _, detail = record["intent"].partition(".")
        actions, answer = (
            actions_in(record["reply"]),
            None if record["window"] else record["answer"],
        )
        known = []
        if verb == "decline":
            actions = [do.Decline(reason="unmeasured" if detail == "measure" else detail)]
        elif verb in ("judge", "choose"):
            actions = [(do.Judge if verb == "judge" else do.Choose)(verdict=detail)]
            if verb == "judge" and DECLINED not in record["reply"]:
                known = [{"good": float(answer == (detail == "good"))}]
        kept = (record[name] for name in ("task", "split", "source", "modality", "prompt", "masks"))
        return cls(*kept, reply=spell(actions), answer=answer, grades=known)  # type: ignore[misc]


class SampleWriter:
    """Writes samples for one split. A method gives None if the sources have no such sample."""

    def __init__(self, facts: list[Facts], long_share: float, rng: Generator) -> None:
        self.facts, self.rng = facts, Random(int(rng.integers(1 << 62)))
        self.prompts = PromptWriter(self.rng, long_share)
        self.labelled = [each for each in facts if VESSELS.name in each.structures]
        self.scored = [each for each in facts if each.scores]
        self.tasks: dict[str, tuple[float, Callable[[], Sample | None]]] = {
            "generation": (0.16, self._generation),
            "refinement": (0.05, self._refinement),
            "structure_judgement": (0.10, self._structure_judgement),
            "structure_counting": (0.08, self._structure_counting),
            "quality_judgement": (0.09, self._quality_judgement),
            "better_mask": (0.07, self._better_mask),
            "other_requests": (0.45, self._other_request),
        }

    def write(self, count: int) -> list[Sample]:
        samples = []
        for task, (share, write) in self.tasks.items():
            written = (write() for _ in range(round(share * count)))
            samples += [replace(sample, task=task) for sample in written if sample]
        return samples

    def _masks(self, facts: Facts, count: int) -> list[str]:
        names = [name for name in facts.counts if name == VESSELS.name or name not in STRUCTURES]
        return self.rng.choices(names, k=count) if names else []

    def _sample(self, facts: Facts, action: Action, masks: Sequence[str], **known: Any) -> Sample:
        text, actions, _ = self.prompts.write_for(action, facts.modality)
        about = facts.split, facts.source, facts.modality
        return Sample("", *about, text, [*masks], spell(actions), **known)

    def _generation(self) -> Sample | None:
        facts = self.rng.choice(self.facts)
        if not facts.structures:
            return None
        return self._sample(facts, do.Draw(structure=self.rng.choice(facts.structures)), [])

    def _refinement(self) -> Sample | None:
        if not self.scored:
            return None
        facts = self.rng.choice(self.scored)
        return self._sample(facts, do.Refine(), self._masks(facts, 1))

    def _counted(self) -> tuple[Facts, str, list[str], dict[str, int]]:
        """Pick a source, a subject, the masks that go with it, and the subject's counts."""
        rng = self.rng
        facts = rng.choice(self.scored if self.scored and rng.random() < 0.6 else self.labelled)
        if rng.random() < 0.4:
            subject = rng.choice([name for name in facts.counts if name in STRUCTURES])
            return facts, subject, [], facts.counts[subject]
        subject = rng.choice(("", "", do.MASK, do.MASK, *GIVEN))
        masks = self._masks(facts, 2 if subject in GIVEN else 1)
        return facts, subject, masks, facts.counts[masks[subject == GIVEN[1]]]

    def _structure_counting(self) -> Sample | None:
        if not self.labelled:
            return None
        (facts, subject, masks, counts), quantity = (
            self._counted(),
            self.rng.choice([*BETTI_NUMBERS]),
        )
        action, known = (
            do.Count(quantity=quantity, subject=subject),
            [facts.counts[m] for m in masks],
        )
        return self._sample(facts, action, masks, answer=counts[quantity], grades=known)

    def _structure_judgement(self) -> Sample | None:
        wanted = self.rng.random() < 0.5
        for _ in range(TRIES if self.labelled else 0):
            (facts, subject, masks, counts), check = self._counted(), self.prompts.check()
            least, most = check.bounds
            if check.quantity in counts and (least <= counts[check.quantity] <= most) == wanted:
                return self._sample(facts, replace(check, subject=subject), masks, answer=wanted)
        return None

    def _quality_judgement(self) -> Sample | None:
        wanted, is_hard = self.rng.choice(("good", "poor")), self.rng.random() < 0.5
        for _ in range(TRIES if self.scored else 0):
            facts = self.rng.choice(self.scored)
            names = [name for name, scores in facts.scores.items() if quality(scores) == wanted]
            if wanted == "poor":
                names = [name for name in names if name.startswith(HARD_FAULTS) == is_hard]
            if names:
                action = do.Judge(verdict=self.rng.choice(("good", "good", "poor")))
                return self._graded(
                    facts, action, [self.rng.choice(names)], wanted == action.verdict
                )
        return None

    def _better_mask(self) -> Sample | None:
        for _ in range(TRIES if self.scored else 0):
            facts = self.rng.choice(self.scored)
            better, worse = masks = self.rng.choices(list(facts.scores), k=2)
            if is_better(facts.scores[better], facts.scores[worse]):
                self.rng.shuffle(masks)
                action = do.Choose(verdict=self.rng.choice(("better", "better", "worse")))
                answer = GIVEN[masks.index(better if action.verdict == "better" else worse)]
                return self._graded(facts, action, masks, answer)
        return None

    def _graded(self, facts: Facts, action: Action, masks: list[str], answer: bool | str) -> Sample:
        is_aided = self.rng.random() > UNAIDED_SHARE
        evidence = [facts.evidence[name] for name in masks] if is_aided else []
        known = [grades(facts.scores[name]) for name in masks]
        return self._sample(facts, action, masks, answer=answer, grades=known, evidence=evidence)

    def _other_request(self) -> Sample | None:
        """Any request at all: a biomarker, a follow-up, two in one, or one to decline."""
        facts = self.rng.choice(self.facts)
        for _ in range(TRIES):
            text, actions, modality = self.prompts.write()
            if modality == facts.modality:
                masks = self._masks(facts, self.rng.choice((0, 0, 1, 2)))
                return Sample("", facts.split, facts.source, modality, text, masks, spell(actions))
        return None
