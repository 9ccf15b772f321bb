"""Checking the arrays and points that `measure_fundus` and `measure_xray` are given."""

import re
from collections.abc import Sequence

import numpy as np

from tubemllm.biomarkers.sections import LONGEST_SIDE
from tubemllm.errors import InputError
from tubemllm.imaging.picture import open_picture
from tubemllm.imaging.read import require_same_size
from tubemllm.topology.masks import as_mask

Point = Sequence[float]  # (x, y)
MOST_POINTS = 50
_POINT = r"(\d++(?:\.\d++)?)\s*+,\s*+(\d++(?:\.\d++)?)"
# A comma parts points only beside a bracket, or it could be a decimal one.
_POINTS = rf"[\s(\[]*+{_POINT}((\s*+[)\]],|[\s;)\]])[\s;(\[]*+{_POINT})++[\s;)\]]*+"


def vessel_mask(vessels: np.ndarray) -> np.ndarray:
    vessels = as_mask(vessels)
    if max(vessels.shape) > LONGEST_SIDE:
        raise InputError(
            f"a side of {max(vessels.shape)} pixels is over the {LONGEST_SIDE} allowed"
        )
    return vessels


def mask_like(vessels: np.ndarray, mask: np.ndarray, name: str) -> np.ndarray:
    mask = as_mask(mask)
    require_same_size(mask, vessels.shape, f"The {name}", "the vessel mask")
    return mask


def belief_map(belief: np.ndarray, name: str) -> np.ndarray:
    """Check a mask or a probability map, of any resolution."""
    belief = np.asarray(belief)
    if belief.dtype.kind != "f" or belief.ndim != 2 or not belief.size:
        return as_mask(belief)
    if not 0 <= belief.min() <= belief.max() <= 1:
        raise InputError(f"the {name} must be a mask, or probabilities from 0 to 1")
    return belief


def width_source(vessels: np.ndarray, image: np.ndarray | None, is_used: bool) -> np.ndarray | None:
    """Return the green channel, which has most contrast, if widths are read from the image."""
    if image is None:
        if is_used:
            raise InputError("widths_from_image needs the image")
        return None
    image = open_picture(image).pixels()
    require_same_size(vessels, image.shape)
    return np.ascontiguousarray(image[..., 1]) if is_used else None


def bridge_paths(bridges: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Turn paths of (row, column) into paths of (x, y)."""
    paths = [np.asarray(path, float) for path in bridges]
    if not all(path.shape[1:] == (2,) and len(path) and np.isfinite(path).all() for path in paths):
        raise InputError("each bridge must be an array of (row, column) points")
    return [path[:, ::-1] for path in paths]


def one_point(point: Point, shape: tuple[int, ...], name: str) -> complex:
    """Check an (x, y), and return it as x + iy. It may lie just outside the picture."""
    try:
        x, y = np.asarray(point, float).reshape(2).tolist()
    except (TypeError, ValueError):
        raise InputError(f"the {name} must be a point (x, y), not {point!r}") from None
    height, width = shape[:2]
    if not (-width / 2 <= x <= 1.5 * width and -height / 2 <= y <= 1.5 * height):
        raise InputError(f"the {name} ({x:g}, {y:g}) is far outside the {width}×{height} image")
    return complex(x, y)


def parse_point(text: str, name: str) -> tuple[float, float]:
    """Read a point such as "120,85" or "(120.5; 85)"."""
    number = r"(-?\d++(?:\.\d++)?)"
    if not (match := re.fullmatch(rf"[\s(\[]*+{number}\s*+[,;]?\s*+{number}[\s)\]]*+", text)):
        raise InputError(f"the {name} {text!r:.200} is not a point such as 120,85")
    return float(match[1]), float(match[2])


def parse_points(text: str) -> list[tuple[float, float]]:
    """Read points such as "120,85 300,210" or "(120, 85); (300, 210)"."""
    if not re.fullmatch(_POINTS, text):
        raise InputError(f"{text!r:.200} is not two or more points, such as 120,85 300,210")
    return [(float(x), float(y)) for x, y in re.findall(_POINT, text)]


def points_on(between: Sequence[Point] | np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Check two or more (x, y) points of an image."""
    try:
        points = np.asarray(between, float)
    except (TypeError, ValueError):
        points = np.empty(0)
    if points.shape[1:] != (2,) or not 2 <= len(points) <= MOST_POINTS:
        raise InputError(
            f"there must be two points or up to {MOST_POINTS}, each (x, y), not {between!r:.200}"
        )
    height, width = shape[:2]
    for x, y in points:
        if not (0 <= x <= width and 0 <= y <= height):
            raise InputError(f"the point ({x:g}, {y:g}) is outside the {width}×{height} image")
    return points
