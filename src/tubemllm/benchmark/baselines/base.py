"""What a baseline brings of its own. The data and the training loop are the same for all."""

import numpy as np
import torch
from torch import Tensor, nn


class Baseline(nn.Module):
    largest_gradient = float("inf")
    threshold = 0.5  # at a mask's edge

    def loss(self, images: Tensor, targets: Tensor) -> Tensor:
        raise NotImplementedError

    def make_optimiser(self, learning_rate: float) -> torch.optim.Optimizer:
        raise NotImplementedError

    def decay(self, progress: float) -> float:
        """Return the share of the learning rate that is left."""
        raise NotImplementedError

    def probability(self, image: Tensor) -> Tensor:
        """Predict the vessels' probability in one whole image."""
        return self(image).float().sigmoid()

    def binarise(self, probability: np.ndarray) -> np.ndarray:
        return probability > self.threshold
