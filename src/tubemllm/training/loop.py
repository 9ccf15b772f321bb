"""The training loop: seeded, resumable, on one process or several."""

import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import torch
from tqdm import tqdm

from tubemllm.data.manifest import read_manifest
from tubemllm.data.tubemdata import SUMMARY, Recipe, TubeMData, build
from tubemllm.inference.torch_engine import TorchEngine
from tubemllm.model.export import export
from tubemllm.model.layers import mixed_precision
from tubemllm.training import processes
from tubemllm.training.lessons import Lessons
from tubemllm.training.optimiser import Optimiser
from tubemllm.training.run_folder import RunFolder
from tubemllm.training.settings import Settings
from tubemllm.training.start import starting_point
from tubemllm.training.vae import train_vae
from tubemllm.training.validation import validate

FIXED_NORM_SHARE = 0.2  # for this last part of a run, batch norm works as it will in inference


def train(settings: Settings, data: Path, out: Path, start_from: Path | None = None) -> None:
    """Train on a TubeMData folder or a manifest. The same call again resumes."""
    cv2.setNumThreads(1)
    run = RunFolder(out)
    with processes.joined() as rank:
        if rank == 0:
            rows = None if data.is_dir() else read_manifest(data)
            run.claim(settings, data, start_from)
            if rows and not (run.data / SUMMARY).exists():
                needs = {} if settings.conversations else {"samples": 0, "drawn_trees": 0}
                build(rows, run.data, Recipe(seed=settings.seed, **needs))
        processes.wait_for_all()
        trainer = Trainer(settings, TubeMData(data if data.is_dir() else run.data), run, start_from)
        trainer.run(rank)
    if rank == 0:
        export(run.model)


class Trainer:
    def __init__(
        self, settings: Settings, data: TubeMData, folder: RunFolder, start_from: Path | None
    ) -> None:
        self.settings, self.folder = settings, folder
        torch.manual_seed(settings.seed)
        self.network, self.tokenizer = starting_point(settings, start_from)
        self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.engine = TorchEngine(self.network)
        self.lessons = Lessons(data, settings, self.engine, self.tokenizer)
        self.held_out = [s for s in data.sources("val") if s.dataset in self.lessons.masks.shares]
        self.optimiser = Optimiser(self.network, settings)
        self.log: list[dict] = []
        if checkpoint := folder.load_checkpoint():
            self.network.load_state_dict(checkpoint["network"])
            self.optimiser.load_state_dict(checkpoint["optimiser"])
            self.log = checkpoint["log"]
        elif not start_from:
            rng = np.random.default_rng(settings.seed)
            train_vae(self.network, self.lessons.masks, settings.vae_steps, rng)

    def run(self, rank: int = 0, stop_at: int | None = None) -> None:
        settings, done = self.settings, self.log[-1]["step"] if self.log else 0
        steps = range(done, stop_at or settings.steps)
        fixed_from = int((1 - FIXED_NORM_SHARE) * settings.steps)
        recent, began = defaultdict(list), time.monotonic()
        for step in tqdm(steps, initial=done, total=settings.steps, disable=bool(rank) or None):
            if step == fixed_from:
                self._share_norm_statistics()
            self.network.train().vision.train(step < fixed_from)
            with mixed_precision(torch.device("cpu")):
                losses = self.lessons.losses(step, rank)
            torch.stack(list(losses.values())).sum().backward()
            processes.average_gradients(self.optimiser.parameters)
            self.optimiser.step(step)
            for name, loss in losses.items():
                recent[name].append(loss.item())

            is_last = step + 1 == settings.steps
            validates = is_last or (step + 1) % settings.validate_every == 0
            if validates or (step + 1) % settings.checkpoint_every == 0:
                self._share_norm_statistics()
                if rank == 0:
                    self._record(step + 1, recent, time.monotonic() - began, validates)
                recent, began = defaultdict(list), time.monotonic()
        if rank == 0:
            self._save_model()

    def _share_norm_statistics(self) -> None:
        processes.average(b for b in self.network.vision.buffers() if b.is_floating_point())

    def _record(self, step: int, losses: dict, seconds: float, validates: bool) -> None:
        means = {name: round(float(np.mean(values)), 4) for name, values in losses.items()}
        tqdm.write(f"step {step} of {self.settings.steps}, {seconds:.0f} s: {_listed(means)}")
        entry: dict = {"step": step, "seconds": round(seconds), "loss": means}
        if validates:
            self.network.eval()
            with mixed_precision(torch.device("cpu")):
                entry["validation"] = validate(self.engine, self.tokenizer, self.held_out)
            for dataset, scores in entry["validation"].items():
                tqdm.write(f"  val {dataset}: {_listed(scores)}")
        self.log.append(entry)
        state = {"network": self.network.state_dict(), "optimiser": self.optimiser.state_dict()}
        self.folder.save_checkpoint(state | {"log": self.log})
        self.folder.write_log(self.log)
        self._save_model()

    def _save_model(self) -> None:
        self.network.save(self.folder.model)
        self.tokenizer.save(self.folder.model)


def _listed(values: dict) -> str:
    return ", ".join(f"{name} {value}" for name, value in values.items())
