"""A run folder: its settings, its last checkpoint, its log, and the model so far."""

import json
from dataclasses import asdict
from pathlib import Path

import torch

from tubemllm.errors import InputError
from tubemllm.training.settings import Settings

FORMAT_VERSION = 1
RECORD = "run.json"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model, self.data = path / "model", path / "data"
        self._checkpoint = path / "checkpoint.pt"

    def claim(self, settings: Settings, data: Path, start_from: Path | None) -> None:
        """Start a run here, or make sure that the one that is here is this same run."""
        record = {
            "format_version": FORMAT_VERSION,
            "settings": asdict(settings),
            "data": data.name,
            "start_from": start_from and start_from.name,
        }
        if (self.path / RECORD).exists():
            stored = json.loads((self.path / RECORD).read_bytes())
            if stored["format_version"] != FORMAT_VERSION:
                raise InputError(f"{self.path} was written by a later release: upgrade tubemllm")
            stored["settings"] = asdict(Settings(**stored["settings"]))  # fills in newer ones
            if stored != json.loads(json.dumps(record)) and self._checkpoint.exists():
                raise InputError(
                    f"{self.path} holds a run with other settings or data: choose a new folder"
                )
        elif any(self.path.glob("*")):
            raise InputError(f"{self.path} holds other files: choose a new or empty folder")
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / RECORD).write_text(json.dumps(record, indent=2) + "\n", "utf-8")
        self.model.mkdir(exist_ok=True)

    def load_checkpoint(self) -> dict | None:
        return torch.load(self._checkpoint, "cpu") if self._checkpoint.exists() else None

    def save_checkpoint(self, state: dict) -> None:
        partial = self._checkpoint.with_suffix(".partial")
        torch.save(state, partial)
        partial.replace(self._checkpoint)

    def write_log(self, entries: list[dict]) -> None:
        lines = "".join(json.dumps(entry) + "\n" for entry in entries)
        (self.path / "log.jsonl").write_text(lines, "utf-8")
