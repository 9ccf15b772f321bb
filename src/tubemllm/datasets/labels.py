"""A manifest row's labels as masks, whatever form they were given in."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from tubemllm.datasets.manifest import Row
from tubemllm.domain import STRUCTURES
from tubemllm.errors import InputError
from tubemllm.imaging.read import read_mask, require_same_size
from tubemllm.imaging.resize import resize_mask

POINT_RADIUS = 0.025  # of the field's long side: a point is drawn as a small disc
SYNTAX_SEGMENTS = 25
RIGHT_SEGMENTS = (1, 2, 3, 4, 20, 21, 22, 23)  # the others are of the left coronary artery


class Label(NamedTuple):
    mask: np.ndarray
    known: np.ndarray | None = None  # where a partial label holds


def read_labels(row: Row, shape: tuple[int, ...], field_width: int) -> dict[str, Label]:
    """Each structure that the row labels, at the image's own size, which is `shape`."""
    labels: dict[str, Label] = {}
    if row.segments:
        labels |= named_arteries(_read_segments(row.segments, shape, row.image))
    for name, (x, y) in row.points.items():
        if STRUCTURES[name].geometry == "point":
            disc, radius = np.zeros(shape[:2], np.uint8), round(POINT_RADIUS * field_width)
            labels[name] = Label(cv2.circle(disc, (round(x), round(y)), radius, 1, -1).view(bool))
    for name, path in row.labels.items():
        mask = read_mask(path)
        if np.abs(np.subtract(mask.shape, shape[:2])).max() == 1:  # both were reduced, and rounded
            mask = resize_mask(mask, shape)
        require_same_size(mask, shape, str(path), str(row.image))
        labels[name] = Label(mask)
    return labels


def named_arteries(segments: np.ndarray) -> dict[str, Label]:
    """The arteries' trunks, from a picture of SYNTAX segments.

    An artery that is not drawn may yet be in view, unless the contrast went into the other side.
    Then all that is known is that it is none of the drawn segments.
    """
    sides = {value in RIGHT_SEGMENTS for value in np.unique(segments) if value}
    labels = {}
    for name, structure in STRUCTURES.items():
        if values := structure.syntax_segments:
            mask = np.isin(segments, values)
            is_settled = mask.any() or (values[0] in RIGHT_SEGMENTS) not in sides
            labels[name] = Label(mask, None if sides and is_settled else segments > 0)
    return labels


def _read_segments(path: Path, shape: tuple[int, ...], image: Path) -> np.ndarray:
    try:
        segments = np.asarray(Image.open(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error}") from error
    if segments.ndim != 2 or segments.max() > SYNTAX_SEGMENTS:
        raise InputError(f"{path} must be a grey picture with values from 0 to {SYNTAX_SEGMENTS}")
    require_same_size(segments, shape, str(path), str(image))
    return segments
