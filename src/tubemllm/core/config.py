"""Settings and model configs: dataclasses, which msgspec fills from JSON or TOML and validates."""

import re
from dataclasses import asdict, dataclass, is_dataclass
from typing import Annotated, Any, Literal, Protocol, TypeVar, get_args, get_origin, get_type_hints

import msgspec

from tubemllm.errors import InputError

Count = Annotated[int, msgspec.Meta(ge=0)]
Size = Annotated[int, msgspec.Meta(ge=1)]
NonNegative = Annotated[float, msgspec.Meta(ge=0)]
Positive = Annotated[float, msgspec.Meta(gt=0)]
BelowOne = Annotated[float, msgspec.Meta(ge=0, lt=1)]
Threshold = Annotated[float, msgspec.Meta(gt=0, lt=1)]

Record = TypeVar("Record")


@dataclass(frozen=True, kw_only=True)
class TransformerConfig:
    width: Size
    mlp_width: Size
    layers: Size
    heads: Size
    key_value_heads: Size
    rope_theta: Positive
    # One per head: the penalty on each patch of distance. Empty for BAGEL's plain attention.
    distance_slopes: tuple[float, ...] = ()


class SequenceConfig(Protocol):
    """What the shared sequence code reads from any family's config."""

    @property
    def transformer(self) -> TransformerConfig: ...

    @property
    def attends_to_image(self) -> bool: ...


def parse(kind: type[Record], values: dict[str, Any]) -> Record:
    """Build the dataclass `kind`. An `InputError` names any key that is unknown or invalid."""
    _require_known_keys(kind, values)
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at ")
        if not place or isinstance(error.__cause__, InputError):
            raise InputError(problem) from error
        keys, hint, value = re.findall(r"\.(\w+)", place), kind, values
        for key in keys:
            hint, value = get_type_hints(hint)[key], value[key]
        if get_origin(hint) is Literal:
            problem = f"Expected {' or '.join(get_args(hint))}"
        raise InputError(f"{'.'.join(keys)} is {value!r}. {problem}") from error


def changed(config: Any, changes: dict[str, Any]) -> Any:
    """Copy a dataclass with validated changes. A nested one keeps the keys that are not named."""
    values = asdict(config)
    for key, value in changes.items():
        is_nested = is_dataclass(getattr(config, key, None)) and isinstance(value, dict)
        values[key] = values[key] | value if is_nested else value
    return parse(type(config), values)


def require(holds: bool, name: str, value: object, allowed: str) -> None:
    """Check a rule that a type cannot state."""
    if not holds:
        raise InputError(f"{name} is {value!r}, and must be {allowed}")


def _require_known_keys(kind: type, values: dict[str, Any]) -> None:
    """Refuse a mistyped key, which msgspec would skip in a dataclass."""
    hints = get_type_hints(kind)
    for key, value in values.items():
        if key not in hints:
            raise InputError(f"there is no setting {key!r}")
        if is_dataclass(hints[key]) and isinstance(value, dict):
            _require_known_keys(hints[key], value)
