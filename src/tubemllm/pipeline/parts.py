"""Dividing the mask of all vessels into its parts: arteries and veins, or named arteries."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from tubemllm.core.model import Prediction
from tubemllm.domain import ARTERIES, VEINS
from tubemllm.imaging.scaled import ScaledImage
from tubemllm.pipeline.segmentation import Segmentation, take_last_step

if TYPE_CHECKING:  # the vessels alone are drawn sooner without the biomarkers
    from tubemllm.biomarkers.division import Division

KINDS = (ARTERIES.name, VEINS.name)


def take_part(whole: Prediction, structure: str, share: np.ndarray) -> Prediction:
    """Take a named artery: the vessels where its share is over a half."""
    probability = _probability(whole, share > 0.5, share)
    return take_last_step(probability, structure, whole.modality, whole.threshold, True)


def take_kind(
    whole: Prediction, structure: str, share: np.ndarray, division: "Division"
) -> Prediction:
    """Take the arteries or the veins. Together they are the whole mask."""
    mask = division.masks(whole.mask)[KINDS.index(structure)]
    probability = _probability(whole, mask, np.minimum(share, 0.49))
    dropped = whole.dropped & (share > 0.5)
    bridges = _within(mask, whole.bridges)
    return Prediction(
        structure, whole.modality, probability, whole.threshold, mask, bridges, dropped
    )


def restore_kind(
    kind: Prediction, whole: Segmentation, division: "Division", scaled: ScaledImage
) -> Segmentation:
    """Divide the restored vessels themselves, so that the two kinds make up just those pixels."""
    mask = masks_at_full_size(division, whole.mask, scaled)[KINDS.index(kind.structure)]
    return replace(
        whole,
        mask=mask,
        structure=kind.structure,
        bridges=_within(mask, whole.bridges),
        dropped_area=round(np.count_nonzero(kind.dropped) * scaled.scale**2),
        _probability=kind.probability,
    )


def masks_at_full_size(
    division: "Division", vessels: np.ndarray, scaled: ScaledImage
) -> tuple[np.ndarray, np.ndarray]:
    arteries, veins = division.masks(vessels[scaled.field.box])
    return scaled.paste(arteries), scaled.paste(veins)


def _probability(whole: Prediction, is_part: np.ndarray, share: np.ndarray) -> np.ndarray:
    vessel = np.where(
        whole.mask,
        np.maximum(whole.probability, whole.threshold + 0.01),
        whole.probability * ~whole.dropped,
    )
    return np.where(is_part, vessel, np.minimum(vessel, share * 2 * whole.threshold))


def _within(mask: np.ndarray, bridges: list[np.ndarray]) -> list[np.ndarray]:
    return [path for path in bridges if mask[tuple(path.T)].mean() > 0.5]
