"""Scores for what a model knows of anatomy. Each task yields (table row, dataset, scores)."""

from collections.abc import Iterator

import cv2
import numpy as np

from tubemllm import topology
from tubemllm.api import TubeMLLM
from tubemllm.benchmark.scores import Case, Result
from tubemllm.datasets.appearance import compress
from tubemllm.datasets.labels import read_labels
from tubemllm.domain import ARTERIES, DISC, FOVEA, STRUCTURES, VEINS, VESSELS, XRAY

WIDE_TUBE, FAR_FROM_LABEL = 5, 8  # pixels
SHIFT, JPEG_QUALITY = 2, 90


def structures(model: TubeMLLM, case: Case) -> Iterator[Result]:
    """Each structure but the vessels, over the pictures that have it."""
    row, labels = case.row, read_labels(case.row, case.image.shape, max(case.image.shape))
    wanted = [name for name in model.model.structures if name in labels or name in row.points]
    if not set(wanted) - {VESSELS.name}:
        return
    pipeline, *_ = model.look(case.image)
    drawn = {name: pipeline.segment(name).mask for name in wanted if name != VESSELS.name}
    for name, mask in drawn.items():
        if name in row.points:
            radius = np.sqrt(pipeline.segment(DISC.name).mask.sum() / np.pi)
            reach = radius / 2 if name == FOVEA.name else radius
            yield f"{name}'s place", row.dataset, _place(mask, row.points[name], reach)
        elif (label := labels[name].mask).any():
            scores = {"dice": topology.dice(mask, label)}
            if STRUCTURES[name].complement:
                scores["correct_paths"] = topology.Reference(label).correct_paths(mask)
            if name == DISC.name:
                scores |= _place(mask, _centre(label), np.sqrt(label.sum() / np.pi))
            yield name, row.dataset, scores
        else:
            yield f"{name}, where it has no label", row.dataset, {"empty": 100 * (not mask.any())}
    if {ARTERIES.name, VEINS.name} <= drawn.keys():
        masks = [(drawn[name], labels[name].mask) for name in (ARTERIES.name, VEINS.name)]
        yield "arteries against veins", row.dataset, {"right_kind": right_kind(*masks)}


def right_kind(
    arteries: tuple[np.ndarray, np.ndarray], veins: tuple[np.ndarray, np.ndarray]
) -> float:
    """Of the labelled centreline that either mask finds, the percentage that only the right has.

    Each argument is a mask and its label. Crossings, which are in both labels, do not count.
    """
    right = found = 0
    for (mask, label), (other, other_label) in ((arteries, veins), (veins, arteries)):
        line = topology.Reference(label).skeleton & ~other_label
        right += int((line & mask & ~other).sum())
        found += int((line & (mask | other)).sum())
    return 100 * right / max(1, found)


def catheter(model: TubeMLLM, case: Case) -> Iterator[Result]:
    """The pixels of centreline in wide tubes that lie far from every labelled artery."""
    if case.row.modality == XRAY.name and VESSELS.name in case.row.labels:
        mask = model.segment(case.image).mask
        radius, away = (
            cv2.distanceTransform(each.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
            for each in (mask, ~case.label.mask)
        )
        is_stray = (
            topology.Reference(mask).skeleton & (2 * radius >= WIDE_TUBE) & (away > FAR_FROM_LABEL)
        )
        yield "stray tube", case.row.dataset, {"pixels": int(is_stray.sum())}


def steadiness(model: TubeMLLM, case: Case) -> Iterator[Result]:
    """The Dice between a picture's mask and that of its JPEG, or of the picture moved."""
    if VESSELS.name in case.row.labels:
        mask = model.segment(case.image).mask
        saved = model.segment(compress(case.image, JPEG_QUALITY)).mask
        margins = (SHIFT, 0), (SHIFT, 0), (0, 0)
        moved = model.segment(np.pad(case.image, margins, "edge")[:-SHIFT, :-SHIFT]).mask
        scores = {
            "jpeg": topology.dice(saved, mask),
            "shift": topology.dice(moved[SHIFT:, SHIFT:], mask[:-SHIFT, :-SHIFT]),
        }
        yield f"{case.row.modality} steadiness", case.row.dataset, scores


def _centre(mask: np.ndarray) -> tuple[float, float]:
    y, x = np.argwhere(mask).mean(0)
    return x, y


def _place(mask: np.ndarray, point: tuple[float, float], reach: float) -> dict[str, float]:
    """Whether the mask's centre is within reach of the point. An empty mask is neither."""
    is_near = mask.any() and np.hypot(*np.subtract(_centre(mask), point)) <= reach
    return {"found": 100 * bool(is_near), "misplaced": 100 * bool(mask.any() and not is_near)}
