"""TubeMData's samples: a prompt about a source and its masks, and the right reply."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from numpy.random import Generator

from tubemllm.datasets.candidates import HARD_FAULTS, Facts, Window, is_better, quality
from tubemllm.dialogue import answers
from tubemllm.dialogue.evidence import evidence_tokens
from tubemllm.dialogue.prompts import INTENTS, QUANTITIES, SUBJECTS, Request, write_prompt
from tubemllm.dialogue.replies import RELATIONS, Value

UNAIDED_SHARE = 0.2
TRIES = 30
# The checks that people put without a number: "is it connected?", "any loops?"
USUAL_CHECKS = (
    *[("loops", "more", 0), ("components", "more", 1), ("components", "exactly", 1)] * 3,
    *[("loops", "exactly", 0)] * 2,
    ("loops", "more", 1),
    ("components", "more", 0),
    ("components", "exactly", 0),
)

Item = TypeVar("Item")


@dataclass
class Sample:
    task: str
    split: str
    source: str
    modality: str
    prompt: str
    intent: str
    masks: list[str]  # the source's labels or candidates, as A and B
    reply: list[str]
    answer: Value = None  # by `topology`, on the masks as the window shows them
    aided: bool = True
    window: Window | None = None
    # If there is evidence, the model first asks to compare, then reads this, then replies.
    evidence: list[str] = field(default_factory=list)


class SampleWriter:
    """Writes samples for one split. A method gives None if the sources have no such sample."""

    def __init__(self, facts: list[Facts], long_share: float, rng: Generator) -> None:
        self.facts, self.long_share, self.rng = facts, long_share, rng
        self.labelled = [each for each in facts if "vessels" in each.structures]
        self.scored = [each for each in facts if each.scores]
        self.tasks: dict[str, tuple[float, Callable[[], Sample | None]]] = {
            "generation": (0.20, self._generation),
            "refinement": (0.06, self._refinement),
            "structure_judgement": (0.20, self._structure_judgement),
            "structure_counting": (0.12, self._structure_counting),
            "quality_judgement": (0.10, self._quality_judgement),
            "better_mask": (0.10, self._better_mask),
            "other_requests": (0.22, self._other_request),
        }

    def write(self, count: int) -> list[Sample]:
        samples = []
        for task, (share, write) in self.tasks.items():
            written = (write() for _ in range(round(share * count)))
            samples += [replace(sample, task=task) for sample in written if sample]
        return samples

    def _pick(self, items: Sequence[Item]) -> Item:
        return items[int(self.rng.integers(len(items)))]

    def _masks(self, facts: Facts, count: int) -> list[str]:
        names = [name for name in facts.counts[None] if name not in ("arteries", "veins")]
        return [self._pick(names) for _ in range(count)] if names else []

    def _any_masks(self, facts: Facts) -> list[str]:
        return self._masks(facts, self._pick((0, 0, 0, 0, 1, 1, 2)))

    def _sample(self, facts: Facts, request: Request, masks: list[str], reply: list[str]) -> Sample:
        prompt = write_prompt(request, facts.split, self.rng, self.long_share)
        return Sample(
            "", facts.split, facts.source, facts.modality, prompt, request.intent, masks, reply
        )

    def _generation(self) -> Sample:
        structure = self._pick(("vessels", "arteries", "veins") * 2 + ("disc",))
        facts = self._pick(self.facts)
        for _ in range(TRIES):
            if structure not in facts.structures and self.rng.random() < 0.97:
                facts = self._pick(self.facts)
        request = Request(f"draw.{structure}", modality=facts.modality)
        masks = self._any_masks(facts) if self.rng.random() < 0.3 else []
        reply = answers.refusal(request, len(masks)) or answers.drawing(request, len(masks))
        return self._sample(facts, request, masks, reply)

    def _refinement(self) -> Sample | None:
        if not self.scored:
            return None
        facts = self._pick(self.scored)
        request = Request("refine", modality=facts.modality)
        return self._sample(facts, request, self._masks(facts, 1), answers.drawing(request, 1))

    def _about_structure(self, intent: str, number: int = 0) -> Sample | None:
        if not self.labelled:
            return None
        facts = self._pick(
            self.scored if self.scored and self.rng.random() < 0.6 else self.labelled
        )
        subject = self._pick(("image",) * 4 + ("mask",) * 4 + SUBJECTS[1:3] + SUBJECTS[4:])
        usual = {"mask": 1, "A": 2, "B": 2}.get(subject, 0)
        masks = self._masks(facts, usual) if self.rng.random() < 0.75 else self._any_masks(facts)
        request = Request(intent, subject, number, facts.modality)
        if refusal := answers.refusal(request, len(masks)):
            return self._sample(facts, request, masks, refusal)
        sample = self._sample(facts, request, masks, answers.measured(request, len(masks)))
        counted = answers.counted_mask(request, len(masks))
        name = masks["AB".index(counted)] if counted in ("A", "B") else counted
        if name in facts.counts[None]:
            sample.window = self._pick(list(facts.counts)) if self.rng.random() < 0.5 else None
            _, quantity, *relation = intent.split(".")
            count = facts.counts[sample.window][name][quantity]
            sample.answer = RELATIONS[relation[0]][0](count, number) if relation else count
            if self.rng.random() < UNAIDED_SHARE:
                sample.aided, sample.reply = False, answers.estimated(sample.answer)
        return sample

    def _structure_counting(self) -> Sample | None:
        return self._about_structure(f"count.{self._pick(QUANTITIES)}")

    def _structure_judgement(self) -> Sample | None:
        wanted, is_usual = bool(self.rng.integers(2)), self.rng.random() < 0.5
        quantity, relation, number = self._pick(USUAL_CHECKS)
        for attempt in range(10 * TRIES):
            if not is_usual:
                quantity, relation = self._pick(QUANTITIES), self._pick(list(RELATIONS))
                number = int(self.rng.integers(self._pick((6, 6, 21, 21, 100, 100, 1000))))
            elif attempt % 8 == 7:
                quantity, relation, number = self._pick(USUAL_CHECKS)
            sample = self._about_structure(f"check.{quantity}.{relation}", number)
            if not sample or sample.answer is wanted or (sample.answer is None and not attempt):
                return sample
        return None

    def _quality_judgement(self) -> Sample | None:
        wanted, is_hard = self._pick(("good", "poor")), self.rng.random() < 0.5
        for _ in range(TRIES if self.scored else 0):
            facts = self._pick(self.scored)
            names = [name for name, scores in facts.scores.items() if quality(scores) == wanted]
            if wanted == "poor":
                names = [name for name in names if name.startswith(HARD_FAULTS) == is_hard]
            if names:
                asked, masks = self._pick(("good", "good", "poor")), [self._pick(names)]
                aided = self.rng.random() > UNAIDED_SHARE
                request = Request(f"judge.{asked}", modality=facts.modality)
                sample = self._sample(
                    facts, request, masks, answers.judgement(wanted, asked, aided)
                )
                return self._with_evidence(sample, facts, wanted == asked, aided)
        return None

    def _better_mask(self) -> Sample | None:
        better, asked = self._pick("AB"), self._pick(("better", "better", "worse"))
        for _ in range(TRIES if self.scored else 0):
            facts = self._pick(self.scored)
            first, second = (self._pick(list(facts.scores)) for _ in range(2))
            are_same = first == second and self.rng.random() < 0.2
            if are_same or is_better(facts.scores[first], facts.scores[second]):
                masks = [first, second] if better == "A" else [second, first]
                reply = answers.choice(None if are_same else better, asked)
                request = Request(f"choose.{asked}", modality=facts.modality)
                answer = None if are_same else "AB"[(better == "A") != (asked == "better")]
                aided = are_same or self.rng.random() > UNAIDED_SHARE
                sample = self._sample(facts, request, masks, reply)
                return self._with_evidence(sample, facts, answer, aided)
        return None

    def _with_evidence(self, sample: Sample, facts: Facts, answer: Value, aided: bool) -> Sample:
        evidence = evidence_tokens([facts.evidence[name] for name in sample.masks]) if aided else []
        return replace(sample, answer=answer, aided=aided, evidence=evidence)

    def _other_request(self) -> Sample | None:
        """Out of scope, about the kind of image, or with the wrong number of masks."""
        declines = [intent for intent in INTENTS if intent.startswith("decline.")]
        rare = ("modality", "refine", "judge.good", "judge.poor", "choose.better", "choose.worse")
        usual = (*declines, "decline.structure", "decline.other")
        facts = self._pick(self.facts)
        request = Request(self._pick(usual * 5 + rare + rare[:1]), modality=facts.modality)
        masks = self._any_masks(facts)
        reply = answers.refusal(request, len(masks))
        if request.intent == "modality":
            reply = answers.kind_of_image(facts.modality)
        return self._sample(facts, request, masks, reply) if reply else None
