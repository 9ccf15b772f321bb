"""Finds image files, names their outputs, and pairs them with their masks."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from tubemllm.errors import InputError
from tubemllm.imaging.dicom import SIGNATURE_LENGTH, is_dicom
from tubemllm.io.layouts import Place, field_masks
from tubemllm.io.names import folded, unique_names
from tubemllm.io.pairing import Places, match

IMAGE_EXTENSIONS = frozenset(
    {".bmp", ".gif", ".png", ".tif", ".tiff", ".webp"}
    | {".jfif", ".jpe", ".jpeg", ".jpg"}
    | {".pbm", ".pgm", ".pnm", ".ppm"}
    | {".dcm", ".dicom", ".ima"}
    | {".avif", ".heic", ".heif", ".jp2"}  # Not read, but reported rather than passed over.
)
_CLUTTER = frozenset(
    {"__macosx", "@eadir", "$recycle.bin", "system volume information"}
    | {"thumbs.db", "desktop.ini", ".ds_store", "dicomdir", "dicomdir."}
)


@dataclass(frozen=True, slots=True)
class Found:
    """An input file, and the name for its outputs: a relative POSIX path without extension."""

    path: Path
    name: str


def find_images(paths: Iterable[str | Path], exclude: Iterable[Path] = ()) -> list[Found]:
    """List the named files, present or not, and the images anywhere below the named folders.

    In a folder, an image has a known extension or a DICOM header. Hidden files and folders, and the
    folders in `exclude`, are passed over, as is clutter such as `Thumbs.db`, even where a shell's
    `*` has named it. A folder that cannot be opened is listed itself, so that reading it reports
    why. Names keep the path below the named folder, and never clash.
    """
    named, excluded = list(map(Path, paths)), set(map(_real, exclude))
    real_parent = lru_cache(_real)
    listed: dict[str, tuple[Path, str, str]] = {}
    for path in named:
        if len(named) > 1 and _is_clutter(path.name):
            continue
        if os.path.isdir(path):
            root, files = _real(path), _walk(path, "", excluded)
        else:
            root = real_parent(path.parent)
            files = iter([(f"{root}{os.sep}{path.name}", path, _stem(path))])
        for identity, file, name in files:
            listed.setdefault(identity, (file, root.name, name))
    names = unique_names([(root, name, _extension(file)) for file, root, name in listed.values()])
    return [Found(file, name) for (file, *_), name in zip(listed.values(), names, strict=True)]


def pair_files(
    left: Path, right: Path, exclude: Sequence[Path] = ()
) -> list[tuple[Found, Path | None]]:
    """Give each image in `left` its partner in `right`, or None; each is a file or a folder.

    Two files are a pair whatever their names. Otherwise equal relative names pair first, then
    names that differ in suffixes such as `_training`, `_gt` or `.ah`, then in folders such as
    `images` and `1st_manual`. What remains pairs across nesting, where one of the two lies at the
    top of its folder. Of two observers the first is taken, and a mask of the camera's field never.
    Any other ambiguity is an `InputError`.
    """
    for path in (left, right):
        if not path.exists():
            raise InputError(f"{path} does not exist.")
    if not right.is_dir():
        if left.is_dir():
            raise InputError(f"{left} is a folder, so {right} must be a folder too.")
        return [(find_images([left])[0], right)]
    found, masks = _both_sides(left, right, exclude)
    if fields := field_masks(masks):
        masks = {path: place for path, place in masks.items() if path not in fields}
        if not masks:
            raise InputError(
                f"{right} holds only masks of the camera's field, such as {min(fields)}, "
                "and none of vessels."
            )
    images = _places(found, left)
    in_one_tree = _seen_from(right, images, left), _seen_from(left, masks, right)
    partners = match(images, masks, in_one_tree)
    return [(image, partners.get(image.path)) for image in found]


def _real(path: Path) -> Path:
    # Path.resolve raises on a link that loops.
    return Path(os.path.realpath(path))


def _extension(path: Path) -> str:
    """Return the extension. The last part of a DICOM file's UID or number is none."""
    return "" if path.suffix[1:].isdigit() else path.suffix


def _stem(path: Path) -> str:
    return path.name.removesuffix(_extension(path))


def _is_clutter(name: str) -> bool:
    return name.startswith("._") or name.lower() in _CLUTTER


def _has_dicom_header(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return is_dicom(file.read(SIGNATURE_LENGTH))
    except OSError:
        return not _extension(path)  # It may well be DICOM, and reading it will report why not.


def _walk(folder: Path, prefix: str, skipped: set[Path]) -> Iterator[tuple[str, Path, str]]:
    """Yield a key that is the same by whichever way an image is found, its path and its name."""
    real = _real(folder)
    if real in skipped:
        return
    try:
        names = sorted(entry.name for entry in os.scandir(folder))
    except OSError:
        yield str(real), folder, prefix.rstrip("/") or real.name
        return
    for name in names:
        if name.startswith(".") or _is_clutter(name):
            continue
        path = folder / name
        if os.path.isdir(path):
            # Skipping the folders above ends the walk at a link that leads back up.
            yield from _walk(path, f"{prefix}{name}/", skipped | {real})
        elif path.suffix.lower() in IMAGE_EXTENSIONS or (
            os.path.isfile(path) and _has_dicom_header(path)
        ):
            yield f"{real}{os.sep}{name}", path, prefix + _stem(path)


def _both_sides(left: Path, right: Path, exclude: Sequence[Path]) -> tuple[list[Found], Places]:
    """Find the images and the masks. If one side holds the other, either may hold both."""
    real_left, real_right = _real(left), _real(right)
    outer = left if real_left in real_right.parents else right
    if not real_left.is_relative_to(_real(outer)):
        return find_images([left], [right, *exclude]), _places(find_images([right], [left]), right)
    found, others = find_images([left], exclude), find_images([right], exclude)
    on_left = _seen_from(outer, _places(found, left), left)
    on_right = _seen_from(outer, _places(others, right), right)
    if outer is left and not any(place.is_image for place in on_right.values()):
        inner = set(on_right.values())  # a folder of masks, whatever it is called
        found = [file for file in found if on_left[file.path] not in inner]
    found = [file for file in found if not on_left[file.path].is_mask] or found
    images = {on_left[file.path] for file in found}
    masks = [f for f in others if not (on_right[f.path].is_image or on_right[f.path] in images)]
    # A folder of one kind, given twice, pairs with itself.
    return found, _places(masks or (others if real_left == real_right else []), right)


def _places(files: list[Found], root: Path) -> Places:
    depth = len(root.parts)
    return {
        file.path: Place(
            tuple(map(folded, file.path.parts[depth:-1])),
            folded(_stem(file.path)),
            _extension(file.path),
        )
        for file in files
    }


def _seen_from(other: Path, places: Places, root: Path) -> Places:
    """Return the places of files below `root`, from `other` if that holds `root`."""
    folder, outer = _real(root if root.is_dir() else root.parent), _real(other)
    if outer not in folder.parents:
        return places
    between = tuple(map(folded, folder.relative_to(outer).parts))
    return {path: replace(place, folders=between + place.folders) for path, place in places.items()}
