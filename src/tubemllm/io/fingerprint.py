"""Hashing what a result depends on, so that an outdated one is never taken as done."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path


def fingerprint(*parts: object) -> str:
    """Hash values and files. A file counts by its content, and never by where it lies."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path):
            with part.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()[:16]


def stamp_of(paths: Sequence[Path]) -> str:
    """Return sizes and times that change whenever a file may have. No program can set ctime."""
    return repr([(s.st_size, s.st_ino, s.st_mtime_ns, s.st_ctime_ns) for s in map(os.stat, paths)])


def content_of(paths: Sequence[Path]) -> str:
    """Return a hash of each file, separated by spaces."""
    digests = []
    for path in paths:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest()[:32])
    return " ".join(digests)
