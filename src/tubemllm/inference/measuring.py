"""From an image to its biomarkers, through the model's masks."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tubemllm.biomarkers import Measurements

if TYPE_CHECKING:
    from tubemllm.inference.api import TubeMLLM


def measure(
    model: "TubeMLLM",
    image: np.ndarray,
    *,
    mask: np.ndarray | None = None,
    modality: str | None = None,
    spacing: Any = None,
    between: Any = None,
) -> Measurements:
    raise NotImplementedError
