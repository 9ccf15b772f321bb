"""What a reviewer decided about each row, kept in `OUT/review` beside the model's results."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from tubemllm.cohort.journal import Entry
from tubemllm.domain import VESSELS
from tubemllm.errors import InputError
from tubemllm.io.atomic import replacing

FORMAT_VERSION = 1
REVIEW = "review"
LOG = f"{REVIEW}/decisions.jsonl"
REVIEW_COLUMNS = ("review", "review_reason")

Verdict = Literal["", "accepted", "excluded"]


@dataclass(frozen=True, kw_only=True)
class Decision:
    """A verdict on one row, and its correction if it has one."""

    name: str  # of the row's outputs
    image: str  # a digest of what was looked at; empty if that could not be read
    result: str = ""  # a digest of the settings that had drawn it
    verdict: Verdict = ""
    reason: str = ""
    masks: dict[str, str] = field(default_factory=dict)  # corrected files, by `measure`'s option
    options: dict[str, Any] = field(default_factory=dict)  # its further options, such as points
    measured_with: str = ""  # a digest of the settings behind the corrected values
    time: str = ""

    @property
    def is_corrected(self) -> bool:
        return bool(self.masks or self.options)

    @property
    def review(self) -> str:
        """What the tables say: accepted, corrected, excluded, or nothing."""
        return "corrected" if self.is_corrected and self.verdict != "excluded" else self.verdict


def image_of(entry: Entry) -> str:
    """Identify what a result is of: its file's digest, its frame, and the structure."""
    row = entry.row or {}
    frame, structure = row.get("frame") or 1, row.get("structure", VESSELS.name)
    return entry.content and f"{entry.content.partition(' ')[0]} {frame} {structure}"


class Decisions:
    """A log that only grows. The last line about a row counts."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.count = folder, 0
        self._latest: dict[str, Decision] = {}
        with suppress(FileNotFoundError), (folder / LOG).open("rb") as log:
            for line in log:
                with suppress(json.JSONDecodeError):  # a line that a crash cut short
                    self._read(json.loads(line))

    def __contains__(self, name: str) -> bool:
        return name in self._latest

    def of(self, name: str, image: str) -> Decision | None:
        """Return a row's decision, unless that was about another picture."""
        decision = self._latest.get(name)
        return decision if decision and decision.image in ("", image) else None

    def add(self, decision: Decision) -> None:
        (self._folder / REVIEW).mkdir(exist_ok=True)
        line = json.dumps({"format_version": FORMAT_VERSION, **asdict(decision)})
        with (self._folder / LOG).open("a+b") as log:
            log.seek(max(0, log.tell() - 1))
            log.write(b"\n" * (log.read(1) not in b"\n") + line.encode() + b"\n")
            log.flush()
            os.fsync(log.fileno())
        self._latest[decision.name] = decision
        self.count += 1

    def corrected(self, name: str) -> tuple[dict, dict]:
        """Return the cells of a corrected row, and its lines of the further tables."""
        row, tables = json.loads(self._values(name).read_bytes())
        return row, tables

    def put_corrected(self, name: str, row: dict, tables: dict) -> None:
        with replacing(self._values(name)) as partial:
            partial.write_text(json.dumps([row, tables]), "utf-8")

    def _values(self, name: str) -> Path:
        return self._folder / REVIEW / "values" / f"{name}.json"

    def _read(self, record: dict) -> None:
        if record.pop("format_version") > FORMAT_VERSION:
            raise InputError(f"{self._folder} was reviewed with a later release: upgrade tubemllm")
        self._latest[record["name"]] = Decision(**record)
        self.count += 1
