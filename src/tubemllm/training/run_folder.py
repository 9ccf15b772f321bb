"""A run folder: its settings, its last checkpoint, its log, and the model so far."""

import json
import shutil
import warnings
from pathlib import Path

import torch

from tubemllm.errors import InputError
from tubemllm.io.atomic import replacing


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model, self.data = path / "model", path / "data"
        self.checkpoint, self._shards = path / "checkpoint.pt", path / "shards"

    def load_checkpoint(self) -> dict | None:
        return torch.load(self.checkpoint, "cpu") if self.checkpoint.exists() else None

    def save_checkpoint(self, state: dict) -> None:
        """Make a step the latest by replacing one file, so that a run can be killed at any time."""
        with replacing(self.checkpoint) as partial:
            torch.save(state, partial)
        for shards in self._shards.glob("*"):
            if shards.name != str(state["log"][-1]["step"]):
                shutil.rmtree(shards)

    def load_shards(self, step: int, state: dict) -> dict:
        """Fill `state` in place, however many processes wrote the shards."""
        from torch.distributed.checkpoint import CheckpointException, load  # slow to import

        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # of one process
                load(state, checkpoint_id=self._shards / str(step))
        except CheckpointException as error:
            raise InputError(f"cannot resume from {self._shards / str(step)}: {error}") from error
        return state

    def save_shards(self, step: int, state: dict) -> None:
        """Write this process's part. The parts count once `save_checkpoint` names the step."""
        from torch.distributed.checkpoint import save

        with warnings.catch_warnings(action="ignore", category=UserWarning):
            save(state, checkpoint_id=self._shards / str(step))

    def write_log(self, entries: list[dict]) -> None:
        lines = "".join(json.dumps(entry) + "\n" for entry in entries)
        (self.path / "log.jsonl").write_text(lines, "utf-8")
