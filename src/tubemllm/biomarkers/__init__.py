"""From a vessel mask to the numbers that studies publish."""

from tubemllm.biomarkers.columns import COLUMNS, SEGMENT_COLUMNS
from tubemllm.biomarkers.disc import Disc
from tubemllm.biomarkers.fundus import measure_fundus
from tubemllm.biomarkers.measurements import Measurements
from tubemllm.biomarkers.occlusions import Occlusion
from tubemllm.biomarkers.stenosis import Profile, Stenosis
from tubemllm.biomarkers.xray import measure_xray

__all__ = [
    "COLUMNS",
    "SEGMENT_COLUMNS",
    "Disc",
    "Measurements",
    "Occlusion",
    "Profile",
    "Stenosis",
    "measure_fundus",
    "measure_xray",
]
