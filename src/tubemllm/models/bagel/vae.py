"""FLUX's VAE, between pixels from −1 to 1 and latent tokens. It is never trained."""

import torch
from diffusers.models.autoencoders.autoencoder_kl import AutoencoderKL
from numpy.random import Generator
from torch import Tensor, nn

from tubemllm.models.bagel.config import LATENT_CHANNELS, LATENT_PATCH, BagelConfig
from tubemllm.models.bagel.network import fold, unfold

SCALE, SHIFT = 0.3611, 0.1159


class Vae(nn.Module):
    def __init__(self, config: BagelConfig) -> None:
        super().__init__()
        levels = len(config.vae_widths)
        flux = AutoencoderKL.from_config(
            {
                "down_block_types": ("DownEncoderBlock2D",) * levels,
                "up_block_types": ("UpDecoderBlock2D",) * levels,
                "block_out_channels": config.vae_widths,
                "layers_per_block": config.vae_blocks,
                "latent_channels": LATENT_CHANNELS,
                "use_quant_conv": False,
                "use_post_quant_conv": False,
            }
        )
        self.encoder, self.decoder = flux.encoder, flux.decoder

    @torch.no_grad()
    def encode(self, pixels: Tensor, rng: Generator | None = None) -> Tensor:
        """Return a sample of the posterior, or its mean if there is no `rng`."""
        latent, log_variance = self.encoder(pixels).float().chunk(2, 1)
        if rng:
            noise = latent.new_tensor(rng.standard_normal(latent.shape))
            latent = latent + (log_variance / 2).exp() * noise
        return fold(SCALE * (latent - SHIFT), LATENT_PATCH)

    @torch.no_grad()
    def decode(self, latent: Tensor) -> Tensor:
        return self.decoder(unfold(latent, LATENT_PATCH) / SCALE + SHIFT).float()
