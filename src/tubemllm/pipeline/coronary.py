"""What the model adds to the measuring of an angiogram."""

from collections.abc import Sequence
from typing import Any

from tubemllm.pipeline.steps import Pipeline


def coronary_structures(
    pipeline: Pipeline, between: Sequence[Sequence[float]] | None
) -> dict[str, Any]:
    """Return what `measure_xray` takes besides the vessels."""
    return {"between": between}
