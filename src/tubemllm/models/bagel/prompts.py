"""What BAGEL is told when the user gives no prompt for a mask. It is trained on these too."""

from tubemllm.domain import MODALITIES, STRUCTURES

WHICH_KIND = "Is this a fundus photograph or an X-ray angiogram?"

_REFINE = (
    "The second image is a mask of its vessels, with faults in its topology. Refine it: "
    "close false gaps, remove false islands and bridges, and keep what is right."
)
_TOPOLOGY = (
    "A connected component is a largest set of foreground pixels that touch along an edge or at a "
    "corner. A loop is a closed path of foreground around some background. The mask must have the "
    "components and loops of the anatomy: break no vessel, and join none that are apart."
)
_FORMAT = "Draw the mask in white on black, aligned with the image."


def kind_of_image(modality: str) -> list[str]:
    """Return the reply to `WHICH_KIND`."""
    return ["This", "is", *MODALITIES[modality].noun.split(), "."]


def standard_prompt(modality: str, drawing: str) -> str:
    """Write a prompt as the paper does: the modality, the task and the topology's terms."""
    if drawing == "refined":
        task = _REFINE
    else:
        task = STRUCTURES[drawing].task or f"Segment the {STRUCTURES[drawing].words[0]}."
    return f"This image is {MODALITIES[modality].description}. {task} {_TOPOLOGY} {_FORMAT}"
