"""What is asked of every image of a cohort, and what comes back for each."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tubemllm.cohort.inputs import Item

Point = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Request:
    command: str  # segment, refine or measure
    version: str
    model: str | None
    model_hash: str
    device: str = "cpu"
    modality: str | None = None
    frame: str = "best"  # or a number, or "all"
    prompt: str | None = None
    reconnect: bool = True
    keep_ungradable: bool = False
    spacing: str | None = None
    between: tuple[Point, Point] | None = None

    def digest(self, item: "Item") -> str:
        """Changes with anything that can change an item's result, but for its files' content."""
        own = item.frame, item.modality, item.spacing, item.problem
        settings = vars(self) | {"model": None}  # the hash says which it is
        return hashlib.sha256(repr((settings, own)).encode()).hexdigest()[:16]

    def sources(self, item: "Item") -> list[Path]:
        return [item.path, *([item.mask] if item.mask and self.command != "segment" else [])]


@dataclass(frozen=True)
class Outcome:
    row: dict
    files: dict[str, bytes] = field(default_factory=dict)  # by the column that names each
    tables: dict[str, list[Sequence]] = field(default_factory=dict)
    stamp: str = ""
    content: str = ""

    @classmethod
    def failed(cls, reason: str, frame: str = "") -> "Outcome":
        return cls({"status": "failed", "reason": reason, "frame": frame})


def stamp_of(paths: Sequence[Path]) -> str:
    """Cheap, and changes whenever a file may have. No program can set the last of the times."""
    return repr([(s.st_size, s.st_ino, s.st_mtime_ns, s.st_ctime_ns) for s in map(os.stat, paths)])


def content_of(paths: Sequence[Path]) -> str:
    digests = []
    for path in paths:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest()[:32])
    return " ".join(digests)
