"""The understanding side's vision encoder, which runs once per image.

It gives the picture's tokens, and the detail at stride 4 that skips the transformer.
"""

from itertools import pairwise

from torch import Tensor, nn

from tubemllm.core.layers import Enlarge, Residual, as_tokens, conv
from tubemllm.imaging.normalise import INPUT_CHANNELS
from tubemllm.models.nano.config import ModelConfig
from tubemllm.models.nano.resnet import ResNet, stage

COARSEST_STRIDE = 32


class ResNetEncoder(nn.Module):
    """A pretrained backbone, one further stage, and a U-Net's way back up."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        backbone, widths = config.backbone_widths, config.vision_widths
        self.backbone = ResNet(INPUT_CHANNELS, backbone)
        self.top = stage(backbone[-1], widths[-1], 2)
        upward = list(pairwise(reversed(widths)))
        self.enlarge = nn.ModuleList(Enlarge(coarse, fine) for coarse, fine in upward)
        self.lateral = nn.ModuleList(
            nn.Conv2d(inputs, fine, 1)
            for inputs, (_, fine) in zip(reversed(backbone), upward, strict=True)
        )
        # The backbone's pooling forgets where in a cell an edge lies; its stem still knows.
        self.edges = nn.Conv2d(backbone[0], widths[0], 2, 2)
        self.up = nn.ModuleList(conv(fine, fine, norm=True) for _, fine in upward)
        self.detail = nn.Sequential(
            Residual(widths[0], norm=True), nn.Conv2d(widths[0], config.latent_widths[0], 1)
        )
        cells = config.patch // COARSEST_STRIDE
        self.connector = nn.Conv2d(widths[-1], config.transformer.width, cells, cells)

    def token_layers(self) -> list[nn.Module]:
        """List the layers that the picture's tokens depend on."""
        return [self.backbone, self.top, self.connector]

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        stem, *levels = self.backbone(image)
        features = self.top(levels[-1])
        tokens = as_tokens(self.connector(features))
        for enlarge, lateral, up in zip(self.enlarge, self.lateral, self.up, strict=True):
            features = enlarge(features) + lateral(levels.pop())
            features = up(features if levels else features + self.edges(stem))
        return tokens, self.detail(features)


class UNetEncoder(nn.Module):
    """The encoder of a model without a backbone, as in model folders of format 1."""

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
        features, levels = self.stem(image), []
        for down in self.down:
            features = down(features)
            levels.append(features)
        tokens = as_tokens(self.connector(levels.pop()))
        for enlarge, up in zip(self.enlarge, self.up, strict=True):
            features = up(enlarge(features) + levels.pop())
        return tokens, self.detail(features)
