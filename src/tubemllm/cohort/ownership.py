"""Writing and removing an output folder's files without destroying anything of the user's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from tubemllm.cohort.journal import Journal
from tubemllm.io.atomic import replacing
from tubemllm.io.fingerprint import content_of

SET_ASIDE = "set-aside"


class OwnedFiles:
    """A file is ours while it has the bytes that we wrote. Any other is moved, never destroyed."""

    def __init__(self, folder: Path, journal: Journal) -> None:
        self._folder, self._journal = folder, journal
        self.set_aside: list[Path] = []  # where this run has moved files to

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Give a hidden file to write, which then takes the place of `name`."""
        path = self._folder / name
        with replacing(path) as partial:
            yield partial
            new = content_of([partial])
            old = content_of([path]) if os.path.isfile(path) else new
            if old != new and not self._is_ours(name, old):
                self._move_aside(name)
                old = new
            # Both are noted, since a stop may come before the new file is in place.
            self._journal.put_note(name, [_size_and_time(partial), new, old])

    def remove(self, name: str) -> None:
        path = self._folder / name
        if path.is_file():
            if self._is_ours(name, content_of([path])):
                path.unlink()
            else:
                self._move_aside(name)

    def was_written(self, name: str) -> bool:
        return self._journal.note(name) is not None

    def is_edited(self, name: str) -> bool:
        """Tell whether a file has changed since we wrote it. It is read only if its date has."""
        path, note = self._folder / name, self._journal.note(name)
        if not note or not path.is_file() or _size_and_time(path) == note[0]:
            return False
        return content_of([path]) not in note

    def _is_ours(self, name: str, content: str) -> bool:
        is_empty = not (self._folder / name).stat().st_size  # as after a power cut
        return is_empty or content in (self._journal.note(name) or ())

    def _move_aside(self, name: str) -> None:
        wanted = self._folder / SET_ASIDE / name
        names = (wanted.with_stem(f"{wanted.stem}_{n}") if n > 1 else wanted for n in count(1))
        target = next(path for path in names if not os.path.lexists(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        (self._folder / name).rename(target)
        self.set_aside.append(target)


def _size_and_time(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]
