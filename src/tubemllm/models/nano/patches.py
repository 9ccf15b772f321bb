"""The generation side's way into the transformer and out of it.

There is no batch norm here: the same weights see an empty latent on the first step and a
nearly finished one on the last.
"""

import torch
from torch import Tensor, nn

from tubemllm.core.layers import Enlarge, Residual, as_tokens, conv
from tubemllm.models.nano.config import ModelConfig


class PatchEncoder(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        fine, middle, coarse = config.latent_widths
        width = config.transformer.width
        self.read = nn.Conv2d(2 * (config.latent_width + 1), fine, 3, padding=1)
        self.time = nn.Sequential(nn.Linear(1, 32), nn.SiLU(), nn.Linear(32, fine + width))
        self.to_middle = conv(fine, middle, stride=2)
        self.to_coarse = conv(middle, coarse, stride=2)
        self.to_tokens = nn.Conv2d(coarse, width, config.patch // 16, config.patch // 16)

    def forward(
        self, latent: Tensor, given: Tensor, detail: Tensor, time: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Returns the tokens, and the features at strides 4, 8 and 16 for the decoder.

        `latent` and `given`, the mask under refinement or zeros, each end in a channel that
        marks the mask's loose fragments.
        """
        shift, token_shift = self.time(4 * time[:, None] - 2).split(
            [self.read.out_channels, self.to_tokens.out_channels], 1
        )
        fine = self.read(torch.cat([latent, given], 1)) + detail + shift[:, :, None, None]
        middle = self.to_middle(fine)
        coarse = self.to_coarse(middle)
        return as_tokens(self.to_tokens(coarse)) + token_shift[:, None], fine, middle, coarse


class PatchDecoder(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        fine, middle, coarse = config.latent_widths
        self.from_tokens = Enlarge(config.transformer.width, coarse, config.patch // 16)
        self.coarse = Residual(coarse)
        self.from_coarse = Enlarge(coarse, middle)
        self.middle = conv(middle, middle)
        self.from_middle = Enlarge(middle, fine)
        self.gate = Enlarge(middle, fine)
        self.fine = Residual(fine)
        self.write = nn.Conv2d(fine, config.latent_width, 1)
        nn.init.normal_(self.write.weight, std=1e-3)  # so a new model is unsure, not surely wrong

    def forward(self, tokens: Tensor, fine: Tensor, middle: Tensor, coarse: Tensor) -> Tensor:
        """Predict the clean latent from tokens laid out as [batch, row, column, width]."""
        coarse = self.coarse(coarse + self.from_tokens(tokens.permute(0, 3, 1, 2)))
        middle = self.middle(middle + self.from_coarse(coarse))
        # The gate lets the instruction choose among the image's features: arteries, say.
        return self.write(self.fine(fine * (1 + self.gate(middle)) + self.from_middle(middle)))
