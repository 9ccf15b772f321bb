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
from tubemllm.cohort.records import CohortSettings, Item, content_of
from tubemllm.cohort.tables import RESULTS, results_columns
from tubemllm.io.names import folded, free_name
from tubemllm.io.spreadsheet import ENCODING

RECORD = "run.json"
NOTE = "/register"  # no output file has this name


@dataclass(slots=True)
class Source:
    """The input behind one output name."""

    name: str
    typed: str = ""  # its path as it was given; empty where format 1 has lost that
    absolute: str = ""
    relative: str = ""  # to the output folder, with which it may be moved
    frame: str = ""
    mask: str | None = None
    listed: dict[str, str] = field(default_factory=dict)


class Register:
    """The folder's sources in the order of its rows, and the settings of each run so far."""

    def __init__(self, folder: Path, journal: Journal) -> None:
        self._journal, self._folder = journal, os.path.realpath(folder)
        self._real = lru_cache(None)(os.path.realpath)
        self.sources: list[Source] = []
        self.history: list[CohortSettings] = []
        if journal.version == 1:
            self._read_format_1(folder)
        elif stored := journal.note(NOTE):
            self.sources = [Source(*source) for source in stored["sources"]]
            self.history = [CohortSettings(**settings) for settings in stored["history"]]

    def save(self) -> None:
        sources = [[getattr(source, name) for name in Source.__slots__] for source in self.sources]
        history = [vars(settings) for settings in self.history]
        self._journal.put_note(NOTE, {"sources": sources, "history": history})

    def admit(self, items: Sequence[Item]) -> list[tuple[Item, Source | None]]:
        """Add a run's items. Return each under its lasting name, with what was known of it.

        An input that was here before keeps its name, and no other input is given that name.
        """
        given = [self._source(item) for item in items]
        before = self._recognise(given)
        known = {source.name for source in before if source}
        kept = [s for s in self.sources if s.name in known or self._is_worth_a_row(s)]
        taken = {folded(source.name) for source in kept}
        clashing = []
        for source, old in zip(given, before, strict=True):
            if old:
                source.name = old.name
            elif folded(source.name) in taken:
                clashing.append(source)
            taken.add(folded(source.name))
        for source in clashing:
            root = Path(source.absolute).parts[1 : -1 - source.name.count("/")][-1:]
            source.name = free_name(source.name, "".join(root), taken)
            taken.add(folded(source.name))
        for source in kept:
            if source.name not in known and source.typed:
                # A path that was relative to another folder would now name another file.
                here = self._source(Item(Path(source.typed), ""))
                if here.absolute != source.absolute and here.relative != source.relative:
                    source.typed = source.absolute
        # This run's rows fill their earlier places in its own order, and the rest go to the end.
        waiting = iter(given)
        self.sources = [*(next(waiting) if s.name in known else s for s in kept), *waiting]
        named = (replace(item, name=s.name) for item, s in zip(items, given, strict=True))
        return list(zip(named, before, strict=True))

    def _source(self, item: Item) -> Source:
        absolute = os.path.join(self._real(item.path.parent), item.path.name)
        relative = absolute
        with suppress(ValueError):  # on another drive
            relative = os.path.relpath(absolute, self._folder)
        mask = item.mask.name if item.mask else ""
        return Source(item.name, str(item.path), absolute, relative, item.frame, mask, item.listed)

    def _recognise(self, given: list[Source]) -> list[Source | None]:
        """Find each source among the earlier ones: at the same place, or else moved."""
        found: list[Source | None] = [None] * len(given)
        free = {source.name: source for source in self.sources}
        for place in ("absolute", "relative"):
            at = defaultdict(list)
            for old in reversed(free.values()):
                at[getattr(old, place), old.frame].append(old)
            for index, source in enumerate(given):
                if not found[index] and (olds := at[getattr(source, place), source.frame]):
                    found[index] = free.pop(olds.pop().name)
        for index, source in enumerate(given):
            if (
                not found[index]
                and source.name in free
                and self._is_moved(free[source.name], source)
            ):
                found[index] = free.pop(source.name)
        return found

    def _is_moved(self, old: Source, new: Source) -> bool:
        """Tell whether a namesake is the same input: moved, or listed with another frame."""
        if old.absolute in ("", new.absolute):
            return True
        with suppress(OSError):
            image = self._journal.entry(old.name).content.partition(" ")[0]
            return not os.path.exists(old.absolute) and image == content_of([Path(new.absolute)])
        return False

    def _is_worth_a_row(self, source: Source) -> bool:
        """Tell whether a source that this run lacks stays. A mistyped path does not."""
        entry = self._journal.entry(source.name)
        return bool(entry.files or (entry.failure and os.path.isfile(source.absolute)))

    def _read_format_1(self, folder: Path) -> None:
        """Take the sources from `results.csv`, since this format's journal names only outputs."""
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
                self.sources.append(replace(self._source(item), mask=None))
        self.sources += map(Source, finished.values())
