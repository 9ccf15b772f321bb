"""BAGEL's modules. A latent is [batch, value, token row, token column]."""

import torch
from diffusers.models.autoencoders.autoencoder_kl import AutoencoderKL
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional
from transformers.models.siglip.configuration_siglip import SiglipVisionConfig
from transformers.models.siglip.modeling_siglip import SiglipEncoder

from tubemllm.core.layers import as_tokens
from tubemllm.core.transformer import Transformer
from tubemllm.models.bagel.config import LATENT_CHANNELS, LATENT_PATCH, BagelConfig

TOKEN_VALUES = LATENT_CHANNELS * LATENT_PATCH**2
TIME_FREQUENCIES = 128
SCALE, SHIFT = 0.3611, 0.1159  # of the VAE's latents


def fold(picture: Tensor, patch: int) -> Tensor:
    """Turn each patch into one cell, whose values run by row, column and channel."""
    parts = picture.unflatten(2, (-1, patch)).unflatten(4, (-1, patch))
    return parts.permute(0, 3, 5, 1, 2, 4).flatten(1, 3)


def unfold(cells: Tensor, patch: int) -> Tensor:
    parts = cells.unflatten(1, (patch, patch, -1)).permute(0, 3, 4, 1, 5, 2)
    return parts.flatten(4, 5).flatten(2, 3)


class Positions(nn.Module):
    """A vector for each place in a square grid. A smaller picture takes its top left corner."""

    def __init__(self, grid: int, width: int, *, learned: bool) -> None:
        super().__init__()
        self.grid = grid
        self.weight = nn.Parameter(torch.zeros(grid * grid, width), requires_grad=learned)

    def forward(self, cells: Tensor) -> Tensor:
        rows, columns = cells.shape[2:]
        return self.weight.unflatten(0, (self.grid, self.grid))[:rows, :columns].flatten(0, 1)


class VisionEncoder(nn.Module):
    """SigLIP's blocks. Its own embedding would interpolate positions, which BAGEL does not."""

    def __init__(self, config: BagelConfig) -> None:
        super().__init__()
        sizes, width = config.vision, config.transformer.width
        siglip = SiglipVisionConfig.from_dict(
            {
                "hidden_size": sizes.width,
                "intermediate_size": sizes.mlp_width,
                "num_hidden_layers": sizes.layers,
                "num_attention_heads": sizes.heads,
                "attn_implementation": "sdpa",
            }
        )
        self.patch = sizes.patch
        self.patch_embedding = nn.Linear(3 * sizes.patch**2, sizes.width)
        self.position_embedding = Positions(sizes.grid, sizes.width, learned=True)
        self.encoder = SiglipEncoder(siglip)  # type: ignore[arg-type]
        self.post_layernorm = nn.LayerNorm(sizes.width, siglip.layer_norm_eps)
        self.connector = nn.Sequential(
            nn.Linear(sizes.width, width), nn.GELU("tanh"), nn.Linear(width, width)
        )
        self.positions = Positions(sizes.grid, width, learned=False)

    def forward(self, pixels: Tensor) -> Tensor:
        cells = fold(pixels, self.patch)
        tokens = self.patch_embedding(as_tokens(cells)) + self.position_embedding(cells)
        features = self.post_layernorm(self.encoder(tokens).last_hidden_state)
        return self.connector(features) + self.positions(cells)


class PatchEncoder(nn.Module):
    def __init__(self, config: BagelConfig) -> None:
        super().__init__()
        width = config.transformer.width
        self.read = nn.Linear(TOKEN_VALUES, width)
        self.time = nn.Sequential(
            nn.Linear(2 * TIME_FREQUENCIES, width), nn.SiLU(), nn.Linear(width, width)
        )
        self.positions = Positions(config.latent_grid, width, learned=False)

    def forward(self, latent: Tensor, time: Tensor) -> Tensor:
        powers = torch.arange(TIME_FREQUENCIES, device=time.device) / TIME_FREQUENCIES
        angles = time[:, None, None] * 10000**-powers
        when = self.time(torch.cat([angles.cos(), angles.sin()], -1))
        return self.read(as_tokens(latent)) + when + self.positions(latent)


class BagelNetwork(nn.Module):
    """All of BAGEL but its VAE."""

    def __init__(self, config: BagelConfig) -> None:
        super().__init__()
        self.config, width = config, config.transformer.width
        self.vision = VisionEncoder(config)
        self.text_embedding = nn.Embedding(config.vocabulary, width)
        self.patch_encoder = PatchEncoder(config)
        self.transformer = Transformer(config.transformer, functional.scaled_dot_product_attention)
        self.text_head = nn.Linear(width, config.vocabulary, bias=False)
        self.patch_decoder = nn.Linear(width, TOKEN_VALUES)


class Vae(nn.Module):
    """FLUX's VAE, between pixels from −1 to 1 and latent tokens. It is never trained."""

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
