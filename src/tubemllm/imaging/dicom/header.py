"""The few attributes of a DICOM file that say how to show and measure its pixels."""

import math

from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from tubemllm.imaging.spacing import (
    AT_DETECTOR,
    CORRECTED,
    IN_PATIENT,
    LARGEST_MM,
    SMALLEST_MM,
    Spacing,
)

_FUNCTIONAL_GROUPS = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
_MACROS = (
    "PixelMeasuresSequence",
    "FramePixelDataPropertiesSequence",
    "ProjectionPixelCalibrationSequence",
    "XRayGeometrySequence",
    "FrameVOILUTSequence",
    "PixelValueTransformationSequence",
)
_KEYWORDS = (
    *_FUNCTIONAL_GROUPS,
    "ImagerPixelSpacing",
    "NominalScannedPixelSpacing",
    "EstimatedRadiographicMagnificationFactor",
    "DistanceSourceToDetector",
    "DistanceSourceToPatient",
    "ExtendedOffsetTable",
    "ExtendedOffsetTableLengths",
)
# Nothing else is loaded, so no name, date or identifier is. Group 28 describes the pixels.
NEEDED_TAGS = [*map(Tag, _KEYWORDS), *(Tag(0x28, element) for element in range(0x1224))]
NEEDED_TAGS += [Tag("ModalityLUTSequence"), Tag("VOILUTSequence")]

LARGEST_MAGNIFICATION = 4


def lift_functional_groups(header: Dataset) -> None:
    """Move what an enhanced file says of all frames, or else of its first, to the top level."""
    for keyword in reversed(_FUNCTIONAL_GROUPS):
        for groups in (header.get(keyword) or [])[:1]:
            for macro in _MACROS:
                for attributes in (groups.get(macro) or [])[:1]:
                    header.update(attributes)
        header.pop(keyword, None)


def numbers(header: Dataset, keyword: str) -> list[float]:
    """An attribute's values; none if it is absent, empty or not made of finite numbers."""
    try:
        value = header.get(keyword)
        items = value if isinstance(value, MultiValue | list) else str(value).split("\\")
        # Some consoles write the decimal comma of their locale.
        values = [float(str(item).replace(",", ".")) for item in items]
    except ValueError:
        return []
    return values if all(map(math.isfinite, values)) else []


def number(header: Dataset, keyword: str, default: float = 0) -> float:
    return next(iter(numbers(header, keyword)), default)


def read_spacing(header: Dataset) -> Spacing | None:
    """The best figure that the file has for a pixel's size in the patient."""
    stated, at_detector = _sides(header, "PixelSpacing"), _sides(header, "ImagerPixelSpacing")
    # An uncalibrated PixelSpacing repeats the detector's or the film scanner's (PS3.3 10.7.1.1).
    uncalibrated = at_detector or _sides(header, "NominalScannedPixelSpacing")
    if stated and not (uncalibrated and _same(stated, uncalibrated)):
        return Spacing(*stated, IN_PATIENT)
    if in_beam := _sides(header, "ObjectPixelSpacingInCenterOfBeam"):
        return Spacing(*in_beam, CORRECTED)
    if not at_detector:
        return None
    if factor := _magnification(header):
        return Spacing(at_detector[0] / factor, at_detector[1] / factor, CORRECTED)
    return Spacing(*at_detector, AT_DETECTOR)


def _sides(header: Dataset, keyword: str) -> tuple[float, float] | None:
    sides = numbers(header, keyword)
    if len(sides) not in (1, 2) or not all(SMALLEST_MM <= side <= LARGEST_MM for side in sides):
        return None
    # Converters that know no spacing write 1\1.
    return None if set(sides) == {1} else (sides[0], sides[-1])


def _same(first: tuple[float, float], second: tuple[float, float]) -> bool:
    """Whether they differ by no more than rounding would make them."""
    return all(math.isclose(a, b, rel_tol=0.005) for a, b in zip(first, second, strict=True))


def _magnification(header: Dataset) -> float | None:
    to_detector = number(header, "DistanceSourceToDetector")
    distances = [number(header, f"DistanceSourceTo{place}") for place in ("Patient", "Isocenter")]
    factors = [number(header, "EstimatedRadiographicMagnificationFactor")]
    factors += [to_detector / distance for distance in distances if distance > 0]
    # A factor of exactly 1 would put the heart on the detector, so it stands for "unknown".
    return next((factor for factor in factors if 1 < factor <= LARGEST_MAGNIFICATION), None)
