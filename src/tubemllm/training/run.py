"""A whole run, from settings and data to a model folder."""

from pathlib import Path

from tubemllm.data.manifest import read_manifest
from tubemllm.data.tubemdata import SUMMARY, Recipe, TubeMData, build
from tubemllm.model.export import export
from tubemllm.training import processes
from tubemllm.training.loop import Trainer
from tubemllm.training.nano import NanoLearner
from tubemllm.training.run_folder import RunFolder
from tubemllm.training.settings import Settings


def train(
    settings: Settings, data: Path, out: Path, start_from: Path | None = None, device: str = "cpu"
) -> None:
    """Train on a TubeMData folder or a manifest. The same call again resumes."""
    run, own_device = RunFolder(out), processes.own_device(device)
    with processes.joined() as rank:
        if rank == 0:
            rows = None if data.is_dir() else read_manifest(data)
            run.claim(settings, data, start_from)
            if rows and not (run.data / SUMMARY).exists():
                needs = {} if settings.conversations else {"samples": 0, "drawn_trees": 0}
                build(rows, run.data, Recipe(seed=settings.seed, **needs))
        processes.wait_for_all()
        built = TubeMData(data if data.is_dir() else run.data)
        Trainer(settings, NanoLearner(settings, built, start_from, own_device), run).run(rank)
    if rank == 0:
        export(run.model)
