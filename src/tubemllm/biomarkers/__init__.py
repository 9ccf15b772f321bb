"""From a vessel mask to the numbers that studies publish."""

from tubemllm.biomarkers.columns import COLUMNS, SEGMENT_COLUMNS
from tubemllm.biomarkers.measurements import Measurements

__all__ = ["COLUMNS", "SEGMENT_COLUMNS", "Measurements"]
