"""The understanding side's vision encoder: a U-Net that runs once per image."""

from itertools import pairwise

from torch import Tensor, nn

from tubemllm.core.layers import Enlarge, Residual, as_tokens, conv
from tubemllm.imaging.normalise import INPUT_CHANNELS
from tubemllm.models.nano.config import ModelConfig


class VisionEncoder(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        widths = config.vision_widths
        self.stem = nn.Sequential(nn.Conv2d(INPUT_CHANNELS, widths[0], 4, 2, 1), nn.ReLU(True))
        self.down = nn.ModuleList(
            nn.Sequential(conv(fine, coarse, stride=2, norm=True), Residual(coarse, norm=True))
            for fine, coarse in pairwise(widths)
        )
        upward = list(pairwise(reversed(widths[1:])))
        self.enlarge = nn.ModuleList(Enlarge(coarse, fine) for coarse, fine in upward)
        self.up = nn.ModuleList(conv(fine, fine, norm=True) for _, fine in upward)
        self.detail = nn.Sequential(
            Residual(widths[1], norm=True), nn.Conv2d(widths[1], config.latent_widths[0], 1)
        )
        self.connector = nn.Conv2d(widths[-1], config.transformer.width, 1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Returns a token per 32 × 32 pixels, and the detail that skips the transformer."""
        features, levels = self.stem(image), []
        for stage in self.down:
            features = stage(features)
            levels.append(features)
        tokens = as_tokens(self.connector(levels.pop()))
        for enlarge, stage in zip(self.enlarge, self.up, strict=True):
            features = stage(enlarge(features) + levels.pop())
        return tokens, self.detail(features)
