"""What the transformer is worth to the masks: the model with a constant in place of its output."""

from typing import Any

import numpy as np

from tubemllm.core.flow import Array
from tubemllm.imaging.field import find_field
from tubemllm.models.nano.model import NanoModel


class ConstantEngine:
    """Gives the patch decoder one token everywhere: the mean of those that it has `seen`."""

    def __init__(self, engine: Any) -> None:
        self.engine, self.seen, self.is_recording = engine, list[np.ndarray](), True

    def __getattr__(self, name: str) -> Any:
        return getattr(self.engine, name)

    def patch_decoder(self, hidden: Array, /, *skips: Array) -> Array:
        if self.is_recording:
            self.seen.append(hidden.mean((0, 1, 2)))
        else:
            hidden = np.full_like(hidden, np.mean(self.seen, axis=0))
        return self.engine.patch_decoder(hidden, *skips)


def with_constant_output(model: NanoModel, images: list[np.ndarray]) -> NanoModel:
    """Return the model with its transformer's mean output on these images as the constant."""
    engine = ConstantEngine(model.engine)
    ablated = NanoModel(engine, model.tokenizer)  # type: ignore[arg-type]
    for image in images:
        ablated.encode(image, find_field(image), None).sample(model.structures[0], False, None)
    engine.is_recording = False
    return ablated
