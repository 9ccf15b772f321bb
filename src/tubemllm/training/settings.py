"""A training run's settings, as read from a TOML file. The docs on training and BAGEL list them."""

import tomllib
from dataclasses import dataclass, field, fields
from pathlib import Path

from tubemllm.domain import MODALITIES
from tubemllm.errors import InputError
from tubemllm.models.nano.config import PATCH, PRESETS
from tubemllm.validity import require, require_declared_types

BAGEL_PRESET = "bagel-7b"
OBJECTIVES = ("trajectory", "paper")
PRECISIONS = ("bfloat16", "float32")
MODEL_SETTINGS = ("times", "start_from_noise", "field_width", "threshold", "attends_to_image")
BAGEL_MODEL_SETTINGS = ("latent_sides", "vision_sides", "steps", "shift", "guidance", "threshold")
POSITIVE = ("warm_up_steps", "checkpoint_every", "validate_every", "batch_pixels", "masks")


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """What the runs of every model have."""

    preset: str = "nano"
    seed: int = 0
    # A run ends when it reaches the first of these three that is set.
    steps: int = 0
    minutes: float = 0.0
    core_minutes: float = 0.0  # processor time, summed over threads and processes
    learning_rate: float = 3e-3
    warm_up_steps: int = 100
    weight_decay: float = 0.05
    checkpoint_every: int = 250
    validate_every: int = 2000

    datasets: dict[str, float] = field(default_factory=dict)  # shares; empty for equal ones
    conversations: int = 0  # in each step's text batch
    adaptive_lambda: float = 10.0
    model: dict = field(default_factory=dict)  # changes to the model's config

    def __post_init__(self) -> None:
        require_declared_types(self, POSITIVE)
        if not (self.steps or self.minutes or self.core_minutes):
            raise InputError("it must set `steps`, `minutes` or `core_minutes` above 0")
        for name, share in self.datasets.items():
            require(type(share) in (int, float) and share > 0, name, share, "a share above 0")

    def _require_model_keys(self, allowed: tuple[str, ...]) -> None:
        for name in self.model:
            require(name in allowed, "model's key", name, " or ".join(allowed))


@dataclass(frozen=True, kw_only=True)
class Settings(RunSettings):
    """For `nano`, and for the baselines beside it."""

    word_vectors: str = ""  # a Hugging Face repository; empty takes the packaged model's
    vae_steps: int = 1500

    coarse_datasets: list[str] = field(default_factory=list)  # never taught as the default style
    crop_sizes: list[int] = field(default_factory=lambda: [160])
    batch_pixels: int = 8 * 160**2
    refinement_share: float = 0.15
    plain_share: float = 0.0  # of the crops: turned and scaled, but otherwise as they are
    keep_language: bool = False  # freezes the transformer and the text layers

    objective: str = "trajectory"
    latent_weight: float = 0.03
    centreline_weight: float = 0.5
    critical_weight: float = 1.0
    cleaning: bool = False  # the last step learns to join each fragment or give it up
    probe_weight: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        presets = " or ".join([*PRESETS, BAGEL_PRESET])
        require(self.preset in PRESETS, "preset", self.preset, presets)
        require(self.objective in OBJECTIVES, "objective", self.objective, " or ".join(OBJECTIVES))
        sizes = [type(size) is int and size > 0 and size % PATCH == 0 for size in self.crop_sizes]
        require(any(sizes) and all(sizes), "crop_sizes", self.crop_sizes, f"multiples of {PATCH}")
        self._require_model_keys(MODEL_SETTINGS)
        for name, value in self.model.items():
            if name in ("field_width", "threshold"):
                is_complete = isinstance(value, dict) and set(value) == set(MODALITIES)
                require(is_complete, name, value, f"given for {' and '.join(MODALITIES)}")
        times = self.model.get("times", [1])
        is_falling = list(times) == sorted(set(times), reverse=True)
        require(is_falling and [*times][:1] == [1] and times[-1] > 0, "times", times, "1 to 0")


@dataclass(frozen=True, kw_only=True)
class BagelSettings(RunSettings):
    """Where BAGEL's own fine-tuning has a value, it is the default."""

    preset: str = BAGEL_PRESET
    learning_rate: float = 2e-5
    warm_up_steps: int = 2000
    weight_decay: float = 0.0
    # Samples in each step, over all processes, so their number does not change the run.
    masks: int = 16
    conversations: int = 16

    text_dropout: float = 0.1
    latent_dropout: float = 0.3
    vision_dropout: float = 0.3
    ema_decay: float = 0.9999
    lora_rank: int = 0  # 0 trains all of the weights
    precision: str = "bfloat16"
    activation_checkpointing: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_model_keys(BAGEL_MODEL_SETTINGS)
        require(self.precision in PRECISIONS, "precision", self.precision, " or ".join(PRECISIONS))
        for name in ("text_dropout", "latent_dropout", "vision_dropout", "ema_decay"):
            require(getattr(self, name) < 1, name, getattr(self, name), "below 1")


def settings_from(given: dict) -> Settings | BagelSettings:
    kind = BagelSettings if given.get("preset") == BAGEL_PRESET else Settings
    if unknown := sorted(given.keys() - {setting.name for setting in fields(kind)}):
        preset = given.get("preset", kind.preset)
        raise InputError(f"there is no setting {unknown[0]!r} for the preset {preset!r}")
    return kind(**given)


def load_settings(path: Path) -> Settings | BagelSettings:
    try:
        return settings_from(tomllib.loads(path.read_text("utf-8-sig")))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot use the config {path}: {error}") from error
