"""What a cohort consists of: files, folders and CSV lists, as one list of items."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tubemllm.cohort.folder import PICTURE_FOLDERS
from tubemllm.cohort.journal import JOURNAL
from tubemllm.errors import InputError
from tubemllm.io.files import find_images, pair_files
from tubemllm.io.names import unique_names
from tubemllm.io.spreadsheet import read_table

LIST_SUFFIXES = (".csv", ".tsv", ".txt")
PATH_COLUMNS = ("path", "image", "file", "input", "filename", "filepath", "imagepath", "imagefile")
SPACING_COLUMNS = {"spacing": "", "spacingum": "um", "spacingμm": "um", "spacingmm": "mm"}


@dataclass(frozen=True, slots=True)
class Item:
    """One row of the results. What a list says of it stays text until it is used."""

    path: Path
    name: str  # of its outputs, without a folder or an extension
    mask: Path | None = None
    frame: str = ""
    modality: str = ""
    spacing: str = ""
    listed: dict[str, str] = field(default_factory=dict)  # the list's other columns
    problem: str = ""  # why it cannot be run


def is_list(path: Path) -> bool:
    return path.suffix.lower() in LIST_SUFFIXES and not path.is_dir()


def gather(inputs: Sequence[Path], masks: Path | None, out: Path) -> list[Item]:
    """`masks` is a file or a folder to pair with the images, if those are not in a list."""
    lists, others = ([p for p in inputs if is_list(p) == wanted] for wanted in (True, False))
    results = [
        journal.parent / name
        for journal in (out / JOURNAL, *(j for p in others if p.is_dir() for j in p.rglob(JOURNAL)))
        for name in PICTURE_FOLDERS
        if journal.exists()
    ]
    if masks is None:
        items = [Item(found.path, found.name) for found in find_images(others, results)]
    elif len(inputs) > 1 or lists:
        raise InputError("masks pair with one image or one folder; a list has a `mask` column")
    else:
        unpaired = f"{masks} has no mask that pairs with this image"
        pairs = pair_files(inputs[0], masks, results)
        items = [Item(f.path, f.name, mask, problem="" if mask else unpaired) for f, mask in pairs]
    if lists:
        items = _named([*items, *(item for path in lists for item in _read_list(path))])
    if not items:
        raise InputError(f"there are no images in {', '.join(map(str, inputs))}")
    return items


def each_frame(items: Sequence[Item]) -> list[Item]:
    """An item for each frame of each cine."""
    from tubemllm.imaging.picture import count_frames

    expanded = []
    for item in items:
        count = 1 if item.frame or item.problem else count_frames(item.path)
        frames = range(1, count + 1) if count > 1 else ()
        expanded += [
            replace(item, name=f"{item.name}_frame{number:04}", frame=str(number))
            for number in frames
        ] or [item]
    return expanded


def _read_list(path: Path) -> Iterator[Item]:
    header, lines = read_table(path, lambda names: any(_key(n) in PATH_COLUMNS for n in names))
    keys = [_key(name) for name in header] or ["path"]
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{path} has two columns named {twice[0]!r}")
    # Beside a `path`, an `image` or `file` column is more likely a name.
    path_key = next(key for key in PATH_COLUMNS if key in keys)
    names = [name or f"column_{place}" for place, name in enumerate(header or ["path"], 1)]
    for number, cells in lines:
        given = dict(zip(keys, cells, strict=False))
        if cells[0].startswith("#") and not _locate(given.get(path_key, ""), path).is_file():
            continue
        image, problem = _locate(given.get(path_key, ""), path), ""
        if not header and number == 1 and re.search("[,;\t]", cells[0]) and not image.is_file():
            raise InputError(f"{path} has no column named {' or '.join(PATH_COLUMNS[:3])}")
        if any(cells[len(keys) :]):
            problem = f"line {number} of {path} has more cells than its header"
        elif not given.get(path_key):
            problem = f"line {number} of {path} has no path"
        spacings = [
            given[key] + unit * given[key][-1].isdigit()
            for key, unit in SPACING_COLUMNS.items()
            if given.get(key)
        ]
        others = zip(names, keys, cells, strict=False)
        yield Item(
            path=image,
            name="",
            mask=_locate(given["mask"], path) if given.get("mask") else None,
            frame=given.get("frame", ""),
            modality=_key(given.get("modality", "")),
            spacing=spacings[0] if spacings else "",
            listed={
                n: cell for n, key, cell in others if key != path_key and (cell or n in header)
            },
            problem=problem,
        )


def _key(name: str) -> str:
    """ "Image Path", "image_path" and "image-path" are one name."""
    return re.sub(r"[\W_]", "", name.casefold())


def _locate(written: str, listing: Path) -> Path:
    """A relative path starts at the list's folder or, if nothing is there, at the current one."""
    written = os.path.expanduser(written.replace("\\", "/"))  # noqa: PTH111 (it never raises)
    # macOS spells accents another way than the other systems do.
    spellings = [written, *(unicodedata.normalize(form, written) for form in ("NFC", "NFD"))]
    places = [start / spelling for start in (listing.parent, Path()) for spelling in spellings]
    return next(filter(os.path.isfile, places), places[0])


def _named(items: list[Item]) -> list[Item]:
    """A file that is listed twice gets two names."""
    wanted = [
        ("", item.name, "")
        if item.name
        else (item.path.parent.name, item.path.stem, item.path.suffix)
        for item in items
    ]
    names = unique_names([(root, name.strip(".") or "unnamed", end) for root, name, end in wanted])
    return [replace(item, name=name) for item, name in zip(items, names, strict=True)]
