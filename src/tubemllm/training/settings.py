"""The settings that every training run has. Each model family adds its own."""

from dataclasses import dataclass, field
from typing import Any

from tubemllm.core.config import Count, NonNegative, Positive, Size, require
from tubemllm.errors import InputError


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    preset: str
    seed: Count = 0
    # A run ends when it reaches the first of these three that is set.
    steps: Count = 0
    minutes: NonNegative = 0.0
    core_minutes: NonNegative = 0.0  # processor time, summed over threads and processes
    learning_rate: NonNegative = 3e-3
    warm_up_steps: Size = 100
    weight_decay: NonNegative = 0.05
    checkpoint_every: Size = 250
    validate_every: Size = 2000

    datasets: dict[str, Positive] = field(default_factory=dict)  # shares; empty for equal ones
    conversations: Count = 0  # in each step's text batch
    adaptive_lambda: NonNegative = 10.0
    model: dict[str, Any] = field(default_factory=dict)  # changes to the model's config

    def __post_init__(self) -> None:
        if not (self.steps or self.minutes or self.core_minutes):
            raise InputError("it must set `steps`, `minutes` or `core_minutes` above 0")

    def _require_model_keys(self, allowed: tuple[str, ...]) -> None:
        for name in self.model:
            require(name in allowed, "model's key", name, " or ".join(allowed))
