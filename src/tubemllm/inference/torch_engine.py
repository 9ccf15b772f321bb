"""The engine that training uses: PyTorch, with gradients where the caller wants them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tubemllm.model.network import Network


class TorchEngine:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.config = network.config

    def run(self, part: str, *inputs: Tensor | np.ndarray) -> Any:
        return getattr(self.network, part)(*map(self.array, inputs))

    def concat(self, arrays: Sequence[Tensor | np.ndarray], axis: int) -> Tensor:
        return torch.cat([self.array(array) for array in arrays], axis)

    def array(self, values: Tensor | np.ndarray) -> Tensor:
        tensor = torch.as_tensor(values, device=self.network.text_head.weight.device)
        if isinstance(values, np.ndarray) and tensor.ndim == 4 and tensor.shape[1] < 16:
            return tensor.contiguous(memory_format=torch.channels_last)
        return tensor

    def numpy(self, array: Tensor) -> np.ndarray:
        return array.detach().float().cpu().numpy()
