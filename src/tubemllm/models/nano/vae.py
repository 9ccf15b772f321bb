"""The mask VAE: 4 × 4 pixels to one latent cell. It is trained first, then frozen."""

from torch import Tensor, nn
from torch.nn import functional

from tubemllm.models.nano.config import CELL, LOGIT_SCALE

WIDTH = 32


class MaskEncoder(nn.Module):
    def __init__(self, channels: int, maps: int) -> None:
        super().__init__()
        self.maps = maps
        self.layers = nn.Sequential(
            nn.Conv2d(1, WIDTH, CELL + 2, CELL, 1), nn.ReLU(), nn.Conv2d(WIDTH, channels, 1)
        )

    def forward(self, mask: Tensor) -> Tensor:
        """The posterior's mean, for a mask from 0 to 1. Its variance is fixed.

        A mask says nothing of the maps that follow it in a latent, so those are zero.
        """
        return functional.pad(self.layers(mask), (0, 0, 0, 0, 0, self.maps))


class MaskDecoder(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.direct = nn.Conv2d(channels, CELL**2, 1)
        self.correction = nn.Sequential(
            nn.Conv2d(channels, WIDTH, 3, padding=1), nn.ReLU(), nn.Conv2d(WIDTH, CELL**2, 1)
        )
        self.unfold = nn.PixelShuffle(CELL)

    def forward(self, latent: Tensor) -> Tensor:
        """The mask's logits."""
        latent = latent[:, : self.direct.in_channels]
        return self.unfold(LOGIT_SCALE * (self.direct(latent) + self.correction(latent)))
