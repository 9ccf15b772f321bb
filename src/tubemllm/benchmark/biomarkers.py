"""How steady the biomarkers are, and how well they agree with those of manual masks.

The tasks yield each image's values. `report` turns them into medians and correlations, which a
mean over images cannot give.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import cv2
import numpy as np

from tubemllm.api import TubeMLLM
from tubemllm.benchmark.scores import Case, Result, Score
from tubemllm.biomarkers import Measurements
from tubemllm.domain import FUNDUS, VESSELS, XRAY
from tubemllm.imaging.resize import resize

INVARIANCE, AGREEMENT = "biomarker change", "biomarker agreement"  # how the tasks' titles start
DEGREES, SCALE = 30, 0.7
STEADY = ("density", "tortuosity", "avr")
SHARED = ("calibre_px", "tortuosity", "branching_points", "segment_length_px")
COMPARED = {
    FUNDUS.name: ("density", "fractal_dimension", *SHARED, "branching_angle_deg"),
    XRAY.name: (*SHARED, "max_stenosis_percent"),
}
NEED_KINDS = ("crae_px", "crve_px", "avr")
PEER = "lwnet"


def invariance(model: TubeMLLM, case: Case) -> Iterator[Result]:
    """Yield each biomarker's change in percent when a photograph is turned or shrunk."""
    if case.row.modality != FUNDUS.name:
        return
    before = model.measure(case.image, modality=FUNDUS.name).values
    shape = tuple(round(side * SCALE) for side in case.image.shape[:2])
    changed = {
        f"rotated {DEGREES}°": rotated(case.image),
        f"scaled {SCALE}": resize(case.image, shape),
    }
    for name, image in changed.items():
        after = model.measure(image, modality=FUNDUS.name).values
        pairs = ((column, before[column], after[column]) for column in STEADY)
        changes = {column: 100 * abs(new / old - 1) for column, old, new in pairs if old and new}
        yield f"{INVARIANCE}, {name}", case.row.dataset, changes


def agreement(model: TubeMLLM, case: Case) -> Iterator[Result]:
    """Yield each biomarker beside the manual mask's, which has "manual " before its name.

    Every mask is measured with the model's disc and field, as no dataset labels both.
    """
    labels, modality = case.row.labels, case.row.modality
    if VESSELS.name not in labels:
        return
    columns = COMPARED[modality]
    found = {"ours": model.measure(case.image, modality=modality)}
    if PEER in case.row.predictions:
        found[PEER] = model.measure(case.image, mask=case.predictions[PEER], modality=modality)
    has_kinds = "arteries" in labels and "veins" in labels
    if has_kinds:
        kinds: dict[str, Any] = {name: labels[name] for name in ("arteries", "veins")}
        manual = model.measure(case.image, case.label.mask, modality=modality, **kinds)
    else:
        manual = model.measure(case.image, mask=case.label.mask, modality=modality)
    for method, measured in found.items():
        values = _beside(measured, manual, columns + NEED_KINDS * (has_kinds and method == "ours"))
        yield f"{AGREEMENT}, {modality}, {method}", case.row.dataset, values


def is_reported_here(score: Score) -> bool:
    return score.task.startswith((INVARIANCE, AGREEMENT))


def report(scores: Iterable[Score]) -> str:
    """Tabulate the median changes over all photographs, and the agreement by dataset."""
    tasks: dict[str, list[Score]] = defaultdict(list)
    for score in filter(is_reported_here, scores):
        tasks[score.task].append(score)
    lines = []
    for task, cases in sorted(tasks.items()):
        lines.append(task)
        columns = dict.fromkeys(name for case in cases for name in case.values if " " not in name)
        for column in columns:
            measured = [case for case in cases if column in case.values]
            if task.startswith(INVARIANCE):
                median = np.median([case.values[column] for case in measured])
                lines.append(
                    f"  {column:<22}median {median:.2f}% ({len(measured)} of {len(cases)})"
                )
            else:
                lines += _agreement_lines(column, measured)
    return "\n".join(lines)


def intraclass_correlation(pairs: np.ndarray) -> float:
    """ICC(2,1) of [image, method]: two-way, absolute agreement, single measures."""
    images, methods = pairs.shape
    if images < 2 or not np.ptp(pairs):
        return np.nan
    between_images = methods * pairs.mean(1).var(ddof=1)
    between_methods = images * pairs.mean(0).var(ddof=1)
    left = pairs - pairs.mean(0) - pairs.mean(1, keepdims=True) + pairs.mean()
    error = (left**2).sum() / ((images - 1) * (methods - 1))
    total = between_images + (methods - 1) * error + methods * (between_methods - error) / images
    return float((between_images - error) / total)


def rotated(image: np.ndarray, degrees: float = DEGREES) -> np.ndarray:
    """Rotate an image on a black ground that holds all of it."""
    size = np.array(image.shape[1::-1])
    matrix = cv2.getRotationMatrix2D(((size - 1) / 2).tolist(), degrees, 1)
    canvas = np.round(np.abs(matrix[:, :2]) @ size).astype(int)
    matrix[:, 2] += (canvas - size) / 2
    return cv2.warpAffine(image, matrix, canvas.tolist(), flags=cv2.INTER_CUBIC)


def _beside(found: Measurements, manual: Measurements, columns: Iterable[str]) -> dict[str, float]:
    values: dict[str, float] = {}
    for column in columns:
        value, reference = found.values[column], manual.values[column]
        if value is not None and reference is not None:
            values |= {column: value, f"manual {column}": reference}
    return values


def _agreement_lines(column: str, cases: list[Score]) -> list[str]:
    datasets = defaultdict(list)
    for case in cases:
        datasets[case.dataset].append((case.values[column], case.values[f"manual {column}"]))
    rows = {}
    for dataset, values in datasets.items():
        pairs = np.array(values, float)
        errors = pairs[:, 0] - pairs[:, 1]
        figures = (
            pairs[:, 1].mean(),
            intraclass_correlation(pairs),
            errors.mean(),
            abs(errors).mean(),
        )
        rows[f"{dataset} ({len(pairs)})"] = figures
    if len(rows) > 1:
        rows["pooled"] = tuple(np.mean(list(rows.values()), axis=0))
    style = "  {:<22}{:<14}manual {:.4g}  ICC {:.2f}  bias {:+.3g}  error {:.3g}"
    return [style.format(column, name, *figures) for name, figures in rows.items()]
