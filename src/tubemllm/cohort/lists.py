"""Reading a list of images: which column is which, and an item for each row."""

import os
import re
import unicodedata
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from tubemllm.cohort.records import CORRECTED, Item
from tubemllm.domain.eyes import eye_named
from tubemllm.errors import InputError
from tubemllm.io.spreadsheet import WORKBOOK_SUFFIXES, find_listed, names_image, read_table

LIST_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
SAMPLED_ROWS = 50  # to tell which of several columns holds the paths

# Names are matched in the form that `_key` gives them.
_FILE = "(file)?(path|name)?s?"
_UNIT = "(?P<unit>um|mm|microns?|micromet(er|re)s?)"
_PATH = re.compile(f"(?!names?$|s?$)(full|relative)?(input)?(image|img|photo|picture)?{_FILE}")
_PER_PIXEL = "(per)?(px|pixel)"
_CORNERS = {"x1", "y1", "x2", "y2"}


class Role(NamedTuple):
    """A column that a list may have besides the images' paths."""

    commands: tuple[str, ...]  # that use it
    names: str  # a pattern for the names that are understood
    lookalikes: str  # a pattern for parts of names that may mean it too
    values: str  # a pattern for cells that bear that out
    advice: str
    proof: str = ""  # a pattern that some cell must match, if studies use the name for findings too


_PICTURE = r".*\.(png|tiff?|gif|bmp|jpe?g|p[bgp]m|webp|dcm)"
_POINT = r"\W*[\d.]+[,; ]+-?[\d.]+\W*"


def _corrected(name: str, names: str, lookalikes: str) -> Role:
    names = f"(corrected|manual)?({names})(mask|seg|segmentation)?s?{_FILE}"
    return Role(("measure",), names, lookalikes, _PICTURE, f"call it `{name}`", _PICTURE)


ROLES = {
    "mask": Role(
        ("refine", "measure"),
        f"(path(to)?)?(vessel)?(mask|segmentation)s?{_FILE}",
        "mask|msk|seg|label|annotation|truth|^gt|gt$|manual|vessel|pred",
        r".*(\.[a-z]{3,4}|[/\\].{2,})",
        "call it `mask`",
    ),
    "spacing": Role(
        ("measure",),
        f"(image|pixel|px)?(spacing|(pixel|px)size|(resolution|scale)(?=(in)?[um]m)|(?=[um].*p))"
        f"(in)?({_UNIT}({_PER_PIXEL})?)?",
        f"spacing|resolution|calibration|^scale|^mpp$|(pixel|px)(size|pitch|width|scale)"
        f"|(um|mm|microns?){_PER_PIXEL}|(px|pixels?)(per)?(um|mm)",
        r"\[?[\d.,]+(e[+-]?\d+)?([\\,; ]+[\d.]+\]?)?\s*([uμm]m|micro).*|[\d.,\\\[\] e+-]+",
        "call it `spacing_um` or `spacing_mm`, with a pixel's size in that unit",
    ),
    "modality": Role(
        ("segment", "refine", "measure"),
        "(image|imaging)?modality",
        "modalit|^(image)?(type|kind)$",
        "fundus|x-?ray",
        "call it `modality`",
    ),
    "frame": Role(
        ("segment", "refine", "measure"),
        "frame(number|num|no|nr)?",
        "frame(id|idx|index)?$",
        r"\d+(\.0)?",
        "call it `frame`, and count from 1",
    ),
    "between": Role(
        ("measure",),
        "between(points)?|(artery|profile)points",
        "points$|coord|between",
        r".*\d,\s*\d+\D+\d+.*,.*",
        "give an image's points in one column `between`, as 120,85 300,210",
    ),
    "catheter": Role(
        ("measure",),
        "cathetercalibration|calibrationcatheter|calibrateon",
        "cath",
        r".*\d,\s*\d+\D+\d+.*,.*",
        "call it `catheter_calibration`, and give it as 6F 120,40 135,95",
    ),
    "arteries": _corrected("arteries", "arter(y|ies|ial)", "arter"),
    "veins": _corrected("veins", "vein|venous", "vein|venous"),
    "disc": _corrected("disc", "(optic)?dis[ck]", "dis[ck].*(mask|seg)|^od(mask|seg)"),
    "fovea": Role(("measure",), "fovea(xy)?", "fovea", _POINT, "call it `fovea`", _POINT),
    **{
        f"fovea_{axis}": Role(
            ("measure",),
            f"fovea{axis}(px)?",
            f"^{axis}fovea|fovea(cent(re|er)|position|coord){axis}",
            r"[\d.,]+",
            "call the two `fovea_x` and `fovea_y`",
        )
        for axis in "xy"
    },
    "eye": Role(("measure",), "(study)?eye(side)?|(image)?laterality|side", "(?!)", "(?!)", ""),
    "prompt": Role(("segment", "refine"), "(?!)", "^prompt$", ".+", "use --prompt"),
}


