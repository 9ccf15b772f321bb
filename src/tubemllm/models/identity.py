"""A model's fingerprint, so that no result of one model is taken for another's."""

import hashlib
from pathlib import Path

from tubemllm.models.locate import locate

SAMPLED_BYTES = 1 << 26  # a larger file counts by its size and by this much, spread over it
SAMPLES = 1024
LARGE_BYTES = 1 << 30


def model_hash(model: str | Path | None) -> str:
    digest = hashlib.sha256()
    for path in _files(model):
        size = path.stat().st_size
        digest.update(f"{path.name} {size}".encode())
        with path.open("rb") as file:
            for start in range(0, size, max(size, SAMPLED_BYTES) // SAMPLES):
                file.seek(start)
                digest.update(file.read(SAMPLED_BYTES // SAMPLES))
    return digest.hexdigest()[:16]


def is_large(model: str | Path | None) -> bool:
    """Too large to load once for each core."""
    return sum(path.stat().st_size for path in _files(model)) > LARGE_BYTES


def _files(model: str | Path | None) -> list[Path]:
    return sorted(
        p for p in locate(model).iterdir() if p.suffix in (".json", ".safetensors", ".onnx")
    )
