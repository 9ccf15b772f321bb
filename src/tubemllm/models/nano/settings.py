"""The settings of a run that trains `nano`. docs/training.md lists them."""

from dataclasses import dataclass, field
from typing import Literal

from tubemllm.core.config import Count, NonNegative, Size, changed, require
from tubemllm.domain import MODALITIES
from tubemllm.models.nano.config import PRESETS
from tubemllm.training.settings import RunSettings

MODEL_SETTINGS = (
    "times",
    "start_from_noise",
    "field_width",
    "threshold",
    "attends_to_image",
    "screens_pictures",
    "longest_gap",
)


@dataclass(frozen=True, kw_only=True)
class NanoSettings(RunSettings):
    """The benchmark's baselines take their crops and their budget from these too."""

    preset: str = "nano"
    prompt_encoder: str = ""  # a BERT's repository or folder; empty takes the packaged model's
    prompt_encoder_rate: NonNegative = 0.02  # its learning rate, as a share of the others'
    backbone: str = ""  # a Hugging Face repository with a ResNet-18; empty starts from scratch
    pretrained_rate: NonNegative = 0.3  # the backbone's learning rate, as a share of the others'
    vae_steps: Count = 1500

    coarse_datasets: list[str] = field(default_factory=list)  # never taught as the default style
    crop_sizes: list[Size] = field(default_factory=lambda: [160])
    batch_pixels: Size = 8 * 160**2
    refinement_share: NonNegative = 0.15
    plain_share: NonNegative = 0.0  # of the crops: turned and scaled, but otherwise as they are
    copy_share: NonNegative = 0.0  # of the crops: moved JPEG copies of others, to be drawn alike
    thumbnails: Count = 0  # in every fifth step, to learn the modality from
    keep_language: bool = False  # freezes the transformer and the text layers
    keep_backbone: bool = False  # freezes what makes the picture's tokens, and batch norm
    long_prompt_share: NonNegative = 0.08  # of the conversations: they define their terms
    graded_masks: Count = 0  # in each step, with whole pictures, to learn verdicts and counts from
    prompts_only: bool = False  # trains the prompt encoder alone, so no mask or verdict changes

    objective: Literal["trajectory", "paper"] = "trajectory"
    latent_weight: NonNegative = 0.03
    centreline_weight: NonNegative = 0.5
    critical_weight: NonNegative = 1.0
    cleaning: bool = False  # the last step learns to join each fragment or give it up
    probe_weight: NonNegative = 1.0
    map_weight: NonNegative = 0.2
    reading_weight: NonNegative = 0.2
    grading_weight: NonNegative = 0.05
    consistency_weight: NonNegative = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        are_whole = {size % 32 for size in self.crop_sizes} == {0}
        require(are_whole, "crop_sizes", self.crop_sizes, "multiples of 32")
        count = self.conversations
        is_needed = self.prompts_only or self.graded_masks
        require(count > 0 or not is_needed, "conversations", count, "above 0, to train replies")
        self._require_model_keys(MODEL_SETTINGS)
        config = changed(PRESETS[self.preset], self.model)
        for name in {"field_width", "threshold"} & self.model.keys():
            is_complete = getattr(config, name).keys() == MODALITIES.keys()
            require(is_complete, name, self.model[name], f"given for {' and '.join(MODALITIES)}")
