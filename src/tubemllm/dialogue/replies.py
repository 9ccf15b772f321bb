"""The tokens that the model and the program exchange, and how a reply is read out.

A reply is a list of words and tokens. `<draw:veins>` asks the generation expert for a mask.
`<loops:A>` names a measurement, which the program fills in. `<=…>` states the answer's value.
"""

import operator
import re
from collections.abc import Callable, Sequence

import numpy as np

from tubemllm.domain import STRUCTURES

DRAWINGS = (*STRUCTURES, "refined")
START, END = "<start>", "<end>"
FIRST_TOKENS = (START, END, "<picture>", "</picture>")  # the same ids in every model
PICTURE_MARKERS = np.array([2, 3], np.int64)

WHICH_MODALITY = "<modality?>"  # put to the model with a thumbnail
COMPARE = "<compare>"  # asks to be shown how the given masks compare with the one just drawn
CHOICE = "<choice>"  # the next token is a verdict on two masks
VERDICTS = ("<A is better>", "<B is better>", "<neither is better>")
DECLINED = "<declined>"
OUTCOME = "<yes or no>"  # the outcome of the reply's comparison
ESTIMATE = "<estimate>"  # the digits that follow are an unaided count
VALUES: dict[str, bool | str] = {"<=true>": True, "<=false>": False, "<=A>": "A", "<=B>": "B"}
RELATIONS: dict[str, tuple[Callable[[int, int], bool], str]] = {
    "more": (operator.gt, "more than"),
    "fewer": (operator.lt, "fewer than"),
    "at_least": (operator.ge, "at least"),
    "at_most": (operator.le, "at most"),
    "exactly": (operator.eq, "exactly"),
}
_MEASUREMENT = re.compile(r"<(components|loops):(A|B|drawn)>")
_UNITS = {"components": "connected component", "loops": "loop"}

Value = bool | int | str | None


def draw_token(drawing: str) -> str:
    return f"<draw:{drawing}>"


def instruction(modality: str, drawing: str, style: str | None = None) -> list[str]:
    """What the generation expert is told. A style names a dataset's way of labelling."""
    return [f"<{modality}>", draw_token(drawing), f"<style:{style or 'any'}>"]


def situation(modality: str, mask_count: int, aided: bool, whole: bool = True) -> list[str]:
    """What the model is told before it reads a prompt."""
    mode = "<aided>" if aided else "<unaided>" if whole else "<unaided, a part>"
    return [f"<{modality}>", f"<masks:{mask_count}>", mode]


def drawing_asked_for(reply: Sequence[str]) -> str | None:
    return next((drawing for drawing in DRAWINGS if draw_token(drawing) in reply), None)


def is_only_a_drawing(reply: Sequence[str]) -> bool:
    """Then the prompt was an instruction for the mask, and no question about it."""
    named = [token for token in reply if token.startswith("<")]
    return len(named) == 1 and drawing_asked_for(named) is not None


def is_attached(token: str, previous: str) -> bool:
    return token in ".,:;" or (token.isdecimal() and previous.isdecimal())


def read_out(reply: Sequence[str], measure: Callable[[str, str], int]) -> tuple[str, Value]:
    """The reply's sentence and value. `measure(quantity, mask)` gives the exact counts."""
    words, counts = {}, []
    for token in reply:
        if named := _MEASUREMENT.fullmatch(token):
            counts.append(count := measure(named[1], named[2]))
            words[token] = f"{count} {_UNITS[named[1]]}{'' if count == 1 else 's'}"
    digits = "".join(token for token in reply if token.isdecimal())
    value: Value = counts[0] if len(counts) == 1 else None
    for name, (holds, phrase) in RELATIONS.items():
        if f"<{name}>" in reply and digits and counts:
            value = holds(counts[0], int(digits))
            words[OUTCOME] = "Yes" if value else "No"
            words[f"<{name}>"] = phrase if value else f"not {phrase}"
    if ESTIMATE in reply and digits:
        value = int(digits)
    value = next((VALUES[token] for token in reply if token in VALUES), value)
    if VERDICTS[2] in reply or DECLINED in reply:
        value = None

    text = ""
    for previous, token in zip(("", *reply), reply, strict=False):
        if word := words.get(token, "" if token.startswith("<") else token):
            text += word if is_attached(token, previous) else f" {word}"
    return text.strip(), value
