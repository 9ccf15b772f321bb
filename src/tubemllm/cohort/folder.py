"""A cohort's output folder. `docs/cohorts.md` describes its files."""

import errno
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from tubemllm.cohort.journal import FORMAT_VERSION, JOURNAL, Entry, Journal
from tubemllm.cohort.request import Outcome, Request, content_of, stamp_of
from tubemllm.errors import InputError
from tubemllm.io.atomic import replacing
from tubemllm.io.spreadsheet import ENCODING, write_csv

if TYPE_CHECKING:
    from tubemllm.cohort.inputs import Item

RESULTS, RECORD, REPORT = "results.csv", "run.json", "report.html"
TABLES = ("segments", "profiles")
FILES = {"mask": "masks/{}.png", "overlay": "overlays/{}.jpg", "graph": "graphs/{}.graphml"}
PICTURE_FOLDERS = ("masks", "overlays")
# These are about one name. Any other error of writing, such as a full disk, stops the run.
NAME_ERRORS = (errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ, errno.ENOTDIR, errno.EEXIST)


class OutputFolder:
    def __init__(self, path: Path, request: Request, items: Sequence["Item"]) -> None:
        self.path, self.request, self.items = path, request, items
        inputs = {os.path.realpath(source) for item in items for source in request.sources(item)}
        is_ours = (path / JOURNAL).exists()
        self._require_free(
            (RESULTS, RECORD, REPORT, *(f"{t}.csv" for t in TABLES)), inputs, is_ours
        )
        journal = Journal(path) if is_ours else None
        for item in items:
            ours = journal.entry(item.name).files if journal else []
            for name in (pattern.format(item.name) for pattern in FILES.values()):
                self._require_free([name], inputs, name in ours)
        path.mkdir(parents=True, exist_ok=True)
        self.journal = journal or Journal(path)
        self.done = {item.name for item in items if self._is_done(item)}

    def record(self, item: "Item", outcome: Outcome) -> dict:
        """Write an item's files, and return its row."""
        names = {column: FILES[column].format(item.name) for column in outcome.files}
        old = self.journal.entry(item.name).files
        # Until the last line, a stop leaves the item undone and its files known as ours.
        self.journal.put(item.name, Entry([*{*old, *names.values()}]))
        try:
            for name in old:
                (self.path / name).unlink(missing_ok=True)
            for column, name in names.items():
                with replacing(self.path / name) as partial:
                    partial.write_bytes(outcome.files[column])
        except OSError as error:
            if error.errno not in NAME_ERRORS:
                raise
            outcome, names = Outcome.failed(f"cannot write its outputs: {error}", item.frame), {}
        row, settings = outcome.row | names, self.request.digest(item)
        entry = Entry([*names.values()], settings, outcome.stamp, outcome.content, row)
        self.journal.put(item.name, entry, outcome.tables)
        self.done.add(item.name)
        return row

    def rows(self) -> Iterator[tuple["Item", dict]]:
        """One for each item, in their order."""
        for item in self.items:
            row = self.journal.entry(item.name).row if item.name in self.done else None
            yield (
                item,
                {"input": str(item.path), **(row or {"status": "pending", "frame": item.frame})},
            )

    def write_record(self) -> None:
        record = {"format_version": FORMAT_VERSION, **asdict(self.request)}
        with replacing(self.path / RECORD) as partial:
            partial.write_text(json.dumps(record, indent=2) + "\n", "utf-8")
        for name in (REPORT, *(f"{table}.csv" for table in TABLES)):  # those of an earlier run
            (self.path / name).unlink(missing_ok=True)

    def write_results(self, columns: Sequence[str]) -> None:
        listed = _listed_columns(self.items, columns)
        lines = (
            [*map(row.get, columns), *map(item.listed.get, listed)] for item, row in self.rows()
        )
        self._write_table(RESULTS, [*columns, *listed.values()], lines)

    def write_table(self, table: str, columns: Sequence[str]) -> None:
        """Every finished item's lines of one of `TABLES`."""
        listed = _listed_columns(self.items, ["input", "frame", *columns])
        lines = (
            [row["input"], row.get("frame"), *line, *map(item.listed.get, listed)]
            for item, row in self.rows()
            if item.name in self.done
            for line in self.journal.tables(item.name).get(table, [])
        )
        self._write_table(f"{table}.csv", ["input", "frame", *columns, *listed.values()], lines)

    def _write_table(self, name: str, header: list[str], lines: Iterable[list]) -> None:
        with (
            replacing(self.path / name) as partial,
            partial.open("w", encoding=ENCODING, errors="backslashreplace", newline="") as file,
        ):
            write_csv(file, header, lines)

    def _require_free(self, names: Iterable[str], inputs: set[str], is_ours: bool) -> None:
        for path in (self.path / name for name in names):
            if os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
                if os.path.realpath(path) in inputs:
                    raise InputError(
                        f"the input {path} would be overwritten: choose another folder"
                    )
                if not is_ours:
                    raise InputError(f"{path} would be overwritten: choose another folder")

    def _is_done(self, item: "Item") -> bool:
        """A failure is tried again. A file that was only copied or touched is not run again."""
        entry, sources = self.journal.entry(item.name), self.request.sources(item)
        if entry.settings != self.request.digest(item) or not entry.content:
            return False
        try:
            if not all((self.path / name).stat().st_size for name in entry.files):
                return False
            if (stamp := stamp_of(sources)) == entry.stamp:
                return True
            if content_of(sources) != entry.content:
                return False
        except OSError:
            return False
        self.journal.put(item.name, entry._replace(stamp=stamp), self.journal.tables(item.name))
        return True


def _listed_columns(items: Sequence["Item"], ours: Sequence[str]) -> dict[str, str]:
    """The input lists' columns, and their names in a table where ours come first."""
    names = dict.fromkeys(name for item in items for name in item.listed)
    return {name: f"listed_{name}" if name.lower() in ours else name for name in names}
