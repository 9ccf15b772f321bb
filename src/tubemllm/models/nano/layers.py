"""Pieces that the convolutional parts share. Feature maps are [batch, channel, row, column]."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tubemllm.errors import InputError


def conv(inputs: int, outputs: int, *, stride: int = 1, norm: bool = False) -> nn.Sequential:
    layers = nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=not norm))
    if norm:
        layers.append(nn.BatchNorm2d(outputs, momentum=0.02))
    return layers.append(nn.ReLU(inplace=True))


class Residual(nn.Module):
    def __init__(self, width: int, *, norm: bool = False) -> None:
        super().__init__()
        self.first = conv(width, width, norm=norm)
        self.second = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(self.first(features))


class Enlarge(nn.Conv2d):
    """Change the width, then repeat each cell."""

    def __init__(self, inputs: int, outputs: int, factor: int = 2) -> None:
        super().__init__(inputs, outputs, 1)
        self.factor = factor

    def forward(self, features: Tensor) -> Tensor:
        return functional.interpolate(super().forward(features), scale_factor=self.factor)


def as_tokens(features: Tensor) -> Tensor:
    return features.flatten(2).transpose(1, 2)


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it. Emulated, it is many times slower than float32."""
    is_native = device.type != "cpu" or torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=is_native)


def require_device(name: str) -> torch.device:
    if name not in ("cpu", "cuda"):
        raise InputError(f"the device must be cpu or cuda, not {name!r}")
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("PyTorch finds no CUDA device here: it needs a GPU, and a CUDA build")
    return torch.device(name)
