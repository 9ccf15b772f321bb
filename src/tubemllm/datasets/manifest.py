"""The list of labelled images that TubeMData is built from."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path

import numpy as np

from tubemllm.domain import MODALITIES, STRUCTURES
from tubemllm.errors import InputError
from tubemllm.io.files import pair_files
from tubemllm.io.fingerprint import fingerprint
from tubemllm.io.spreadsheet import find_listed, read_table

SPLITS = ("train", "val", "test")
REQUIRED_COLUMNS = ("dataset", "modality", "split", "image")
EYES = ("left", "right")
# What people call the columns.
OTHER_NAMES = dict.fromkeys(("patient", "subject", "participant"), "group") | {
    "mask": "vessels",
    "label": "vessels",
    "artery": "arteries",
    "laterality": "eye",
}
OTHER_MODALITIES = ("octa",)  # a manifest may list these; the model is not taught them


@dataclass(frozen=True)
class Row:
    dataset: str
    modality: str
    split: str
    group: str  # the patient, where that is known
    image: Path
    labels: dict[str, Path]
    predictions: dict[str, Path] = field(default_factory=dict)  # other methods' vessel masks
    segments: Path | None = None  # a picture of SYNTAX segments
    points: dict[str, tuple[float, float]] = field(default_factory=dict)  # structures' centres
    eye: str = ""

    @cached_property
    def fingerprint(self) -> str:
        labels = (part for label in self.labels.items() for part in label)
        further = filter(None, (self.segments, self.points and str(self.points), self.eye))
        return fingerprint(self.dataset, self.modality, self.split, self.image, *labels, *further)


def fingerprint_of_images(rows: list[Row]) -> str:
    return fingerprint(*(row.fingerprint for row in rows))


def read_manifest(path: Path) -> list[Row]:
    """Read a CSV file with a row per image. `docs/data.md` describes its columns."""
    header, lines, _ = read_table(
        path, lambda names: {*REQUIRED_COLUMNS} <= {*map(str.lower, names)}
    )
    if not header:
        raise InputError(f"{path} has no header with the columns {', '.join(REQUIRED_COLUMNS)}")
    header = [name.lower().replace(" ", "_") for name in header]
    _refuse_misnamed(header, path)
    rows = []
    for number, cells in lines:
        try:
            if cells[0].startswith("#"):
                raise InputError("it starts with #: delete the row, or the #")
            row = _row(header, cells, path.parent)
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
        if row.modality in MODALITIES:
            rows.append(row)
    if not rows:
        raise InputError(f"{path} lists no fundus or xray image")
    return rows


def rows_from_folders(images: Path, masks: Path, modality: str, seed: int) -> list[Row]:
    """Pair images with vessel masks by name, and hold a tenth out for each of val and test."""
    pairs = pair_files(images, masks)
    if lonely := [str(found.path) for found, mask in pairs if mask is None]:
        raise InputError(f"{masks} has no mask for {len(lonely)} images, such as {lonely[0]}")
    if not pairs:
        raise InputError(f"{images} holds no images")
    held_out = max(len(pairs) >= 3, len(pairs) // 10)
    splits = ["val", "test"] * held_out + ["train"] * (len(pairs) - 2 * held_out)
    np.random.default_rng(seed).shuffle(splits)
    return [
        Row(images.resolve().name, modality, split, found.name, found.path, {"vessels": mask})
        for (found, mask), split in zip(pairs, splits, strict=True)
        if mask
    ]


def require_separate_splits(rows: list[Row]) -> None:
    """Refuse a patient or a picture that is in two splits."""
    seen: dict[object, dict[str, Row]] = defaultdict(dict)
    for row in rows:
        keys = {
            "picture": fingerprint(row.image),
            "patient": (row.dataset.lower(), row.group.lower() or row.image),
        }
        for what, key in keys.items():
            seen[key].setdefault(row.split, row)
            if len(seen[key]) > 1:
                places = " and ".join(f"{r.image} ({split})" for split, r in seen[key].items())
                raise InputError(f"the same {what} is in two splits: {places}")


def _refuse_misnamed(header: list[str], path: Path) -> None:
    """Refuse a column that looks like one of ours that is absent. Others are the user's own."""
    points = (f"{name}_{axis}" for name in STRUCTURES for axis in "xy")
    absent = {"group", "segments", "eye", *STRUCTURES} - set(header)
    for name in sorted(set(header) - {*REQUIRED_COLUMNS, *STRUCTURES, *points}):
        for word in re.findall("[a-z]+", name):
            if close := get_close_matches(OTHER_NAMES.get(word, word), absent, 1, 0.8):
                raise InputError(
                    f"{path} has a column {name!r}, which is not read: call it {close[0]!r} to "
                    "use it, or else something unlike that"
                )


def _row(header: list[str], cells: list[str], folder: Path) -> Row:
    if any(cells[len(header) :]):
        raise InputError(f"it has {len(cells)} cells, and the header has {len(header)}")
    given = {name: cell for name, cell in zip(header, cells, strict=False) if cell}
    if missing := [name for name in REQUIRED_COLUMNS if name not in given]:
        raise InputError(f"its {missing[0]} is empty")
    modality, split = given["modality"].lower().replace("-", ""), given["split"].lower()
    for value, allowed in ((modality, (*MODALITIES, *OTHER_MODALITIES)), (split, SPLITS)):
        if value not in allowed:
            raise InputError(f"{value!r} is not one of {', '.join(allowed)}")
    files = {
        name: find_listed(given[name], folder)
        for name in ("image", "segments", *STRUCTURES)
        if name in given
    }
    if absent := [file for file in files.values() if not file.is_file()]:
        raise InputError(f"there is no file {absent[0]}")
    image, segments, eye = files.pop("image"), files.pop("segments", None), given.get("eye", "")
    if eye.lower() not in ("", *EYES):
        raise InputError(f"its eye is {eye!r}, not {' or '.join(EYES)}")
    methods = sorted((image.parent.parent / "predicted").glob("*/"))
    predictions = {method.name: method / f"{image.stem}.png" for method in methods}
    predictions = {name: file for name, file in predictions.items() if file.is_file()}
    about = given["dataset"], modality, split, given.get("group", "")
    return Row(*about, image, files, predictions, segments, _points(given), eye.lower())


def _points(cells: dict[str, str]) -> dict[str, tuple[float, float]]:
    """The centres in columns such as `fovea_x` and `fovea_y`."""
    points = {}
    for name in STRUCTURES:
        pair = [cells.get(f"{name}_{axis}", "").replace(",", ".") for axis in "xy"]
        if any(pair):
            if not all(re.fullmatch(r"-?\d+(\.\d*)?", cell, re.ASCII) for cell in pair):
                raise InputError(f"its {name}_x and {name}_y must be numbers, not {pair}")
            points[name] = float(pair[0]), float(pair[1])
    return points
