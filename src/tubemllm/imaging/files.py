"""Finds image files, names their outputs, and pairs them with their masks."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tubemllm.errors import InputError

# DICOM is listed so that it is reported as unreadable rather than passed over.
IMAGE_EXTENSIONS = frozenset(
    {
        ".bmp",
        ".dcm",
        ".gif",
        ".jpeg",
        ".jpg",
        ".pbm",
        ".pgm",
        ".png",
        ".pnm",
        ".ppm",
        ".tif",
        ".tiff",
        ".webp",
    }
)

# Only known words are dropped: an unknown one, as in 01_dr and 01_g, tells pictures apart.
_MASK_WORDS = (
    r"manual\d?|1stho|2ndho|ah|vk|gt|ground[_ -]?truth|masks?|labels?|seg|segmentation"
    r"|vessels?|pred|prediction|ref|reference"
)
_MASK_SUFFIX = re.compile(rf"(?<=.)[_. -]({_MASK_WORDS})$")
_ROLE_SUFFIXES = re.compile(rf"(?<=.)([_. -]({_MASK_WORDS}|training|test|image|img))+$")


@dataclass(frozen=True)
class Found:
    """An input file, and the name for its outputs: a relative POSIX path without extension."""

    path: Path
    name: str


def find_images(paths: Iterable[str | Path], exclude: Iterable[Path] = ()) -> list[Found]:
    """List the named files, present or not, and the images anywhere below the named folders.

    Hidden files and folders, and the folders in `exclude`, are passed over. A folder that cannot be
    opened is listed itself, so that reading it reports why. Names keep the path below the named
    folder. Those that would clash, even by case only, gain that folder's name (`left/a`), their
    extension (`a_jpg`) or a number (`a_2`).
    """
    excluded = set(map(_real, exclude))
    listed: dict[str, tuple[Found, str]] = {}
    for path in map(Path, paths):
        if path.is_dir():
            root, files = _real(path), _walk(path, "", excluded)
        else:
            root = _real(path.parent)
            files = iter([(str(root / path.name), Found(path, path.stem))])
        for identity, found in files:
            listed.setdefault(identity, (found, root.name))
    return _with_unique_names(list(listed.values()))


def pair_files(
    left: Path, right: Path, exclude: Sequence[Path] = ()
) -> list[tuple[Found, Path | None]]:
    """Give each image in `left` its partner in `right`, or None; each is a file or a folder.

    Two files are a pair whatever their names. Otherwise equal relative names pair first, then
    names that differ in suffixes such as `_training`, `_manual1`, `_gt`, `.ah` or `_mask`. What
    remains pairs across nesting, where one of the two lies at the top of its folder. One folder
    given twice is split into images and masks by those suffixes. Ambiguity is an `InputError`.
    """
    for path in (left, right):
        if not path.exists():
            raise InputError(f"{path} does not exist.")
    if not right.is_dir():
        if left.is_dir():
            raise InputError(f"{left} is a folder, so {right} must be a folder too.")
        return [(Found(left, left.stem), right)]
    images, candidates = _both_sides(left, right, exclude)
    waiting = {found.path: _place(found.path, left) for found in images}
    free = {found.path: _place(found.path, right) for found in candidates}
    partners: dict[Path, Path] = {}
    for across_nesting in (False, True):
        for drop_suffixes in (False, True):
            partners |= _match(waiting, free, across_nesting, drop_suffixes)
            taken = set(partners.values())
            waiting = {path: place for path, place in waiting.items() if path not in partners}
            free = {path: place for path, place in free.items() if path not in taken}
    return [(found, partners.get(found.path)) for found in images]


def _real(path: Path) -> Path:
    # Path.resolve raises on a link that loops.
    return Path(os.path.realpath(path))


def _folded(name: str) -> str:
    """Return the name as the file systems of Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def _walk(folder: Path, prefix: str, skipped: set[Path]) -> Iterator[tuple[str, Found]]:
    """Yield each image below `folder`, with a key that is the same by whichever way it is found."""
    real = _real(folder)
    if real in skipped:
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        yield str(real), Found(folder, prefix.rstrip("/") or real.name)
        return
    for entry in entries:
        if entry.name.startswith("."):
            continue
        path = folder / entry.name
        if path.is_dir():
            # Skipping the folders above ends the walk at a link that leads back up.
            yield from _walk(path, f"{prefix}{entry.name}/", skipped | {real})
        elif path.suffix.lower() in IMAGE_EXTENSIONS:
            yield str(real / entry.name), Found(path, prefix + path.stem)


