"""The engine for training and for GPUs: PyTorch, with gradients where the caller wants them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

Module = TypeVar("Module", bound=nn.Module)


class TorchEngine(Generic[Module]):
    """Runs each part as the network's module of its name."""

    def __init__(self, network: Module) -> None:
        self.network = network
        self.config: Any = network.config

    def __getattr__(self, part: str) -> Callable[..., Any]:
        if part == "network" or not hasattr(self.network, part):
            raise AttributeError(part)
        return partial(self.run, part)

    def run(self, part: str, *inputs: Tensor | np.ndarray) -> Any:
        return getattr(self.network, part)(*map(self.array, inputs))

    def concat(self, arrays: Sequence[Tensor | np.ndarray], axis: int) -> Tensor:
        return torch.cat([self.array(array) for array in arrays], axis)

    def array(self, values: Tensor | np.ndarray) -> Tensor:
        if isinstance(values, Tensor) and values.device == self.device:
            return values
        tensor = torch.as_tensor(values).to(self.device, non_blocking=True)
        if tensor.ndim == 4 and tensor.shape[1] < 16:
            return tensor.contiguous(memory_format=torch.channels_last)
        return tensor

    def numpy(self, array: Tensor) -> np.ndarray:
        return (self.constant(array) if array.is_floating_point() else array).cpu().numpy()

    def zeros(self, shape: tuple[int, ...]) -> Tensor:
        return torch.zeros(shape, device=self.device)

    def constant(self, array: Tensor) -> Tensor:
        return array.detach().float()

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device
