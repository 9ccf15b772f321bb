"""How well the retinal biomarkers repeat, and how sound their trees and landmarks are."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from tubemllm.api import TubeMLLM
from tubemllm.benchmark.scores import Case, Result, Score
from tubemllm.biomarkers import DICTIONARY, Measurements
from tubemllm.biomarkers.columns import main_columns
from tubemllm.biomarkers.fundus import centre_and_diameter
from tubemllm.biomarkers.graph import build_graph
from tubemllm.biomarkers.junctions import read_junctions
from tubemllm.biomarkers.sections import value_at
from tubemllm.datasets.labels import read_labels
from tubemllm.domain import ARTERIES, DISC, FUNDUS
from tubemllm.domain.warnings import ARTERIES_VEINS_DOUBTFUL, WIDE_FIELD

RETEST = "retest"
TAKES = ("_a", "_b")  # end the names of two photographs of one eye
FEWEST_PAIRS = 5  # for a correlation


def retest(model: TubeMLLM, case: Case) -> Iterator[Result]:
    """Yield the values of a photograph that is one of a pair. `repeatability` pairs them."""
    if case.row.modality == FUNDUS.name and case.row.image.stem.endswith(TAKES):
        values = model.measure(case.image, modality=FUNDUS.name).values
        numbers = {
            name: value
            for name, value in values.items()
            if value is not None and DICTIONARY[name].unit not in ("text", "coordinate")
        }
        yield RETEST, case.row.dataset, numbers


def landmarks(model: TubeMLLM, case: Case) -> Iterator[Result]:
    """The eye and the disc that `measure` reports. No eye counts as a wrong one."""
    row = case.row
    has_disc = DISC.name in row.labels or DISC.name in row.points
    if row.modality != FUNDUS.name or not (row.eye or has_disc):
        return
    found = model.measure(case.image, modality=FUNDUS.name)
    if row.eye:
        eye = found.values["detected_eye"]
        scores = {"right": 100.0 * (eye == row.eye), "empty": 100.0 * (eye is None)}
        yield "detected eye", row.dataset, scores
    if has_disc:
        disc, radius = found.disc, found.disc.radius if found.disc else 0
        if DISC.name in row.points:
            centre = np.array(row.points[DISC.name])
        elif (label := read_labels(row, case.image.shape, 0)[DISC.name].mask).any():
            centre, radius = np.argwhere(label).mean(0)[::-1], np.sqrt(label.sum() / np.pi)
        else:
            centre = np.full(2, np.inf)
        is_near = bool(disc and disc.radii_to(centre) * disc.radius <= radius)
        scores = {"found": 100.0 * is_near, "misplaced": 100.0 * bool(disc and not is_near)}
        yield (
            "reported disc",
            row.dataset,
            scores | {WIDE_FIELD: 100.0 * (WIDE_FIELD in found.warnings)},
        )


def trees(model: TubeMLLM, case: Case) -> Iterator[Result]:
    """The branching points outside the disc that join an artery to a vein, in percent.

    The measured graph can have none, as each kind is traced alone. So they are also counted in
    the graph of the whole vessel mask, where each arm takes its kind from the two masks.
    """
    if case.row.modality != FUNDUS.name or ARTERIES.name not in case.row.labels:
        return
    found = model.measure(case.image, modality=FUNDUS.name)
    yield (
        "trusted kinds",
        case.row.dataset,
        {"percent": 100.0 * (ARTERIES_VEINS_DOUBTFUL not in found.warnings)},
    )
    if found.disc and found.mask is not None:
        manual = read_labels(case.row, case.image.shape, 0)
        scores = {
            "measured": _mixed_forks(found, found.masks["arteries"], found.masks["veins"], True),
            "whole_mask": _mixed_forks(found, found.masks["arteries"], found.masks["veins"]),
            "manual": _mixed_forks(found, manual["arteries"].mask, manual["veins"].mask),
        }
        yield "forks of both kinds", case.row.dataset, scores


def _mixed_forks(
    found: Measurements, arteries: np.ndarray, veins: np.ndarray, is_measured: bool = False
) -> float:
    assert found.disc
    if is_measured:
        graph, junctions = found.graph, found.junctions
        kinds = np.array(
            [(row["kind"] == "artery") - (row["kind"] == "vein") for row in found.segments]
        )
    else:
        vessels = arteries | veins
        graph = build_graph(vessels, centre_and_diameter(vessels)[1], FUNDUS.name)
        junctions = read_junctions(graph)
        lean = value_at(arteries.astype(np.int8) - veins, graph.points, vessels.shape)
        kinds = graph.runs.median(lean.astype(float)).round()
    outside = [f for f in junctions.forks if found.disc.radii_to(graph.nodes[f.node]) > 1]
    # An arm that holds both kinds is where they cross or run together, and no fork.
    arms = [{kinds[arm // 2] for arm in fork.arms} for fork in outside]
    mixed = [each == {-1, 1} for each in arms if 0 not in each]
    return 100 * float(np.mean(mixed)) if mixed else 0.0


def repeatability(scores: Iterable[Score]) -> tuple[dict[str, tuple[float, int]], int]:
    """Return each column's ICC(1,1) and how many pairs have it, and how many there are."""
    eyes = defaultdict(list)
    for score in scores:
        if score.task == RETEST:
            eyes[score.dataset, score.image[:-2]].append(score.values)
    pairs, found = [each for each in eyes.values() if len(each) == 2], {}
    for name in DICTIONARY:
        values = np.array([(a[name], b[name]) for a, b in pairs if name in a and name in b], float)
        if len(values) >= FEWEST_PAIRS and np.ptp(values):
            found[name] = one_way_correlation(values), len(values)
    return found, len(pairs)


def one_way_correlation(values: np.ndarray) -> float:
    """ICC(1,1) of [eye, photograph]."""
    takes = values.shape[1]
    between, within = takes * values.mean(1).var(ddof=1), values.var(1, ddof=1).mean()
    return float((between - within) / (between + (takes - 1) * within))


def report(scores: Iterable[Score]) -> str:
    """Tabulate the repeatability of the values in `summary.csv`."""
    found, pairs = repeatability(scores)
    shown = [name for name in main_columns(FUNDUS.name) if name in found]
    style = "  {:<30}ICC(1,1) {:.2f} ({} of {} pairs)"
    return "\n".join([RETEST] * bool(pairs) + [style.format(n, *found[n], pairs) for n in shown])


def save_repeatability(scores: list[Score], path: Path, split: str) -> None:
    """Write the figures for `dictionary.csv`, in the form of `biomarkers/repeatability.json`."""
    found, pairs = repeatability(scores)
    datasets = ", ".join(sorted({score.dataset for score in scores if score.task == RETEST}))
    record = {
        "about": f"ICC(1,1) of {pairs} pairs of photographs of {datasets} ({split})",
        "icc": {name: round(icc, 2) for name, (icc, _) in found.items()},
    }
    path.write_text(json.dumps(record, indent=1) + "\n", "utf-8")
