"""What the sampler and the text loop need from an engine, and ONNX Runtime's version of it."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import onnxruntime
from loky import cpu_count

from tubemllm.core.config import SequenceConfig
from tubemllm.core.flow import Array
from tubemllm.errors import InputError

Config = TypeVar("Config", bound=SequenceConfig)


class Engine(Protocol):
    """Runs the parts of a network, each as a method. A family's engine declares its further parts.

    A part takes NumPy arrays or the engine's own, and returns the engine's own.
    """

    @property
    def config(self) -> SequenceConfig: ...

    def text_embedding(self, ids: Array, /) -> Array: ...

    def transformer(self, tokens: Array, cache: Array, /, *layout: Array) -> tuple[Array, Array]:
        """Return the output at the new tokens, and the cache with them added."""

    def text_head(self, hidden: Array, /) -> Array: ...

    def concat(self, arrays: Sequence[Array], axis: int) -> Array: ...

    def array(self, values: Array) -> Array:
        """Convert to the engine's own kind of array."""

    def numpy(self, array: Array) -> np.ndarray: ...

    def zeros(self, shape: tuple[int, ...]) -> Array: ...

    def constant(self, array: Array) -> Array:
        """The values as float32, without their gradient."""


class OnnxEngine(Generic[Config]):
    """Runs each part from the graph of its name. Those `on_demand` are loaded when first run."""

    def __init__(
        self,
        folder: Path,
        config: Config,
        parts: Sequence[str],
        threads: int,
        on_demand: Sequence[str] = (),
    ) -> None:
        self.config, self._parts = config, {*parts, *on_demand}
        onnxruntime.disable_telemetry_events()  # if it was imported before this package
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or cpu_count()  # its own 0 ignores taskset
        # Each graph has its own threads, which would otherwise spin while the next one runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.enable_mem_pattern = False  # it would keep a plan for every image size
        self._session = cache(lambda part: _open(folder / f"{part}.onnx", options))
        for part in parts:
            self._session(part)

    def __getattr__(self, part: str) -> Callable[..., Any]:
        if part.startswith("_") or part not in self._parts:
            raise AttributeError(part)
        return partial(self.run, part)

    def run(self, part: str, *inputs: np.ndarray) -> Any:
        session = self._session(part)
        names = [argument.name for argument in session.get_inputs()]
        outputs = session.run(None, dict(zip(names, inputs, strict=True)))
        return outputs[0] if len(outputs) == 1 else outputs

    def concat(self, arrays: Sequence[np.ndarray], axis: int) -> np.ndarray:
        return np.concatenate(arrays, axis)

    def array(self, values: np.ndarray) -> np.ndarray:
        return values

    numpy = constant = array

    def zeros(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.zeros(shape, np.float32)


def _open(path: Path, options: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession:
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors have no common base
        raise InputError(
            f"cannot load {path}; `tubemllm export {path.parent}` writes it anew ({error})"
        ) from error
