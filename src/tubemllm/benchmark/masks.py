"""Scores for the tasks that end in a mask. Each yields (table row, dataset, scores)."""

from collections.abc import Iterator

import numpy as np

from tubemllm.api import TubeMLLM
from tubemllm.benchmark.scores import Case, Result
from tubemllm.domain import FUNDUS, VESSELS

CUTS, CUT_REACH = 30, 4  # thirty squares of 9 × 9 pixels


def vessels(model: TubeMLLM, case: Case) -> Iterator[Result]:
    if VESSELS.name in case.row.labels:
        for name, reconnect in (("", True), (", not reconnected", False)):
            mask = model.segment(case.image, reconnect=reconnect).mask
            yield f"{case.row.modality} vessels{name}", case.row.dataset, case.label.score(mask)


def modality(model: TubeMLLM, case: Case) -> Iterator[Result]:
    images = {"modality": case.image}
    if case.row.modality == FUNDUS.name:
        images["modality, red-free"] = case.image[..., 1]
    for name, image in images.items():
        is_right = model.segment(image).modality == case.row.modality
        yield name, case.row.dataset, {"accuracy": 100 * is_right}


def refinement(model: TubeMLLM, case: Case) -> Iterator[Result]:
    if VESSELS.name not in case.row.labels:
        return
    dataset, label = case.row.dataset, case.label
    cut = label.mask.copy()
    for row, column in case.rng.choice(np.argwhere(label.skeleton), CUTS):
        top, left = max(0, row - CUT_REACH), max(0, column - CUT_REACH)
        cut[top : row + CUT_REACH + 1, left : column + CUT_REACH + 1] = False
    for name, mask in (("label", label.mask), ("label with cuts", cut)):
        refined = model.refine(case.image, mask).mask
        yield f"{case.row.modality} {name}, refined", dataset, label.score(refined)
    for method, mask in case.predictions.items():
        yield method, dataset, label.score(mask)
        yield f"{method}, refined", dataset, label.score(model.refine(case.image, mask).mask)
