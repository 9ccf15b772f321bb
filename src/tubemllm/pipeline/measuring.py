"""From an image to its biomarkers, through the model's masks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tubemllm.biomarkers import Measurements, measure_fundus, measure_xray
from tubemllm.biomarkers.readings import Missing
from tubemllm.domain import MODALITIES, VESSELS, XRAY
from tubemllm.domain.eyes import eye_named
from tubemllm.domain.warnings import OTHER_EYE, PIXELS_NOT_SQUARE, SPACING_IGNORED, warned
from tubemllm.errors import InputError
from tubemllm.imaging.picture import Picture
from tubemllm.imaging.spacing import FROM_CATHETER, GIVEN, Spacing, aspect_of
from tubemllm.pipeline.coronary import catheter_spacing, coronary_structures
from tubemllm.pipeline.retinal import Corrections, Retina
from tubemllm.pipeline.squaring import measure_squared
from tubemllm.pipeline.steps import Pipeline

LEAST_IN_FIELD = 0.9  # of a given mask
LEAST_FIELD_CONTRAST = 4  # grey levels between the field's background and the padding
SAMPLES_ACROSS = 300
SMALLEST_UNCROPPED = 512  # pixels; a smaller image may be a part of the view


def measure(
    pipeline: Pipeline,
    picture: Picture,
    frame: int | None,
    mask: np.ndarray | None,
    spacing: Spacing | None,
    between: Sequence[Sequence[float]] | None,
    is_edit: bool,
    catheter: str | Sequence[Any] | None,
    corrections: Corrections,
    eye: str | None,
) -> Measurements:
    """Measure a given `mask` as it is, or the model's own with widths read from the image."""
    if between is not None and pipeline.modality != XRAY.name:
        raise InputError("a profile between two points needs an angiogram, or the modality xray")
    if corrections and pipeline.modality == XRAY.name:
        raise InputError(
            "arteries, veins, a disc and a fovea need a photograph, or the modality fundus"
        )
    if eye is not None and not eye_named(str(eye)):
        raise InputError(f"the eye must be left or right, not {eye!r}")
    if catheter is not None:
        if spacing:
            raise InputError("give a spacing or a catheter to calibrate on, not both")
        spacing = catheter_spacing(catheter, pipeline, picture, frame)
    quality, reason, _ = pipeline.assess()
    pixels = picture.pixels(frame)
    usable: Spacing | Missing | None = spacing or picture.spacing
    if mask is not None or not pipeline.withholds_masks():  # or else even the modality is a guess
        usable = _usable_spacing(spacing, picture, pipeline)
    options: dict[str, Any] = {"spacing": usable, "field": picture.visible}
    vessels = pipeline.segment(VESSELS.name).mask if mask is None else mask
    reason = reason if mask is None and not corrections.has_kinds else ""
    retina = None
    if pipeline.modality != XRAY.name and (vessels.any() or corrections):
        retina = Retina(pipeline, mask, corrections)
        vessels = retina.vessels
    if mask is None or is_edit:
        bridges = pipeline.segment(VESSELS.name).bridges
        if mask is not None or corrections:  # an erased bridge is no occlusion any more
            bridges = [path for path in bridges if vessels[tuple(path.T)].mean() > 0.5]
        options |= {"image": pixels, "bridges": bridges, "widths_from_image": True}
    method: Callable[..., Measurements]
    if pipeline.modality == XRAY.name:
        method, options["between"] = measure_xray, between
        options |= coronary_structures(pipeline, picture, frame, None if is_edit else mask)
    else:
        method = measure_fundus
        options |= retina.options if retina else {}
        if mask is not None and not _is_field_of(vessels, options["field"], pixels):
            options["field"] = picture.visible
    spacing = usable if isinstance(usable, Spacing) else None
    aspect = aspect_of(spacing.row_mm, spacing.column_mm) if spacing else 1
    aspect = picture.aspect if aspect == 1 else aspect
    found = measure_squared(method, vessels, aspect, options)
    if retina and retina.withdraws_kinds(found.values["avr"]):
        options |= {name: retina.options[name] for name in ("arteries", "veins")}
        found = measure_squared(method, vessels, aspect, options)
    if reason and not vessels.any():
        values = dict.fromkeys(found.values)
        found = replace(found, values=values, reasons=dict.fromkeys(values, reason))
    codes = [SPACING_IGNORED] * isinstance(usable, Missing) + [PIXELS_NOT_SQUARE] * (aspect != 1)
    if retina:
        named = {picture.eye, eye_named(eye or "")} - {""}
        detected = found.values["detected_eye"]
        codes += retina.warnings + [OTHER_EYE] * bool(detected and named - {detected})
        found = replace(found, masks=retina.masks)
    if between is not None:
        found = replace(found, between=[(float(x), float(y)) for x, y in between])
    found = replace(found, mask=vessels, quality=quality, reason=reason, spacing=spacing)
    return warned(found, codes)


def _usable_spacing(
    given: Spacing | None, picture: Picture, pipeline: Pipeline
) -> Spacing | Missing | None:
    """Refuse one that makes a view far too large or small, or ignore it if it is a file's."""
    if not (spacing := given or picture.spacing):
        return Missing("the file's spacing is a placeholder") if picture.ignores_spacing else None
    aspect = picture.aspect
    if aspect_of(spacing.row_mm, spacing.column_mm) == 1 and aspect != 1:
        # One figure for pixels that are not square is their shorter side.
        side = spacing.row_mm
        spacing = replace(spacing, row_mm=side * max(1, aspect), column_mm=side / min(1, aspect))
    sides, scaled = (spacing.row_mm, spacing.column_mm), pipeline.scaled
    field = np.multiply(scaled.field.shape, sides).max()
    whole = (np.maximum(scaled.image_shape, SMALLEST_UNCROPPED) * sides).max()
    modality = MODALITIES[pipeline.modality]
    least, most = modality.field_mm
    if whole >= least and field <= most:
        return spacing
    cause = (
        f"spacing of {min(sides):g} mm makes the view {field:.3g} mm wide, "
        f"but {modality.noun} shows {least:g} to {most:g} mm"
    )
    if spacing.source == GIVEN:
        raise InputError(f"the {cause}: check its unit, and that it is of this image's size")
    if spacing.source == FROM_CATHETER:
        raise InputError(f"the catheter's {cause}: check its size and its points")
    return Missing(f"the file's {cause}")


def _is_field_of(vessels: np.ndarray, field: np.ndarray | None, pixels: np.ndarray) -> bool:
    """Tell a photograph's field of view from the mere hull of a drawing's shapes."""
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
