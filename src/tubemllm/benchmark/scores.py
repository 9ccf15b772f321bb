"""Per-image scores: how they are taken, pooled, and given an interval."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from tubemllm import topology
from tubemllm.datasets.manifest import Row
from tubemllm.domain import VESSELS
from tubemllm.imaging.read import read_image, read_mask

RESAMPLES = 2000

Result = tuple[str, str, dict[str, float]]  # a task's title, the dataset, and the scores


class Score(NamedTuple):
    task: str
    dataset: str
    image: str
    values: dict[str, float]


@dataclass
class Case:
    """One labelled image, read once for all tasks."""

    row: Row
    other: Row  # another image of the same dataset
    rng: np.random.Generator

    @cached_property
    def image(self) -> np.ndarray:
        return read_image(self.row.image)

    @cached_property
    def label(self) -> topology.Reference:
        return topology.Reference(read_mask(self.row.labels[VESSELS.name]))

    @cached_property
    def predictions(self) -> dict[str, np.ndarray]:
        return {method: read_mask(path) for method, path in self.row.predictions.items()}


Task = Callable[[Case], Iterable[Result]]


def run_tasks(tasks: Sequence[Task], rows: Sequence[Row], title: str = "") -> Iterator[Score]:
    peers, others = defaultdict(list), dict[int, int]()
    for index, row in enumerate(rows):
        peers[row.dataset].append(index)
    for group in peers.values():
        others |= dict(zip(group, np.roll(group, len(group) // 2), strict=True))
    for index, row in enumerate(tqdm(rows, title, unit="image", disable=None)):
        case = Case(row, rows[others[index]], np.random.default_rng(index))
        for task in tasks:
            case.rng = np.random.default_rng(index)  # the same faults, whichever tasks run
            for name, dataset, values in task(case):
                yield Score(name, dataset, row.image.stem, values)


def by_dataset(scores: Iterable[Score], task: str, metric: str) -> dict[str, np.ndarray]:
    values = defaultdict(list)
    for score in scores:
        if score.task == task and metric in score.values:
            values[score.dataset].append(score.values[metric])
    return {dataset: np.array(each, float) for dataset, each in values.items()}


def pooled(datasets: Iterable[np.ndarray]) -> float:
    """The mean over datasets of the mean over their images."""
    return float(np.mean([values.mean() for values in datasets]))


def interval(datasets: Iterable[np.ndarray]) -> tuple[float, float]:
    """The 95% bootstrap interval of `pooled`. Images are drawn again within each dataset."""
    rng = np.random.default_rng(0)
    means = [rng.choice(values, (RESAMPLES, len(values))).mean(1) for values in datasets]
    low, high = np.percentile(np.mean(means, axis=0), [2.5, 97.5])
    return float(low), float(high)
