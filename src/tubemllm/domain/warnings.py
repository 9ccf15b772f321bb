"""The codes in a result's `warnings`: how an input was interpreted, or why to look at it again.

Studies filter on these, so a released code keeps its spelling and its meaning.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

Result = TypeVar("Result", bound=Any)  # a dataclass with `warnings`

MASK_INVERTED = "mask_inverted"
MASK_THRESHOLDED = "mask_thresholded"
MASK_EMPTY = "mask_empty"
MASK_DOES_NOT_FIT = "mask_does_not_fit"
MASK_NOT_REFINED = "mask_not_refined"
SPACING_IGNORED = "spacing_ignored"
SHUTTER_APPLIED = "shutter_applied"
PIXELS_NOT_SQUARE = "pixels_not_square"
DISC_DOUBTFUL = "disc_doubtful"
FOVEA_DOUBTFUL = "fovea_doubtful"
ARTERIES_VEINS_DOUBTFUL = "arteries_veins_doubtful"
TOO_FEW_VESSELS = "too_few_vessels"
BLURRED = "blurred"
WIDE_FIELD = "wide_field"
OTHER_EYE = "other_eye"
LESION_NOT_GRADED = "lesion_not_graded"
EARLIER_SETTINGS = "earlier_settings"
RERUN_FAILED = "rerun_failed"
OUTPUT_EDITED = "output_edited"

WARNINGS = {
    MASK_INVERTED: "The mask's vessels are darker than its background, so it was inverted.",
    MASK_THRESHOLDED: "The mask is a map or has soft edges, and was cut at a threshold.",
    MASK_EMPTY: "The mask has no vessel, or is a map that never reaches the threshold.",
    MASK_DOES_NOT_FIT: "The mask does not lie on this image's vessels.",
    MASK_NOT_REFINED: "The picture is ungradable, so the mask was returned unchanged.",
    SPACING_IGNORED: "The file's spacing is impossible for an eye or a heart, and was not used.",
    SHUTTER_APPLIED: "Nothing was drawn or measured behind the file's display shutter.",
    PIXELS_NOT_SQUARE: "The pixels are not square. Lengths in pixels count their shorter side.",
    DISC_DOUBTFUL: "No credible optic disc was found, so the values that need one are empty.",
    FOVEA_DOUBTFUL: "The fovea is at no credible place, so the values that need it are empty.",
    ARTERIES_VEINS_DOUBTFUL: "Arteries and veins cannot be told apart, so their values are empty.",
    TOO_FEW_VESSELS: "Under three arteries or veins cross zone B, so their equivalent is empty.",
    BLURRED: "The photograph is out of focus, so its vessels' values are empty.",
    WIDE_FIELD: "The view is too wide for equivalents, zones and regions, which are empty.",
    OTHER_EYE: "The file or your list names the other eye than the one that the picture shows.",
    LESION_NOT_GRADED: "A narrowing could not be graded, and may be tighter than any that was.",
    EARLIER_SETTINGS: "The row was made with another model, version or setting than the last run.",
    RERUN_FAILED: "The last run failed on this input, and the row is an earlier run's.",
    OUTPUT_EDITED: "The row's mask, overlay or graph was edited after its numbers were made.",
}


def warned(result: Result, codes: Sequence[str]) -> Result:
    """Add warnings to a result, each once and in the order of their declaration."""
    return replace(result, warnings=[c for c in WARNINGS if c in (*result.warnings, *codes)])
