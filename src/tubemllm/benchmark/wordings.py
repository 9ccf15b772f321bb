"""Does the model understand wordings that it was not trained on, and decline the rest?"""

import math
from collections.abc import Iterator

import numpy as np

from tubemllm.api import TubeMLLM
from tubemllm.benchmark.scores import Score
from tubemllm.datasets import damage
from tubemllm.datasets.tasks import USUAL_CHECKS
from tubemllm.dialogue import answers
from tubemllm.dialogue.dialogue import Reply
from tubemllm.dialogue.prompts import INTENTS, Request, write_prompt
from tubemllm.dialogue.replies import read_out
from tubemllm.imaging.read import read_image, sample_photograph
from tubemllm.imaging.resize import resize
from tubemllm.topology import COUNTERS

PROMPTS_PER_FAMILY = {"draw": 200, "decline": 300}
USUAL_PROMPTS = 80
FAMILIES = ("draw", "refine", "count", "check", "judge", "choose", "decline")


def wordings(model: TubeMLLM, split: str, share: float = 1.0) -> Iterator[Score]:
    """Asks about the sample photograph, with the packaged model's mask and a shattered copy."""
    rng = np.random.default_rng(0)
    image = resize(read_image(sample_photograph()), (512, 512))
    good = TubeMLLM.load(threads=1).segment(image).mask
    masks = [good, damage.cut(good, 120, rng)]
    for family in FAMILIES:
        for index in range(math.ceil(share * PROMPTS_PER_FAMILY.get(family, USUAL_PROMPTS))):
            request, count = draw_request(family, rng)
            reply = model(write_prompt(request, split, rng), image, *masks[:count])
            title = "out of scope, declined" if family == "decline" else "wordings understood"
            is_right = _is_right(reply, request, masks[:count])
            yield Score(title, family, str(index), {"accuracy": 100 * is_right})


def draw_request(family: str, rng: np.random.Generator) -> tuple[Request, int]:
    """A request, and how many masks go with it."""
    intent = str(rng.choice([intent for intent in INTENTS if intent.split(".")[0] == family]))
    subject, number = "image", int(rng.integers(2, 40))
    count = {"refine": 1, "judge": 1, "choose": 2, "decline": int(rng.random() < 0.3)}.get(
        family, 0
    )
    if family in ("count", "check"):
        subject = str(rng.choice(["image", "mask", "A", "B"], p=[0.35, 0.45, 0.1, 0.1]))
        count = {"image": 0, "mask": 1}.get(subject, 2)
    if family == "check" and rng.random() < 0.6:
        quantity, relation, number = USUAL_CHECKS[rng.integers(len(USUAL_CHECKS))]
        intent = f"check.{quantity}.{relation}"
    return Request(intent, subject, number), count


def _is_right(reply: Reply, request: Request, masks: list[np.ndarray]) -> bool:
    family, _, detail = request.intent.partition(".")
    if family == "decline":
        return reply.declined
    if family == "judge":
        return reply.value is (detail == "good") and "topology" in reply.text
    if family == "choose":
        return reply.value == ("A" if detail == "better" else "B")
    if family in ("draw", "refine"):
        return reply.text == read_out(answers.drawing(request, len(masks)), lambda *_: 0)[0]
    named = dict(zip("AB", masks, strict=False))
    if reply.mask is not None:
        named["drawn"] = reply.mask
    if not named:
        return False
    expected = answers.measured(request, len(masks))
    return reply.text == read_out(expected, lambda what, mask: COUNTERS[what](named[mask]))[0]
