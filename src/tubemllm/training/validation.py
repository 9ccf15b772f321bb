"""Scores on a few `val` images, through the same path as inference."""

from collections import defaultdict
from itertools import groupby, islice

import numpy as np
import torch

from tubemllm import topology
from tubemllm.data.sources import Source
from tubemllm.inference.engine import Engine
from tubemllm.inference.view import View
from tubemllm.language.tokenizer import Tokenizer

IMAGES_PER_DATASET = 5


@torch.no_grad()
def validate(
    engine: Engine, tokenizer: Tokenizer, sources: list[Source]
) -> dict[str, dict[str, float]]:
    """For each dataset, the six scores of the vessels and the Dice of the other structures."""
    results = {}
    ordered = sorted(sources, key=lambda source: source.dataset)
    for dataset, group in groupby(ordered, key=lambda source: source.dataset):
        scores = defaultdict(list)
        for source in islice(group, IMAGES_PER_DATASET):
            view = View(engine, tokenizer, source.image, source.modality)
            for structure in source.coverage:
                masks = view.draw(structure).mask, source.label(structure)
                is_main = structure == "vessels"
                found = topology.score(*masks) if is_main else {structure: topology.dice(*masks)}
                for name, value in found.items():
                    scores[name].append(value)
        results[dataset] = {name: round(float(np.mean(v)), 1) for name, v in scores.items()}
    return results
