"""From what a user calls a model to a folder on this computer."""

import re
from pathlib import Path

from tubemllm.errors import InputError
from tubemllm.models.nano.config import PACKAGED_MODEL

_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_MODEL_FILES = [
    "*.json",
    "merges.txt",
    "*.onnx",
    "model.safetensors",
    "ema.safetensors",
    "ae.safetensors",
]


def locate(model: str | Path | None) -> Path:
    """A folder, "packaged", or a Hugging Face repository id, which is downloaded once.

    A `Path` is always local, and so is "runs/best" where there is a folder `runs`.
    """
    if model is None or model == "packaged":
        return PACKAGED_MODEL
    path = Path(model)
    if model and path.is_dir():
        return path
    if isinstance(model, Path) or not _REPOSITORY.fullmatch(model) or path.parent.exists():
        raise InputError(f"there is no model folder {str(model)!r}")

    from huggingface_hub import snapshot_download  # slow to import

    try:
        return Path(snapshot_download(model, allow_patterns=_MODEL_FILES))
    except (OSError, ValueError) as error:
        raise InputError(
            f"there is no model folder {model!r}, and no Hugging Face repository of that name "
            f"could be fetched: {error}"
        ) from error
