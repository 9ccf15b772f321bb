"""Finding the folder of the model that a user names, and telling one model from another."""

import hashlib
import re
from pathlib import Path

from tubemllm.errors import InputError
from tubemllm.models.nano.config import PACKAGED_MODEL

SAMPLED_BYTES = 1 << 26  # a larger file is hashed by its size and by this much, spread over it
SAMPLES = 1024
LARGE_BYTES = 1 << 30

_REPOSITORY = re.compile(r"(?P<name>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>\w[\w./-]*))?", re.ASCII)
_SNAPSHOT = re.compile(
    r".*/models--(?P<owner>[^/]+?)--(?P<name>[^/]+)/snapshots/(?P<commit>\w{40})"
)
_MODEL_FILES = [
    "*.json",
    "merges.txt",
    "*.onnx",
    "model.safetensors",
    "ema.safetensors",
    "ae.safetensors",
]


def locate(model: str | Path | None) -> Path:
    """Return the folder of a model: a path, "packaged", or a Hugging Face repository.

    A repository is "owner/name", or "owner/name@revision" with a commit, tag or branch, and is
    downloaded once. A `Path` is always local, and so is "runs/best" where there is a folder `runs`.
    """
    if model is None or model == "packaged":
        return PACKAGED_MODEL
    if model and Path(model).is_dir():
        return Path(model)
    repository = isinstance(model, str) and _REPOSITORY.fullmatch(model)
    if not repository or Path(repository["name"]).parent.exists():
        raise InputError(f"there is no model folder {str(model)!r}")

    from huggingface_hub import snapshot_download  # slow to import

    name, revision = repository["name"], repository["revision"]
    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=_MODEL_FILES))
    except (OSError, ValueError) as error:
        raise InputError(
            f"there is no model folder {model!r}, and no Hugging Face repository of that name "
            f"could be fetched: {error}"
        ) from error


def pinned_name(folder: str | Path | None) -> str | None:
    """Return "owner/name@commit" if `locate` downloaded this folder."""
    match = _SNAPSHOT.fullmatch(Path(folder or "").as_posix())
    return match.expand(r"\g<owner>/\g<name>@\g<commit>") if match else None


def model_hash(model: str | Path | None) -> str:
    """Hash a model's files, so that no result of one model is taken for another's."""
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
    """Tell whether a model is too large to load once for each core."""
    return sum(path.stat().st_size for path in _files(model)) > LARGE_BYTES


def _files(model: str | Path | None) -> list[Path]:
    return sorted(
        p for p in locate(model).iterdir() if p.suffix in (".json", ".safetensors", ".onnx")
    )
