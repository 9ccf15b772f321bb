"""The columns of a cohort's tables, and one image's cells in them."""

import io
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from tubemllm.cohort.records import CORRECTED
from tubemllm.io.spreadsheet import ENCODING, write_csv

if TYPE_CHECKING:  # `segment` starts sooner without the biomarkers
    from tubemllm.biomarkers import Measurements

RESULTS = "results.csv"
TABLES = ("segments", "profiles", "lesions", "dictionary", "summary")  # of `measure`
TableName = Literal["measurements", "segments", "profiles", "lesions"]

FIRST_COLUMNS = ("input", "status", "reason", "mask", "overlay", "modality")
MASK_COLUMNS = ("structure", "components", "loops", "bridges", "dropped_area_px")
LAST_COLUMNS = ("quality", "frame", "spacing_row_mm", "spacing_column_mm", "spacing_source")
PROFILE_COLUMNS = (
    *("branch", "x_px", "y_px", "distance_px", "diameter_px", "reference_px", "on_bridge"),
    *("distance_mm", "diameter_mm", "reference_mm", "artery"),
)
MOST_NAMED = 6  # columns for each reason


def results_columns(commands: Collection[str]) -> list[str]:
    """Return the columns of `results.csv` in a folder that holds the results of these commands."""
    drawn = MASK_COLUMNS if set(commands) - {"measure"} else ()
    if "measure" not in commands:
        return [*FIRST_COLUMNS, *drawn, *LAST_COLUMNS, "warnings"]
    from tubemllm.biomarkers import COLUMNS

    first = *FIRST_COLUMNS, *drawn, "graph", *LAST_COLUMNS, "between", "warnings"
    last = *CORRECTED.values(), "given"
    return [*dict.fromkeys([*first, *COLUMNS, *last])]


def table_columns(table: str) -> Sequence[str]:
    """Return the columns of a further table, which follow `input` and `frame`."""
    from tubemllm.biomarkers import LESION_COLUMNS, SEGMENT_COLUMNS

    return {"segments": SEGMENT_COLUMNS, "lesions": LESION_COLUMNS}.get(table, PROFILE_COLUMNS)


def dictionary_lines() -> Iterator[list]:
    """Yield the header and the lines of `dictionary.csv`, which explains each measured column."""
    from tubemllm.biomarkers import DICTIONARY, LESION_DICTIONARY, SEGMENT_DICTIONARY
    from tubemllm.biomarkers.columns import MAIN, main_columns, repeatability

    yield ["table", "column", "unit", "description", "modalities", "retest_icc", "in_summary"]
    main = {name for modality in MAIN for name in main_columns(modality)}
    further = {"segments.csv": SEGMENT_DICTIONARY, "lesions.csv": LESION_DICTIONARY}
    for table, columns in {RESULTS: DICTIONARY, **further}.items():
        for each in columns.values():
            icc = repeatability().get(each.name) if table == RESULTS else None
            described = each.name, each.unit, each.description, " ".join(each.modalities)
            yield [table, *described, icc, table == RESULTS and each.name in main]


def row_and_tables(found: "Measurements") -> tuple[dict, dict]:
    """Return an image's row of the results, and its lines of the further tables."""
    row: dict = {"status": found.status, "reason": found.reason or _why_empty(found.reasons)}
    row |= {"modality": found.modality, "quality": found.quality}
    row["warnings"] = " ".join(found.warnings)
    if found.between:
        row["between"] = " ".join(f"{x:g},{y:g}" for x, y in found.between)
    tables = {"profiles": [*_profile_lines(found)]}
    for table, rows in (("segments", found.segments), ("lesions", found.lesions)):
        columns = table_columns(table)
        tables[table] = [[_cell(each.get(name)) for name in columns] for each in rows]
    return row | {name: _cell(value) for name, value in found.values.items()}, tables


def encode_table(table: TableName, found: "Measurements", name: str, frame: int) -> bytes:
    """Return one image's measurements as a CSV file, with the columns of a cohort's."""
    row, tables = row_and_tables(found)
    is_row = table == "measurements"
    columns, lines = (row, [row.values()]) if is_row else (table_columns(table), tables[table])
    text = io.StringIO()
    write_csv(text, ["input", "frame", *columns], ([name, frame, *line] for line in lines))
    return text.getvalue().encode(ENCODING)


def _why_empty(reasons: dict[str, str]) -> str:
    columns = defaultdict(list)
    for column, reason in reasons.items():
        columns[reason].append(column)
    parts = []
    for reason, names in columns.items():
        rest = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
        parts.append(f"{reason} ({', '.join(names[:MOST_NAMED])}{rest})")
    return "; ".join(parts)


def _profile_lines(found: "Measurements") -> Iterator[list]:
    for profile in found.profiles:
        lengths = np.column_stack([profile.distances, profile.diameters, profile.reference])
        numbers = np.column_stack([profile.points, lengths, lengths * (found.pixel_mm or np.nan)])
        for line, on_bridge in zip(numbers.tolist(), profile.on_bridge.tolist(), strict=True):
            cells = *map(_cell, line[:5]), on_bridge, *map(_cell, line[5:])
            yield [profile.branch, *cells, profile.artery]


def _cell(value: object) -> object:
    if isinstance(value, float):
        return float(f"{value:.6g}") if value == value else None
    return value
