"""A run folder: its settings, its last checkpoint, its log, and the model so far."""

import json
import shutil
import warnings
from dataclasses import asdict
from pathlib import Path

import torch

from tubemllm.datasets.manifest import fingerprint_of_images, read_manifest
from tubemllm.datasets.tubemdata import SUMMARY, TubeMData
from tubemllm.errors import InputError
from tubemllm.io.atomic import replacing
from tubemllm.models.identity import model_hash
from tubemllm.models.nano.config import PACKAGED_MODEL
from tubemllm.training.settings import RunSettings, settings_from

FORMAT_VERSION = 1
RECORD = "run.json"
DIFFERENCES = {
    "settings": "other settings",
    **dict.fromkeys(("data", "data_hash"), "other data"),
    **dict.fromkeys(("start_from", "start_hash"), "another model as its start"),
}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model, self.data = path / "model", path / "data"
        self._checkpoint, self._shards = path / "checkpoint.pt", path / "shards"

    def claim(self, settings: RunSettings, data: Path, start_from: Path | None) -> None:
        """Start a run here, or make sure that the one that is here is this same run."""
        record = json.loads(json.dumps(_record(settings, data, start_from)))
        if (self.path / RECORD).exists():
            stored = json.loads((self.path / RECORD).read_bytes())
            if stored["format_version"] != FORMAT_VERSION:
                raise InputError(f"{self.path} was written by a later release: upgrade tubemllm")
            stored["settings"] = asdict(settings_from(stored["settings"]))  # fills in newer ones
            changed = [key for key in stored if stored[key] != record.get(key)]
            if changed and self._checkpoint.exists():
                raise InputError(
                    f"{self.path} holds a run with {DIFFERENCES[changed[0]]}: choose a new folder"
                )
            if changed and data.is_file():  # what was built from the manifest is outdated
                (self.data / SUMMARY).unlink(missing_ok=True)
        elif any(self.path.glob("*")):
            raise InputError(f"{self.path} holds other files: choose a new or empty folder")
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / RECORD).write_text(json.dumps(record, indent=2) + "\n", "utf-8")
        self.model.mkdir(exist_ok=True)

    def load_checkpoint(self) -> dict | None:
        return torch.load(self._checkpoint, "cpu") if self._checkpoint.exists() else None

    def save_checkpoint(self, state: dict) -> None:
        """This one file makes a step the latest, so a run can be killed at any time."""
        with replacing(self._checkpoint) as partial:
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
        """Each process writes its own part. They count once `save_checkpoint` names the step."""
        from torch.distributed.checkpoint import save

        with warnings.catch_warnings(action="ignore", category=UserWarning):
            save(state, checkpoint_id=self._shards / str(step))

    def write_log(self, entries: list[dict]) -> None:
        lines = "".join(json.dumps(entry) + "\n" for entry in entries)
        (self.path / "log.jsonl").write_text(lines, "utf-8")


def _record(settings: RunSettings, data: Path, start_from: Path | None) -> dict:
    """Names say little, as every run's model is called `model`; the hashes are of the content."""
    if data.is_dir():
        content = TubeMData(data).fingerprint()
    else:
        content = fingerprint_of_images(read_manifest(data))
    return {
        "format_version": FORMAT_VERSION,
        "settings": asdict(settings),
        "data": data.name,
        "data_hash": content,
        "start_from": start_from and start_from.name,
        # A run must go on after an upgrade has replaced the packaged weights.
        "start_hash": None if start_from in (None, PACKAGED_MODEL) else model_hash(start_from),
    }
