"""A baseline's masks of whole images."""

import numpy as np
import torch
from torch import Tensor

from tubemllm.benchmark.baselines.base import Baseline
from tubemllm.imaging.field import find_field
from tubemllm.imaging.frame import Frame
from tubemllm.imaging.resize import resize
from tubemllm.models.nano.layers import mixed_precision


class Predictor:
    def __init__(self, network: Baseline, field_width: dict[str, int]) -> None:
        self.network, self.field_width = network, field_width
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.no_grad()
    def predict(self, image: np.ndarray, modality: str) -> tuple[np.ndarray, Frame]:
        """The probability at the frame's size, cleared outside the field as our own is."""
        frame = Frame(image, find_field(image), self.field_width[modality])
        pixels = self.as_input(frame.network_input(modality)[None])
        with mixed_precision(pixels.device):
            whole = self.network.eval().probability(pixels)
        return frame.within_field(frame.unpad(whole[0, 0].cpu().numpy())), frame

    def raw_mask(self, probability: np.ndarray, frame: Frame) -> np.ndarray:
        """By the method's own rule, at the image's size."""
        return frame.paste(self.network.binarise(resize(probability, frame.field.shape)))

    def as_input(self, images: np.ndarray) -> Tensor:
        device = next(self.network.parameters()).device
        return torch.from_numpy(images).to(device, memory_format=torch.channels_last)
