"""What the model and the file add to the measuring of an angiogram."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tubemllm.biomarkers.catheter import as_catheter, pixel_size_from
from tubemllm.biomarkers.cine import Cine
from tubemllm.biomarkers.inputs import points_on
from tubemllm.domain import STENOSES, XRAY
from tubemllm.errors import InputError
from tubemllm.imaging.picture import Picture
from tubemllm.imaging.resize import resize
from tubemllm.imaging.spacing import FROM_CATHETER, Spacing
from tubemllm.pipeline.squaring import moved, squared_shape
from tubemllm.pipeline.steps import Pipeline


def coronary_structures(
    pipeline: Pipeline, picture: Picture, frame: int | None, as_it_is: np.ndarray | None
) -> dict[str, Any]:
    """Return what `measure_xray` takes besides the vessels, as far as the model can draw it.

    A mask that is measured `as_it_is` gets the arteries' names, if it lies on them, and no more.
    """
    frame = frame or picture.best_frame()
    found: dict[str, Any] = {"angles": picture.angles(frame)}
    if picture.frame_count > 1:
        found["cine"] = Cine(frame, picture.pixels)
    if pipeline.assess().reason or (as_it_is is not None and not pipeline.fits(as_it_is)):
        return found
    scaled, known = pipeline.scaled, pipeline.model.structures
    if shares := pipeline.trunk_shares():
        found["arteries"] = {name: scaled.in_whole_image(each) for name, each in shares.items()}
    if as_it_is is None and STENOSES.name in known:
        found["stenoses"] = scaled.in_whole_image(pipeline.predict(STENOSES.name).probability)
    return found


def catheter_spacing(
    given: str | Sequence[Any], pipeline: Pipeline, picture: Picture, frame: int | None
) -> Spacing:
    """Calibrate on the catheter. Of pixels that are not square, it gives the shorter side."""
    if pipeline.modality != XRAY.name:
        raise InputError("a catheter needs an angiogram, or the modality xray")
    catheter, grey = as_catheter(given), np.ascontiguousarray(picture.pixels(frame)[..., 1])
    shape = squared_shape(grey.shape, picture.aspect)
    points = moved(points_on(catheter.points, grey.shape), np.divide(shape, grey.shape)[::-1])
    size = pixel_size_from(
        catheter._replace(points=points.clip(0, shape[::-1])), resize(grey, shape)
    )
    return Spacing(size, size, FROM_CATHETER)
