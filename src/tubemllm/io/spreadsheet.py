"""Reading tables as people and spreadsheets save them, and writing CSV that they open safely."""

import csv
import io
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import date, time
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

from tubemllm.errors import InputError
from tubemllm.io.files import IMAGE_EXTENSIONS

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

ENCODING = "utf-8-sig"  # the byte order mark has Excel read accents right
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")
DELIMITERS = ",;\t|"
HEADER_WITHIN = 100  # lines from the top
_NUMBER = re.compile(r"[+-]?[\d.]+(e[+-]?\d+)?", re.IGNORECASE)
_CELL_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")

Line = tuple[int, list[str]]  # its number from 1, and its cells
IsHeader = Callable[[list[str]], bool]


class Table(NamedTuple):
    header: list[str]  # empty if there is none
    lines: list[Line]  # those below the header, without empty ones and comments
    remarks: list[str]  # how the file was interpreted, where that is not obvious


def read_table(path: Path, is_header: IsHeader) -> Table:
    """Read a workbook or a delimited text file, whose header may stand below a title.

    `is_header` gets a line's cells. In a text file without a header, each line is one cell.
    """
    try:
        read = _read_workbook if path.suffix.lower() in WORKBOOK_SUFFIXES else _read_text
        lines, start, remarks = read(path, is_header)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    header = next((cells for number, cells in lines if number == start), [])
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{path} has two columns named {twice[0]!r}")
    rows, comments = [], 0
    for number, cells in lines:
        if _is_comment(cells, path.parent):
            comments += number > start
        elif number > start and cells != header:
            rows.append((number, cells))
        elif number < start and any(map(names_image, cells)):
            raise InputError(f"{path}, line {number}: a row stands above the header")
    return Table(header, rows, remarks + [f"{comments} comment lines left out"] * bool(comments))


def find_listed(cell: str, *folders: Path) -> Path:
    """Return the file that a cell names, from the first of the folders that has it."""
    written = os.path.expanduser(cell.replace("\\", "/"))
    # macOS spells accents another way than the other systems do.
    spellings = [written, *(unicodedata.normalize(form, written) for form in ("NFC", "NFD"))]
    names = [os.fsdecode(each.encode()) for each in spellings]  # as they are in an ASCII locale
    places = (folder / name for folder in folders for name in names)
    return next(filter(os.path.isfile, places), folders[0] / names[0])


def names_image(cell: str) -> bool:
    """Tell whether a text ends like the name of an image file."""
    return cell[cell.rfind(".") :].lower() in IMAGE_EXTENSIONS


def write_csv(file: TextIO, header: Iterable[str], lines: Iterable[Iterable[object]]) -> None:
    """Write a table in which no cell is a formula."""
    table = csv.writer(file)
    table.writerow(map(as_text, header))
    table.writerows(map(as_text, line) for line in lines)


def as_text(value: object) -> object:
    """Put an apostrophe before a text that a spreadsheet would run as a formula."""
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return value if _NUMBER.fullmatch(value) else f"'{value}"
    return value


def _read_text(path: Path, is_header: IsHeader) -> tuple[list[Line], int, list[str]]:
    from bs4.dammit import UnicodeDammit

    decoded = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"])
    if decoded.unicode_markup is None or "\0" in decoded.unicode_markup:
        raise InputError(f"{path} is not text: save it as CSV UTF-8, or as .xlsx")
    # The added lines make a quote that is left open in the last row span several, as others do.
    text = io.StringIO(f"{decoded.unicode_markup}\n\n", newline=None).readlines()
    tops: dict[str, list[Line]] = {delimiter: [] for delimiter in DELIMITERS}
    for delimiter, top in tops.items():
        with suppress(InputError):  # the delimiter may be the wrong one
            top.extend(islice(_split(text, delimiter, path), HEADER_WITHIN))
    start, delimiter = _find_header(tops, is_header) or (0, "\0")
    encoding = decoded.original_encoding or "utf-8"
    remarks = [] if encoding.startswith("utf") else [f"read as {encoding}"]
    return list(_split(text, delimiter, path)), start, remarks


def _split(text: list[str], delimiter: str, path: Path) -> Iterator[Line]:
    """Yield the lines that are not empty. A stray quote must not swallow the rows below it."""
    form: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": True}
    reader, start = csv.reader(text, **form), 0
    try:
        for line in reader:
            if (end := reader.line_num) - start > 1:
                next(csv.reader(text[start:end], strict=True, **form))
                inner = (part for cell in line for part in cell.split("\n")[1:])
                if any(names_image(c.strip()) for part in inner for c in part.split(delimiter)):
                    raise csv.Error
            if any(cells := [cell.strip() for cell in line]):
                yield start + 1, cells
            start = end
    except csv.Error:
        raise InputError(f'{path}, line {start + 1}: a quote (") is not closed') from None


def _read_workbook(path: Path, is_header: IsHeader) -> tuple[list[Line], int, list[str]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    sheets = {}
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            for sheet in book.sheets_metadata:
                if sheet.visible == SheetVisibleEnum.Visible:
                    sheets[sheet.name] = _sheet_lines(book, sheet.name)
    except CalamineError as error:
        raise InputError(f"{path} is damaged, has a password, or is no workbook: {error}") from None
    headers = [_find_header({name: sheets[name][:HEADER_WITHIN]}, is_header) for name in sheets]
    found = [*filter(None, headers)] or [(0, name) for name in sheets if sheets[name]][:1]
    if len(found) > 1:
        names = " and ".join(repr(name) for _, name in found)
        raise InputError(f"{path} has a table in the sheets {names}: keep one, or hide the others")
    if not found:
        return [], 0, []
    start, name = found[0]
    return sheets[name], start, [f"sheet {name!r}"] * (len(sheets) > 1)


def _sheet_lines(book: "CalamineWorkbook", name: str) -> list[Line]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    rows = [[*map(_shown, row)] for row in sheet.to_python(False, preserve_errors=True)]
    # An ID that is merged over the rows of a person's two eyes belongs to both.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:
            if any(map(names_image, row)) and left < len(row):
                row[left] = rows[top][left]
    return [line for line in enumerate(rows, 1) if any(line[1])]


def _shown(value: object) -> str:
    """Return a workbook's cell as text. All its numbers are floats, even an ID."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, date | time):
        return value.isoformat()
    return str(getattr(value, "value", value)).strip()  # an error such as #N/A has a value


def _find_header(ways: dict[str, list[Line]], is_header: IsHeader) -> tuple[int, str] | None:
    """Return the header's number, and which of the ways to split the file shows it.

    A title can look like a header, so the fullest line above the first image is taken.
    """
    best, most = None, 0
    for number, way, cells in sorted((n, w, cells) for w in ways for n, cells in ways[w]):
        if any(map(names_image, cells)):
            if best:
                break
        elif (filled := sum(map(bool, cells))) > most and is_header(cells):
            best, most = (number, way), filled
    return best


def _is_comment(cells: list[str], folder: Path) -> bool:
    """Tell a comment from a row that starts with an ID such as #1, or with #N/A."""
    first = cells[0]
    if len(cells) > 1:
        return first.startswith("# ") and not any(map(names_image, cells))
    is_marked = first.startswith(("#", "```")) and not _CELL_ERROR.fullmatch(first)
    return is_marked and not (
        names_image(first) and os.path.isfile(find_listed(first, folder, Path()))
    )
