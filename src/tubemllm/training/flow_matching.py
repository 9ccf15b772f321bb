"""The paper's objective: flow matching, weighted towards the tokens whose pixels are wrong."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from tubemllm.core import flow


class Noisy(NamedTuple):
    latent: Tensor
    time: np.ndarray  # for each sample; 1 is noise
    velocity: Tensor  # the one to predict


def draw_noise(shape: tuple[int, ...], rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw noise, and a logit-normal time for each sample."""
    noise = rng.standard_normal(shape, np.float32)
    return noise, 1 / (1 + np.exp(-rng.standard_normal(shape[0], np.float32)))


def add_noise(clean: Tensor, noise: np.ndarray, time: np.ndarray) -> Noisy:
    end, times = clean.new_tensor(noise), clean.new_tensor(time)[:, None, None, None]
    return Noisy(flow.interpolate(clean, end, times), time, end - clean)


def token_weights(decoded: Tensor, target: Tensor, patch: int, strength: float) -> Tensor:
    """Weigh each token by 1 + λ × its mean absolute error, of pixels from 0 to 1 (eq. 6–9)."""
    errors = functional.avg_pool2d((target - decoded).abs().detach(), patch)
    return 1 + strength * errors.mean(1, keepdim=True)


def flow_loss(prediction: Tensor, target: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted squared error of equation 10, with the weight inside the square."""
    per_cell = functional.interpolate(weights, size=prediction.shape[2:])
    return (per_cell * (prediction - target)).square().mean()