def is_list(path: Path) -> bool:
    return path.suffix.lower() in LIST_SUFFIXES and not path.is_dir()


def read_list(path: Path, command: str) -> tuple[list[Item], str]:
    """Return a list's items, which have no names yet, and a sentence on how it was read."""
    header, lines, remarks = read_table(path, lambda cells: any(map(_is_path_name, cells)))
    if not header and lines:
        first, *others = lines[0][1]
        if any(others) or (re.search("[,;\t]", first) and not os.path.isfile(_locate(first, path))):
            raise InputError(f"{path} has no column named path, image or file")
    names = [name or f"column_{place}" for place, name in enumerate(header or ["path"], 1)]
    rows = [dict(zip(names, cells + [""] * len(names), strict=False)) for _, cells in lines]
    columns = {name: [row[name] for row in rows if row[name]] for name in names}
    image = _path_column(columns, path)
    del columns[image]
    roles = _roles(columns, command, path)
    if "between" in roles and not roles["between"] and set(map(_key, columns)) >= _CORNERS:
        raise InputError(f"in {path}, x1 to y2 are not understood: {ROLES['between'].advice}")
    copied = [name for name, cells in columns.items() if cells or name in header]

    items = []
    for (number, cells), row in zip(lines, rows, strict=True):
        given = {
            role: {_value(role, name, row[name]) for name in found if row[name]}
            for role, found in roles.items()
        }
        problems = {
            "has more cells than its header": any(cells[len(names) :]),
            "has no path": not row[image],
            "has no mask": roles.get("mask") and not given["mask"],
            "has only one of the fovea's x and y": bool(given.get("fovea_x"))
            != bool(given.get("fovea_y")),
            "has two different spacings": len(given.get("spacing", ())) > 1,
        }
        problem = next((f"line {number} of {path} {p}" for p in problems if problems[p]), "")
        mask, frame, modality, spacing = (
            min(given.get(role, ()), default="")
            for role in ("mask", "frame", "modality", "spacing")
        )
        paths = _locate(row[image], path), _locate(mask, path) if mask else None
        listed = {name: row[name] for name in copied}
        item = Item(paths[0], "", paths[1], frame, modality, spacing, listed, problem)
        points = {role: min(given.get(role, ()), default="") for role in ("between", "catheter")}
        item = _with_corrections(item, given, path)
        items.append(replace(item, between=points["between"], catheter=points["catheter"]))

    taken = {image: "image"} | {name: role for role in roles for name in roles[role]}
    said = [
        f"{len(items)} row{'s' * (len(items) != 1)}",
        ", ".join(f"{r} from {name!r}" for name, r in taken.items()),
    ]
    if others := [repr(name) for name in copied if name not in taken]:
        said.append(f"only copied: {', '.join(others)}")
    return items, f"{path}: {'; '.join([*said[: 3 if header else 1], *remarks])}"


def _with_corrections(item: Item, given: dict[str, set[str]], listing: Path) -> Item:
    eyes = given.get("eye", set()) - {""}
    cells = {role: max(values, default="") for role, values in given.items()}
    corrected = {name: _locate(cells[name], listing) for name in CORRECTED if cells.get(name)}
    fovea = (
        f"{cells['fovea_x']};{cells.get('fovea_y')}"
        if cells.get("fovea_x")
        else cells.get("fovea", "")
    )
    return replace(item, corrected=corrected, fovea=fovea, eye=eyes.pop() if len(eyes) == 1 else "")


