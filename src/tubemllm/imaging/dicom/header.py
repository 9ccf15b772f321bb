"""Reads the attributes that describe a DICOM file's pixels, and none about its patient."""

import logging
import math
import threading
import warnings
from collections.abc import Callable
from typing import TypeVar

from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from tubemllm.errors import InputError

_FUNCTIONAL_GROUPS = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
_MACROS = (
    "PixelMeasuresSequence",
    "FramePixelDataPropertiesSequence",
    "ProjectionPixelCalibrationSequence",
    "XRayGeometrySequence",
    "FrameVOILUTSequence",
    "FrameDisplayShutterSequence",
    "PixelValueTransformationSequence",
)
_KEYWORDS = (
    *_FUNCTIONAL_GROUPS,
    "ImagerPixelSpacing",
    "NominalScannedPixelSpacing",
    "EstimatedRadiographicMagnificationFactor",
    "DistanceSourceToDetector",
    "DistanceSourceToPatient",
    "PositionerPrimaryAngle",
    "PositionerSecondaryAngle",
    "PositionerPrimaryAngleIncrement",
    "PositionerSecondaryAngleIncrement",
    "ImageLaterality",
    "Laterality",
    "ExtendedOffsetTable",
    "ExtendedOffsetTableLengths",
)
# Nothing else is loaded, so no name, date or identifier is. Group 28 describes the pixels.
NEEDED_TAGS = [*map(Tag, _KEYWORDS), *(Tag(0x28, element) for element in range(0x1224))]
NEEDED_TAGS += [Tag("ModalityLUTSequence"), Tag("VOILUTSequence")]
NEEDED_TAGS += [Tag(0x18, element) for element in range(0x1600, 0x1621)]  # the display shutter

Result = TypeVar("Result")

# Warning filters and log levels belong to the whole process.
_ONE_AT_A_TIME = threading.RLock()


def lift_functional_groups(header: Dataset) -> None:
    """Move what an enhanced file says of all frames, or else of its first, to the top level."""
    for keyword in reversed(_FUNCTIONAL_GROUPS):
        for groups in (header.get(keyword) or [])[:1]:
            for macro in _MACROS:
                for attributes in (groups.get(macro) or [])[:1]:
                    header.update(attributes)
        header.pop(keyword, None)


def numbers(header: Dataset, keyword: str) -> list[float]:
    """Return an attribute's values; none if it is absent, empty or not made of finite numbers."""
    try:
        value = header.get(keyword)
        items = value if isinstance(value, MultiValue | list) else str(value).split("\\")
        # Some consoles write the decimal comma of their locale.
        values = [float(str(item).replace(",", ".")) for item in items]
    except ValueError:
        return []
    return values if all(map(math.isfinite, values)) else []


def number(header: Dataset, keyword: str, default: float = 0) -> float:
    """Return an attribute's first value, or `default`."""
    return next(iter(numbers(header, keyword)), default)


def discreetly(action: Callable[[], Result], failure: str) -> Result:
    """Run `action` with pydicom silenced, as its messages quote the values that it dislikes."""
    logger = logging.getLogger("pydicom")
    with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
        level = logger.level
        logger.setLevel(logging.CRITICAL)
        try:
            return action()
        except InputError as error:
            failure = str(error)
        except MemoryError:
            raise
        except Exception:  # The parser and decoders raise a dozen types on damaged data.
            pass
        finally:
            logger.setLevel(level)
    # Raised out here so that it keeps no link to the original.
    raise InputError(failure)
