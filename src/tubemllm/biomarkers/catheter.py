"""A pixel's size, from the catheter's known width."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from tubemllm.biomarkers import inputs
from tubemllm.biomarkers.sections import sample_lines
from tubemllm.biomarkers.walls import axis_of, evenly_spaced, stride_of, trace_lumen
from tubemllm.errors import InputError

MM_PER_FRENCH = 1 / 3  # of the outer diameter
SIZES = 3, 9  # French
WIDEST = 25  # strides
FURTHEST_AIM = 6  # strides from the catheter's axis
SHORTEST = 3  # diameters between the points
THINNEST = 3  # pixels
LEAST_CONTRAST = 3  # times the scatter of what lies beside it
CLEARLY_ROUND = 0.4  # a cylinder's squared misfit, over a flat band's
MOST_UNEVEN = 0.2  # the interquartile range of its width, as a share of that


class Catheter(NamedTuple):
    french: float
    points: np.ndarray  # two or more (x, y) along it


def as_catheter(given: str | Sequence[Any]) -> Catheter:
    """Read "6F 120,40 135,95", or (6, (120, 40), (135, 95))."""
    points: list[Any]
    try:
        if isinstance(given, str):
            size, rest = re.split(
                r"(?i)\s*f(?:r(?:ench)?)?\b[\s,;:]*|[\s;:]+", given.strip(), maxsplit=1
            )
            french, points = float(size.replace(",", ".")), inputs.parse_points(rest)
        else:
            french, points = float(given[0]), list(given[1:])
        catheter = Catheter(french, np.array(points, float).reshape(max(2, len(points)), 2))
    except (ValueError, TypeError, LookupError):
        raise InputError(
            "the catheter must be its French size and two points along it, "
            f"such as 6F 120,40 135,95, not {given!r:.200}"
        ) from None
    if not SIZES[0] <= french <= SIZES[1]:
        raise InputError(f"a coronary catheter is {SIZES[0]} to {SIZES[1]} French, not {french:g}")
    return catheter


def pixel_size_from(catheter: Catheter, grey: np.ndarray) -> float:
    """Return the millimetres in a square pixel, from the catheter's median width."""
    points, stride = inputs.points_on(catheter.points, grey.shape), stride_of(grey.shape)
    axis, normals = axis_of(_ridge(grey, points, stride), 8)
    if len(axis) < SHORTEST * THINNEST:
        raise _too_close()
    places = stride * np.arange(-WIDEST, WIDEST + 0.25, 0.5)
    middle, radius = _shadow(np.median(sample_lines(grey, axis, normals, places), 0), places)
    bounds = np.full((2, len(axis)), radius)
    lumen = trace_lumen(grey, axis + middle * normals, normals, bounds - stride, bounds + stride)
    low, width, high = np.percentile(lumen.diameters, [25, 50, 75])
    if lumen.distances[-1] < SHORTEST * width:
        raise _too_close()
    if width < THINNEST or high - low > MOST_UNEVEN * width:
        raise _not_found()
    places = places[abs(places) <= width / 2 + 5 * stride]
    light = sample_lines(grey, lumen.centres, normals, places).astype(float)
    return catheter.french * MM_PER_FRENCH / _fitted_width(light.mean(0), places, width)


def _fitted_width(section: np.ndarray, places: np.ndarray, guess: float) -> float:
    """Fit a blurred flat band, as a catheter's opaque wall makes it, or else a cylinder.

    So thin a tube fits both about equally well, with widths far apart. The cylinder must
    therefore fit much better, or the same catheter would change its width from frame to frame.
    """
    from scipy.optimize import least_squares

    across = np.linspace(-1, 1, 61)[1::2]
    background = np.vander(places / places[-1], 2)

    def misfit(tube: np.ndarray, depths: np.ndarray) -> np.ndarray:
        middle, radius, blur = tube
        shadow = np.exp(-0.5 * ((places[:, None] - middle - radius * across) / blur) ** 2) @ depths
        terms = np.column_stack([background, shadow])
        return terms @ np.linalg.lstsq(terms, section, rcond=None)[0] - section

    start, bounds = (0, guess / 2, 1 + guess / 20), ((-guess, 0.5, 0.3), (guess, guess, guess))
    band, cylinder = (
        least_squares(misfit, start, bounds=bounds, args=(depths,))
        for depths in (np.ones(len(across)), np.sqrt(1 - across**2))
    )
    return 2 * float((cylinder if cylinder.cost < CLEARLY_ROUND * band.cost else band).x[1])


def _ridge(grey: np.ndarray, points: np.ndarray, stride: float) -> np.ndarray:
    """Follow the darkest line through the points, as a catheter may bend between them."""
    from skimage.graph import route_through_array

    small = cv2.resize(grey, None, fx=1 / stride, fy=1 / stride, interpolation=cv2.INTER_AREA)
    light = cv2.GaussianBlur(np.log(small.astype(np.float32) + 8), (0, 0), 2.5)
    depth = cv2.morphologyEx(light, cv2.MORPH_BLACKHAT, np.ones((WIDEST, WIDEST), np.uint8))
    stops = []
    for x, y in ((points + 0.5) / stride).astype(int).clip(0, np.array(small.shape[::-1]) - 1):
        top, left = max(0, y - FURTHEST_AIM), max(0, x - FURTHEST_AIM)
        near = depth[top : y + FURTHEST_AIM + 1, left : x + FURTHEST_AIM + 1]
        stops.append(np.add(np.unravel_index(near.argmax(), near.shape), (top, left)))
    usual = np.mean([depth[*stop] for stop in stops]) + 1e-6
    costs = 1 / (np.minimum(depth / usual, 1.2) + 0.05) ** 2
    legs = [route_through_array(costs, *stops[i : i + 2])[0] for i in range(len(stops) - 1)]
    path = (np.concatenate(legs)[:, ::-1] + 0.5) * stride - 0.5
    places = evenly_spaced(path, stride)
    return np.column_stack([np.interp(places, np.arange(len(path)), each) for each in path.T])


def _shadow(section: np.ndarray, places: np.ndarray) -> tuple[float, float]:
    """Return the middle and the radius of a cross-section's shadow, at half of its depth."""
    is_beside = abs(places) > places[-1] * 0.6
    depth = np.polyval(np.polyfit(places[is_beside], section[is_beside], 1), places) - section
    deepest = depth[~is_beside].max()
    if deepest <= LEAST_CONTRAST * max(0.5, np.median(abs(depth[is_beside])) / 0.6745):
        raise _not_found()
    # From the outside, since an empty catheter is paler within than at its walls.
    left, right = places[~is_beside & (depth > deepest / 2)][[0, -1]]
    return (left + right) / 2, (right - left) / 2


def _too_close() -> InputError:
    return InputError(
        "the catheter's points are too close: put them along it, not across it, "
        f"and at least {SHORTEST} of its widths apart"
    )


def _not_found() -> InputError:
    return InputError(
        "no dark tube of even width joins the catheter's points: "
        "choose a stretch that lies clear of arteries and of the picture's edge"
    )
