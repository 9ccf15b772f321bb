"""FR-UNet (Liu et al. 2022): four resolutions side by side, and a dual threshold."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tubemllm.benchmark.baselines.base import Baseline
from tubemllm.imaging.normalise import INPUT_CHANNELS
from tubemllm.topology import label_components

ROWS, COLUMNS = 4, 7
HEADS = 5  # on the last nodes of the finest row
PATCH = 48
WEAK, STRONG = 0.3, 0.5


class Aggregate(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Conv2d(inputs, width, size, padding="same", dilation=dilation, bias=False)
            for size, dilation in ((1, 1), (3, 1), (3, 2))
        )
        self.norm = nn.BatchNorm2d(width)

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(sum(branch(features) for branch in self.branches))


def _block(inputs: int, width: int, dropout: float) -> nn.Sequential:
    layers = nn.Sequential(*([Aggregate(inputs, width)] if inputs != width else []))
    for _ in range(2):
        layers.append(nn.Conv2d(width, width, 3, padding=1, bias=False))
        layers.extend([nn.BatchNorm2d(width), nn.Dropout2d(dropout), nn.LeakyReLU(0.1, True)])
    return layers


def _resampler(inputs: int, width: int) -> nn.Sequential:
    kind = nn.Conv2d if inputs < width else nn.ConvTranspose2d
    return nn.Sequential(
        kind(inputs, width, 2, 2, bias=False), nn.BatchNorm2d(width), nn.LeakyReLU(0.1, True)
    )


class Node(nn.Module):
    """Joins the rows of the column before it that lie above, beside and below it."""

    def __init__(self, row: int, sources: list[int], width: int, dropout: float) -> None:
        super().__init__()
        self.sources, own = sources, width << row
        self.resamplers = nn.ModuleList(
            nn.Identity() if source == row else _resampler(width << source, own)
            for source in sources
        )
        self.block = _block(own * len(sources), own, dropout)

    def forward(self, column: dict[int, Tensor]) -> Tensor:
        pairs = zip(self.resamplers, self.sources, strict=True)
        return self.block(torch.cat([resample(column[row]) for resample, row in pairs], 1))


class FrUNet(Baseline):
    threshold = WEAK

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.first = _block(INPUT_CHANNELS, width, dropout)
        self.columns = nn.ModuleList(
            nn.ModuleList(
                Node(row, [r for r in _rows(column - 1) if abs(r - row) <= 1], width, dropout)
                for row in _rows(column)
            )
            for column in range(1, COLUMNS)
        )
        self.heads = nn.ModuleList(nn.Conv2d(width, 1, 1) for _ in range(HEADS))

    def forward(self, images: Tensor) -> Tensor:
        features, finest = {0: self.first(images)}, []
        for nodes in self.columns:
            features = dict(enumerate(node(features) for node in nodes.children()))
            finest.append(features[0])
        pairs = zip(self.heads, finest[-HEADS:], strict=True)
        return torch.stack([head(features) for head, features in pairs]).mean(0)

    def loss(self, images: Tensor, targets: Tensor) -> Tensor:
        """Cut the normalised crops into the method's small patches, and return their loss."""
        patches = _tiles(images).contiguous(memory_format=torch.channels_last)
        return functional.binary_cross_entropy_with_logits(self(patches).float(), _tiles(targets))

    def make_optimiser(self, learning_rate: float) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), learning_rate, weight_decay=1e-5, fused=True)

    def decay(self, progress: float) -> float:
        return (1 + math.cos(math.pi * progress)) / 2

    def binarise(self, probability: np.ndarray) -> np.ndarray:
        """Keep the weak threshold's pieces that reach the strong one."""
        count, pieces = label_components(probability >= WEAK)
        return (np.bincount(pieces[probability >= STRONG], minlength=count + 1) > 0)[pieces]


def _rows(column: int) -> range:
    return range(min(ROWS, column + 1, COLUMNS - column))


def _tiles(crops: Tensor) -> Tensor:
    tiles = crops.unfold(2, PATCH, PATCH).unfold(3, PATCH, PATCH)
    return tiles.permute(0, 2, 3, 1, 4, 5).flatten(0, 2)
