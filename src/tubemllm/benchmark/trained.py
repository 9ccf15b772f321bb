"""Training one row of the benchmark, or opening the run that is there already."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

from tubemllm.benchmark.baselines.afn import Afn
from tubemllm.benchmark.baselines.fr_unet import FrUNet
from tubemllm.benchmark.baselines.learner import BaselineLearner
from tubemllm.benchmark.baselines.nnunet import NnUNet
from tubemllm.benchmark.rows import TrainedRow
from tubemllm.data.tubemdata import TubeMData, has_reliable_topology
from tubemllm.inference.api import TubeMLLM
from tubemllm.model.layers import require_device
from tubemllm.training.loop import Trainer
from tubemllm.training.run import train
from tubemllm.training.run_folder import RunFolder

BASELINES = {"nnunet": NnUNet, "fr_unet": FrUNet, "afn": Afn}


def train_row(
    row: TrainedRow, data: TubeMData, out: Path, device: str
) -> BaselineLearner | TubeMLLM:
    settings, run = replace(row.settings, datasets=_equal_shares(data)), RunFolder(out)
    if row.network not in BASELINES:
        train(settings, data.folder, out, device=device)
        return TubeMLLM.load(run.model, threads=1)
    run.claim(settings, data.folder, None)
    network = partial(BASELINES[row.network], **row.sizes)
    learner = BaselineLearner(settings, data, network, require_device(device))
    Trainer(settings, learner, run).run()
    return learner


def _equal_shares(data: TubeMData) -> dict[str, float]:
    """Broken labels are left out, since only `nano` could be told not to imitate them."""
    datasets = defaultdict(list)
    for source in data.sources("train"):
        datasets[source.dataset].append(source)
    return {name: 1.0 for name, sources in datasets.items() if has_reliable_topology(sources)}
