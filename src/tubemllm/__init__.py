"""One model that segments, refines, judges and answers questions about vessels."""

import os
from typing import TYPE_CHECKING, Any

from tubemllm.errors import DeclinedError, InputError

if TYPE_CHECKING:
    from tubemllm.api import TubeMLLM

__all__ = ["DeclinedError", "InputError", "TubeMLLM"]

# Both libraries report their use by default, and read these as they are first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    # Imported on use, so that `tubemllm --help` and `tubemllm.topology` start quickly.
    if name == "TubeMLLM":
        from tubemllm.api import TubeMLLM

        return TubeMLLM
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
