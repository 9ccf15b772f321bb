"""One image's measurements as CSV, with the columns that a cohort's tables have."""

import io
from typing import Literal

from tubemllm.biomarkers import Measurements
from tubemllm.cohort.measured import TABLE_COLUMNS, row_and_tables
from tubemllm.io.spreadsheet import ENCODING, write_csv

Table = Literal["measurements", "segments", "profiles"]


def encode_table(table: Table, found: Measurements, name: str, frame: int) -> bytes:
    row, tables = row_and_tables(found)
    if table == "measurements":
        columns, lines = tuple(row), [list(row.values())]
    else:
        columns, lines = TABLE_COLUMNS[table], tables[table]
    text = io.StringIO()
    write_csv(text, ["input", "frame", *columns], ([name, frame, *line] for line in lines))
    return text.getvalue().encode(ENCODING)
