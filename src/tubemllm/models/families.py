"""From a model folder or a run's settings to its family's code.

A family is imported when it is chosen, since BAGEL and all training need optional packages.
"""

import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tubemllm.core.config import parse
from tubemllm.core.model import Model
from tubemllm.errors import InputError
from tubemllm.models.bagel.config import REPOSITORY, is_bagel
from tubemllm.models.bagel.settings import BAGEL_PRESET, BagelSettings
from tubemllm.models.locate import locate
from tubemllm.models.nano.ablation import with_constant_output
from tubemllm.models.nano.config import PRESETS, ModelConfig
from tubemllm.models.nano.model import NanoModel
from tubemllm.models.nano.settings import NanoSettings
from tubemllm.training.settings import RunSettings

if TYPE_CHECKING:
    import torch

    from tubemllm.training.loop import Plan


def open_model(folder: Path, threads: int, device: str) -> Model:
    if is_bagel(folder):
        from tubemllm.models.bagel.model import BagelModel

        return BagelModel.load(folder, threads, device)
    return NanoModel.load(folder, threads, device)


def export(folder: Path) -> None:
    """Write the ONNX graphs of a model folder's weights."""
    if is_bagel(folder):
        raise InputError(f"{folder} is a BAGEL model, which runs on PyTorch and needs no export")
    from tubemllm.models.nano import export as nano

    nano.export(folder)


def without_transformer(model: Model, images: list[np.ndarray]) -> Model:
    """Put a constant, its mean on these images, in place of the transformer's output for masks."""
    if not isinstance(model, NanoModel):
        raise InputError("BAGEL draws through its transformer alone, so that cannot be left out")
    return with_constant_output(model, images)


def tunable_config(folder: Path) -> ModelConfig:
    """Read the config of a model that `finetune` can tune in minutes."""
    if is_bagel(folder):
        raise InputError("BAGEL is tuned by `tubemllm train`: see docs/bagel.md")
    return ModelConfig.load(folder)


def load_settings(path: Path) -> RunSettings:
    """Read a run's TOML file as the settings of its preset's family."""
    try:
        given = tomllib.loads(path.read_text("utf-8-sig"))
        return parse_settings(given)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot use the config {path}: {error}") from error


def parse_settings(given: dict[str, Any]) -> RunSettings:
    preset, presets = given.get("preset", NanoSettings.preset), [*PRESETS, BAGEL_PRESET]
    if preset not in presets:
        raise InputError(f"preset is {preset!r}, and must be {' or '.join(presets)}")
    given = {key: value for key, value in given.items() if key != "word_vectors"}  # of format 1
    try:
        return parse(BagelSettings if preset == BAGEL_PRESET else NanoSettings, given)
    except InputError as error:
        raise InputError(f"{error} for the preset {preset!r}") from error


def plan_run(
    settings: RunSettings, start_from: str | Path | None, device: "torch.device"
) -> "Plan":
    """Check a run before any data is built, and say how its family trains."""
    if isinstance(settings, BagelSettings):
        from tubemllm.models.bagel import learner as bagel

        origin = locate(start_from or REPOSITORY)
        if not is_bagel(origin):
            raise InputError(f"{start_from} is not in BAGEL's layout, as {BAGEL_PRESET} needs")
        return bagel.plan(settings, origin, device)

    from tubemllm.models.nano import learner as nano

    assert isinstance(settings, NanoSettings)
    start = locate(start_from) if start_from else None
    if start and is_bagel(start):
        raise InputError(f'{start_from} is a BAGEL model: set preset = "{BAGEL_PRESET}"')
    return nano.plan(settings, start, device)
