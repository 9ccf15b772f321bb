"""The parts of `nano`'s network, as either engine runs them."""

from typing import Protocol

from tubemllm.core.engine import Engine
from tubemllm.core.flow import Array
from tubemllm.models.nano.config import ModelConfig

# Those that inference runs. Each is exported as one ONNX graph.
PARTS = (
    "vision",
    "text_embedding",
    "patch_encoder",
    "transformer",
    "text_head",
    "patch_decoder",
    "mask_encoder",
    "mask_decoder",
)
PROMPT_ENCODER = "prompt_encoder"  # a further part, which only a prompt needs


class NanoEngine(Engine, Protocol):
    """Each method is the `forward` of the module of its name in `Network`."""

    @property
    def config(self) -> ModelConfig: ...

    def vision(self, images: Array, /) -> tuple[Array, Array]: ...

    def prompt_encoder(self, pieces: Array, positions: Array, owners: Array, /) -> Array: ...

    def patch_encoder(
        self, latent: Array, given: Array, detail: Array, time: Array, /
    ) -> tuple[Array, ...]: ...

    def patch_decoder(self, hidden: Array, /, *skips: Array) -> Array: ...

    def mask_encoder(self, masks: Array, /) -> Array: ...

    def mask_decoder(self, latent: Array, /) -> Array: ...
