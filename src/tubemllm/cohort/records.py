"""The records that a cohort's parts hand to each other: an image, the settings, an outcome."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Point = tuple[float, float]
# The masks that `measure` saves and takes back corrected, and the columns that name the saved ones.
CORRECTED = {"arteries": "artery_mask", "veins": "vein_mask", "disc": "disc_mask"}


@dataclass(frozen=True, slots=True)
class Item:
    """One image or frame to run. What a list says of it stays text until it is used."""

    path: Path
    name: str  # of its outputs, without a folder or an extension
    mask: Path | None = None
    frame: str = ""
    modality: str = ""
    spacing: str = ""
    listed: dict[str, str] = field(default_factory=dict)  # the list's other columns
    problem: str = ""  # why it cannot be run
    between: str = ""
    catheter: str = ""
    corrected: dict[str, Path] = field(default_factory=dict)  # masks, by their names in CORRECTED
    fovea: str = ""
    eye: str = ""

    @property
    def input_files(self) -> list[Path]:
        return [self.path, *([self.mask] if self.mask else []), *self.corrected.values()]


@dataclass(frozen=True, kw_only=True)
class CohortSettings:
    """What is done with every image. `run.json` holds these."""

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
    between: tuple[Point, ...] | None = None
    catheter: str | None = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.between:  # JSON and argparse give lists
            object.__setattr__(self, "between", tuple(map(tuple, self.between)))

    @property
    def task(self) -> str:
        """The command and its prompt, as they are typed."""
        return self.command + (f" --prompt {self.prompt!r}" if self.prompt else "")

    def digest(self, item: Item | None = None) -> str:
        """Hash all that can change an item's result, but for its files' content."""
        own: Any = item and (item.frame, item.modality, item.spacing, item.problem)
        if own and item and (item.between or item.catheter):
            own += (item.between, item.catheter)
        if own and item and (item.corrected or item.fovea or item.eye):
            own += ([*item.corrected], item.fovea, item.eye)
        settings = vars(self) | {"model": None}  # the hash says which it is
        if self.threshold is None:
            del settings["threshold"]  # so that the digests of format 1 hold
        if self.catheter is None:
            del settings["catheter"]
        return hashlib.sha256(repr((settings, own)).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Outcome:
    """What running an item gave: a result, or the cause of its failure."""

    row: dict = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)  # by the column that names each
    tables: dict[str, list[Sequence]] = field(default_factory=dict)
    stamp: str = ""
    content: str = ""
    failure: str = ""
