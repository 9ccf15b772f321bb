"""Matches images with masks by their names."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from tubemllm.errors import InputError
from tubemllm.io.layouts import Place, first_observer

Key = tuple[tuple[str, ...], str]  # folders, name
Places = dict[Path, Place]

_ADVICE = "put the ones to use in a folder of their own."


def match(images: Places, masks: Places, in_one_tree: tuple[Places, Places]) -> dict[Path, Path]:
    """Give each image its mask, in rounds from the surest likeness of names to the loosest.

    `in_one_tree` has the same files' places as seen from the outer of the two folders.
    """
    partners: dict[Path, Path] = {}
    rounds: list[tuple[tuple[Places, Places], Callable[[Place], Key], bool]] = [
        ((images, masks), lambda place: (place.folders, place.stem), False),
        ((images, masks), lambda place: (place.folders, place.subject), False),
        (in_one_tree, lambda place: (place.group, place.stem), False),
        (in_one_tree, lambda place: (place.group, place.subject), False),
        ((images, masks), lambda place: (place.group, place.stem), True),
        ((images, masks), lambda place: (place.group, place.subject), True),
    ]
    for (left, right), key, across_nesting in rounds:
        if len(partners) == len(images):
            break
        # A subject's other masks, such as the second observer's, are not left for another image.
        taken = {(right[mask].group, right[mask].subject) for mask in partners.values()}
        waiting = {path: key(place) for path, place in left.items() if path not in partners}
        free = {
            path: key(place)
            for path, place in right.items()
            if (place.group, place.subject) not in taken
        }
        partners |= _round(waiting, free, images, across_nesting)
    return partners


def _round(
    waiting: dict[Path, Key], free: dict[Path, Key], images: Places, across_nesting: bool
) -> dict[Path, Path]:
    in_folder, anywhere = defaultdict(list), defaultdict(list)
    for path, (folders, name) in free.items():
        in_folder[folders, name].append(path)
        anywhere[name].append(path)
    partners: dict[Path, Path] = {}
    claimants: dict[Path, Path] = {}
    for path, (folders, name) in waiting.items():
        if across_nesting:
            found = in_folder[(), name] if folders else anywhere[name]
        else:
            found = in_folder[folders, name]
            if len({other.parent for other in found}) == 1:
                found = [other for other in found if other.name == path.name] or found
        if not found:
            continue
        if len(found) > 1 and len(first_observer(found)) > 1:
            listed = ", ".join(map(str, found))
            raise InputError(f"{path} could pair with any of {listed}; {_ADVICE}")
        partner = partners[path] = first_observer(found)[0] if len(found) > 1 else found[0]
        rival = claimants.setdefault(partner, path)
        # a.jpg and a.png are one picture in two formats, and may share a partner.
        if rival.parent != path.parent or images[rival].stem != images[path].stem:
            raise InputError(f"{partner} could pair with either {rival} or {path}; {_ADVICE}")
    return partners
