"""CSV files, as spreadsheets write and read them."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TextIO

from tubemllm.errors import InputError

ENCODING = "utf-8-sig"  # the byte order mark has Excel read accents right
DELIMITERS = ",;\t|"
_NUMBER = re.compile(r"[+-]?[\d.]+(e[+-]?\d+)?", re.IGNORECASE)


def read_table(
    path: Path, is_header: Callable[[list[str]], bool]
) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The header's cells, and each later line's number and cells.

    A title may stand above the header. If no line is a header, it is empty and each line is a cell.
    """
    try:
        text = path.read_text(ENCODING)
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8")
    for delimiter in DELIMITERS:
        lines = _lines(text, delimiter, path)
        for _, header in lines:
            if is_header([cell.lower() for cell in header]):
                return header, ((n, cells) for n, cells in lines if cells != header)
    return [], _lines(text, "\0", path)


def write_csv(file: TextIO, header: Iterable[str], lines: Iterable[Iterable[object]]) -> None:
    table = csv.writer(file)
    table.writerow(map(as_text, header))
    table.writerows(map(as_text, line) for line in lines)


def as_text(value: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return value if _NUMBER.fullmatch(value) else f"'{value}"
    return value


def _lines(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for line in reader:
            cells = [cell.strip() for cell in line]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error
