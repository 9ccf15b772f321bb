"""Training the mask VAE, which takes seconds. Everything after that leaves it frozen."""

import numpy as np
import torch
from numpy.random import Generator
from torch.nn import functional

from tubemllm.datasets.appearance import smooth_noise
from tubemllm.datasets.damage import add_islands
from tubemllm.models.nano.mask_batches import MaskBatches
from tubemllm.models.nano.network import Network

POSTERIOR_SPREAD = 0.1
PRIOR_WEIGHT = 0.003


def train_vae(network: Network, batches: MaskBatches, steps: int, rng: Generator) -> None:
    drawn = (batches.draw(64, False, rng, 50).examples for _ in range(steps // 100 + 1))
    masks = np.concatenate([each.target[each.is_taught] for each in drawn]).astype(np.float32)
    strokes = [add_islands(np.zeros((64, 64), bool), 12, rng) for _ in range(len(masks) // 20 + 8)]
    masks = np.concatenate(
        [masks, np.array(strokes, np.float32)[:, None]]
    )  # data may have no tubes
    # The generation expert is often unsure, so faint masks must have latents too.
    faded = [mask * np.clip(0.6 + 0.4 * smooth_noise(rng, 64, 12), 0, 1) for mask in masks]
    examples = torch.from_numpy(np.concatenate([masks, faded]))
    examples = examples.to(network.text_head.weight.device)
    vae = torch.nn.ModuleList([network.mask_encoder, network.mask_decoder]).requires_grad_(True)
    optimiser = torch.optim.Adam(vae.parameters())
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 0.01 * (1 - step / steps)
        target = examples[rng.integers(len(examples), size=16)]
        mean = network.mask_encoder(target)
        logits = network.mask_decoder(mean + POSTERIOR_SPREAD * torch.randn_like(mean))
        loss = functional.binary_cross_entropy_with_logits(logits, target)
        (loss + PRIOR_WEIGHT * mean.square().mean()).backward()
        optimiser.step()
        optimiser.zero_grad()
    vae.requires_grad_(False)
