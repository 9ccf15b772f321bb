"""From an image to its biomarkers, through the model's masks."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from tubemllm.biomarkers import Measurements, measure_fundus, measure_xray
from tubemllm.errors import DeclinedError, InputError
from tubemllm.imaging.frame import Frame
from tubemllm.imaging.read import Source, read_image
from tubemllm.imaging.spacing import Spacing
from tubemllm.topology.skeleton import NEIGHBOURS

if TYPE_CHECKING:
    from tubemllm.inference.api import TubeMLLM
    from tubemllm.inference.base_view import BaseView

FAINTEST_VESSEL = 0.05  # probability; where the model sees less, a given mask gets no kind
LEAST_IN_FIELD = 0.9  # of a given mask
LEAST_FIELD_CONTRAST = 4  # grey levels between the field's background and the padding
SAMPLES_ACROSS = 300


def measure(
    model: "TubeMLLM",
    image: Source,
    *,
    mask: Source | None = None,
    modality: str | None = None,
    spacing: Spacing | None = None,
    between: Sequence[Sequence[float]] | None = None,
) -> Measurements:
    """A given `mask` is measured as it is. The model's own has its widths read from the image.

    `between` is two (x, y) points on a vessel of an angiogram.
    """
    pixels = read_image(image)
    view, given = _read(model, pixels, mask, modality)
    if between is not None and view.modality != "xray":
        raise InputError("a profile between two points needs an angiogram, or the modality xray")
    drawn = None if given else view.draw("vessels")
    vessels = drawn.mask if drawn else given[0]
    options: dict[str, Any] = {"spacing": spacing}
    if drawn:
        options |= {"image": pixels, "bridges": drawn.bridges, "widths_from_image": True}
    if view.modality == "xray":
        return measure_xray(vessels, between=between, **options)
    if vessels.any():
        options |= _structures(view)
    if given and not _is_field_of(vessels, options.get("field"), pixels):
        options["field"] = None
    return measure_fundus(vessels, **options)


def fundus_structures(model: "TubeMLLM", image: Source) -> dict[str, Any]:
    """What `measure_fundus` takes besides the vessels: arteries, veins, disc and field."""
    return _structures(_read(model, image, None, "fundus")[0])


def _read(
    model: "TubeMLLM", image: Source, mask: Source | None, modality: str | None
) -> tuple["BaseView", list[np.ndarray]]:
    return model._read(image, () if mask is None else (mask,), modality)


def _structures(view: "BaseView") -> dict[str, Any]:
    frame = view.frame
    found = {"field": frame.paste(frame.field.mask(frame.field.shape))}
    # A tuned model may draw vessels only. What needs more is then missing, with a reason.
    with suppress(DeclinedError):
        found["disc"] = view.draw("disc").mask
    with suppress(DeclinedError):
        # A vessel that is no vein is an artery. Drawing the arteries too would cost a pass of the
        # network, and tells the two apart no better.
        veins = view.draw("veins", reconnect=False)._probability
        is_vessel = (view.draw("vessels")._probability > FAINTEST_VESSEL).view(np.uint8)
        arteries = np.maximum(cv2.dilate(is_vessel, NEIGHBOURS) - veins, 0)
        found["arteries"], found["veins"] = (_in_whole_image(m, frame) for m in (arteries, veins))
    return found


def _in_whole_image(picture: np.ndarray, frame: Frame) -> np.ndarray:
    """Pad something of the frame's size to the whole image, without enlarging it."""
    sides = zip(frame.field.box, frame.image_shape, strict=True)
    margins = np.array([(box.start, length - box.stop) for box, length in sides])
    return np.pad(picture, np.round(margins / frame.scale).astype(int))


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
