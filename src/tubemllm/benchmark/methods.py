"""Each kind of method's vessel mask, three ways: raw, without small fragments, and reconnected."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import cv2
import numpy as np

from tubemllm import topology
from tubemllm.api import TubeMLLM
from tubemllm.benchmark.rows import FIELD_WIDTH
from tubemllm.domain import MODALITIES, VESSELS
from tubemllm.imaging.field import find_field
from tubemllm.imaging.scaled import ScaledImage
from tubemllm.pipeline.segmentation import restore, take_last_step

if TYPE_CHECKING:
    from tubemllm.benchmark.baselines.base import Predictor

WAYS = ("raw", "fragments deleted", "reconnected")
FADE = 2.0  # pixels; a bare mask's stand-in probability falls by 1/e over this distance

Method = Callable[[np.ndarray, str], dict[str, np.ndarray]]  # image and modality to each way


def of_model(model: TubeMLLM, image: np.ndarray, modality: str) -> dict[str, np.ndarray]:
    raw, joined = (model.segment(image, None, on, modality=modality).mask for on in (False, True))
    return _three_ways(raw, joined, _scaled(image, modality), modality)


def of_baseline(predictor: "Predictor", image: np.ndarray, modality: str) -> dict[str, np.ndarray]:
    probability, scaled = predictor.predict(image, modality)
    # A dual threshold leaves out some pixels that are above the lower one.
    drawn, threshold = predictor.network.binarise(probability), predictor.network.threshold
    belief = np.where(drawn, probability, np.minimum(probability, np.float32(threshold)))
    joined = restore(take_last_step(belief, VESSELS.name, modality, threshold, True), scaled).mask
    return _three_ways(predictor.raw_mask(probability, scaled), joined, scaled, modality)


def of_given(mask: np.ndarray, image: np.ndarray, modality: str) -> dict[str, np.ndarray]:
    """Return a finished mask three ways. Without probabilities, the shortest gaps are closed."""
    scaled = _scaled(image, modality)
    reduced = scaled.reduce_mask(mask)
    distance = cv2.distanceTransform((~reduced).view(np.uint8), cv2.DIST_L2, 3)
    belief = np.where(reduced, 1, np.exp(-distance / FADE) / 2)
    joined = restore(
        take_last_step(belief, VESSELS.name, modality, 0.5, True), scaled, (mask, reduced)
    ).mask
    return _three_ways(mask, joined, scaled, modality)


def _scaled(image: np.ndarray, modality: str) -> ScaledImage:
    return ScaledImage(image, find_field(image), FIELD_WIDTH[modality])


def _three_ways(
    raw: np.ndarray, joined: np.ndarray, scaled: ScaledImage, modality: str
) -> dict[str, np.ndarray]:
    """Name the three masks. A deleted fragment is one that reconnection would join or drop."""
    count, pieces = topology.label_components(raw)
    areas = np.bincount(pieces[raw], minlength=count + 1)
    is_kept = areas >= MODALITIES[modality].smallest_kept * scaled.scale**2
    return dict(zip(WAYS, (raw, is_kept[pieces], joined), strict=True))
