"""Small U-Nets, one for each of the paper's losses, whose mistakes become imperfect masks."""

from collections import defaultdict

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from tqdm import trange

from tubemllm.core.devices import mixed_precision
from tubemllm.core.layers import Enlarge, conv
from tubemllm.datasets.crops import make_crop
from tubemllm.datasets.sources import Source
from tubemllm.domain import MODALITIES, VESSELS
from tubemllm.imaging.field import find_field
from tubemllm.imaging.normalise import INPUT_CHANNELS
from tubemllm.imaging.resize import resize
from tubemllm.imaging.scaled import ScaledImage
from tubemllm.training.losses import LOSSES

PADDED_TO = 32  # pixels


class SmallUNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(conv(fine, coarse, stride=2, norm=True), conv(coarse, coarse, norm=True))
            for fine, coarse in ((INPUT_CHANNELS, 16), (16, 32), (32, 48))
        )
        self.enlarge = nn.ModuleList([Enlarge(48, 32), Enlarge(32, 16)])
        self.up = nn.ModuleList([conv(32, 32, norm=True), conv(16, 16, norm=True)])
        self.head = nn.Sequential(nn.Conv2d(16, 4, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, image: Tensor) -> Tensor:
        features, levels = image.contiguous(memory_format=torch.channels_last), []
        with mixed_precision(image.device):
            for stage in self.down:
                levels.append(features)
                features = stage(features)
            for enlarge, stage in zip(self.enlarge, self.up, strict=True):
                features = stage(enlarge(features) + levels.pop())
            return self.head(features).float().contiguous()


def train_networks(sources: list[Source], steps: int, rng: Generator) -> dict[str, SmallUNet]:
    """All of them learn from the same crops, with the datasets in equal shares."""
    datasets = defaultdict(list)
    for source in sources:
        datasets[source.dataset].append(source)
    groups = list(datasets.values())
    torch.manual_seed(int(rng.integers(1 << 31)))
    networks = {name: SmallUNet() for name in LOSSES}
    weights = [weight for network in networks.values() for weight in network.parameters()]
    optimiser = torch.optim.AdamW(weights, fused=True)
    for step in trange(steps, desc="imperfect networks", disable=None):
        picked = [groups[index] for index in rng.integers(len(groups), size=8)]
        chosen = [group[rng.integers(len(group))] for group in picked]
        crops = [
            make_crop(s, VESSELS.name, 96, MODALITIES[s.modality].field_width, rng) for s in chosen
        ]
        images = torch.from_numpy(np.stack([crop.image for crop in crops]))
        target = torch.from_numpy(np.stack([crop.labels[VESSELS.name] for crop in crops]))[:, None]
        for name, network in networks.items():
            LOSSES[name](network(images), target).backward()
        optimiser.param_groups[0]["lr"] = 0.012 * min((step + 1) / 20, 1 - step / steps)
        optimiser.step()
        optimiser.zero_grad()
    return {name: network.eval() for name, network in networks.items()}


@torch.no_grad()
def predict(networks: dict[str, SmallUNet], source: Source) -> dict[str, np.ndarray]:
    """Each network's probabilities, at the source's size."""
    scaled = ScaledImage(
        source.image, find_field(source.image), MODALITIES[source.modality].field_width
    )
    image = torch.from_numpy(scaled.network_input(source.modality, PADDED_TO))[None]
    maps = {name: network(image).sigmoid()[0, 0].numpy() for name, network in networks.items()}
    return {
        name: scaled.paste(resize(scaled.unpad(probability) * scaled.inside, scaled.field.shape))
        for name, probability in maps.items()
    }
