"""`nano`'s generation loss: the paper's flow loss, and what is added to it at this size."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from tubemllm.core.context import Context
from tubemllm.core.sampler import Estimate, Sampler
from tubemllm.core.torch_engine import TorchEngine
from tubemllm.models.nano.config import PATCH
from tubemllm.models.nano.critical import cleaning_goal, drawing_goal
from tubemllm.models.nano.encoded_image import EncodedImage, NanoDenoiser
from tubemllm.models.nano.mask_batches import MaskBatch
from tubemllm.models.nano.settings import NanoSettings
from tubemllm.models.nano.tokenizer import Tokenizer
from tubemllm.training.flow_matching import add_noise, draw_noise, flow_loss, token_weights

OCCLUSION_WEIGHT = 0.3  # a false bridge over an occlusion hides a finding
CRITICAL_SCALE = 160.0  # makes a weight of 1 about 0.01 per fault in a crop of 128 × 128


def mask_loss(
    engine: TorchEngine,
    tokenizer: Tokenizer,
    image: EncodedImage,
    batch: MaskBatch,
    settings: NanoSettings,
    rng: Generator,
) -> Tensor:
    pieces, given = [image.piece], None
    if batch.given is not None:
        piece, given = image.encode_mask(batch.given)
        pieces.append(piece)
    pieces.append(image.text([tokenizer.reply(tokens) for tokens in batch.instructions]))
    sampler = Sampler(Context.start(engine, image.batch).read(*pieces), NanoDenoiser(image, given))
    if settings.objective == "paper":
        return _paper_loss(sampler, engine, batch, settings, rng)

    losses, previous = [], None
    for step, estimate in enumerate(sampler.trajectory(), 1):
        predicted = engine.numpy(estimate.logits)[:, 0] > 0
        labels = batch.targets[:, 0], batch.centrelines[:, 0]
        if settings.cleaning and previous is not None and step == len(engine.config.times):
            goals = map(cleaning_goal, predicted | previous, *labels)
        else:
            goals = map(drawing_goal, predicted, *labels)
        goal = [
            engine.array(np.array(maps, np.float32)[:, None]) for maps in zip(*goals, strict=True)
        ]
        losses.append(_step_loss(engine, estimate, goal, engine.array(batch.occlusions), settings))
        previous = predicted
    return torch.stack(losses).mean() + settings.probe_weight * _probe_loss(engine, image, batch)


def _paper_loss(
    sampler: Sampler, engine: TorchEngine, batch: MaskBatch, settings: NanoSettings, rng: Generator
) -> Tensor:
    """Velocity matching at one random time between the target and noise."""
    target = engine.array(batch.targets)
    clean = engine.mask_encoder(target).float()
    noisy = add_noise(clean, *draw_noise(clean.shape, rng))
    estimate = sampler.estimate(noisy.latent, noisy.time)
    decoded = estimate.logits.float().sigmoid()
    weights = token_weights(decoded, target, PATCH, settings.adaptive_lambda)
    return flow_loss(estimate.velocity, noisy.velocity, weights)


def _step_loss(
    engine: TorchEngine,
    estimate: Estimate,
    goal: list[Tensor],
    occlusions: Tensor,
    settings: NanoSettings,
) -> Tensor:
    target, line, lower, lift = goal
    lower = lower + OCCLUSION_WEIGHT * occlusions
    clean = engine.mask_encoder(target).float()
    logits = estimate.logits.float()
    decoded = logits.sigmoid()
    weights = token_weights(decoded, target, PATCH, settings.adaptive_lambda)
    cost_of_vessel = functional.softplus(logits)
    cost_of_background = cost_of_vessel - logits
    cross_entropy = (cost_of_vessel - logits * target).mean()
    critical = (lower * cost_of_vessel + lift * cost_of_background).mean()
    missed_line = (line * (1 - decoded)).sum((1, 2, 3)) / (line.sum((1, 2, 3)) + 50)
    return (
        settings.latent_weight * flow_loss(estimate.clean.float(), clean, weights)
        + cross_entropy
        + _dice_loss(decoded, target).mean()
        + settings.centreline_weight * missed_line.mean()
        + settings.critical_weight * CRITICAL_SCALE * critical
    )


def _probe_loss(engine: TorchEngine, image: EncodedImage, batch: MaskBatch) -> Tensor:
    logits = engine.label_probe(image.detail).float().contiguous()
    labels = functional.avg_pool2d(engine.array(batch.labels), 2).contiguous()
    errors = functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")
    losses = errors.mean((2, 3)) + 0.5 * _dice_loss(logits.sigmoid(), labels)
    return (losses * engine.array(batch.is_labelled)).sum(1).mean() / 2


def _dice_loss(decoded: Tensor, target: Tensor) -> Tensor:
    """For each sample and channel. The smoothing keeps an almost empty crop from dominating."""
    smoothing = 0.01 * target[0, 0].numel()
    overlap, total = (decoded * target).sum((2, 3)), (decoded + target).sum((2, 3))
    return 1 - (2 * overlap + smoothing) / (total + smoothing)
