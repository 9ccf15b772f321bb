"""Turning the files, folders and lists that a command names into one list of items."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tubemllm.cohort.folder import PICTURE_FOLDERS
from tubemllm.cohort.journal import JOURNAL
from tubemllm.cohort.lists import is_list, read_list
from tubemllm.cohort.records import Item
from tubemllm.errors import InputError
from tubemllm.io.files import find_images, pair_files
from tubemllm.io.names import unique_names


def gather(
    inputs: Sequence[Path], masks: Path | None, out: Path, command: str
) -> tuple[list[Item], list[str]]:
    """Return the items, and a sentence on how each list was read.

    `masks` is a file or a folder to pair with the images, if those are not in a list.
    """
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
    read = [read_list(path, command) for path in lists]
    if lists:
        items = _named([*items, *(item for listed, _ in read for item in listed)])
    if not items:
        raise InputError(f"there are no images in {', '.join(map(str, inputs))}")
    return items, [sentence for _, sentence in read]


def with_corrections(
    items: Sequence[Item], inputs: Sequence[Path], masks: dict[str, Path], fovea: str
) -> list[Item]:
    """Give images the corrected masks that pair with them, from a file or a folder for each name.

    An image that has none keeps the model's.
    """
    if len(inputs) > 1 or is_list(inputs[0]):
        raise InputError(
            "corrections go with one image or one folder; a list has the columns `arteries`, "
            "`veins`, `disc`, `fovea_x` and `fovea_y`"
        )
    if fovea and len(items) > 1:
        raise InputError("--fovea is of one image; a list has the columns `fovea_x` and `fovea_y`")
    partners = {}
    for name, place in masks.items():
        partners[name] = {f.path: mask for f, mask in pair_files(inputs[0], place) if mask}
        if not any(item.path in partners[name] for item in items):
            raise InputError(f"{place} has no mask that pairs with an image of {inputs[0]}")
    corrected = ({n: p[item.path] for n, p in partners.items() if item.path in p} for item in items)
    return [replace(i, corrected=c, fovea=fovea) for i, c in zip(items, corrected, strict=True)]


def each_frame(items: Sequence[Item]) -> list[Item]:
    """Replace each cine by an item for each of its frames."""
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


def _named(items: list[Item]) -> list[Item]:
    """Name the items of lists. A file that is listed twice gets two names."""
    wanted = [
        ("", item.name, "")
        if item.name
        else (item.path.parent.name, item.path.stem, item.path.suffix)
        for item in items
    ]
    names = unique_names([(root, name.strip(".") or "unnamed", end) for root, name, end in wanted])
    return [replace(item, name=name) for item, name in zip(items, names, strict=True)]
