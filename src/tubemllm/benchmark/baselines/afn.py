"""AFN (Shi et al. 2023): a U-Net whose decoder runs three times, guided by pixel affinities."""

from itertools import pairwise, product

import torch
from torch import Tensor, nn
from torch.nn import functional

from tubemllm.benchmark.baselines.base import Baseline
from tubemllm.imaging.normalise import INPUT_CHANNELS

PASSES = 3
DIRECTIONS = [step for step in product((-1, 0, 1), repeat=2) if any(step)]
FINEST_OFFSETS, TARGET_OFFSETS = (1, 2, 3), (1, 4, 7)  # they differ in the release too
COSINE_WEIGHT = 5.0


def _cbr(inputs: int, width: int, size: int = 3, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, width, size, padding="same", dilation=dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(width), nn.ReLU(True))


def _double(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(_cbr(inputs, width), _cbr(width, width))


def _resized(features: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(features, like.shape[2:], mode="bilinear")


def neighbours(features: Tensor, offset: int) -> list[Tensor]:
    """Gather what lies `offset` pixels away from each pixel, in each of the eight directions."""
    height, width = features.shape[2:]
    padded = functional.pad(features, (offset,) * 4)
    corners = [(offset * (1 + down), offset * (1 + across)) for down, across in DIRECTIONS]
    return [padded[..., top : top + height, left : left + width] for top, left in corners]


class Feedback(nn.Module):
    """Attends to what the last pass's mask left out."""

    def __init__(self, width: int) -> None:
        super().__init__()
        narrow = max(2, width // 16)
        self.channels = nn.Sequential(nn.Linear(width, narrow), nn.ReLU(), nn.Linear(narrow, width))
        self.places = nn.Conv2d(2, 1, 7, padding=3)
        self.found = _cbr(width, width, dilation=2)

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:
        found = features * _resized(mask, features).to(features.dtype)
        rest = features - found
        channels = self.channels(rest.mean((2, 3))) + self.channels(rest.amax((2, 3)))
        places = self.places(torch.cat([rest.mean(1, True), rest.amax(1, True)], 1))
        attention = channels.sigmoid()[..., None, None] * places.sigmoid()
        return torch.lerp(self.found(found), features, attention)


class Level(nn.Module):
    """One level of the decoder: a stream for the mask, and one for the affinities."""

    def __init__(self, coarse: int, width: int, offsets: tuple[int, ...]) -> None:
        super().__init__()
        self.offsets = offsets
        self.merge = _double(coarse + width, width)
        self.lend = _cbr(width, width, 1)
        self.relate = _cbr(coarse + width, width)
        self.affinities = nn.Conv2d(width, len(DIRECTIONS) * len(offsets), 1)
        self.offset_weights = nn.Conv2d(width, len(offsets), 1) if len(offsets) > 1 else None
        self.strengthen = _cbr(width, width)
        self.head = nn.Conv2d(width, 1, 1)

    def forward(self, stream: Tensor, relations: Tensor, skip: Tensor) -> tuple[Tensor, ...]:
        """Returns both streams, and the logits of the mask and of the affinities."""
        stream = self.merge(torch.cat([_resized(stream, skip), skip], 1))
        relations = self.relate(torch.cat([_resized(relations, skip), self.lend(stream)], 1))
        affinities = self.affinities(relations)
        with torch.no_grad():
            strengths = affinities.sigmoid()
            are_alike = (strengths > strengths.mean(1, True)).to(stream.dtype).split(1, 1)
        sums = []
        for index, offset in enumerate(self.offsets):
            flags = are_alike[index * len(DIRECTIONS) :]
            pairs = zip(flags, neighbours(stream, offset), strict=False)
            sums.append(sum(flag * neighbour for flag, neighbour in pairs))
        if self.offset_weights:
            weights = self.offset_weights(relations).sigmoid().split(1, 1)
            gathered = (stream + sum(w * s for w, s in zip(weights, sums, strict=True))).sigmoid()
        else:
            gathered = stream + sums[0]
        stream = stream + self.strengthen(gathered)
        return stream, relations, self.head(stream), affinities


class Afn(Baseline):
    def __init__(self, width: int) -> None:
        super().__init__()
        widths = [width * factor for factor in (1, 2, 4, 8, 8)]
        self.encoder = nn.ModuleList(_double(*pair) for pair in pairwise([INPUT_CHANNELS, *widths]))
        self.feedback = nn.ModuleList(Feedback(each) for each in widths)
        self.decoder = nn.ModuleList(
            Level(coarse, fine, FINEST_OFFSETS if fine == width else (1,))
            for coarse, fine in pairwise(reversed(widths))
        )

    def passes(self, images: Tensor) -> list[tuple[list[Tensor], Tensor]]:
        """Return, for each pass, every level's mask logits and the finest affinity logits."""
        encoded = [self.encoder[0](images)]
        for stage in self.encoder[1:]:
            encoded.append(stage(functional.max_pool2d(encoded[-1], 2)))
        mask, results = torch.zeros_like(images[:, :1]), []
        for _ in range(PASSES):
            skips = [attend(x, mask) for attend, x in zip(self.feedback, encoded, strict=True)]
            stream = relations = skips.pop()
            masks = []
            for level in self.decoder:
                stream, relations, logits, affinities = level(stream, relations, skips.pop())
                masks.append(logits)
            results.append((masks, affinities))
            mask = logits.sigmoid()
        return results

    def forward(self, images: Tensor) -> Tensor:
        return self.passes(images)[-1][0][-1]

    def loss(self, images: Tensor, targets: Tensor) -> Tensor:
        cross_entropy = functional.binary_cross_entropy_with_logits
        label = (targets > 0.5).float()
        around = [near for offset in TARGET_OFFSETS for near in neighbours(label, offset)]
        alike = (torch.cat(around, 1) == label).float()
        alike = alike.contiguous(memory_format=torch.channels_last)
        losses = []
        for masks, affinities in self.passes(images):
            levels = [cross_entropy(_resized(mask.float(), targets), targets) for mask in masks]
            cosine = functional.cosine_similarity(affinities.float().sigmoid(), alike).mean()
            affinity = cross_entropy(affinities.float(), alike) + COSINE_WEIGHT * (1 - cosine)
            losses.append(torch.stack(levels).mean() + affinity / 4)
        return torch.stack(losses).sum()

    def make_optimiser(self, learning_rate: float) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), learning_rate, weight_decay=1e-4, fused=True)

    def decay(self, progress: float) -> float:
        """Decay by the release's 0.9 every 500 steps, with its 10,000 steps fitted into the run."""
        return 0.9 ** int(20 * progress)
