"""The replies that the model is taught to give. Inference never takes a reply from here."""

import re

from tubemllm.dialogue.prompts import Request
from tubemllm.dialogue.replies import (
    CHOICE,
    COMPARE,
    DECLINED,
    ESTIMATE,
    OUTCOME,
    VERDICTS,
    draw_token,
)

DRAWN = {
    "vessels": "These are the vessels .",
    "arteries": "These are the arteries .",
    "veins": "These are the veins .",
    "disc": "This is the optic disc .",
    "refined": "This is your mask , refined .",
}
REFUSALS = {
    "diagnosis": "I cannot give a diagnosis or medical advice .",
    "structure": "I can only find retinal and coronary vessels , and the optic disc .",
    "measure": "I cannot measure that : I only count components and loops .",
    "other": "I cannot help with that : I only work on vessel images and masks .",
    "not in an angiogram": "I cannot find that in an angiogram : it shows arteries only .",
    "needs one mask": "I cannot do that without exactly one mask .",
    "needs two masks": "I cannot do that without two masks .",
    "which mask": "I cannot tell which mask you mean : say A or B .",
}
KINDS_OF_IMAGE = {"fundus": "a fundus photograph", "xray": "an X-ray angiogram"}
ASK_TO_COMPARE = [draw_token("vessels"), COMPARE]


def _tokens(sentence: str) -> list[str]:
    return re.findall(r"<[^>]+>|\d|[^\s\d]+", sentence)


def refusal(request: Request, mask_count: int) -> list[str] | None:
    """The reply to a request that cannot be met, or None."""
    family, _, detail = request.intent.partition(".")
    reason = None
    if family == "decline":
        reason = detail
    elif request.modality == "xray" and {detail, request.subject} & {"veins", "disc"}:
        reason = "not in an angiogram"
    elif family in ("refine", "judge") and mask_count != 1:
        reason = "needs one mask"
    elif (family == "choose" or request.subject == "B") and mask_count != 2:
        reason = "needs two masks"
    elif request.subject == "A" and mask_count == 0:
        reason = "needs one mask"
    elif family == "check" and mask_count == 2 and request.subject in ("image", "mask"):
        reason = "which mask"
    return _tokens(f"{DECLINED} {REFUSALS[reason]}") if reason else None


def drawing(request: Request, mask_count: int) -> list[str]:
    name = _structure(request.intent.removeprefix("draw."), request.modality)
    if name == "refine" or (name == "vessels" and mask_count == 1):
        name = "refined"
    return _tokens(f"{draw_token(name)} {DRAWN[name]}")


def kind_of_image(modality: str) -> list[str]:
    return _tokens(f"This is {KINDS_OF_IMAGE[modality]} .")


def counted_mask(request: Request, mask_count: int) -> str:
    """What a count is taken of: A, B, both, or a structure in the image."""
    if request.subject in ("image", "mask"):
        return ("vessels", "A", "both")[mask_count]
    return _structure(request.subject, request.modality)


def measured(request: Request, mask_count: int) -> list[str]:
    """A count, or a comparison of one, that the program completes."""
    family, quantity, *relation = request.intent.split(".")
    subject = counted_mask(request, mask_count)
    if subject == "both":
        return _tokens(f"Mask A has <{quantity}:A> , and mask B has <{quantity}:B> .")
    if subject in ("A", "B"):
        opening, name = "", f"mask {subject}" if mask_count == 2 else "the mask that you gave"
    else:
        opening, name, subject = (
            draw_token(subject),
            f"the mask that I drew of the {subject}",
            "drawn",
        )
    fact = f"{name} has <{quantity}:{subject}>"
    if family == "count":
        return _tokens(f"{opening} {fact[0].upper()}{fact[1:]} .")
    return _tokens(f"{opening} {OUTCOME} , {fact} , which is <{relation[0]}> {request.number} .")


def estimated(answer: bool | int) -> list[str]:
    """An unaided count or check."""
    if isinstance(answer, bool):
        return _tokens(f"{_value(answer)} {'Yes' if answer else 'No'} , by my estimate .")
    return _tokens(f"My estimate is {ESTIMATE} {answer} .")


def judgement(quality: str, asked: str, aided: bool) -> list[str]:
    """`asked` is the quality that the question proposed."""
    counts = " It has <components:A> and <loops:A> ." if aided else ""
    return _tokens(f"This mask has {quality} topology . {_value(quality == asked)}{counts}")


def choice(better: str | None, asked: str) -> list[str]:
    """`better` is A, B, or None for equal masks. `asked` is better or worse."""
    if better is None:
        return _tokens(f"{CHOICE} {VERDICTS[2]} I find no difference in their topology .")
    chosen = better if asked == "better" else "AB".replace(better, "")
    verdict = VERDICTS["AB".index(better)]
    return _tokens(f"{CHOICE} {verdict} The {asked} topology is in mask {chosen} . <={chosen}>")


def _structure(name: str, modality: str) -> str:
    # An angiogram's vessels are arteries.
    return "vessels" if (name, modality) == ("arteries", "xray") else name


def _value(answer: bool) -> str:
    return "<=true>" if answer else "<=false>"
