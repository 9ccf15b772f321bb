"""One image's measurements as CSV, with the columns that a cohort's tables have."""

import csv
import io
from typing import Literal

import numpy as np

from tubemllm.biomarkers import Measurements
from tubemllm.cohort.measured import TABLE_COLUMNS, measured
from tubemllm.spreadsheet import ENCODING, as_text

Table = Literal["measurements", "segments", "profiles"]


def encode_table(
    table: Table, found: Measurements, image: np.ndarray, name: str, frame: int
) -> bytes:
    row, _, tables = measured(found, image)
    if table == "measurements":
        columns, lines = tuple(row), [list(row.values())]
    else:
        columns, lines = TABLE_COLUMNS[table], tables[table]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["input", "frame", *columns])
    writer.writerows(map(as_text, [name, frame, *line]) for line in lines)
    return text.getvalue().encode(ENCODING)
