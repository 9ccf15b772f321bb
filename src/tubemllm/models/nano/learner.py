"""How `nano`, and any model of its build, learns."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from loky import cpu_count
from numpy.random import Generator
from torch import Tensor, nn
from torch.utils.data import DataLoader

from tubemllm.core.context import Context
from tubemllm.core.torch_engine import TorchEngine
from tubemllm.datasets.tubemdata import TubeMData
from tubemllm.datasets.validation import validate
from tubemllm.dialogue import grading
from tubemllm.dialogue.replies import WHICH_MODALITY, instruction
from tubemllm.domain import MODALITIES
from tubemllm.models.nano import judgement
from tubemllm.models.nano.batches import Batch, Batches, Thumbnails
from tubemllm.models.nano.encoded_image import EncodedImage
from tubemllm.models.nano.export import export, is_exported
from tubemllm.models.nano.model import NanoModel
from tubemllm.models.nano.objective import Objective
from tubemllm.models.nano.optimiser import Optimiser
from tubemllm.models.nano.settings import NanoSettings
from tubemllm.models.nano.start import add_scale, starting_point
from tubemllm.models.nano.text_batches import conversation_tokens
from tubemllm.models.nano.text_objective import TextObjective
from tubemllm.models.nano.vae_training import train_vae
from tubemllm.models.nano.vision import ResNetEncoder
from tubemllm.models.transcripts import reply_loss, transcript
from tubemllm.pipeline.steps import Pipeline
from tubemllm.topology.fragments import MASK_STYLES
from tubemllm.training import processes
from tubemllm.training.loop import Plan
from tubemllm.training.run_folder import RunFolder

MODALITY_WEIGHT = 0.1
FIXED_NORM_SHARE = 0.2  # for this last part of a run, batch norm works as it will in inference


def plan(settings: NanoSettings, origin: Path | None, device: torch.device) -> Plan:
    def finish(folder: Path) -> None:
        if not is_exported(folder):
            export(folder)

    def make_learner(data: TubeMData, saved: Path | None) -> NanoLearner:
        # A run goes on with its own build, whatever the presets and the packaged model are by now.
        return NanoLearner(settings, data, saved or origin, device)

    return Plan(origin, make_learner, False, finish)


class NanoLearner:
    is_sharded = False

    def __init__(
        self, settings: NanoSettings, data: TubeMData, start_from: Path | None, device: torch.device
    ) -> None:
        self.settings, self.device, self._is_new = settings, device, not start_from
        torch.manual_seed(settings.seed)
        self.network, self.tokenizer = starting_point(settings, start_from)
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._freeze()
        self.engine = TorchEngine(self.network)
        self.batches = Batches(data.sources("train"), settings, self.network.config, self.tokenizer)
        self.text = TextObjective(self.engine)
        self._add_tokens()
        self._loader: Iterator[Batch] | None = None
        self.held_out = [s for s in data.sources("val") if s.dataset in self.batches.masks.shares]
        self.optimiser = Optimiser(self.network, settings)
        self._has_fixed_norm = settings.keep_backbone

    def _freeze(self) -> None:
        settings, network, kept = self.settings, self.network, list[nn.Module]()
        if settings.keep_language:
            kept += [network.transformer, network.text_embedding, network.text_head]
        if settings.keep_backbone and isinstance(network.vision, ResNetEncoder):
            kept += network.vision.token_layers()
        if network.config.prompt_encoder and not settings.conversations:
            kept.append(network.prompt_encoder)  # or its unused weights would still decay
        for part in kept:
            part.requires_grad_(False)
        if settings.prompts_only:
            network.requires_grad_(False).prompt_encoder.requires_grad_(True)

    def begin(self) -> None:
        if self._is_new:
            rng = np.random.default_rng(self.settings.seed)
            train_vae(self.network, self.batches.masks, self.settings.vae_steps, rng)

    def losses(
        self, step: int, progress: float, common: Generator, rng: Generator
    ) -> dict[str, Tensor]:
        if progress >= 1 - FIXED_NORM_SHARE and not self._has_fixed_norm:
            self._share_norm_statistics()
            self._has_fixed_norm = True
        self.network.train().vision.train(not self._has_fixed_norm)
        batch = self._batch(step)
        losses: dict[str, Tensor] = {}
        if batch.masks:
            losses |= Objective(self.engine, self.tokenizer, batch.masks, self.settings).losses(rng)
        self.network.vision.eval()  # batch norm must describe the crops alone
        if batch.thumbnails:
            losses["modality"] = MODALITY_WEIGHT * self._modality_loss(batch.thumbnails)
        if batch.prompts:
            losses["reading"] = self.settings.reading_weight * self.text.reading_loss(batch.prompts)
        if batch.graded:
            losses["grading"] = self.settings.grading_weight * self.text.grading_loss(batch.graded)
        return losses

    def _batch(self, step: int) -> Batch:
        """Beside a GPU, the cores make the batches of the steps to come."""
        if self.device.type == "cpu":
            return self.batches[step]
        if self._loader is None:
            workers = max(1, cpu_count() // processes.count() - 2)
            loader = DataLoader(
                self.batches, None, sampler=count(step), num_workers=workers, pin_memory=True
            )
            self._loader = iter(loader)
        return next(self._loader)

    def _modality_loss(self, thumbnails: Thumbnails) -> Tensor:
        image, say = EncodedImage(self.engine, thumbnails.images), self.tokenizer.reply
        question = say([WHICH_MODALITY]), False
        turns = [
            transcript([question, (say([f"<{name}>"]), True)]) for name in thumbnails.modalities
        ]
        text = image.text([each.ids for each in turns])
        hidden = Context.start(self.engine, image.batch).read(image.piece, text).at(text)
        return reply_loss(self.engine, hidden, turns, "mean")

    def _add_tokens(self) -> None:
        config = self.network.config
        for modality in MODALITIES:
            for drawing in (*config.labels, "refined"):
                for style in (None, *MASK_STYLES, *self.batches.masks.shares):
                    self.tokenizer.extend(instruction(modality, drawing, style))
        self.tokenizer.extend(judgement.TOKENS if config.judges else ())
        self.tokenizer.extend([WHICH_MODALITY] if self.settings.thumbnails else ())
        if self.settings.conversations:
            self.tokenizer.extend(conversation_tokens())
            for scale in grading.EVIDENCE:
                add_scale(self.network, self.tokenizer, scale.tokens)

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
        if state["network"].keys() != self.network.state_dict().keys():
            return  # its word table has made way for a prompt encoder; the folder's weights stay
        self.network.load_state_dict(state["network"])
        self.optimiser.load_state_dict(state["optimiser"])

    def save_model(self, folder: RunFolder) -> None:
        """Write each file whole or not at all, since the run goes on from them."""
        with TemporaryDirectory(prefix=".", dir=folder.path) as scratch:
            self.network.save(Path(scratch))
            self.tokenizer.save(Path(scratch))
            for file in Path(scratch).iterdir():
                file.replace(folder.model / file.name)

    def _share_norm_statistics(self) -> None:
        processes.average(b for b in self.network.vision.buffers() if b.is_floating_point())
