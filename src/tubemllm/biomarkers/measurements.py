"""The result of measuring an image."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tubemllm.biomarkers.columns import BIOMARKERS, OF_SEGMENTS
from tubemllm.biomarkers.curves import norm
from tubemllm.biomarkers.disc import Disc
from tubemllm.biomarkers.graph import VesselGraph
from tubemllm.biomarkers.graphml import write_graphml
from tubemllm.biomarkers.junctions import Junctions
from tubemllm.biomarkers.readings import Missing, Readings, as_row, columns_of, known
from tubemllm.biomarkers.stenosis import Occlusion, Profile
from tubemllm.biomarkers.tree import NO_WIDTH, TOO_SHORT, stretches
from tubemllm.errors import InputError
from tubemllm.imaging.read import read_image
from tubemllm.imaging.resize import resize
from tubemllm.imaging.spacing import Spacing


@dataclass(frozen=True, eq=False)
class Measurements:
    """An image's biomarkers, its segments, and the graph that they were read from.

    Attributes
    ----------
    values : dict
        By column, in the order of `COLUMNS`. A value that cannot be measured is None.
    reasons : dict
        Why each None is None.
    segments : list of dict
        A row for each, whose keys are among `SEGMENT_COLUMNS`.
    disc : Disc or None
        Of a photograph.
    fovea : (x, y) or None
        Of a photograph.
    masks : dict of (H, W) ndarray of bool
        From `TubeMLLM.measure` of a photograph: its "arteries", "veins" and "disc".
    profiles, occlusions : list of Profile, list of Occlusion
        Of an angiogram.
    lesions : list of dict
        A row for each of an angiogram's, tightest first, whose keys are among `LESION_COLUMNS`.
    mask, quality, status, reason, warnings, spacing
        From `TubeMLLM.measure`: the mask and the spacing that it used, and the picture's grade.

    Examples
    --------
    >>> import numpy as np
    >>> from tubemllm.biomarkers import measure_fundus
    >>> vessels = np.zeros((100, 300), bool)
    >>> vessels[46:54, 10:290] = True
    >>> found = measure_fundus(vessels)
    >>> len(found.segments), found.graphml().count("<edge "), found.picture(vessels).shape[1:]
    (1, 1, (1100, 3))
    """

    modality: str
    shape: tuple[int, ...]  # the image's height and width
    values: dict[str, Any]
    reasons: dict[str, str] = field(repr=False)
    segments: list[dict[str, Any]] = field(repr=False)
    graph: VesselGraph = field(repr=False)
    junctions: Junctions = field(repr=False)
    pixel_mm: float | None  # None unless the spacing is known and square
    disc: Disc | None = None
    profiles: list[Profile] = field(default_factory=list, repr=False)
    occlusions: list[Occlusion] = field(default_factory=list)
    lesions: list[dict[str, Any]] = field(default_factory=list, repr=False)
    between: list[tuple[float, float]] | None = None  # the points that chose the artery
    mask: np.ndarray | None = field(default=None, repr=False)
    quality: float | None = None
    reason: str = ""  # why the picture is ungradable, if it is
    warnings: list[str] = field(default_factory=list)  # codes of `domain.warnings`
    spacing: Spacing | None = None  # the one that was used
    masks: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    # The graph's points in each stretch behind CRAE and CRVE, and where the two kinds cross.
    equivalents: list[np.ndarray] = field(default_factory=list, repr=False)
    passes: Sequence[Sequence[float]] = field(default=(), repr=False)
    stretch: tuple[float, ...] = field(default=(1, 1), repr=False)  # of the file's x and y
    # What was measured in their place, if the pixels are not square.
    _squared: "Measurements | None" = field(default=None, repr=False)

    @property
    def status(self) -> str:
        return "ungradable" if self.reason else "ok"

    @property
    def fovea(self) -> tuple[float, float] | None:
        x, y = self.values.get("fovea_x_px"), self.values.get("fovea_y_px")
        return None if x is None or y is None else (x, y)

    def graphml(self) -> str:
        """Return the nodes, and the segments with their centrelines and widths, as GraphML."""
        return write_graphml(self.graph, self.junctions, self.segments)

    def picture(self, image: np.ndarray) -> np.ndarray:
        """Draw the measurements on their image.

        Parameters
        ----------
        image : (H, W) or (H, W, 3) ndarray

        Returns
        -------
        ndarray of uint8
            RGB, of at most 1,280 pixels a side.

        Raises
        ------
        InputError
            If the image has another size than what was measured.
        """
        from tubemllm.biomarkers import overlay  # which loads fonts

        image = read_image(image)
        if image.shape[:2] != self.shape:
            raise InputError(
                f"the image is {image.shape[1]}×{image.shape[0]} pixels, "
                f"but what was measured is {self.shape[1]}×{self.shape[0]}"
            )
        if self._squared:
            return self._squared.picture(resize(image, self._squared.shape))
        return overlay.DRAWERS[self.modality](self, image)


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
    further: dict[str, list] | None = None,
) -> Measurements:
    """Put the readings in the order of the columns, and add a row for each segment."""
    values, reasons = as_row(readings, columns_of(BIOMARKERS, modality), pixel_mm)
    segments, columns = [], columns_of(OF_SEGMENTS, modality)
    for index, row in enumerate(_segment_rows(graph, kinds, branches)):
        row |= {name: column[index] for name, column in (further or {}).items()}
        cells, causes = as_row(row | {"reason": None}, columns, pixel_mm)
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
