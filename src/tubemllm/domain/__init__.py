"""What the product knows of: one record for each structure and each modality.

Everything else passes their names around, and looks the rest up in `STRUCTURES` and `MODALITIES`.
"""

from tubemllm.domain.modalities import FUNDUS, MODALITIES, XRAY, Modality
from tubemllm.domain.structures import (
    ARTERIES,
    DISC,
    FOVEA,
    STENOSES,
    STRUCTURES,
    TRUNKS,
    VEINS,
    VESSELS,
    Structure,
)

__all__ = [
    "ARTERIES",
    "DISC",
    "FOVEA",
    "FUNDUS",
    "MODALITIES",
    "STENOSES",
    "STRUCTURES",
    "TRUNKS",
    "VEINS",
    "VESSELS",
    "XRAY",
    "Modality",
    "Structure",
]
