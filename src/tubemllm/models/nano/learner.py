"""How `nano`, and any model of its build, learns."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from tubemllm.core.torch_engine import TorchEngine
from tubemllm.datasets.tubemdata import TubeMData
from tubemllm.datasets.validation import validate
from tubemllm.models.nano.export import export, is_exported
from tubemllm.models.nano.lessons import Lessons
from tubemllm.models.nano.model import NanoModel
from tubemllm.models.nano.optimiser import Optimiser
from tubemllm.models.nano.settings import NanoSettings
from tubemllm.models.nano.start import starting_point
from tubemllm.models.nano.vae_training import train_vae
from tubemllm.pipeline.steps import Pipeline
from tubemllm.training import processes
from tubemllm.training.loop import Plan
from tubemllm.training.run_folder import RunFolder

FIXED_NORM_SHARE = 0.2  # for this last part of a run, batch norm works as it will in inference


def plan(settings: NanoSettings, origin: Path | None, device: torch.device) -> Plan:
    def finish(folder: Path) -> None:
        if not is_exported(folder):
            export(folder)

    make_learner = partial(NanoLearner, settings, start_from=origin, device=device)
    return Plan(origin, make_learner, settings.conversations > 0, finish)


class NanoLearner:
    is_sharded = False

    def __init__(
        self, settings: NanoSettings, data: TubeMData, start_from: Path | None, device: torch.device
    ) -> None:
        self.settings, self.device, self._is_new = settings, device, not start_from
        torch.manual_seed(settings.seed)
        self.network, self.tokenizer = starting_point(settings, start_from)
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if settings.keep_language:
            for part in (
                self.network.transformer,
                self.network.text_embedding,
                self.network.text_head,
            ):
                part.requires_grad_(False)
        self.engine = TorchEngine(self.network)
        self.lessons = Lessons(data, settings, self.engine, self.tokenizer)
        self.held_out = [s for s in data.sources("val") if s.dataset in self.lessons.masks.shares]
        self.optimiser = Optimiser(self.network, settings)
        self._has_fixed_norm = False

    def begin(self) -> None:
        if self._is_new:
            rng = np.random.default_rng(self.settings.seed)
            train_vae(self.network, self.lessons.masks, self.settings.vae_steps, rng)

    def losses(
        self, step: int, progress: float, common: Generator, rng: Generator
    ) -> dict[str, Tensor]:
        if progress >= 1 - FIXED_NORM_SHARE and not self._has_fixed_norm:
            self._share_norm_statistics()
            self._has_fixed_norm = True
        self.network.train().vision.train(not self._has_fixed_norm)
        return self.lessons.losses(step, common, rng)

    def update(self, step: int, progress: float) -> None:
        processes.average_gradients(self.optimiser.parameters)
        self.optimiser.step(step, progress)

    def validate(self) -> dict[str, dict[str, float]]:
        self.network.eval()

        def draw(image: np.ndarray, modality: str, structures: list[str]) -> list[np.ndarray]:
            pipeline = Pipeline(NanoModel(self.engine, self.tokenizer), image, modality)
            return [pipeline.segment(structure).mask for structure in structures]

        return validate(draw, self.held_out)

    def state_dict(self) -> dict:
        self._share_norm_statistics()
        return {"network": self.network.state_dict(), "optimiser": self.optimiser.state_dict()}

    def load_state_dict(self, state: dict) -> None:
        self.network.load_state_dict(state["network"])
        self.optimiser.load_state_dict(state["optimiser"])

    def save_model(self, folder: RunFolder) -> None:
        self.network.save(folder.model)
        self.tokenizer.save(folder.model)

    def _share_norm_statistics(self) -> None:
        processes.average(b for b in self.network.vision.buffers() if b.is_floating_point())
