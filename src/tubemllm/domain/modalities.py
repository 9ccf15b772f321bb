"""The kinds of image."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Modality:
    """A kind of image, with its scale, its normalisation and the limits of its reconnection.

    Lengths and areas are in pixels of the image as the network sees it.
    """

    name: str  # in options, manifests, tokens and results
    noun: str  # in sentences
    description: str  # in the prompts that define a task in full
    field_width: int  # the long side of the field of view for a new model; a checkpoint has its own
    least_contrast: float  # normalisation amplifies nothing fainter, such as a blank area's noise
    longest_bridge: int
    smallest_kept: int  # a fragment this large stays even if no bridge reaches it
    field_mm: tuple[float, float] = (0, math.inf)  # the narrowest and widest that a view can be


FUNDUS = Modality(
    name="fundus",
    noun="a fundus photograph",
    description="a colour fundus photograph",
    field_width=640,
    least_contrast=0.008,
    longest_bridge=30,
    smallest_kept=200,
    field_mm=(2, 70),  # from a close view of the disc to an ultra-widefield one
)
XRAY = Modality(
    name="xray",
    noun="an X-ray angiogram",
    description="an X-ray coronary angiogram",
    field_width=416,
    least_contrast=0.05,  # high, because depth of contrast is what tells an artery from a rib
    longest_bridge=16,
    smallest_kept=120,
    field_mm=(30, 450),  # from a crop of one lesion to the largest detectors
)

MODALITIES = {modality.name: modality for modality in (FUNDUS, XRAY)}
