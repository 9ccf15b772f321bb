"""Running a cohort from where it last stopped."""

import sqlite3
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial

from tqdm import tqdm

from tubemllm.cohort.folder import REPORT, OutputFolder
from tubemllm.cohort.ownership import SET_ASIDE
from tubemllm.cohort.records import Item
from tubemllm.cohort.register import RECORD
from tubemllm.cohort.report import write_report
from tubemllm.cohort.summary import METHODS
from tubemllm.cohort.tables import RESULTS, TABLES
from tubemllm.cohort.workers import Finished
from tubemllm.errors import InputError

LEAST_SECONDS_BETWEEN_TABLES = 10
TABLE_TIME_SHARE = 0.01  # of the run, so that rewriting a growing table keeps time linear
PATIENCE_SECONDS = 30  # at the end, for a table that is open in a spreadsheet
MOST_NAMED = 3  # of the files that were set aside


def run(folder: OutputFolder, work_on: Callable[[Sequence[Item]], Finished]) -> Counter[str]:
    """Run the folder's waiting items and write its tables. Count this run's items by status."""
    try:
        with closing(folder.journal):
            try:
                _work(folder, work_on)
            except BaseException:
                _write_tables(folder, patience=0)
                raise
            if locked := _write_tables(folder, PATIENCE_SECONDS):
                raise InputError(
                    f"every image is done, but {locked} is open in another program or "
                    "write-protected. Close it, and the same command writes it at once"
                )
            counts = Counter(dict.fromkeys(("ok", "ungradable", "failed"), 0))
            entries = (folder.journal.entry(item.name) for item in folder.items)
            counts.update(e.row["status"] if e.row and not e.failure else "failed" for e in entries)
            return counts
    except (OSError, sqlite3.Error) as error:
        advice = "What is finished is kept, and the same command goes on from there"
        raise InputError(f"cannot write to {folder.path}: {error}. {advice}") from error
    finally:
        if moved := folder.files.set_aside:
            names = ", ".join(path.name for path in moved[:MOST_NAMED])
            more = f" and {len(moved) - MOST_NAMED} more" * (len(moved) > MOST_NAMED)
            say(f"kept {names}{more} in {folder.path / SET_ASIDE}, as they may hold your changes")


def say(message: str) -> None:
    """Tell the user something, without disturbing the progress bar."""
    tqdm.write(f"tubemllm: {message}", sys.stderr)


def _work(folder: OutputFolder, work_on: Callable[[Sequence[Item]], Finished]) -> None:
    if not (waiting := list(folder.waiting.values())):
        return
    if again := sum(bool(folder.journal.entry(item.name).content) for item in waiting):
        say(f"running {again} again, as a file, the model or a setting has changed or is gone")
    with suppress(PermissionError):  # Windows locks a file that is open in Excel
        folder.write_record()
        folder.write_results()
    due = time.monotonic() + LEAST_SECONDS_BETWEEN_TABLES
    progress = tqdm(
        total=len(folder.items),
        initial=len(folder.items) - len(waiting),
        unit="image",
        smoothing=0.02,
        mininterval=0.2 if sys.stderr.isatty() else 10,  # a log file keeps every line
        disable=len(waiting) < 2,
    )
    with progress, closing(work_on(waiting)) as finished:
        for item, outcome in finished:
            if failure := folder.record(item, outcome):
                say(f"{item.path}: {failure}")
            progress.update()
            if (began := time.monotonic()) > due:
                with suppress(PermissionError):
                    folder.write_results()
                pause = (time.monotonic() - began) / TABLE_TIME_SHARE
                due = began + max(LEAST_SECONDS_BETWEEN_TABLES, pause)


def _write_tables(folder: OutputFolder, patience: float) -> str:
    """Write all but the images' own files. Return those that stay locked, if any do."""
    writers: dict[str, Callable[[], None]] = {
        RESULTS: folder.write_results,
        RECORD: folder.write_record,
        **{f"{table}.csv": partial(folder.write_table, table) for table in TABLES},
        METHODS: folder.write_methods,
        REPORT: partial(write_report, folder),
    }
    deadline = None
    while True:
        for name in list(writers):
            with suppress(PermissionError):
                writers[name]()
                del writers[name]
        locked = " and ".join(str(folder.path / name) for name in writers)
        if not (locked and patience) or (deadline and time.monotonic() > deadline):
            return locked
        if not deadline:
            deadline = time.monotonic() + patience
            say(f"waiting for {locked} to be closed")
        time.sleep(patience / 60)
