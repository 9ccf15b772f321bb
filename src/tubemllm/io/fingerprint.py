"""A short name for what a result depends on, so that an outdated one is never taken as done."""

import hashlib
from pathlib import Path


def fingerprint(*parts: object) -> str:
    """Files count by their content, and never by where they lie."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path):
            with part.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()[:16]
