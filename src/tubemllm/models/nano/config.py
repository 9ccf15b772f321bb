"""A model folder's `config.json`: the network's sizes and how it is run."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tubemllm.core.config import Size, Threshold, TransformerConfig, parse, require
from tubemllm.domain import FUNDUS, MODALITIES, XRAY
from tubemllm.errors import InputError

FORMAT_VERSION = 2  # format 1 lacks some fields, and their defaults are what it meant
PACKAGED_MODEL = Path(__file__).parents[2] / "packaged"
# What a config means that does not list its own.
FIRST_STRUCTURES = ("vessels", "arteries", "veins", "disc")
LOGIT_SCALE = 4.0  # so that latents of unit size decode to confident pixels
CELL = 4  # pixels along a latent cell's side
THUMBNAIL = 160  # pixels along the picture from which the modality is told


@dataclass(frozen=True, kw_only=True)
class PromptEncoderConfig:
    pieces: int
    width: int
    layers: int
    heads: int
    positions: int = 512


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    transformer: TransformerConfig
    patch: int = 32  # pixels along a token's side
    backbone_widths: tuple[int, ...] = ()  # the ResNet's, at strides 4, 8 and 16
    vision_widths: tuple[int, ...]  # at strides 4, 8, 16 and 32; without a backbone, from 2 on
    latent_widths: tuple[int, ...]  # at strides 4, 8 and 16
    latent_channels: int = 8  # the mask VAE's
    # Further structures, each a further channel of the latent. They share the vessels' trajectory.
    maps: tuple[str, ...] = ()
    longest_gap: int = 0  # pixels; shorter breaks in a tidy mask are closed from its own
    judges: bool = False  # it tells a picture's quality, and which eye it shows
    reply_slots: int = 512  # the reply vocabulary can grow to this without changing a shape
    prompt_encoder: PromptEncoderConfig | None = None
    word_pieces: int = 0  # the size of the word table that format 1 has in its place
    word_width: int = 96
    # The sampler's times. t = 1 is noise, and the last step ends at 0.
    times: tuple[float, ...] = (1.0, 0.5, 0.25)
    start_from_noise: bool = False
    attends_to_image: bool = True  # an ablation hides the image's tokens from the latents
    # The long side of the field of view, in pixels, as the network sees it.
    field_width: dict[str, Size] = field(
        default_factory=lambda: {name: each.field_width for name, each in MODALITIES.items()}
    )
    threshold: dict[str, Threshold] = field(default_factory=lambda: dict.fromkeys(MODALITIES, 0.5))
    screens_pictures: bool = False  # calls a picture with too few or odd vessels ungradable
    labels: tuple[str, ...] = FIRST_STRUCTURES  # the structures that are each drawn on instruction
    # A model that was tuned to one kind of image:
    modality: str = ""  # takes every image for this, unless it is empty
    bright_vessels: bool = False  # sees each image inverted
    structures: tuple[str, ...] = FIRST_STRUCTURES  # can still draw these

    def __post_init__(self) -> None:
        times = list(self.times)
        is_falling = times == sorted(set(times), reverse=True) and times[:1] == [1]
        require(is_falling and times[-1] > 0, "times", times, "falling from 1, and above 0")

    @property
    def latent_width(self) -> int:
        return self.latent_channels + len(self.maps)

    @property
    def thumbnail(self) -> int:
        """The side of the picture that the modality is told from."""
        return THUMBNAIL + -THUMBNAIL % self.patch

    def save(self, folder: Path) -> None:
        stored = {"format_version": FORMAT_VERSION, **asdict(self)}
        (folder / "config.json").write_text(json.dumps(stored, indent=2) + "\n", "utf-8")

    @classmethod
    def load(cls, folder: Path) -> "ModelConfig":
        path = folder / "config.json"
        try:
            stored = json.loads(path.read_bytes())
            version = stored.pop("format_version")
            if version in range(1, FORMAT_VERSION + 1):
                return parse(cls, stored)
        except FileNotFoundError:
            raise InputError(f"{folder} is not a model folder: it has no config.json") from None
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is not a TubeMLLM model's config: {error}") from error
        raise InputError(
            f"{folder} has model format {version}, and this release reads up to {FORMAT_VERSION}: "
            "upgrade tubemllm"
        )


PRESETS = {
    "nano": ModelConfig(
        transformer=TransformerConfig(
            width=192,
            mlp_width=384,
            layers=3,
            heads=6,
            key_value_heads=6,
            rope_theta=1000.0,
            distance_slopes=(2.5, 1.2, 0.5, 0.2, 0.0, 0.0),
        ),
        patch=64,
        backbone_widths=(64, 128, 256),
        vision_widths=(48, 96, 128, 192),
        latent_widths=(32, 64, 96),
        times=(1.0, 0.5),
        field_width={FUNDUS.name: 768, XRAY.name: 512},
        judges=True,
        longest_gap=20,
    ),
    # Too small to be of use: it takes the real code path in seconds.
    "debug": ModelConfig(
        transformer=TransformerConfig(
            width=32,
            mlp_width=48,
            layers=2,
            heads=2,
            key_value_heads=1,
            rope_theta=1000.0,
            distance_slopes=(1.0, 0.0),
        ),
        backbone_widths=(8, 16, 16),
        vision_widths=(16, 16, 16, 16),
        times=(1.0, 0.5),
        latent_widths=(16, 16, 16),
        field_width=dict.fromkeys(MODALITIES, 192),
    ),
}