def _with_unique_names(files_and_roots: list[tuple[Found, str]]) -> list[Found]:
    namesakes = defaultdict(list)
    for found, root in files_and_roots:
        namesakes[_folded(found.name)].append((found, root))
    taken = {key for key, group in namesakes.items() if len(group) == 1}
    tries: Counter[str] = Counter()
    renamed = {}
    for group in namesakes.values():
        if len(group) == 1:
            continue
        roots_differ = len({root for _, root in group}) > 1
        extensions = defaultdict(set)
        for found, root in group:
            extensions[root].add(found.path.suffix.lower())
        for found, root in group:
            base = f"{root}/{found.name}" if roots_differ and root else found.name
            if len(extensions[root]) > 1:
                base += found.path.suffix.lower().replace(".", "_")
            name = base
            while _folded(name) in taken:
                tries[_folded(base)] += 1
                name = f"{base}_{tries[_folded(base)] + 1}"
            taken.add(_folded(name))
            renamed[found] = Found(found.path, name)
    return [renamed.get(found, found) for found, _ in files_and_roots]


def _both_sides(
    left: Path, right: Path, exclude: Sequence[Path]
) -> tuple[list[Found], list[Found]]:
    if _real(left) != _real(right):
        images, candidates = find_images([left], [right, *exclude]), find_images([right], [left])
        if left.is_dir():
            return images, candidates
        return images, [found for found in candidates if _real(found.path) != _real(left)]
    files = find_images([left], exclude)
    masks = {found.path for found in files if _MASK_SUFFIX.search(_folded(found.path.stem))}
    if len(masks) in (0, len(files)):
        return files, files
    return [f for f in files if f.path not in masks], [f for f in files if f.path in masks]


def _place(path: Path, root: Path) -> tuple[str, str]:
    """Return the folder below `root` ("" at its top) and the stem."""
    return _folded("/".join(path.parts[len(root.parts) : -1])), _folded(path.stem)


def _match(
    waiting: dict[Path, tuple[str, str]],
    free: dict[Path, tuple[str, str]],
    across_nesting: bool,
    drop_suffixes: bool,
) -> dict[Path, Path]:
    def key(stem: str) -> str:
        return _ROLE_SUFFIXES.sub("", stem) if drop_suffixes else stem

    in_folder, anywhere = defaultdict(list), defaultdict(list)
    for path, (folder, stem) in free.items():
        in_folder[folder, key(stem)].append(path)
        anywhere[key(stem)].append(path)
    partners: dict[Path, Path] = {}
    claimants: dict[Path, Path] = {}
    for path, (folder, stem) in waiting.items():
        if across_nesting:
            candidates = in_folder["", key(stem)] if folder else anywhere[key(stem)]
        else:
            candidates = in_folder[folder, key(stem)]
            candidates = [other for other in candidates if other.name == path.name] or candidates
        if len(candidates) > 1:
            raise InputError(
                f"{path} could pair with any of {', '.join(map(str, candidates))}; "
                "put the ones to use in a folder of their own."
            )
        if candidates:
            partners[path] = candidates[0]
            rival = claimants.setdefault(candidates[0], path)
            # a.jpg and a.png are one picture in two formats, and may share a partner.
            if waiting[rival] != waiting[path]:
                raise InputError(
                    f"{candidates[0]} could pair with either {rival} or {path}; "
                    "put the ones to use in a folder of their own."
                )
    return partners
