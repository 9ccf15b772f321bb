"""What a baseline brings of its own, and its masks of whole images. All share data and loop."""

import numpy as np
import torch
from torch import Tensor, nn

from tubemllm.core.devices import mixed_precision
from tubemllm.imaging.field import find_field
from tubemllm.imaging.resize import resize
from tubemllm.imaging.scaled import ScaledImage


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


PADDED_TO = 32  # pixels


class Predictor:
    def __init__(self, network: Baseline, field_width: dict[str, int]) -> None:
        self.network, self.field_width = network, field_width
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.no_grad()
    def predict(self, image: np.ndarray, modality: str) -> tuple[np.ndarray, ScaledImage]:
        """Return the probability at the scaled size, cleared outside the field as our own is."""
        scaled = ScaledImage(image, find_field(image), self.field_width[modality])
        pixels = self.as_input(scaled.network_input(modality, PADDED_TO)[None])
        with mixed_precision(pixels.device):
            whole = self.network.eval().probability(pixels)
        return scaled.within_field(scaled.unpad(whole[0, 0].cpu().numpy())), scaled

    def raw_mask(self, probability: np.ndarray, scaled: ScaledImage) -> np.ndarray:
        """Binarise by the method's own rule, at the image's size."""
        return scaled.paste(self.network.binarise(resize(probability, scaled.field.shape)))

    def as_input(self, images: np.ndarray) -> Tensor:
        device = next(self.network.parameters()).device
        return torch.from_numpy(images).to(device, memory_format=torch.channels_last)
