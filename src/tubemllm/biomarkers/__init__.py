"""From a vessel mask to the numbers that studies publish.

Examples
--------
>>> DICTIONARY["zone_b_vein_calibre_um"].description
'Mean width of the segments, weighted by length, of the veins alone, 2 to 3 disc radii out'
"""

from tubemllm.biomarkers.columns import (
    COLUMNS,
    DICTIONARY,
    LESION_COLUMNS,
    LESION_DICTIONARY,
    SEGMENT_COLUMNS,
    SEGMENT_DICTIONARY,
    Biomarker,
)
from tubemllm.biomarkers.disc import Disc
from tubemllm.biomarkers.fundus import measure_fundus
from tubemllm.biomarkers.measurements import Measurements
from tubemllm.biomarkers.stenosis import Occlusion, Profile, Stenosis
from tubemllm.biomarkers.xray import measure_xray

__all__ = [
    "COLUMNS",
    "DICTIONARY",
    "LESION_COLUMNS",
    "LESION_DICTIONARY",
    "SEGMENT_COLUMNS",
    "SEGMENT_DICTIONARY",
    "Biomarker",
    "Disc",
    "Measurements",
    "Occlusion",
    "Profile",
    "Stenosis",
    "measure_fundus",
    "measure_xray",
]
