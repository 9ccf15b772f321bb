"""A cohort's output folder. `docs/cohorts.md` describes its files."""

import errno
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from tubemllm.cohort.decisions import REVIEW, REVIEW_COLUMNS, Decision, Decisions, image_of
from tubemllm.cohort.journal import FORMAT_VERSION, JOURNAL, Entry, Journal
from tubemllm.cohort.ownership import SET_ASIDE, OwnedFiles
from tubemllm.cohort.records import CORRECTED, CohortSettings, Item, Outcome
from tubemllm.cohort.register import RECORD, Origin, Register
from tubemllm.cohort.summary import METHODS, methods, summary_columns, without_excluded
from tubemllm.cohort.tables import RESULTS, TABLES, dictionary_lines, results_columns, table_columns
from tubemllm.domain.warnings import EARLIER_SETTINGS, OUTPUT_EDITED, RERUN_FAILED, REVIEW_OUTDATED
from tubemllm.errors import InputError
from tubemllm.io.fingerprint import content_of, stamp_of
from tubemllm.io.spreadsheet import ENCODING, write_csv

REPORT = "report.html"
UNCORRECTED = f"{REVIEW}/uncorrected.csv"
LISTING = "/listing"  # a note in the journal
FILES = {"mask": "masks/{}.png", "overlay": "overlays/{}.jpg", "graph": "graphs/{}.graphml"}
FILES |= {column: name + "/{}.png" for name, column in CORRECTED.items()}
PICTURE_FOLDERS = ("masks", "overlays", *CORRECTED, SET_ASIDE, REVIEW)
# These are about one name. Any other error of writing, such as a full disk, stops the run.
NAME_ERRORS = (errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ, errno.ENOTDIR, errno.EEXIST)


