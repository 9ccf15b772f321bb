"""Does the model understand wordings that it was not trained on, and decline the rest?"""

import json
import math
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tubemllm.api import TubeMLLM
from tubemllm.benchmark.scores import Score
from tubemllm.datasets import damage
from tubemllm.datasets.drawn import draw_angiogram
from tubemllm.dialogue import actions as do
from tubemllm.dialogue.actions import Action
from tubemllm.dialogue.grammar import HELD_OUT
from tubemllm.dialogue.planning import Planner
from tubemllm.dialogue.quantities import BETTI, METRICS
from tubemllm.domain import FUNDUS, MODALITIES, VESSELS, XRAY
from tubemllm.errors import DeclinedError, InputError
from tubemllm.imaging.read import read_image, sample_photograph
from tubemllm.imaging.resize import resize

UNDERSTOOD, DECLINED = "wordings understood", "out of scope, declined"
WRONG = "prompts answered wrongly"
UNBOUNDED = 9999  # as the end of a range in a file of prompts


class Wording(NamedTuple):
    prompts: list[str]  # a conversation, of which the last is scored
    masks: int
    modality: str
    actions: list[Action]  # none if it is to be declined


def held_out(split: str) -> list[Wording]:
    """Return the packaged prompts of `val` or `test`."""
    found = []
    for key, conversations in tomllib.loads(HELD_OUT.read_text("utf-8")).items():
        *words, _, masks, modality = key.split()
        tokens = [token for word in words for token in _tokens(word)]
        actions = [] if words == [do.Decline.verb] else do.parse(tokens)
        found += [Wording(c.split(" => "), int(masks), modality, actions) for c in conversations]
    return [each for index, each in enumerate(found) if (index % 3 == 2) == (split == "test")]


def read_prompts(path: Path) -> list[Wording]:
    """Read a JSON Lines file of prompts. The docs on benchmarks give its format."""
    found = []
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            if line.strip():
                row = json.loads(line.decode("utf-8-sig"))
                prompts, masks = [*row.get("before", []), row["prompt"]], int(row.get("masks", 0))
                modality = MODALITIES[row.get("modality", FUNDUS.name)].name
                actions = _expected(masks, *row["expect"].split(":"))
                found.append(case := Wording(prompts, masks, modality, actions))
                is_expected((), case)  # raises if the masks or the modality do not allow it
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path}, line {number}: cannot use it ({error!r})") from error
    return found


def wordings(model: TubeMLLM, split: str, share: float = 1.0) -> Iterator[Score]:
    """Score the packaged prompts, or an evenly spread share of them."""
    return score_wordings(model, held_out(split)[:: math.ceil(1 / share)])


def score_wordings(model: TubeMLLM, cases: Iterable[Wording]) -> Iterator[Score]:
    """Compare the plan that the model makes of each prompt with the right one."""
    rng = np.random.default_rng(0)
    photograph = resize(read_image(sample_photograph()), (512, 512))
    scenes = {
        FUNDUS.name: (photograph, model.segment(photograph).mask),
        XRAY.name: draw_angiogram(rng),
    }
    for index, case in enumerate(cases):
        image, mask = scenes[case.modality]
        masks = [damage.cut(mask, count, np.random.default_rng(0)) for count in (10, 120)]
        chat = model.chat(image, *masks[: case.masks], modality=case.modality)
        chat.recall(case.prompts[:-1])
        try:
            plan = chat.plan(case.prompts[-1])
        except DeclinedError:
            plan = ()
        is_right = is_expected(plan, case)
        yield Score(
            UNDERSTOOD if case.actions else DECLINED,
            "all",
            str(index),
            {"accuracy": 100 * is_right},
        )
        yield Score(WRONG, "all", str(index), {"share": 100 * (bool(plan) and not is_right)})


def is_expected(plan: Sequence[Action], case: Wording) -> bool:
    expected = Planner(case.modality, (VESSELS.name,) * case.masks).plan(case.actions)
    return len(plan) == len(expected) and all(map(_is_same, plan, expected))


def _is_same(found: Action, expected: Action) -> bool:
    if isinstance(found, do.Check) and isinstance(expected, do.Check):
        return (found.quantity, found.subject, found.bounds) == (
            expected.quantity,
            expected.subject,
            expected.bounds,
        )
    if isinstance(found, do.Judge) and isinstance(expected, do.Judge) and not expected.verdict:
        return replace(found, verdict="") == expected
    return found == expected


def _tokens(word: str) -> list[str]:
    name, _, value = word.partition(":")
    if value.isdecimal():
        return [f"<{name}>", value]
    return [f"<{word}>" if value else f"<do:{word}>"]


def _expected(masks: int, *parts: str) -> list[Action]:
    match parts:
        case ["decline"]:
            return []
        case ["draw", structure]:
            return [do.Draw(structure=structure.lower())]
        case ["count", quantity, subject]:
            return [do.Count(quantity=quantity, subject=subject)]
        case ["both", subject]:
            return [do.Count(quantity=BETTI, subject=subject)]
        case ["range", quantity, subject, least, most]:
            relation = "at_least" if int(most) == UNBOUNDED else "between"
            ends = {"number": int(least), "upper": int(most)}
            return [do.Check(quantity=quantity, subject=subject, relation=relation, **ends)]
        case ["more" | "fewer" as relation, quantity]:
            subject = do.EACH_MASK if masks == 2 else do.EACH_KIND
            return [do.Compare(quantity=quantity, relation=relation, subject=subject)]
        case ["measure", name]:
            return [do.Score(metric=name) if name in METRICS else do.Measure(quantity=name)]
        case ["better" | "worse" as verdict]:
            return [do.Choose(verdict=verdict)]
        case ["eye"]:
            return [do.Measure(quantity="eye")]
        case ["judge"]:
            return [do.Judge(verdict="")]
        case ["refine" | "modality" as verb]:
            return [do.ACTIONS[verb]()]
    raise ValueError(f"unknown expectation {':'.join(parts)}")
