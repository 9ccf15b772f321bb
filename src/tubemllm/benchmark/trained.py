"""Training one row of the benchmark, or opening the run that is there already."""

import json
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from tubemllm.api import TubeMLLM
from tubemllm.benchmark import methods
from tubemllm.benchmark.baselines.afn import Afn
from tubemllm.benchmark.baselines.fr_unet import FrUNet
from tubemllm.benchmark.baselines.learner import BaselineLearner
from tubemllm.benchmark.baselines.nnunet import NnUNet
from tubemllm.benchmark.methods import Method
from tubemllm.benchmark.rows import SAMPLES, TrainedRow
from tubemllm.core.devices import require_device
from tubemllm.datasets.manifest import Row
from tubemllm.datasets.tubemdata import SUMMARY, Recipe, TubeMData, build, has_reliable_topology
from tubemllm.domain import FUNDUS
from tubemllm.models.nano.network import Network
from tubemllm.runs.train import claim, train
from tubemllm.training.loop import Trainer
from tubemllm.training.run_folder import RunFolder

BASELINES = {"nnunet": NnUNet, "fr_unet": FrUNet, "afn": Afn}


def build_data(row: TrainedRow, images: list[Row], folder: Path, quick: bool) -> None:
    if (folder / SUMMARY).exists():
        return
    recipe = Recipe(samples=SAMPLES if row.modality == FUNDUS.name else 0, drawn_trees=0)
    if quick:
        recipe = replace(recipe, samples=recipe.samples // 100, network_steps=10)
    build(images, folder, recipe)


def train_row(
    row: TrainedRow, folder: Path, out: Path, device: str
) -> tuple[Method, TubeMLLM | None, dict]:
    """Train a row. Return its method, its model unless it is a baseline, and the effort."""
    torch.set_num_threads(1)  # more threads would spend the budget on waiting for each other
    data, run = TubeMData(folder), RunFolder(out)
    settings = replace(row.settings, datasets=_equal_shares(data))
    if row.network in BASELINES:
        claim(run, settings, folder, None)
        make_network = partial(BASELINES[row.network], **row.sizes)
        learner = BaselineLearner(settings, data, make_network, require_device(device))
        Trainer(settings, learner, run).run()
        return partial(methods.of_baseline, learner.predictor), None, _effort(run, learner.network)
    train(settings, folder, out, device=device)
    model = TubeMLLM.load(run.model, threads=1)
    return partial(methods.of_model, model), model, _effort(run, Network.load(run.model))


def _effort(run: RunFolder, network: torch.nn.Module) -> dict:
    log = [json.loads(line) for line in (run.path / "log.jsonl").read_bytes().splitlines()]
    return {
        "weights": sum(weight.numel() for weight in network.parameters()),
        "steps": log[-1]["step"],
        "core_minutes": round(sum(entry["core_seconds"] for entry in log) / 60, 1),
    }


def _equal_shares(data: TubeMData) -> dict[str, float]:
    """Share the batches equally among the datasets.

    Broken labels are left out, since only `nano` could be told not to imitate them.
    """
    datasets = defaultdict(list)
    for source in data.sources("train"):
        datasets[source.dataset].append(source)
    return {name: 1.0 for name, sources in datasets.items() if has_reliable_topology(sources)}