def _uses(command: str, role: str) -> bool:
    return command in ROLES[role].commands


def _key(name: str) -> str:
    """Make one name of "Size (µm)", "size_um" and "SizeUm"."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold()).replace("μ", "u")


def _is_path_name(name: str) -> bool:
    return bool(_PATH.fullmatch(_key(name)))


def _path_column(columns: dict[str, list[str]], listing: Path) -> str:
    """Choose the column of the images' paths. Of several, it is the one that leads to files."""
    files, ranks = {}, {}
    for name in filter(_is_path_name, columns):
        cells, key = columns[name][:SAMPLED_ROWS], _key(name)
        places = (_locate(cell, listing) for cell in cells)
        files[name] = {os.path.realpath(place) for place in places if os.path.isfile(place)}
        is_like_paths = any(names_image(cell) or re.search(r"[/\\]", cell) for cell in cells)
        ranks[name] = bool(files[name]), is_like_paths, key == "path", "path" in key
    best, *others = sorted(ranks, key=ranks.__getitem__, reverse=True)
    if _key(best) != "path" and (rivals := [name for name in others if files[name] - files[best]]):
        raise InputError(
            f"in {listing}, both {best!r} and {rivals[0]!r} lead to files: "
            "call the column of the images `path`"
        )
    return best


def _roles(columns: dict[str, list[str]], command: str, listing: Path) -> dict[str, list[str]]:
    """Return the columns that have each role. Refuse a list in which one only seems to have it."""
    roles = {role: _columns_of(role, columns, listing) for role in ROLES if _uses(command, role)}
    others = {name: columns[name] for name in columns if not any(name in f for f in roles.values())}
    for role in sorted(roles, key="mask".__eq__):  # which has the most lookalikes
        if not roles[role]:
            _require_no_lookalike(role, others, listing)
    return roles


def _columns_of(role: str, columns: dict[str, list[str]], listing: Path) -> list[str]:
    about = ROLES[role]
    found = [name for name in columns if re.fullmatch(about.names, _key(name))]
    if about.proof:
        is_proof = re.compile(about.proof, re.IGNORECASE).fullmatch
        found = [name for name in found if any(map(is_proof, columns[name]))]
    # A spacing may be in µm in some rows and mm in others, and an eye may be named twice.
    if len(found) > 1 and role not in ("spacing", "eye"):
        raise InputError(f"{listing} has two columns for the {role}: {found[0]!r} and {found[1]!r}")
    return found


def _require_no_lookalike(role: str, columns: dict[str, list[str]], listing: Path) -> None:
    about = ROLES[role]
    for name, cells in columns.items():
        key = _key(name)
        is_typo = key[:1] == role[0] and SequenceMatcher(None, key, role).quick_ratio() > 0.85
        if (is_typo or re.search(about.lookalikes, key)) and any(
            re.fullmatch(about.values, cell.casefold()) for cell in cells[:SAMPLED_ROWS]
        ):
            raise InputError(
                f"in {listing}, the column {name!r} looks like the {role}, but is not understood: "
                f"{about.advice}. If it is something else, give it another name"
            )


def _value(role: str, column: str, cell: str) -> str:
    """Return a cell as the option of the same name would be typed."""
    if role in ("mask", *CORRECTED):
        return cell
    if role == "eye":
        return eye_named(cell)
    if role in ("fovea_x", "fovea_y"):
        return cell.replace(",", ".")
    cell = unicodedata.normalize("NFKC", cell)
    if role in ("between", "catheter"):
        return cell
    if role == "modality":
        return _key(cell) or cell
    if role == "frame":
        return re.sub(r"[.,]0+$", "", cell.lower())
    match = re.fullmatch(ROLES[role].names, _key(column))
    if match and match["unit"] and cell[-1].isdigit():
        return cell + ("mm" if match["unit"] == "mm" else "um")
    return cell


def _locate(written: str, listing: Path) -> Path:
    """Find a relative path from the list's folder or, if nothing is there, from the current one."""
    return find_listed(written, listing.parent, Path())
