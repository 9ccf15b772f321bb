"""The settings of a run that tunes BAGEL. docs/bagel.md lists them."""

from dataclasses import dataclass
from typing import Literal

from tubemllm.core.config import BelowOne, Count, NonNegative, Size
from tubemllm.training.settings import RunSettings

BAGEL_PRESET = "bagel-7b"
MODEL_SETTINGS = ("latent_sides", "vision_sides", "steps", "shift", "guidance", "threshold")


@dataclass(frozen=True, kw_only=True)
class BagelSettings(RunSettings):
    """Where BAGEL's own fine-tuning has a value, it is the default."""

    preset: str = BAGEL_PRESET
    learning_rate: NonNegative = 2e-5
    warm_up_steps: Size = 2000
    weight_decay: NonNegative = 0.0
    # Samples in each step, over all processes, so their number does not change the run.
    masks: Size = 16
    conversations: Count = 16

    text_dropout: BelowOne = 0.1
    latent_dropout: BelowOne = 0.3
    vision_dropout: BelowOne = 0.3
    ema_decay: BelowOne = 0.9999
    lora_rank: Count = 0  # 0 trains all of the weights
    precision: Literal["bfloat16", "float32"] = "bfloat16"
    activation_checkpointing: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_model_keys(MODEL_SETTINGS)
