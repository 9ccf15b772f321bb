"""Names for outputs that no file system confuses or refuses."""

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from itertools import chain, count

# In bytes. File systems allow 255, and a number, a frame and an extension are yet to be added.
LONGEST_PART = 200

_FRAME = re.compile(r"(.+)_frame\d{4,}")
# A folder called a.png would stand where the mask of a.jpg goes.
_FOLDER_LIKE_AN_OUTPUT = re.compile(r"\.(?=(png|jpg|graphml)/)", re.IGNORECASE)


def folded(name: str) -> str:
    """Return the name as the file systems of Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def unique_names(files: Sequence[tuple[str, str, str]]) -> list[str]:
    """Return a name for each (root folder, name below it, extension).

    Names that would clash, even by case only, gain the root (`left/a`), the extension (`a_jpg`) or
    a number (`a_2`). So does one that a cine's frames would clash with (`a_frame0007` beside `a`).
    """
    names = [_usable(name) for _, name, _ in files]
    counts = Counter(map(folded, names))
    taken, clashing = _Taken(), defaultdict(list)
    for index, key in enumerate(map(folded, names)):
        if counts[key] > 1 or _cine_of(key) in counts:
            clashing[key].append(index)
        else:
            taken.add(key)
    for group in clashing.values():
        extensions = defaultdict(set)
        for index in group:
            root, _, extension = files[index]
            extensions[root].add(extension.lower())
        for index in group:
            root, name, extension = files[index]
            if len(extensions) > 1 and root:
                name = f"{root}/{name}"
            if len(extensions[root]) > 1:
                name += extension.lower().replace(".", "_")
            names[index] = taken.claim(_usable(name))
    return names


def free_name(name: str, root: str, taken: Container[str]) -> str:
    """Return `root/name`, with a number if its folded form is `taken` too."""
    wanted = _usable(f"{root}/{name}" if root else name)
    numbered = (f"{wanted}_{number}" for number in count(2))
    return next(name for name in chain([wanted], numbered) if folded(name) not in taken)


class _Taken:
    def __init__(self) -> None:
        self._keys, self._cines, self._tries = set[str](), set[str](), Counter[str]()

    def add(self, key: str) -> None:
        self._keys.add(key)
        self._cines.add(_cine_of(key))

    def claim(self, wanted: str) -> str:
        name = wanted
        while (
            (key := folded(name)) in self._keys
            or key in self._cines
            or (_cine_of(key) in self._keys)
        ):
            self._tries[folded(wanted)] += 1
            name = f"{wanted}_{self._tries[folded(wanted)] + 1}"
        self.add(key)
        return name


def _cine_of(key: str) -> str:
    """Return the name of which `key` could be a frame, or "/", which is no name."""
    match = _FRAME.fullmatch(key)
    return match[1] if match else "/"


def _usable(name: str) -> str:
    return "/".join(map(_shortened, _FOLDER_LIKE_AN_OUTPUT.sub("_", name).split("/")))


def _shortened(part: str) -> str:
    encoded = part.encode(errors="surrogatepass")
    if len(encoded) <= LONGEST_PART:
        return part
    start = encoded[: LONGEST_PART - 9].decode(errors="ignore")
    return f"{start}_{hashlib.sha256(encoded).hexdigest()[:8]}"
