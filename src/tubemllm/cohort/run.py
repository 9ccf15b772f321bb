"""Running a cohort from where it last stopped."""

import sqlite3
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from tqdm import tqdm

from tubemllm.cohort.folder import OutputFolder
from tubemllm.cohort.inputs import Item
from tubemllm.cohort.report import write_report
from tubemllm.cohort.request import Request
from tubemllm.cohort.workers import Finished
from tubemllm.errors import InputError

FIRST_COLUMNS = ("input", "status", "reason", "mask", "overlay", "modality")
MASK_COLUMNS = ("structure", "components", "loops", "bridges", "dropped_area_px")
LAST_COLUMNS = ("quality", "frame", "spacing_row_mm", "spacing_column_mm", "spacing_source")
LEAST_SECONDS_BETWEEN_TABLES = 10
TABLE_TIME_SHARE = 0.01  # of the run, so that rewriting a growing table keeps time linear


def run(
    request: Request,
    items: Sequence[Item],
    out: Path,
    work_on: Callable[[Request, Sequence[Item]], Finished],
) -> Counter[str]:
    """Returns how many items have each status."""
    folder = OutputFolder(out, request, items)
    columns, tables = _layout(request.command)
    try:
        with closing(folder.journal):
            folder.write_results(columns)
            folder.write_record()
            try:
                _work(folder, work_on, columns)
            finally:
                folder.write_results(columns)
            for table, names in tables.items():
                folder.write_table(table, names)
            return write_report(folder)
    except (OSError, sqlite3.Error) as error:
        advice = "What is finished is kept, and the same command goes on from there"
        raise InputError(f"cannot write to {out}: {error}. {advice}") from error


def _layout(command: str) -> tuple[Sequence[str], Mapping[str, Sequence[str]]]:
    """The columns of the results, and of each further table."""
    if command != "measure":
        return (*FIRST_COLUMNS, *MASK_COLUMNS, *LAST_COLUMNS), {}
    from tubemllm.cohort.measured import COLUMNS, TABLE_COLUMNS

    return (*FIRST_COLUMNS, "graph", *LAST_COLUMNS, *COLUMNS), TABLE_COLUMNS


def _work(
    folder: OutputFolder,
    work_on: Callable[[Request, Sequence[Item]], Finished],
    columns: Sequence[str],
) -> None:
    waiting = [item for item in folder.items if item.name not in folder.done]
    if not waiting:
        return
    due = time.monotonic() + LEAST_SECONDS_BETWEEN_TABLES
    is_watched = sys.stderr.isatty()
    progress = tqdm(
        total=len(folder.items),
        initial=len(folder.done),
        unit="image",
        smoothing=0.02,
        mininterval=0.2 if is_watched else 10,  # a log file keeps every line
        disable=len(waiting) < 2,
    )
    with progress, closing(work_on(folder.request, waiting)) as finished:
        for item, outcome in finished:
            row = folder.record(item, outcome)
            progress.update()
            if row["status"] == "failed":
                progress.write(f"tubemllm: {item.path}: {row['reason']}", sys.stderr)
            if (began := time.monotonic()) > due:
                folder.write_results(columns)
                pause = (time.monotonic() - began) / TABLE_TIME_SHARE
                due = began + max(LEAST_SECONDS_BETWEEN_TABLES, pause)
