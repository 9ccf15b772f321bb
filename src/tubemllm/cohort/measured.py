"""An image's measurements, as a cohort's row, files and tables."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from tubemllm import biomarkers
from tubemllm.biomarkers import Measurements
from tubemllm.imaging.write import encode_mask, encode_overlay

COLUMNS = biomarkers.COLUMNS
PROFILE_COLUMNS = (
    *("branch", "x_px", "y_px", "distance_px", "diameter_px", "reference_px", "on_bridge"),
    *("distance_mm", "diameter_mm", "reference_mm"),
)
TABLE_COLUMNS = {"segments": biomarkers.SEGMENT_COLUMNS, "profiles": PROFILE_COLUMNS}
MOST_NAMED = 6  # columns for each reason


def row_and_tables(found: Measurements) -> tuple[dict, dict]:
    row: dict = {"status": found.status, "reason": found.reason or _why_empty(found.reasons)}
    row |= {"modality": found.modality, "quality": found.quality}
    segments = [[_cell(s.get(name)) for name in TABLE_COLUMNS["segments"]] for s in found.segments]
    tables = {"segments": segments, "profiles": [*_profile_lines(found)]}
    return row | {name: _cell(value) for name, value in found.values.items()}, tables


def output_files(found: Measurements, image: np.ndarray) -> dict[str, bytes]:
    assert found.mask is not None
    return {
        "mask": encode_mask(found.mask),
        "overlay": encode_overlay(found.picture(image)),
        "graph": found.graphml().encode(),
    }


def _why_empty(reasons: dict[str, str]) -> str:
    columns = defaultdict(list)
    for column, reason in reasons.items():
        columns[reason].append(column)
    parts = []
    for reason, names in columns.items():
        rest = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
        parts.append(f"{reason} ({', '.join(names[:MOST_NAMED])}{rest})")
    return "; ".join(parts)


def _profile_lines(found: Measurements) -> Iterator[list]:
    for profile in found.profiles:
        lengths = np.column_stack([profile.distances, profile.diameters, profile.reference])
        numbers = np.column_stack([profile.points, lengths, lengths * (found.pixel_mm or np.nan)])
        for line, on_bridge in zip(numbers.tolist(), profile.on_bridge.tolist(), strict=True):
            yield [profile.branch, *map(_cell, line[:5]), on_bridge, *map(_cell, line[5:])]


def _cell(value: object) -> object:
    if isinstance(value, float):
        return float(f"{value:.6g}") if value == value else None
    return value