class OutputFolder:
    """The results of this run's items, together with those of other inputs that were here.

    Opening it refuses a run that would replace an input, a stranger's file, or, without
    `overwrite`, the results of another command or prompt. `lists` are the input lists.
    """

    def __init__(
        self,
        path: Path,
        settings: CohortSettings,
        items: Sequence[Item],
        lists: Sequence[Path] = (),
        overwrite: bool = False,
    ) -> None:
        self.path, self.settings, self.items = path, settings, items
        if is_new := not (path / JOURNAL).exists():
            self._require_free(lists, None)
        path.mkdir(parents=True, exist_ok=True)
        self.journal = Journal(path)
        self.files = OwnedFiles(path, self.journal)
        try:
            self.decisions = Decisions(path)
            self._register = register = Register(path, self.journal)
            admitted = register.admit(items)
            self.items = [item for item, _ in admitted]
            self._origins = {origin.name: origin for origin in register.origins}
            if not is_new:
                self._require_free(lists, self.journal)
            if not overwrite:
                self._require_same_task()
            if settings not in register.history:
                register.history.append(settings)
            self._run = register.last_run = register.history.index(settings)
            register.save()
            if not is_new:
                self.journal.put_note(LISTING, None)
            self.waiting = {item.name: item for item, old in admitted if self._is_due(item, old)}
            self._find_commands()
            self._find_edited()
        except BaseException:
            self.journal.close()
            raise

    @property
    def history(self) -> list[CohortSettings]:
        """The settings of each run so far."""
        return self._register.history

    def record(self, item: Item, outcome: Outcome) -> str:
        """Store an item's outcome, and return why it failed, if it did."""
        failure = outcome.failure or self._write_result(item, outcome)
        if failure:
            self.journal.put(item.name, self.journal.entry(item.name)._replace(failure=failure))
        del self.waiting[item.name]
        if not self.waiting:
            self._find_commands()
        return failure

    def rows(self, is_reviewed: bool = True) -> Iterator[tuple[Origin, dict]]:
        """Yield each row of the results with its origin: as reviewed, or as the model left it."""
        digests = [settings.digest() for settings in self._register.history]
        for origin in filter(lambda origin: origin.typed, self._origins.values()):
            entry = self.journal.entry(origin.name)
            failure = "" if origin.name in self.waiting else entry.failure
            row = {"status": "failed" if failure else "pending", "reason": failure}
            row["frame"] = origin.frame
            decision = self.decisions.of(origin.name, image_of(entry))
            if entry.row and entry.content and not entry.is_outdated:
                is_stale = False
                if is_reviewed and decision and decision.is_corrected:
                    entry.row.update(self.decisions.corrected(origin.name)[0])
                    is_stale = decision.measured_with != entry.settings
                flags = {
                    EARLIER_SETTINGS: is_stale or digests[entry.run] != digests[self._run],
                    RERUN_FAILED: failure,
                    OUTPUT_EDITED: origin.name in self._edited,
                    REVIEW_OUTDATED: origin.name in self.decisions
                    and _is_outdated(decision, entry),
                }
                codes = [*entry.row.get("warnings", "").split(), *filter(flags.get, flags)]
                row = entry.row | {"warnings": " ".join(codes)}
                if failure:
                    kept = f"kept from an earlier run, as the last one failed: {failure}"
                    row["reason"] = "; ".join(filter(None, [kept, row["reason"]]))
            if is_reviewed and decision:
                row |= {"review": decision.review, "review_reason": decision.reason}
            yield origin, {"input": origin.typed, **row}

    def write_record(self) -> None:
        record = {"format_version": FORMAT_VERSION, **vars(self.settings)}
        if earlier := [vars(each) for each in self._settings_in_use() if each != self.settings]:
            record["earlier_settings"] = earlier
        with self.files.writing(RECORD) as partial:
            partial.write_text(json.dumps(record, indent=2) + "\n", "utf-8")

    def write_results(self) -> None:
        first, *rest = results_columns(self._commands)
        self._write_rows(RESULTS, [first, *self._review_columns(), *rest], self.rows())
        if self.decisions.count:
            rows = (each for each in self.rows(is_reviewed=False) if self._is_corrected(each[0]))
            self._write_rows(UNCORRECTED, [first, *rest], rows)

    def write_table(self, table: str) -> None:
        """Write one of `TABLES`, or remove ours if the folder has no measurements any more."""
        name = f"{table}.csv"
        if "measure" not in self._commands:
            if self.files.was_written(name):
                self.files.remove(name)
            return
        if table == "dictionary":
            header, *described = dictionary_lines()
            self._write_csv(name, header, described)
            return
        if table == "summary":
            self._write_summary(name)
            return
        reviewed = self._review_columns()[:1]
        columns = ["input", "frame", *table_columns(table), *reviewed]
        listed = self._listed_columns(columns)
        blank = [None] * len(table_columns(table))  # for the columns that an earlier release lacked
        lines = (
            [
                *(row["input"], row.get("frame"), *line, *blank[len(line) :]),
                *map(row.get, reviewed),
                *map(origin.listed.get, listed),
            ]
            for origin, row in self.rows()
            if "mask" in row
            for line in self._tables(origin).get(table, [])
        )
        self._write_csv(name, [*columns, *listed.values()], lines)

    def write_methods(self) -> None:
        if "measure" in self._commands:
            text = methods(
                (row for _, row in self.rows()), self._settings_in_use() or [self.settings]
            )
            with self.files.writing(METHODS) as partial:
                partial.write_text(text, "utf-8", "backslashreplace")
        elif self.files.was_written(METHODS):
            self.files.remove(METHODS)

    def _write_summary(self, name: str) -> None:
        first, *rest = summary_columns(row for _, row in self.rows())
        columns = [first, *self._review_columns(), *rest]
        listed = self._listed_columns(columns)
        rows = ((origin, without_excluded(row)) for origin, row in self.rows())
        lines = ([*map(o.listed.get, listed), *map(row.get, columns)] for o, row in rows)
        self._write_csv(name, [*listed.values(), *columns], lines)

    def _review_columns(self) -> Sequence[str]:
        return REVIEW_COLUMNS if self.decisions.count else ()

    def _is_corrected(self, origin: Origin) -> bool:
        if origin.name not in self.decisions:
            return False
        decision = self.decisions.of(origin.name, image_of(self.journal.entry(origin.name)))
        return bool(decision and decision.is_corrected)

    def _tables(self, origin: Origin) -> dict[str, list[Sequence]]:
        if self._is_corrected(origin):
            return self.decisions.corrected(origin.name)[1]
        return self.journal.tables(origin.name)

    def _write_rows(
        self, name: str, columns: list[str], rows: Iterable[tuple[Origin, dict]]
    ) -> None:
        listed = self._listed_columns(columns)
        lines = ([*map(row.get, columns), *map(o.listed.get, listed)] for o, row in rows)
        self._write_csv(name, [*columns, *listed.values()], lines)

    def _write_result(self, item: Item, outcome: Outcome) -> str:
        names = {column: FILES[column].format(item.name) for column in outcome.files}
        old = self.journal.entry(item.name).files
        try:
            with ExitStack() as written:
                for column, name in names.items():
                    partial = written.enter_context(self.files.writing(name))
                    partial.write_bytes(outcome.files[column])
                # From here to the end, a stop leaves the item undone and its files known as ours.
                self.journal.put(item.name, Entry([*{*old, *names.values()}]), {})
            for name in set(old) - set(names.values()):
                self.files.remove(name)
        except OSError as error:
            is_open_elsewhere = isinstance(error, PermissionError) and error.filename2
            if error.errno not in NAME_ERRORS and not is_open_elsewhere:
                raise
            return f"cannot write its outputs: {error}"
        digest, row = self.settings.digest(item), outcome.row | names
        entry = Entry([*names.values()], digest, outcome.stamp, outcome.content, row, self._run)
        self.journal.put(item.name, entry, outcome.tables)
        self._edited.discard(item.name)
        return ""

    def _write_csv(self, name: str, header: list[str], lines: Iterable[list]) -> None:
        with (
            self.files.writing(name) as partial,
            partial.open("w", encoding=ENCODING, errors="backslashreplace", newline="") as file,
        ):
            write_csv(file, header, lines)

    def _listed_columns(self, ours: Sequence[str]) -> dict[str, str]:
        """Return the input lists' columns, and their names in a table where ours come first."""
        names = {name: name for origin in self._origins.values() for name in origin.listed}
        for name in filter(lambda name: name.lower() in ours, names):
            while names[name] in names:
                names[name] = f"listed_{names[name]}"
        return names

    def _settings_in_use(self) -> list[CohortSettings]:
        runs = {entry.run for _, entry in self.journal.entries() if entry.content}
        return [self._register.history[run] for run in sorted(runs)]

    def _find_edited(self) -> None:
        entries = self.journal.entries()
        self._edited = {
            name for name, each in entries if any(map(self.files.is_edited, each.files))
        }

    def _find_commands(self) -> None:
        self._commands = {each.command for each in (self.settings, *self._settings_in_use())}

    def _require_free(self, lists: Sequence[Path], journal: Journal | None) -> None:
        is_measuring = self.settings.command == "measure"
        tables = [METHODS, *(f"{table}.csv" for table in TABLES)] * is_measuring
        is_ours = dict.fromkeys([RESULTS, RECORD, REPORT, *tables], journal is not None)
        for item in self.items:
            ours = journal.entry(item.name).files if journal else []
            names = (name.format(item.name) for name in FILES.values())
            is_ours |= {
                n: n in ours for n in names if is_measuring or n.split("/")[0] not in CORRECTED
            }
        given = (*lists, *(path for item in self.items for path in item.input_files))
        inputs = set(map(os.path.realpath, given))
        for name in is_ours:
            if os.path.exists(path := self.path / name):
                is_input = os.path.realpath(path) in inputs
                if is_input or not is_ours[name]:
                    what = f"the input {path}" if is_input else path
                    raise InputError(f"{what} would be overwritten: choose another folder")

    def _require_same_task(self) -> None:
        """Refuse to replace the results of another command or prompt, or to mix with them."""
        history, task = self._register.history, self.settings.task
        held = {name: history[e.run].task for name, e in self.journal.entries() if e.content}
        replaced = {held[item.name] for item in self.items if item.name in held}
        in_the_way = replaced if task in held.values() else set(held.values())
        if others := in_the_way - {task, ""}:  # format 1 without its run.json has no task
            raise InputError(
                f"{self.path} holds the results of `{min(others)}`: choose another folder, "
                "or add --overwrite to replace them"
            )

    def _is_due(self, item: Item, old: Origin | None) -> bool:
        """Tell whether an item must be run, and note whether its result is outdated.

        A failure is tried again. A file that was only copied or touched is not run again.
        """
        stored = self.journal.entry(item.name)
        if not (old and stored.content):
            return True
        is_current = stored.settings == self.settings.digest(item)
        entry = stored._replace(failure="", run=self._run if is_current else stored.run)
        is_same = entry.settings == self._register.history[entry.run].digest(item)
        try:
            stamp = stamp_of(item.input_files)
            is_same = is_same and (
                stamp == entry.stamp or content_of(item.input_files) == entry.content
            )
            entry = entry._replace(is_outdated=not is_same, stamp=stamp if is_same else entry.stamp)
        except OSError:  # its drive may be away, which leaves the result as good as it was
            is_same &= old.mask in (None, self._origins[item.name].mask)
            entry, is_current = entry._replace(is_outdated=entry.is_outdated or not is_same), False
        if entry != stored:
            self.journal.put(item.name, entry)
        paths = (self.path / name for name in entry.files)
        return not (is_current and is_same and all(p.is_file() and p.stat().st_size for p in paths))


class FinishedFolder(OutputFolder):
    """A folder as its last run left it, of which the tables can be written again."""

    def __init__(self, path: Path, journal: Journal) -> None:
        self.path, self.journal, self.items, self.waiting = path, journal, [], {}
        self.files, self.decisions = OwnedFiles(path, journal), Decisions(path)
        self._register = Register(path, journal)
        if not self.history:
            raise InputError(f"{path} holds no results")
        if journal.version < FORMAT_VERSION:
            self._register.save()
        self._origins = {origin.name: origin for origin in self._register.origins}
        self._run = self._register.last_run
        self.settings = self.history[self._run]
        self._find_commands()
        self._find_edited()


def _is_outdated(decision: Decision | None, entry: Entry) -> bool:
    """Tell whether a decision was about another picture, or accepted another result."""
    return not decision or (decision.review == "accepted" and decision.result != entry.settings)
