"""Pieces that the convolutional parts share. Feature maps are [batch, channel, row, column]."""

from torch import Tensor, nn
from torch.nn import functional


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
    """Change the width, then repeat each cell or, where that would leave blocks, interpolate."""

    def __init__(self, inputs: int, outputs: int, factor: int = 2) -> None:
        super().__init__(inputs, outputs, 1)
        self.factor = factor

    def forward(self, features: Tensor) -> Tensor:
        mode = "bilinear" if self.factor > 2 else "nearest"
        return functional.interpolate(super().forward(features), None, self.factor, mode)


def as_tokens(features: Tensor) -> Tensor:
    return features.flatten(2).transpose(1, 2)
