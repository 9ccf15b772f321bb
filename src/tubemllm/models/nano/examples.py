"""One augmented picture and its labels, as the arrays that the losses take."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from tubemllm.core.flow import Array
from tubemllm.datasets.crops import Crop
from tubemllm.datasets.manifest import EYES
from tubemllm.datasets.sources import Source
from tubemllm.domain import STRUCTURES
from tubemllm.models.nano.config import CELL


class Example(NamedTuple):
    """One picture and what is to be drawn of it. A batch stacks each field."""

    image: Array  # [4, row, column]
    target: Array  # [1, row, column], from 0 to 1
    centreline: Array
    occlusion: Array
    given: Array  # [row, column]: the mask to refine
    is_taught: Array  # whether the target is known and can be seen
    # The best Dice that the picture can be credited with: 1, or less for a model's label. It is
    # −1 without a label.
    label_quality: Array
    is_other: Array  # a picture of something else
    eye: Array  # an index of `EYES`, or −1
    # At the latent's size, [map, row, column]. A part's target is its share of its whole.
    map_targets: Array
    map_known: Array
    part_cover: Array  # [1, row, column]: where any part is labelled
    probe_targets: Array  # at half size, [structure, row, column]
    probe_known: Array  # [structure]


def make_example(
    source: Source,
    crop: Crop,
    drawn: str,
    size: int,
    structures: Sequence[str],
    maps: Sequence[str],
) -> Example:
    """Pad a crop to `size`. `drawn` is the one of the `structures` that is asked for."""
    nothing = np.zeros(crop.field.shape, np.float32)
    is_labelled, is_visible = drawn in crop.labels, crop.content != "spoilt"
    targets, known, cover = _map_labels(crop, maps)
    halved = [_reduce(crop.labels.get(name, nothing), 2) for name in structures]
    return Example(
        image=_padded(crop.image, size),
        target=_padded([crop.labels.get(drawn, nothing)], size),
        centreline=_padded([crop.centrelines.get(drawn, nothing > 0)], size),
        occlusion=_padded([crop.occlusion], size),
        given=_padded([nothing > 0 if crop.candidate is None else crop.candidate], size)[0],
        is_taught=np.array(is_labelled and is_visible),
        label_quality=np.array(source.model_labelled.get(drawn, 1) if is_labelled else -1, "f4"),
        is_other=np.array(crop.content == "other"),
        eye=np.array(EYES.index(crop.eye) if crop.eye and is_visible else -1),
        map_targets=_padded(targets, size // CELL),
        map_known=_padded(known, size // CELL) * is_visible,
        part_cover=_padded([cover], size // CELL),
        probe_targets=_padded(halved, size // 2),
        probe_known=np.array([name in crop.labels for name in structures]),
    )


def _map_labels(crop: Crop, maps: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each map's target, where that is known, and where any part is labelled."""
    shape = (len(crop.field) // CELL,) * 2
    targets, known = np.zeros((len(maps), *shape), np.float32), np.zeros((len(maps), *shape), bool)
    cells = {name: _reduce(crop.labels[name], CELL) for name in maps if name in crop.labels}
    parts = [cell for name, cell in cells.items() if STRUCTURES[name].part_of]
    cover = np.max([np.zeros(shape, np.float32), *parts], axis=0)
    for name, cell in cells.items():
        index, record = maps.index(name), STRUCTURES[name]
        targets[index] = cell / (cover + 1e-4) if record.part_of else cell
        known[index] = cover > 0 if record.complement else True
        if name in crop.known:
            known[index] &= _reduce(crop.known[name].astype(np.float32), CELL) > 0.5
    return targets, known, cover


def _padded(pictures: Sequence[np.ndarray] | np.ndarray, size: int) -> np.ndarray:
    """Stack the pictures, in half precision unless they are masks."""
    kind = bool if len(pictures) and pictures[0].dtype == bool else np.float16
    whole = np.zeros((len(pictures), size, size), kind)
    for plane, picture in zip(whole, pictures, strict=True):
        plane[: len(picture), : len(picture)] = picture
    return whole


def _reduce(picture: np.ndarray, step: int) -> np.ndarray:
    return cv2.resize(picture, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
