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
    part_of: str = ""  # the structure that it lies within
    complement: str = ""  # the rest of that whole; the two overlap where they cross
    syntax_segments: tuple[int, ...] = ()  # its values in a manifest's picture of segments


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
    part_of=VESSELS.name,
    complement="veins",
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
    part_of=VESSELS.name,
    complement=ARTERIES.name,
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
FOVEA = Structure(
    name="fovea",
    words=("fovea", "foveal centre", "centre of the macula"),
    modalities=(FUNDUS.name,),
    geometry="point",
    last_step="hull",
    smallest_area=100,
    colour=(255, 255, 0),
    task="Mark the fovea with a small disc.",
)
STENOSES = Structure(
    name="stenoses",
    words=("stenoses", "lesions", "narrowings"),
    is_plural=True,
    modalities=(XRAY.name,),
    geometry="region",
    last_step="pieces",
    smallest_area=60,
    colour=(255, 60, 60),
    task="Mark each narrowed stretch of artery.",
)


def _trunk(
    name: str, words: tuple[str, ...], colour: tuple[int, int, int], segments: tuple[int, ...]
) -> Structure:
    """A coronary artery's trunk, without its side branches."""
    return Structure(
        name=name,
        words=words,
        modalities=(XRAY.name,),
        geometry="tube",
        last_step="pieces",
        smallest_area=120,
        colour=colour,
        part_of=VESSELS.name,
        syntax_segments=segments,
    )


LAD = _trunk("lad", ("LAD", "left anterior descending artery"), (255, 170, 0), (6, 7, 8))
LCX = _trunk("lcx", ("LCX", "circumflex artery"), (0, 220, 120), (13, 16))
RCA = _trunk("rca", ("RCA", "right coronary artery"), (80, 160, 255), (1, 2, 3))
LEFT_MAIN = _trunk("left_main", ("left main", "left main stem"), (230, 110, 255), (5,))
TRUNKS = (LEFT_MAIN, LAD, LCX, RCA)

STRUCTURES = {
    structure.name: structure
    for structure in (VESSELS, ARTERIES, VEINS, DISC, FOVEA, *TRUNKS, STENOSES)
}
