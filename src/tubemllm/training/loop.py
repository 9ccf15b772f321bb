"""The one training loop: seeded, resumable, on one process or several."""

import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from tqdm import tqdm

from tubemllm.core.devices import mixed_precision
from tubemllm.training import processes
from tubemllm.training.run_folder import RunFolder
from tubemllm.training.settings import RunSettings

BAR = "{l_bar}{bar}| {elapsed}<{remaining}"


class Learner(Protocol):
    """A network with its batches and its optimiser. `progress` runs from 0 to 1."""

    device: torch.device
    # Each process may hold only a part of the weights, so all of them validate and save.
    is_sharded: bool

    def begin(self) -> None:
        """Whatever a new run needs and a resumed one does not."""

    def losses(
        self, step: int, progress: float, common: Generator, rng: Generator
    ) -> dict[str, Tensor]:
        """`common` gives the same numbers in all processes, and `rng` different ones.

        If the batch does not fit at once, back-propagate it in parts and return plain values.
        """

    def update(self, step: int, progress: float) -> None:
        """Apply the gradients, and clear them."""

    def validate(self) -> dict[str, dict[str, float]]: ...

    def state_dict(self) -> dict:
        """Every process calls this, so it may gather or average."""

    def load_state_dict(self, state: dict) -> None: ...

    def save_model(self, folder: RunFolder) -> None: ...


class Plan(NamedTuple):
    """How a model family carries out a run."""

    origin: Path | None  # the model folder that it starts from
    # From the TubeMData and, if the run goes on from a checkpoint, its model folder so far.
    make_learner: Callable[[Any, Path | None], Learner]
    needs_samples: bool = True  # otherwise, labelled images are enough
    finish: Callable[[Path], None] | None = None  # makes the model folder ready for inference


class Trainer:
    def __init__(self, settings: RunSettings, learner: Learner, folder: RunFolder) -> None:
        self.settings, self.learner, self.folder = settings, learner, folder
        self.log: list[dict] = []
        self._began = time.monotonic(), time.process_time()
        if checkpoint := folder.load_checkpoint():
            self.log = checkpoint.pop("log")
            if learner.is_sharded:
                checkpoint = folder.load_shards(self.log[-1]["step"], learner.state_dict())
            learner.load_state_dict(checkpoint)
        else:
            learner.begin()

    def run(self, rank: int = 0, stop_at: int | None = None) -> None:
        cv2.setNumThreads(1)
        settings, learner = self.settings, self.learner
        step, recent = self.log[-1]["step"] if self.log else 0, defaultdict(list)
        # Without one step, a run whose time went on `begin` would leave no model.
        progress = self._progress(step) if step else 0.0
        bar = tqdm(total=1, initial=progress, bar_format=BAR, disable=bool(rank) or None)
        while progress < 1 and step != stop_at:
            common, rng = step_generators(settings.seed, step, rank)
            torch.manual_seed(int(rng.integers(1 << 31)))
            with mixed_precision(learner.device):
                losses = learner.losses(step, progress, common, rng)
            if (total := torch.stack(list(losses.values())).sum()).requires_grad:
                total.backward()
            learner.update(step, progress)
            for name, loss in losses.items():
                recent[name].append(loss.detach())

            step += 1
            progress = self._progress(step)
            bar.update(progress - bar.n)
            validates = progress >= 1 or step % settings.validate_every == 0
            if validates or step % settings.checkpoint_every == 0:
                self._record(step, recent, validates, rank)
                recent.clear()
        bar.close()

    def _spent(self) -> dict[str, float]:
        """Since the last record, and the same in every process."""
        seconds, core_seconds = time.monotonic(), time.process_time()
        return {
            "seconds": processes.total(seconds - self._began[0]) / processes.count(),
            "core_seconds": processes.total(core_seconds - self._began[1]),
        }

    def _progress(self, step: int) -> float:
        settings, spent = self.settings, self._spent()
        shares = [step / settings.steps if settings.steps else 0]
        for clock, limit in (
            ("seconds", settings.minutes),
            ("core_seconds", settings.core_minutes),
        ):
            if limit:
                shares.append((spent[clock] + sum(e[clock] for e in self.log)) / (60 * limit))
        return min(1, max(shares))

    def _record(self, step: int, losses: dict, validates: bool, rank: int) -> None:
        """Validation and saving do not count as time spent."""
        means = {
            name: round(torch.stack(values).mean().item(), 4) for name, values in losses.items()
        }
        entry: dict = {"step": step, **self._spent(), "loss": means}
        self.log.append(entry)
        learner, state = self.learner, self.learner.state_dict()
        if rank == 0 or learner.is_sharded:
            if validates:
                with mixed_precision(learner.device), torch.no_grad():
                    entry["validation"] = learner.validate()
            learner.save_model(self.folder)
        if learner.is_sharded:
            self.folder.save_shards(step, state)
        if rank == 0:
            self.folder.save_checkpoint(({} if learner.is_sharded else state) | {"log": self.log})
            self.folder.write_log(self.log)
            tqdm.write(f"step {step}, {entry['seconds']:.0f} s: {_listed(means)}")
            for dataset, scores in entry.get("validation", {}).items():
                tqdm.write(f"  val {dataset}: {_listed(scores)}")
        processes.wait_for_all()
        self._began = time.monotonic(), time.process_time()


def step_generators(seed: int, step: int, rank: int) -> tuple[Generator, Generator]:
    """One that all processes share, and this one's own. They depend on no earlier step."""
    return np.random.default_rng([seed, step, 0]), np.random.default_rng([seed, step, rank + 1])


def _listed(values: dict) -> str:
    return ", ".join(f"{name} {value}" for name, value in values.items())
