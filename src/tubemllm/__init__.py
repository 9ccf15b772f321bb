"""One model that segments, refines, judges and answers questions about vessels."""

from typing import TYPE_CHECKING, Any

from tubemllm.errors import DeclinedError, InputError

if TYPE_CHECKING:
    from tubemllm.api import TubeMLLM

__all__ = ["DeclinedError", "InputError", "TubeMLLM"]


def __getattr__(name: str) -> Any:
    # Imported on use, so that `tubemllm --help` and `tubemllm.topology` start quickly.
    if name == "TubeMLLM":
        from tubemllm.api import TubeMLLM

        return TubeMLLM
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
