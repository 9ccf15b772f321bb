"""A training run's settings, as read from a TOML file. `docs/training.md` lists them."""

import tomllib
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import get_origin

from tubemllm.config import MODALITIES, PATCH, PRESETS
from tubemllm.errors import InputError

OBJECTIVES = ("trajectory", "paper")
MODEL_SETTINGS = ("times", "start_from_noise", "field_width", "threshold", "attends_to_image")
POSITIVE = ("warm_up_steps", "checkpoint_every", "validate_every", "batch_pixels")


@dataclass(frozen=True, kw_only=True)
class Settings:
    preset: str = "nano"
    word_vectors: str = ""  # a Hugging Face repository; empty takes the packaged model's
    seed: int = 0
    # A run ends when it reaches the first of these three that is set.
    steps: int = 0
    minutes: float = 0.0
    core_minutes: float = 0.0  # processor time, summed over threads and processes
    learning_rate: float = 3e-3
    warm_up_steps: int = 100
    weight_decay: float = 0.05
    vae_steps: int = 1500
    checkpoint_every: int = 250
    validate_every: int = 2000

    datasets: dict[str, float] = field(default_factory=dict)  # shares; empty for equal ones
    coarse_datasets: list[str] = field(default_factory=list)  # never taught as the default style
    crop_sizes: list[int] = field(default_factory=lambda: [160])
    batch_pixels: int = 8 * 160**2
    refinement_share: float = 0.15
    conversations: int = 0  # in each step's text batch

    objective: str = "trajectory"
    adaptive_lambda: float = 10.0
    latent_weight: float = 0.03
    centreline_weight: float = 0.5
    critical_weight: float = 1.0
    cleaning: bool = False  # the last step learns to join each fragment or give it up
    probe_weight: float = 1.0

    model: dict = field(default_factory=dict)  # changes to the model's config: MODEL_SETTINGS

    def __post_init__(self) -> None:
        for setting in fields(self):
            name, value = setting.name, getattr(self, setting.name)
            kind: type = get_origin(setting.type) or setting.type  # type: ignore[assignment]
            is_kind = type(value) is kind or (kind, type(value)) == (float, int)
            _require(is_kind, name, value, f"of type {kind.__name__}")
            if kind in (int, float):
                least = int(name in POSITIVE)
                _require(value >= least, name, value, f"at least {least}")
        if not (self.steps or self.minutes or self.core_minutes):
            raise InputError("it must set `steps`, `minutes` or `core_minutes` above 0")
        _require(self.preset in PRESETS, "preset", self.preset, " or ".join(PRESETS))
        _require(self.objective in OBJECTIVES, "objective", self.objective, " or ".join(OBJECTIVES))
        sizes = [type(size) is int and size > 0 and size % PATCH == 0 for size in self.crop_sizes]
        _require(any(sizes) and all(sizes), "crop_sizes", self.crop_sizes, f"multiples of {PATCH}")
        for name, share in self.datasets.items():
            _require(type(share) in (int, float) and share > 0, name, share, "a share above 0")
        for name, value in self.model.items():
            _require(name in MODEL_SETTINGS, "model's key", name, " or ".join(MODEL_SETTINGS))
            if name in ("field_width", "threshold"):
                is_complete = isinstance(value, dict) and set(value) == set(MODALITIES)
                _require(is_complete, name, value, f"given for {' and '.join(MODALITIES)}")
        times = self.model.get("times", [1])
        is_falling = list(times) == sorted(set(times), reverse=True)
        _require(is_falling and [*times][:1] == [1] and times[-1] > 0, "times", times, "1 to 0")

    @classmethod
    def load(cls, path: Path) -> "Settings":
        try:
            given = tomllib.loads(path.read_text("utf-8-sig"))
            if unknown := sorted(given.keys() - {setting.name for setting in fields(cls)}):
                raise InputError(f"there is no setting {unknown[0]!r}")
            return cls(**given)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"cannot use the config {path}: {error}") from error


def _require(holds: bool, name: str, value: object, allowed: str) -> None:
    if not holds:
        raise InputError(f"{name} is {value!r}, and must be {allowed}")
