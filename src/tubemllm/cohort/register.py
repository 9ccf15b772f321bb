"""Which input each row of an output folder stands for, from one run to the next."""

import csv
import json
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from tubemllm.cohort.journal import Journal
from tubemllm.cohort.records import CohortSettings, Item
from tubemllm.cohort.tables import RESULTS, results_columns
from tubemllm.io.fingerprint import content_of
from tubemllm.io.names import folded, free_name
from tubemllm.io.spreadsheet import ENCODING

RECORD = "run.json"
NOTE = "/register"  # no output file has this name
OWN_OPTIONS = ("spacing", "between", "catheter", "fovea", "eye")


@dataclass(slots=True)
class Origin:
    """The input behind one output name."""

    name: str
    typed: str = ""  # its path as it was given; empty where format 1 has lost that
    absolute: str = ""
    relative: str = ""  # to the output folder, with which it may be moved
    frame: str = ""
    mask: str | None = None
    listed: dict[str, str] = field(default_factory=dict)
    asked: dict[str, str] = field(default_factory=dict)  # the item's own options, for a review


class Register:
    """The folder's origins in the order of its rows, and the settings of each run so far."""

    def __init__(self, folder: Path, journal: Journal) -> None:
        self._journal, self._folder = journal, os.path.realpath(folder)
        self._real = lru_cache(None)(os.path.realpath)
        self.origins: list[Origin] = []
        self.history: list[CohortSettings] = []
        self.last_run = -1  # in the history
        if journal.version == 1:
            self._read_format_1(folder)
        elif stored := journal.note(NOTE):
            self.origins = [Origin(*origin) for origin in stored["origins"]]
            self.history = [CohortSettings(**settings) for settings in stored["history"]]
            self.last_run = stored.get("last_run", -1)

    def save(self) -> None:
        origins = [[getattr(origin, name) for name in Origin.__slots__] for origin in self.origins]
        history = [vars(settings) for settings in self.history]
        self._journal.put_note(
            NOTE, {"origins": origins, "history": history, "last_run": self.last_run}
        )

    def admit(self, items: Sequence[Item]) -> list[tuple[Item, Origin | None]]:
        """Add a run's items. Return each under its lasting name, with what was known of it.

        An input that was here before keeps its name, and no other input is given that name.
        """
        given = [self._origin(item) for item in items]
        before = self._recognise(given)
        known = {origin.name for origin in before if origin}
        files = {origin.absolute for origin in given}
        kept = [o for o in self.origins if o.name in known or self._is_worth_a_row(o, files)]
        taken = {folded(origin.name) for origin in kept}
        clashing = []
        for origin, old in zip(given, before, strict=True):
            if old:
                origin.name = old.name
            elif folded(origin.name) in taken:
                clashing.append(origin)
            taken.add(folded(origin.name))
        for origin in clashing:
            root = Path(origin.absolute).parts[1 : -1 - origin.name.count("/")][-1:]
            origin.name = free_name(origin.name, "".join(root), taken)
            taken.add(folded(origin.name))
        for origin in kept:
            if origin.name not in known and origin.typed:
                # A path that was relative to another folder would now name another file.
                here = self._origin(Item(Path(origin.typed), ""))
                if here.absolute != origin.absolute and here.relative != origin.relative:
                    origin.typed = origin.absolute
        # This run's rows fill their earlier places in its own order, and the rest go to the end.
        waiting = iter(given)
        self.origins = [*(next(waiting) if o.name in known else o for o in kept), *waiting]
        named = (replace(item, name=o.name) for item, o in zip(items, given, strict=True))
        return list(zip(named, before, strict=True))

    def _origin(self, item: Item) -> Origin:
        absolute = os.path.join(self._real(item.path.parent), item.path.name)
        relative = absolute
        with suppress(ValueError):  # on another drive
            relative = os.path.relpath(absolute, self._folder)
        mask = item.mask.name if item.mask else ""
        asked = {name: value for name in OWN_OPTIONS if (value := getattr(item, name))}
        places = str(item.path), absolute, relative
        return Origin(item.name, *places, item.frame, mask, item.listed, asked)

    def _recognise(self, given: list[Origin]) -> list[Origin | None]:
        """Find each origin among the earlier ones: at the same place, or else moved."""
        found: list[Origin | None] = [None] * len(given)
        free = {origin.name: origin for origin in self.origins}
        for place in ("absolute", "relative"):
            at = defaultdict(list)
            for old in reversed(free.values()):
                at[getattr(old, place), old.frame].append(old)
            for index, origin in enumerate(given):
                if not found[index] and (olds := at[getattr(origin, place), origin.frame]):
                    found[index] = free.pop(olds.pop().name)
        for index, origin in enumerate(given):
            if (
                not found[index]
                and origin.name in free
                and self._is_moved(free[origin.name], origin)
            ):
                found[index] = free.pop(origin.name)
        return found

    def _is_moved(self, old: Origin, new: Origin) -> bool:
        """Tell whether a namesake is the same input: moved, or listed with another frame."""
        if old.absolute in ("", new.absolute):
            return True
        with suppress(OSError):
            image = self._journal.entry(old.name).content.partition(" ")[0]
            return not os.path.exists(old.absolute) and image == content_of([Path(new.absolute)])
        return False

    def _is_worth_a_row(self, origin: Origin, tried_again: set[str]) -> bool:
        """Tell whether an origin that this run lacks stays. A mistyped path does not."""
        entry = self._journal.entry(origin.name)
        has_failed = entry.failure and origin.absolute not in tried_again
        return bool(entry.files or (has_failed and os.path.isfile(origin.absolute)))

    def _read_format_1(self, folder: Path) -> None:
        """Take the origins from `results.csv`, since this format's journal names only outputs."""
        settings = CohortSettings(command="", version="", model=None, model_hash="")
        with suppress(OSError, ValueError, TypeError, KeyError):
            record = json.loads((folder / RECORD).read_text("utf-8"))
            del record["format_version"]
            settings = CohortSettings(**record)
        self.history = [settings]
        finished = {e.files[0]: name for name, e in self._journal.entries() if e.content}
        rows: list[dict] = []
        with (
            suppress(OSError, ValueError, csv.Error),
            (folder / RESULTS).open(encoding=ENCODING, newline="") as file,
        ):
            rows = list(csv.DictReader(file, restval=""))
        ours = {None, *results_columns({settings.command})}
        for row in rows:
            if row.get("input") and (name := finished.pop(row.get("mask", ""), "")):
                listed = {k.removeprefix("listed_"): v for k, v in row.items() if k not in ours}
                has_own_frame = settings.frame == "all" or listed.get("frame")
                frame = row.get("frame", "") if has_own_frame else ""
                item = Item(Path(row["input"].removeprefix("'")), name, frame=frame, listed=listed)
                self.origins.append(replace(self._origin(item), mask=None))
        self.origins += map(Origin, finished.values())
