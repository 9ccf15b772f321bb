"""The sizes of a model in BAGEL's layout, and how it is run."""

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tubemllm.core import flow
from tubemllm.core.config import Positive, Size, Threshold, TransformerConfig, parse, require
from tubemllm.core.flow import Guidance
from tubemllm.errors import InputError

FORMAT_VERSION = 1
REPOSITORY = "ByteDance-Seed/BAGEL-7B-MoT"
LLM_CONFIG, VIT_CONFIG = "llm_config.json", "vit_config.json"
OWN_CONFIG = "tubemllm.json"  # what BAGEL's files do not say; its released folder has none
WEIGHTS, VAE_WEIGHTS = "ema.safetensors", "ae.safetensors"
LATENT_CHANNELS = 16
LATENT_PATCH = 2  # latent cells along a token's side
TOKEN_SIDE = 16  # pixels along it


@dataclass(frozen=True, kw_only=True)
class VisionConfig:
    width: int
    mlp_width: int
    layers: int
    heads: int
    patch: int
    grid: int


@dataclass(frozen=True, kw_only=True)
class BagelConfig:
    """BAGEL's sizes and sampler. The first three fields come from BAGEL's own files.

    The defaults are BAGEL-7B-MoT's.
    """

    transformer: TransformerConfig
    vision: VisionConfig
    vocabulary: int

    latent_grid: Size = 64
    vae_widths: tuple[int, ...] = (128, 256, 512, 512)
    vae_blocks: int = 2
    # A picture is enlarged until its short side has the first, unless its long side would
    # then exceed the second.
    latent_sides: tuple[Size, Size] = (512, 1024)
    vision_sides: tuple[Size, Size] = (224, 980)
    steps: Size = 49
    shift: Positive = 3.0
    guidance: Guidance = field(default_factory=Guidance)
    threshold: Threshold = 0.5
    longest_reply: Size = 512
    knows_replies: bool = False  # it was taught TubeMData's replies
    speaks_actions: bool = False  # those were actions, and not the sentences of its format 1

    attends_to_image: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for name, stride, grid in (
            ("latent_sides", TOKEN_SIDE, self.latent_grid),
            ("vision_sides", self.vision.patch, self.vision.grid),
        ):
            sides, most = getattr(self, name), stride * grid
            fits = sides[0] <= sides[1] <= most and sides[1] % stride == 0
            require(fits, name, sides, f"two sides, the longer a multiple of {stride} up to {most}")

    @property
    def times(self) -> tuple[float, ...]:
        """The sampler's times. t = 1 is noise, and the last step ends at 0."""
        return tuple(flow.shifted(np.linspace(1, 0, self.steps + 1)[:-1], self.shift).tolist())

    def save(self, folder: Path) -> None:
        own = {each.name: asdict(self)[each.name] for each in fields(self)[3:]}
        stored = {"format_version": FORMAT_VERSION, **own}
        (folder / OWN_CONFIG).write_text(json.dumps(stored, indent=2) + "\n", "utf-8")

    @classmethod
    def load(cls, folder: Path) -> "BagelConfig":
        try:
            llm, vit = (json.loads((folder / n).read_bytes()) for n in (LLM_CONFIG, VIT_CONFIG))
            own: dict[str, Any] = {}
            if (folder / OWN_CONFIG).exists():
                own = json.loads((folder / OWN_CONFIG).read_bytes())
                version = own.pop("format_version")
                if version != FORMAT_VERSION:
                    raise InputError(f"{OWN_CONFIG} has format {version}: upgrade tubemllm")
            sizes = {"transformer": _transformer(llm), "vision": _vision(vit)}
            return parse(cls, own | sizes | {"vocabulary": llm["vocab_size"]})
        except KeyError as error:
            raise InputError(f"a config in {folder} lacks the key {error}") from error
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise InputError(f"cannot use the configs in {folder}: {error}") from error


def is_bagel(folder: Path) -> bool:
    return (folder / LLM_CONFIG).exists() or (folder / WEIGHTS).exists()


def _transformer(stored: dict) -> TransformerConfig:
    return TransformerConfig(
        width=stored["hidden_size"],
        mlp_width=stored["intermediate_size"],
        layers=stored["num_hidden_layers"],
        heads=stored["num_attention_heads"],
        key_value_heads=stored["num_key_value_heads"],
        rope_theta=stored["rope_theta"],
    )


def _vision(stored: dict) -> VisionConfig:
    return VisionConfig(
        width=stored["hidden_size"],
        mlp_width=stored["intermediate_size"],
        layers=stored["num_hidden_layers"] - 1,  # BAGEL neither stores nor runs SigLIP's last
        heads=stored["num_attention_heads"],
        patch=stored["patch_size"],
        grid=stored["image_size"] // stored["patch_size"],
    )
