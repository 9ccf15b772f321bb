"""A whole run, from settings and data to a model folder."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from tubemllm.datasets.manifest import read_manifest
from tubemllm.datasets.tubemdata import SUMMARY, Recipe, TubeMData, build
from tubemllm.errors import InputError
from tubemllm.models.bagel.config import REPOSITORY, is_bagel
from tubemllm.models.locate import locate
from tubemllm.models.nano.export import export, is_exported
from tubemllm.models.nano.learner import NanoLearner
from tubemllm.training import processes
from tubemllm.training.loop import Learner, Trainer
from tubemllm.training.run_folder import RunFolder
from tubemllm.training.settings import BAGEL_PRESET, BagelSettings, Settings


def train(
    settings: Settings | BagelSettings,
    data: Path,
    out: Path,
    start_from: str | Path | None = None,
    device: str = "cpu",
) -> None:
    """Train on a TubeMData folder or a manifest. The same call again resumes.

    `start_from` is a model folder, "packaged" or a Hugging Face repository id.
    """
    run, own_device = RunFolder(out), processes.own_device(device)
    is_nano = isinstance(settings, Settings)
    with processes.joined() as rank:
        rows = None if data.is_dir() else read_manifest(data)
        origin, make_learner = _plan(settings, start_from, own_device)
        if rank == 0:
            run.claim(settings, data, origin)
            if rows and not (run.data / SUMMARY).exists():
                is_bare = is_nano and not settings.conversations
                needs = {"samples": 0, "drawn_trees": 0} if is_bare else {}
                build(rows, run.data, Recipe(seed=settings.seed, **needs))
        processes.wait_for_all()
        built = TubeMData(data if data.is_dir() else run.data)
        Trainer(settings, make_learner(built), run).run(rank)
    if rank == 0 and is_nano and not is_exported(run.model):
        export(run.model)


def _plan(
    settings: Settings | BagelSettings, start_from: str | Path | None, device: torch.device
) -> tuple[Path | None, Callable[[TubeMData], Learner]]:
    """The folder that the run starts from, and the maker of its learner."""
    if isinstance(settings, Settings):
        nano = locate(start_from) if start_from else None
        if nano and is_bagel(nano):
            raise InputError(f'{start_from} is a BAGEL model: set preset = "{BAGEL_PRESET}"')
        return nano, partial(NanoLearner, settings, start_from=nano, device=device)

    from tubemllm.models.bagel.learner import BagelLearner, check_plan  # needs the bagel extra

    origin = locate(start_from or REPOSITORY)
    if not is_bagel(origin):
        raise InputError(f"{start_from} is not in BAGEL's layout, as {BAGEL_PRESET} needs")
    config = check_plan(settings, origin, device)
    return origin, partial(BagelLearner, settings, origin=origin, config=config, device=device)
