"""What measuring an image gives."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tubemllm.biomarkers.columns import PIXEL_COLUMNS
from tubemllm.biomarkers.curves import norm
from tubemllm.biomarkers.disc import Disc
from tubemllm.biomarkers.graph import VesselGraph
from tubemllm.biomarkers.graphml import write_graphml
from tubemllm.biomarkers.junctions import Junctions
from tubemllm.biomarkers.occlusions import Occlusion
from tubemllm.biomarkers.readings import (
    Missing,
    Readings,
    known,
    split_reasons,
    with_physical_units,
)
from tubemllm.biomarkers.stenosis import Profile
from tubemllm.biomarkers.tree import NO_WIDTH, TOO_SHORT, stretches
from tubemllm.imaging.read import read_image
from tubemllm.imaging.resize import resize
from tubemllm.imaging.spacing import Spacing


@dataclass(frozen=True, eq=False)
class Measurements:
    modality: str
    shape: tuple[int, ...]  # the image's height and width
    values: dict[str, float | int | None]  # in the order of `COLUMNS`
    reasons: dict[str, str] = field(repr=False)  # why each None is None
    segments: list[dict[str, Any]] = field(repr=False)  # keys are among `SEGMENT_COLUMNS`
    graph: VesselGraph = field(repr=False)
    junctions: Junctions = field(repr=False)
    pixel_mm: float | None  # None unless the spacing is known and square
    disc: Disc | None = None
    profiles: list[Profile] = field(default_factory=list, repr=False)
    occlusions: list[Occlusion] = field(default_factory=list)
    # `TubeMLLM.measure` adds these.
    mask: np.ndarray | None = field(default=None, repr=False)
    quality: float | None = None
    reason: str = ""  # why the picture is ungradable, if it is
    warnings: list[str] = field(default_factory=list)  # codes of `domain.warnings`
    spacing: Spacing | None = None  # the one that was used
    _squared: "Measurements | None" = field(
        default=None, repr=False
    )  # if the pixels are not square

    @property
    def status(self) -> str:
        return "ungradable" if self.reason else "ok"

    def graphml(self) -> str:
        """Nodes, and segments with their centrelines and widths."""
        return write_graphml(self.graph, self.junctions, self.segments)

    def picture(self, image: np.ndarray) -> np.ndarray:
        """The measured image with its annotations, as RGB of at most 1,280 pixels a side."""
        from tubemllm.biomarkers.picture import draw_picture

        if self._squared and (pixels := read_image(image)).shape[:2] == self.shape:
            return draw_picture(self._squared, resize(pixels, self._squared.shape))
        return draw_picture(self, image)


def tabulate(
    modality: str,
    shape: tuple[int, ...],
    readings: Readings,
    graph: VesselGraph,
    junctions: Junctions,
    pixel_mm: float | Missing | None,
    kinds: np.ndarray | None = None,
    disc: Disc | None = None,
    branches: np.ndarray | None = None,
) -> Measurements:
    ordered = {column: readings[column] for column in PIXEL_COLUMNS[modality]}
    values, reasons = split_reasons(with_physical_units(ordered, pixel_mm, modality))
    segments = []
    for row in _segment_rows(graph, kinds, branches):
        cells, causes = split_reasons(with_physical_units(row, pixel_mm, modality))
        segments.append(cells | {"reason": "; ".join(dict.fromkeys(causes.values())) or None})
    size = None if isinstance(pixel_mm, Missing) else pixel_mm
    return Measurements(modality, shape, values, reasons, segments, graph, junctions, size, disc)


def _segment_rows(
    graph: VesselGraph, kinds: np.ndarray | None, branches: np.ndarray | None
) -> list[dict[str, Any]]:
    runs, points = graph.runs, graph.points
    tortuosities, curvatures = np.full((2, len(runs)), np.nan)
    measured, _, tortuosity, curvature = stretches(graph, np.ones(len(points), bool))
    tortuosities[measured], curvatures[measured] = tortuosity, curvature
    nothing = [None] * len(runs)
    columns = {
        "segment": range(len(runs)),
        "from_node": graph.ends[:, 0].tolist(),
        "to_node": graph.ends[:, 1].tolist(),
        "kind": nothing if kinds is None else [kind or None for kind in kinds.tolist()],
        "branch": nothing if branches is None else [number or None for number in branches.tolist()],
        "x_px": points[runs.middle, 0].tolist(),
        "y_px": points[runs.middle, 1].tolist(),
        "length_px": graph.lengths.tolist(),
        "chord_px": norm(points[runs.last] - points[runs.first]).tolist(),
        "calibre_px": [known(value, NO_WIDTH) for value in graph.calibres],
        "tortuosity": [known(value, TOO_SHORT) for value in tortuosities],
        "curvature_tortuosity_per_px": [known(value, TOO_SHORT) for value in curvatures],
        "has_bridge": (runs.sum(graph.on_bridge) > 0).tolist(),
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
