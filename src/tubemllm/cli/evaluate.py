"""`tubemllm evaluate`: the model card's figures."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from statistics import fmean

import numpy as np
from tqdm import tqdm

from tubemllm.benchmark import masks, questions
from tubemllm.benchmark.masks import Case, Result
from tubemllm.benchmark.wordings import wordings
from tubemllm.config import MODALITIES
from tubemllm.data.manifest import Row, read_manifest
from tubemllm.errors import InputError
from tubemllm.imaging.read import read_mask
from tubemllm.inference.api import TubeMLLM

TASKS = ("vessels", "structures", "modality", "refinement", "judgement", "counting", "wordings")


def evaluate(options: Namespace) -> int:
    chosen = options.tasks or TASKS
    if unknown := set(chosen) - set(TASKS):
        raise InputError(f"there is no task {unknown.pop()!r}; choose among {', '.join(TASKS)}")
    model, rows = TubeMLLM.load(options.model), read_manifest(options.manifest)
    print(_report(_results(model, rows, options.split, chosen)))
    return 0


def _results(
    model: TubeMLLM, rows: list[Row], split: str, chosen: Sequence[str]
) -> Iterator[Result]:
    tasks: dict[str, Callable[[TubeMLLM, Case], Iterator[Result]]] = {
        "vessels": masks.vessels,
        "structures": masks.structures,
        "refinement": masks.refinement,
        "judgement": questions.judgement,
        "counting": partial(
            questions.counting, medians=_medians(rows) if "counting" in chosen else {}
        ),
        "modality": masks.modality,
    }
    held_out = [row for row in rows if row.split == split]
    for index, row in enumerate(tqdm(held_out, unit="image", disable=None)):
        peers = [peer for peer in held_out if peer.dataset == row.dataset]
        other = peers[peers.index(row) - len(peers) // 2]
        case = Case(row, other, np.random.default_rng(index))
        for name, task in tasks.items():
            if name in chosen:
                case.rng = np.random.default_rng(index)  # the same faults, whichever tasks run
                yield from task(model, case)
    if "wordings" in chosen:
        yield from wordings(model, split, np.random.default_rng(0))


def _medians(rows: list[Row]) -> dict[str, dict[str, int]]:
    training = [row for row in rows if row.split == "train" and "vessels" in row.labels]
    return {
        modality: questions.median_counts(
            read_mask(row.labels["vessels"]) for row in training if row.modality == modality
        )
        for modality in MODALITIES
    }


def _report(results: Iterable[Result]) -> str:
    """A dataset's figure is the mean over its cases, and the pooled one the mean over datasets."""
    table: dict[str, dict[str, list[dict[str, float]]]] = defaultdict(lambda: defaultdict(list))
    for title, dataset, scores in results:
        table[title][dataset].append(scores)
    lines = []
    for title, datasets in sorted(table.items()):
        means = {f"{name} ({len(cases)})": _mean(cases) for name, cases in datasets.items()}
        if len(means) > 1:
            means["pooled"] = _mean(list(means.values()))
        lines.append(title)
        for name, mean in means.items():
            lines.append(f"  {name:<16}" + "  ".join(f"{k} {v:.2f}" for k, v in mean.items()))
    return "\n".join(lines)


def _mean(cases: list[dict[str, float]]) -> dict[str, float]:
    return {key: fmean(case[key] for case in cases) for key in cases[0]}
