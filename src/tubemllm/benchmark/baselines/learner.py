"""A baseline in the one training loop."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from tubemllm.benchmark.baselines.base import Baseline, Predictor
from tubemllm.datasets.sources import Source
from tubemllm.datasets.tubemdata import TubeMData
from tubemllm.datasets.validation import validate
from tubemllm.domain import VESSELS
from tubemllm.models.nano.mask_batches import MaskBatches
from tubemllm.models.nano.settings import NanoSettings
from tubemllm.training import processes
from tubemllm.training.run_folder import RunFolder


class BaselineLearner:
    is_sharded = False

    def __init__(
        self,
        settings: NanoSettings,
        data: TubeMData,
        make_network: Callable[[], Baseline],
        device: torch.device,
    ) -> None:
        self.settings, self.device = settings, device
        torch.manual_seed(settings.seed)
        self.network = make_network().to(device)
        self.predictor = Predictor(self.network, settings.model["field_width"])
        self.optimiser = self.network.make_optimiser(settings.learning_rate)
        self.batches = MaskBatches(
            _vessels_only(data, "train"), settings, self.predictor.field_width, (VESSELS.name,)
        )
        self.held_out = [s for s in _vessels_only(data, "val") if s.dataset in self.batches.shares]

    def begin(self) -> None:
        """Do nothing, since the network starts from its own initialisation."""

    def losses(
        self, step: int, progress: float, common: Generator, rng: Generator
    ) -> dict[str, Tensor]:
        batch = self.batches.draw(int(common.choice(self.settings.crop_sizes)), False, rng).examples
        targets = torch.from_numpy(batch.target).to(self.device, torch.float32)
        return {
            "mask": self.network.train().loss(
                self.predictor.as_input(batch.image.astype(np.float32)), targets
            )
        }

    def update(self, step: int, progress: float) -> None:
        weights = list(self.network.parameters())
        processes.average_gradients(weights)
        nn.utils.clip_grad_norm_(weights, self.network.largest_gradient, foreach=True)
        rate = self.settings.learning_rate * self.network.decay(progress)
        self.optimiser.param_groups[0]["lr"] = rate
        self.optimiser.step()
        self.optimiser.zero_grad()

    def validate(self) -> dict[str, dict[str, float]]:
        def draw(image: np.ndarray, modality: str, _: list[str]) -> list[np.ndarray]:
            return [self.predictor.raw_mask(*self.predictor.predict(image, modality))]

        return validate(draw, self.held_out)

    def state_dict(self) -> dict:
        return {"network": self.network.state_dict(), "optimiser": self.optimiser.state_dict()}

    def load_state_dict(self, state: dict) -> None:
        self.network.load_state_dict(state["network"])
        self.optimiser.load_state_dict(state["optimiser"])

    def save_model(self, folder: RunFolder) -> None:
        """Write nothing: the checkpoint holds the weights, and nothing else reads them."""


def _vessels_only(data: TubeMData, split: str) -> list[Source]:
    return [
        replace(
            source,
            coverage={VESSELS.name: source.coverage[VESSELS.name]},
            centrelines={VESSELS.name: source.centrelines[VESSELS.name]},
        )
        for source in data.sources(split)
    ]
