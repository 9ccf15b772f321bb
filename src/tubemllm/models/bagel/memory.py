"""How much memory BAGEL needs beside its weights, in bytes, for the largest pictures.

The factors were fitted to the peaks of full-size passes in bfloat16, traced on fake tensors.
"""

import psutil
import torch

from tubemllm.errors import InputError
from tubemllm.models.bagel.config import TOKEN_SIDE, BagelConfig

TEXT_TOKENS = 600  # a long prompt and its reply


def longest_sequence(config: BagelConfig) -> int:
    """Count the tokens of a refinement, or of a choice between two masks if that has more."""
    latent = (config.latent_sides[1] // TOKEN_SIDE) ** 2
    vision = (config.vision_sides[1] // config.vision.patch) ** 2
    return max(3 * latent + 2 * vision, 3 * vision) + TEXT_TOKENS


def to_sample(config: BagelConfig) -> int:
    sizes, tokens = config.transformer, longest_sequence(config)
    cache = 4 * sizes.layers * sizes.key_value_heads * sizes.width // sizes.heads
    # Guidance keeps two long caches, and a step builds a third and stacks it.
    stepping = tokens * (4 * cache + 12 * sizes.width)
    return _mask(tokens) // 4 + max(stepping, _vae(config) + 2 * tokens * cache)


def to_learn(config: BagelConfig) -> int:
    """Estimate training's bytes: each layer's input, and one layer that is computed again."""
    sizes, tokens = config.transformer, longest_sequence(config)
    kept = 4 * sizes.layers * sizes.width
    one_layer = 12 * sizes.mlp_width + 56 * sizes.width
    return tokens * kept + _mask(tokens) + max(tokens * one_layer, _vae(config))


def require_memory(needed: int, device: torch.device, purpose: str, advice: str) -> None:
    if device.type == "cuda":
        free, _ = torch.cuda.mem_get_info(device)
    else:
        free = psutil.virtual_memory().available
    if needed > free:
        raise InputError(
            f"{purpose} needs about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is "
            f"free on {device}: {advice}"
        )


def _mask(tokens: int) -> int:
    return 8 * tokens**2


def _vae(config: BagelConfig) -> int:
    return 14 * config.vae_widths[1] * config.latent_sides[1] ** 2
