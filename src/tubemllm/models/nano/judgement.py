"""What the model says of a picture as it reads the instruction to draw it.

The instruction ends in two questions, and the answer to each is read at its own token.
"""

from typing import NamedTuple

import numpy as np

from tubemllm.core.context import softmax
from tubemllm.core.engine import Engine
from tubemllm.core.flow import Array
from tubemllm.core.model import Assessment, Prediction
from tubemllm.domain import FUNDUS
from tubemllm.models.nano.quality import NO_VESSELS, NOT_MEDICAL, TOO_FEW
from tubemllm.models.nano.tokenizer import Tokenizer

QUESTIONS = ("<quality?>", "<eye?>")
LEVELS = np.linspace(0, 1, 21, dtype=np.float32)  # of the Dice to expect
QUALITY_ANSWERS = (*(f"<quality:{level:.2f}>" for level in LEVELS), "<something else>")
EYE_ANSWERS = ("<left eye>", "<right eye>")
TOKENS = (*QUESTIONS, *QUALITY_ANSWERS, *EYE_ANSWERS)
LEAST_QUALITY = 0.4


class Judgement(NamedTuple):
    """Logits, [batch, answer]."""

    quality: Array
    eye: Array


def answer_logits(engine: Engine, tokenizer: Tokenizer, hidden: Array) -> Judgement:
    """`hidden` is the transformer's output at the instruction, whose last token is its end."""
    return Judgement(
        *(
            engine.text_head(hidden[:, place])[:, [tokenizer.ids[each] for each in answers]]
            for place, answers in ((-3, QUALITY_ANSWERS), (-2, EYE_ANSWERS))
        )
    )


def assess(logits: Judgement, vessels: Prediction, screens: bool) -> Assessment:
    """Read the answers about one picture. Unless the model `screens`, any vessel will do."""
    *of_levels, of_other = softmax(logits.quality)
    quality = round(float(LEVELS @ of_levels), 3)
    if screens and of_other > 0.5:
        return Assessment(0.0, NOT_MEDICAL)
    if not vessels.mask.any():
        return Assessment(0.0, NO_VESSELS)
    if screens and quality < LEAST_QUALITY:
        return Assessment(0.0, TOO_FEW[vessels.modality])
    right_eye = float(softmax(logits.eye)[1]) if vessels.modality == FUNDUS.name else None
    return Assessment(quality, right_eye=right_eye)
