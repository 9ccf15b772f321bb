"""From an image to its biomarkers, through the model's masks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from tubemllm.biomarkers import Measurements, measure_fundus, measure_xray
from tubemllm.domain import DISC, VEINS, VESSELS, XRAY
from tubemllm.errors import InputError
from tubemllm.imaging.scaled import ScaledImage
from tubemllm.imaging.spacing import Spacing
from tubemllm.pipeline.segmentation import restore
from tubemllm.pipeline.steps import Pipeline
from tubemllm.topology.skeleton import NEIGHBOURS

FAINTEST_VESSEL = 0.05  # probability; where the model sees less, a given mask gets no kind
LEAST_IN_FIELD = 0.9  # of a given mask
LEAST_FIELD_CONTRAST = 4  # grey levels between the field's background and the padding
SAMPLES_ACROSS = 300


def measure(
    pipeline: Pipeline,
    pixels: np.ndarray,
    mask: np.ndarray | None,
    spacing: Spacing | None,
    between: Sequence[Sequence[float]] | None,
    is_edit: bool,
) -> Measurements:
    """A given `mask` is measured as it is. The model's own has its widths read from the image."""
    if between is not None and pipeline.modality != XRAY.name:
        raise InputError("a profile between two points needs an angiogram, or the modality xray")
    quality, reason, _ = pipeline.assess()
    options: dict[str, Any] = {"spacing": spacing}
    vessels, reason = (pipeline.segment(VESSELS.name).mask, reason) if mask is None else (mask, "")
    if mask is None or is_edit:
        bridges = pipeline.segment(VESSELS.name).bridges
        if mask is not None:  # an erased bridge is no occlusion any more
            bridges = [path for path in bridges if mask[tuple(path.T)].mean() > 0.5]
        options |= {"image": pixels, "bridges": bridges, "widths_from_image": True}
    if pipeline.modality == XRAY.name:
        found = measure_xray(vessels, between=between, **options)
    else:
        options |= fundus_structures(pipeline) if vessels.any() else {}
        if mask is not None and not _is_field_of(vessels, options.get("field"), pixels):
            options["field"] = None
        found = measure_fundus(vessels, **options)
    if reason and not vessels.any():
        values = dict.fromkeys(found.values)
        found = replace(found, values=values, reasons=dict.fromkeys(values, reason))
    return replace(found, mask=vessels, quality=quality, reason=reason, spacing=spacing)


def fundus_structures(pipeline: Pipeline) -> dict[str, Any]:
    """What `measure_fundus` takes besides the vessels. What it lacks is missing, with a reason."""
    scaled = pipeline.scaled
    found = {"field": scaled.paste(scaled.field.mask(scaled.field.shape))}
    if pipeline.withholds_masks() or not {DISC.name, VEINS.name} <= set(pipeline.model.structures):
        return found
    # A vessel that is no vein is an artery. Drawing the arteries too would cost a pass of the
    # network, and tells the two apart no better.
    veins = pipeline.predict(VEINS.name, reconnect=False).probability
    is_vessel = (pipeline.predict(VESSELS.name).probability > FAINTEST_VESSEL).view(np.uint8)
    arteries = np.maximum(cv2.dilate(is_vessel, NEIGHBOURS) - veins, 0)
    found["arteries"], found["veins"] = (_in_whole_image(m, scaled) for m in (arteries, veins))
    return found | {"disc": restore(pipeline.predict(DISC.name), scaled).mask}


def _in_whole_image(picture: np.ndarray, scaled: ScaledImage) -> np.ndarray:
    """Pad something of the scaled image's size to the whole image, without enlarging it."""
    sides = zip(scaled.field.box, scaled.image_shape, strict=True)
    margins = np.array([(box.start, length - box.stop) for box, length in sides])
    return np.pad(picture, np.round(margins / scaled.scale).astype(int))


def _is_field_of(vessels: np.ndarray, field: np.ndarray | None, pixels: np.ndarray) -> bool:
    """On a drawing, what is found as the field is only the hull of the shapes."""
    if field is None or field.all():
        return True
    grid = (slice(None, None, max(1, max(field.shape) // SAMPLES_ACROSS)),) * 2
    is_inside, is_vessel, grey = field[grid], vessels[grid], pixels[grid].max(2)
    background, padding = grey[is_inside & ~is_vessel], grey[~is_inside]
    if not len(background) or (is_inside & is_vessel).sum() < LEAST_IN_FIELD * is_vessel.sum():
        return False
    return (
        not len(padding) or abs(np.median(background) - np.median(padding)) > LEAST_FIELD_CONTRAST
    )
