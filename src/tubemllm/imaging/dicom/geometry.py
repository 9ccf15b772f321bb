"""Reads the size and shape of a DICOM file's pixels, and its display shutter."""

import math

import cv2
import numpy as np
from pydicom import Dataset

from tubemllm.imaging.dicom.header import number, numbers
from tubemllm.imaging.spacing import (
    AT_DETECTOR,
    CORRECTED,
    IN_PATIENT,
    LARGEST_MM,
    SMALLEST_MM,
    Spacing,
    aspect_of,
)

LARGEST_MAGNIFICATION = 4
_SHUTTER_EDGES = ("UpperHorizontal", "LowerHorizontal", "LeftVertical", "RightVertical")


def read_shutter(header: Dataset, aspect: float) -> np.ndarray | None:
    """Return the mask of what the display shutter leaves open (PS3.3 C.7.6.11), if it hides any.

    A shape that is incomplete, or would hide everything, is a placeholder.
    """
    if not (shapes := str(header.get("ShutterShape") or "")):
        return None
    rows, columns = np.ogrid[1 : header.Rows + 1, 1 : header.Columns + 1]
    openings = []
    edges = [edge for name in _SHUTTER_EDGES for edge in numbers(header, f"Shutter{name}Edge")]
    if "RECTANGULAR" in shapes and len(edges) == 4:
        top, bottom, left, right = edges
        openings.append((top <= rows) & (rows <= bottom) & (left <= columns) & (columns <= right))
    if "CIRCULAR" in shapes and len(centre := numbers(header, "CenterOfCircularShutter")) == 2:
        radius = number(header, "RadiusOfCircularShutter")  # in pixels along a row
        down, across = aspect * (rows - centre[0]), columns - centre[1]
        openings.append(across**2 <= radius**2 - down**2)
    corners = numbers(header, "VerticesOfThePolygonalShutter")
    if "POLYGONAL" in shapes and len(corners) >= 6 and len(corners) % 2 == 0:
        outline = np.array(corners, np.int32).reshape(-1, 2)[:, ::-1] - 1
        canvas = np.zeros((header.Rows, header.Columns), np.uint8)
        openings.append(cv2.fillPoly(canvas, [outline], 1).view(bool))
    visible = np.logical_and.reduce([each for each in openings if np.count_nonzero(each) > 1])
    return visible if visible.any() and not visible.all() else None


def read_aspect(header: Dataset, spacing: Spacing | None) -> float:
    """Return a pixel's height over its width."""
    if spacing:
        return aspect_of(spacing.row_mm, spacing.column_mm)
    for keyword in ("PixelAspectRatio", "NominalScannedPixelSpacing"):
        if len(sides := numbers(header, keyword)) == 2 and min(sides) > 0:
            return aspect_of(*sides)
    return 1


def read_angles(header: Dataset, frame_count: int) -> list[tuple[float, float]]:
    """Return each frame's primary and secondary angle (PS3.3 C.8.7.5), if all are stated."""
    for keyword in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        groups = [each.get("PositionerPositionSequence") for each in header.get(keyword) or []]
        if len(groups) in (1, frame_count) and all(groups):
            angles = [pair for group in groups for pair in read_angles(group[0], 1)]
            return angles * (frame_count // len(groups)) if len(angles) == len(groups) else []
    series = []
    for axis in ("Primary", "Secondary"):
        first = number(header, f"Positioner{axis}Angle", math.nan)
        # One increment is the change from frame to frame, and several are offsets from the first.
        offsets = np.array(numbers(header, f"Positioner{axis}AngleIncrement") or [0])
        offsets = offsets * np.arange(frame_count) if len(offsets) == 1 else offsets
        if not abs(first) <= 360 or len(offsets) != frame_count:
            return []
        series.append((first + offsets).tolist())
    return list(zip(*series, strict=True))


def states_spacing(header: Dataset) -> bool:
    """Whether the file states a spacing, usable or not."""
    return any(any(numbers(header, name)) for name in ("PixelSpacing", "ImagerPixelSpacing"))


def read_spacing(header: Dataset) -> Spacing | None:
    """Return the best figure that the file has for a pixel's size in the patient."""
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
