"""Writing files so that they appear whole or not at all."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tubemllm.imaging.write import encode_mask


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a hidden file to write, which then takes the place of `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Short, since the name may be as long as names can be; the same each time, so none piles up.
    partial = path.with_name(f".{zlib.crc32(bytes(Path(path.name))):08x}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_mask(mask: np.ndarray, path: Path) -> None:
    with replacing(path) as partial:
        partial.write_bytes(encode_mask(mask))
