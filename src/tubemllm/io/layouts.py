"""What the names in a labelled data set say: image, vessel mask, field mask, which observer."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tubemllm.domain.warnings import MASK_INVERTED
from tubemllm.errors import InputError
from tubemllm.imaging.read import open_mask
from tubemllm.io.names import folded

# Only known words are dropped: an unknown one, as in 01_dr and 01_g, tells pictures apart.
_MASK_WORDS = (
    r"manual\d?|1stho|2ndho|ah|vk|gt|ground[_ -]?truths?|masks?|labels?|seg|segmentations?"
    r"|vessels?|pred|prediction|ref|reference|fov"
)
# As the page numbers its downloads, and as a browser numbers a second file of the same name.
_VERSION = r"(_(edited|refined|given)\d+)?( ?\(\d+\))?"
_MASK_SUFFIX = re.compile(rf"(?<=.)[_. -]({_MASK_WORDS}){_VERSION}$")
_ROLE_SUFFIXES = re.compile(rf"(?<=.)([_. -](({_MASK_WORDS}){_VERSION}|training|test|image|img))+$")
_MASK_FOLDER = re.compile(rf"((1st|2nd)_)?({_MASK_WORDS})([_ -]({_MASK_WORDS}))?")
_IMAGE_FOLDER = re.compile(r"(stare-)?images?|imgs?|originals?")
_COULD_BE_FIELD = re.compile(r"(^|[/_. -])(masks?|fov)(/|$)")
_OBSERVER = re.compile(
    r"(?<![a-z0-9])(?:(?P<first>1stho|ah|manual1|1st_manual)|2ndho|vk|manual2|2nd_manual)"
    r"(?![a-z0-9])"
)
SAMPLED_MASKS = 3


@dataclass(frozen=True, slots=True)
class Place:
    """Where a file lies below a root, in folded names."""

    folders: tuple[str, ...]
    stem: str
    extension: str

    @property
    def is_mask(self) -> bool:
        in_mask_folder = any(map(_MASK_FOLDER.fullmatch, self.folders))
        return in_mask_folder or bool(_MASK_SUFFIX.search(self.stem))

    @property
    def is_image(self) -> bool:
        return not self.is_mask and any(map(_IMAGE_FOLDER.fullmatch, self.folders))

    @property
    def subject(self) -> str:
        """The stem without suffixes such as `_training` and `_manual1`."""
        return _ROLE_SUFFIXES.sub("", self.stem)

    @property
    def group(self) -> tuple[str, ...]:
        """The folders without those such as `images` and `1st_manual`."""
        roles = _MASK_FOLDER, _IMAGE_FOLDER
        return tuple(f for f in self.folders if not any(role.fullmatch(f) for role in roles))


def first_observer(candidates: Sequence[Path]) -> Sequence[Path]:
    """Keep the first observer's mask, if nothing but the observer tells the candidates apart."""
    names = {path: folded(path.as_posix()) for path in candidates}
    if len({_OBSERVER.sub("?", name) for name in names.values()}) > 1:
        return candidates
    seconds = {
        path: sum(not tag["first"] for tag in _OBSERVER.finditer(name))
        for path, name in names.items()
    }
    return [path for path in candidates if seconds[path] == min(seconds.values())]


def field_masks(places: dict[Path, Place]) -> set[Path]:
    """Find the masks of the camera's field, which DRIVE and HRF name as others name vessels.

    Their names give them away beside manual tracings, and otherwise a few of each kind are opened.
    """
    kinds = defaultdict(list)
    for path, place in places.items():
        if _COULD_BE_FIELD.search(folded(f"{path.parent.name}/") + place.stem):
            kinds[path.parent.name, place.stem.removeprefix(place.subject)].append(path)
    has_tracings = any("manual" in folder for place in places.values() for folder in place.folders)
    return {
        path
        for (folder, _), paths in kinds.items()
        if (has_tracings and folded(folder) == "mask") or _show_fields(paths[:SAMPLED_MASKS])
        for path in paths
    }


def _show_fields(paths: Iterable[Path]) -> bool:
    """Tell whether each mask covers most of its frame and all its middle, as no vessels do."""
    for path in paths:
        try:
            mask, warnings = open_mask(path)
        except InputError:  # It is reported when it is used.
            return False
        mask = ~mask if MASK_INVERTED in warnings else mask
        rows, columns = (slice(side // 3, side - side // 3) for side in mask.shape)
        if not (0.4 < mask.mean() < 1 and mask[rows, columns].all()):
            return False
    return True
