"""The things that a model can draw."""

from dataclasses import dataclass
from typing import Literal

from tubemllm.domain.modalities import FUNDUS, XRAY


@dataclass(frozen=True, kw_only=True)
class Structure:
    """Something that a model can draw, with all that the program needs to know of it.

    `last_step` turns its probability into a mask:

    - "reconnect" joins fragments where the probability nearly does, and drops the small rest;
    - "hull" keeps the convex hull of the likeliest piece;
    - "likeliest" keeps the likeliest piece as it is;
    - "pieces" keeps every piece.

    The last three keep no piece under `smallest_area`.
    """

    name: str  # in manifests, checkpoints, tokens and results
    words: tuple[str, ...]  # what people call it, without an article; replies use the first
    is_plural: bool = False  # of the first of those
    modalities: tuple[str, ...]  # the kinds of image that can show it
    geometry: Literal["tube", "region", "point"]  # only a tube has a centreline
    last_step: Literal["reconnect", "hull", "likeliest", "pieces"]
    smallest_area: int = 0  # in pixels of the image as the network sees it
    colour: tuple[int, int, int]  # RGB, in overlays
    task: str = ""  # how a prompt asks for it in full, if "Segment the …" is not enough
    training_weight: float = 1.0  # how often it is picked among an image's labels


VESSELS = Structure(
    name="vessels",
    words=("vessels", "blood vessels", "vasculature", "vessel tree"),
    is_plural=True,
    modalities=(FUNDUS.name, XRAY.name),
    geometry="tube",
    last_step="reconnect",
    colour=(0, 255, 255),
    task="Segment all of the blood vessels, down to the finest branches.",
    training_weight=5,
)
ARTERIES = Structure(
    name="arteries",
    words=("arteries", "arterioles", "arterial tree"),
    is_plural=True,
    modalities=(FUNDUS.name,),
    geometry="tube",
    last_step="reconnect",
    colour=(255, 255, 255),
    task="Segment the arteries only, and leave out the veins.",
    training_weight=2,
)
VEINS = Structure(
    name="veins",
    words=("veins", "venules", "venous tree"),
    is_plural=True,
    modalities=(FUNDUS.name,),
    geometry="tube",
    last_step="reconnect",
    colour=(0, 110, 255),
    task="Segment the veins only, and leave out the arteries.",
    training_weight=2,
)
DISC = Structure(
    name="disc",
    words=("optic disc", "optic disk", "optic nerve head", "papilla"),
    modalities=(FUNDUS.name,),
    geometry="region",
    last_step="hull",
    smallest_area=400,
    colour=(0, 110, 255),
    task="Segment the optic disc, as one filled region.",
)

STRUCTURES = {structure.name: structure for structure in (VESSELS, ARTERIES, VEINS, DISC)}
