"""What the sampler and the text loop need from an engine, and ONNX Runtime's version of it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
import onnxruntime

from tubemllm.core.flow import Array
from tubemllm.errors import InputError
from tubemllm.models.nano.config import ModelConfig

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


Config = TypeVar("Config")


class Engine(Protocol[Config]):
    config: Config  # any model's has `transformer` and `attends_to_image`

    def run(self, part: str, *inputs: Array) -> Any:
        """Run one of the network's `PARTS` on NumPy arrays, or on the engine's own."""

    def concat(self, arrays: Sequence[Array], axis: int) -> Array: ...

    def array(self, values: Array) -> Array:
        """As the engine's own kind of array."""

    def numpy(self, array: Array) -> np.ndarray: ...


class OnnxEngine:
    def __init__(self, folder: Path, threads: int = 0) -> None:
        self.config = ModelConfig.load(folder)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Each graph has its own threads, which would otherwise spin while the next one runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.enable_mem_pattern = False  # it would keep a plan for every image size
        self._sessions = {part: _open(folder / f"{part}.onnx", options) for part in PARTS}

    def run(self, part: str, *inputs: np.ndarray) -> Any:
        session = self._sessions[part]
        names = [argument.name for argument in session.get_inputs()]
        outputs = session.run(None, dict(zip(names, inputs, strict=True)))
        return outputs[0] if len(outputs) == 1 else outputs

    def concat(self, arrays: Sequence[np.ndarray], axis: int) -> np.ndarray:
        return np.concatenate(arrays, axis)

    def array(self, values: np.ndarray) -> np.ndarray:
        return values

    def numpy(self, array: np.ndarray) -> np.ndarray:
        return array


def _open(path: Path, options: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession:
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors have no common base
        raise InputError(
            f"cannot load {path}; `tubemllm export {path.parent}` writes it anew ({error})"
        ) from error
