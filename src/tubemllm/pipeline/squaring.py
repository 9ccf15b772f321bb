"""Measures an image whose pixels are not square, so that its lengths and angles are true.

Everything is stretched until the pixels are square, and measured there. So lengths count the
pixels' shorter side. Places are then brought back to the image's own pixels, where its masks lie.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tubemllm.biomarkers import Measurements
from tubemllm.biomarkers.inputs import one_point, points_on
from tubemllm.biomarkers.readings import Missing
from tubemllm.imaging.decode import require_within_limit
from tubemllm.imaging.resize import resize, resize_mask
from tubemllm.imaging.spacing import Spacing


def measure_squared(
    method: Callable[..., Measurements], vessels: np.ndarray, aspect: float, options: dict[str, Any]
) -> Measurements:
    """Call `measure_fundus` or `measure_xray` with its `options`, for pixels of any `aspect`."""
    if aspect == 1:
        return method(vessels, **options)
    height, width = vessels.shape
    shape = squared_shape(vessels.shape, aspect)
    stretch = np.divide(shape[::-1], (width, height))  # of x and y
    options = dict(options)
    for name in ("field", "disc"):
        if isinstance(options.get(name), np.ndarray):
            options[name] = resize(options[name] * np.uint8(255), shape) > 127
    if "image" in options:
        options["image"] = resize(options["image"], shape)
        options["bridges"] = [moved(path, stretch[::-1]) for path in options["bridges"]]
    if options.get("between") is not None:
        points = moved(points_on(options["between"], vessels.shape), stretch)
        options["between"] = points.clip(0, shape[::-1])
    if not isinstance(fovea := options.get("fovea"), Missing | None):
        place = one_point(fovea, vessels.shape, "fovea")
        options["fovea"] = moved(np.array([place.real, place.imag]), stretch)
    if isinstance(spacing := options["spacing"], Spacing):
        side = min(spacing.row_mm, spacing.column_mm)
        options["spacing"] = replace(spacing, row_mm=side, column_mm=side)
    found = method(resize_mask(vessels, shape), **options)
    squared = replace(found, stretch=tuple(stretch))
    return replace(_with_places_moved(found, 1 / stretch), shape=vessels.shape, _squared=squared)


def squared_shape(shape: tuple[int, ...], aspect: float) -> tuple[int, int]:
    height, width = round(shape[0] * max(1, aspect)), round(shape[1] / min(1, aspect))
    require_within_limit(width, height)
    return height, width


def moved(points: Any, stretch: Any) -> Any:
    return (points + 0.5) * stretch - 0.5  # points count from the first pixel's centre


def _with_places_moved(found: Measurements, stretch: np.ndarray) -> Measurements:
    by_axis = dict(zip("xy", stretch.tolist(), strict=True))

    def row(cells: dict[str, Any]) -> dict[str, Any]:
        axes = {name: axis for name in cells for axis in "xy" if f"_{name}".endswith(f"_{axis}_px")}
        known = {name: axis for name, axis in axes.items() if cells[name] is not None}
        return cells | {name: moved(cells[name], by_axis[axis]) for name, axis in known.items()}

    def place(at: Any) -> Any:
        return at and replace(at, x=moved(at.x, by_axis["x"]), y=moved(at.y, by_axis["y"]))

    return replace(
        found,
        values=row(found.values),
        segments=[row(segment) for segment in found.segments],
        lesions=[row(lesion) for lesion in found.lesions],
        graph=replace(found.graph, points=moved(found.graph.points, stretch)),
        disc=place(found.disc),
        occlusions=[place(occlusion) for occlusion in found.occlusions],
        profiles=[
            replace(each, points=moved(each.points, stretch), stenosis=place(each.stenosis))
            for each in found.profiles
        ],
    )
