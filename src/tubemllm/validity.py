"""Checks on settings that were read from a file into a dataclass."""

from collections.abc import Collection
from dataclasses import fields
from typing import Any, get_origin

from tubemllm.errors import InputError


def require(holds: bool, name: str, value: object, allowed: str) -> None:
    if not holds:
        raise InputError(f"{name} is {value!r}, and must be {allowed}")


def require_declared_types(settings: Any, positive: Collection[str] = ()) -> None:
    """No number may be negative, and those named in `positive` must be at least 1."""
    for setting in fields(settings):
        name, value = setting.name, getattr(settings, setting.name)
        kind: type = get_origin(setting.type) or setting.type  # type: ignore[assignment]
        is_kind = type(value) is kind or (kind, type(value)) == (float, int)
        require(is_kind, name, value, f"of type {kind.__name__}")
        if kind in (int, float):
            least = int(name in positive)
            require(value >= least, name, value, f"at least {least}")


def with_tuples(stored: dict) -> dict:
    return {key: tuple(item) if isinstance(item, list) else item for key, item in stored.items()}
