"""Dividing the mask of all vessels into its parts: arteries and veins, or named arteries."""

import numpy as np

from tubemllm.core.model import Prediction
from tubemllm.pipeline.segmentation import take_last_step


def take_part(
    whole: Prediction, structure: str, share: np.ndarray, rest: np.ndarray | None
) -> Prediction:
    if rest is not None:
        share = np.maximum(share, share / (share + rest + 1e-6))
    is_part = share > 0.5
    vessel = np.where(
        whole.mask,
        np.maximum(whole.probability, whole.threshold + 0.01),
        whole.probability * ~whole.dropped,
    )
    probability = np.where(is_part, vessel, np.minimum(vessel, share * 2 * whole.threshold))
    return take_last_step(probability, structure, whole.modality, whole.threshold, True)
