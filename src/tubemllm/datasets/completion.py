"""Completing an image's labels with an earlier model's masks, for the next stage to learn from."""

from collections.abc import Sequence

import numpy as np

from tubemllm import topology
from tubemllm.core.model import Model
from tubemllm.datasets.manifest import EYES
from tubemllm.datasets.sources import Source
from tubemllm.domain import DISC, FOVEA, FUNDUS, STRUCTURES, VESSELS
from tubemllm.imaging.resize import resize
from tubemllm.pipeline.segmentation import take_last_step
from tubemllm.pipeline.steps import Pipeline

FLIPS = ((), (1,), (0,), (0, 1))
LEAST_QUALITY = 0.6  # a picture that the model finds worse keeps the labels that it has
SURE = 0.85  # a probability nearer to a half leaves a pixel unlabelled
FOVEA_DISTANCE = (1.6, 4.2)  # from the disc, in its diameters


def complete(source: Source, model: Model, flipped: bool = True) -> None:
    """Add the structures that the image lacks, as `model_labelled`, where the model is sure.

    If `flipped` is set, the masks of a photograph are averaged over four flips.
    """
    records = [STRUCTURES[name] for name in model.structures]
    names = [record.name for record in records if source.modality in record.modalities]
    lacking = [name for name in names if name not in source.coverage]
    if not lacking:
        return
    # A mirrored retina is the other eye's, but a mirrored heart is nobody's.
    flips = FLIPS if flipped and source.modality == FUNDUS.name else FLIPS[:1]
    quality, beliefs = _average(source, model, names, flips)
    if quality < LEAST_QUALITY:
        return

    def drawn(name: str, belief: np.ndarray) -> np.ndarray:
        return take_last_step(belief, name, source.modality, 0.5, True).mask

    masks: dict[str, np.ndarray] = {}
    if VESSELS.name in lacking:
        parts = [source.label(name) for name in source.coverage if STRUCTURES[name].part_of]
        lines = [topology.Reference(part).skeleton for part in parts if part.any()]
        masks[VESSELS.name] = drawn(VESSELS.name, np.max([beliefs[VESSELS.name], *lines], axis=0))
    vessels = masks[VESSELS.name] if masks else source.label(VESSELS.name)
    for record in (STRUCTURES[name] for name in lacking if name != VESSELS.name):
        belief = beliefs[record.name]
        if record.complement:
            masks[record.name] = vessels & (belief > SURE)
        elif record.part_of:
            masks[record.name] = drawn(record.name, belief * vessels)
            source.known[record.name] = np.where(masks[record.name], belief, 1 - belief) > SURE
        elif record.last_step == "pieces" or belief.max() > SURE:
            masks[record.name] = drawn(record.name, belief)
    if FOVEA.name in masks:
        disc = masks[DISC.name] if DISC.name in masks else _label_or_none(source, DISC.name)
        if not _is_beside(masks[FOVEA.name], disc):
            del masks[FOVEA.name]
    for name, mask in masks.items():
        source.add_label(name, mask)
        source.model_labelled[name] = quality
    if not source.eye and all(_label_or_none(source, n).any() for n in (DISC.name, FOVEA.name)):
        down, across = _centre(source.label(FOVEA.name)) - _centre(source.label(DISC.name))
        source.eye = EYES[int(across < 0)] if abs(across) > abs(down) else ""


def _average(
    source: Source, model: Model, names: list[str], flips: Sequence[tuple[int, ...]]
) -> tuple[float, dict[str, np.ndarray]]:
    """The picture's quality and each structure's probability or share, over flipped copies."""
    qualities, beliefs = [], {name: np.zeros(source.field_mask.shape, np.float32) for name in names}
    for axes in flips:
        pipeline = Pipeline(model, np.flip(source.image, axes).copy(), source.modality)
        qualities.append(pipeline.assess().quality or 0.0)
        scaled = pipeline.scaled
        for name, total in beliefs.items():
            belief = pipeline.encoding.share(name) if STRUCTURES[name].part_of else None
            if belief is None:
                belief = pipeline.predict(name, False).probability
            belief = resize(belief, scaled.field.shape)
            total += np.flip(scaled.paste(belief), axes).clip(0, 1) / len(flips)
    return float(np.mean(qualities)), beliefs


def _label_or_none(source: Source, name: str) -> np.ndarray:
    return source.label(name) if name in source.coverage else np.zeros_like(source.field_mask)


def _centre(mask: np.ndarray) -> np.ndarray:
    return np.argwhere(mask).mean(0)


def _is_beside(fovea: np.ndarray, disc: np.ndarray) -> bool:
    if not (fovea.any() and disc.any()):
        return False
    diameters = np.hypot(*(_centre(fovea) - _centre(disc))) / np.sqrt(4 * disc.sum() / np.pi)
    return FOVEA_DISTANCE[0] < diameters < FOVEA_DISTANCE[1]
