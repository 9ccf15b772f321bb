"""Scores on a few `val` images."""

from collections import defaultdict
from collections.abc import Callable
from itertools import groupby, islice

import numpy as np

from tubemllm import topology
from tubemllm.datasets.sources import Source
from tubemllm.domain import VESSELS

IMAGES_PER_DATASET = 5

# From an image, its modality and the structures that are wanted, to a mask of each.
Draw = Callable[[np.ndarray, str, list[str]], list[np.ndarray]]


def validate(draw: Draw, sources: list[Source]) -> dict[str, dict[str, float]]:
    """Score each dataset: the six metrics of the vessels, and the Dice of other structures."""
    results = {}
    ordered = sorted(sources, key=lambda source: source.dataset)
    for dataset, group in groupby(ordered, key=lambda source: source.dataset):
        scores = defaultdict(list)
        for source in islice(group, IMAGES_PER_DATASET):
            drawn = draw(source.image, source.modality, list(source.coverage))
            for structure, mask in zip(source.coverage, drawn, strict=True):
                masks = mask, source.label(structure)
                is_main = structure == VESSELS.name
                found = topology.score(*masks) if is_main else {structure: topology.dice(*masks)}
                for name, value in found.items():
                    scores[name].append(value)
        results[dataset] = {name: round(float(np.mean(v)), 1) for name, v in scores.items()}
    return results
