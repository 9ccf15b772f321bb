"""From a route through the graph to an artery's diameters, and the healthy ones beside them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tubemllm.biomarkers.curves import Runs, norm
from tubemllm.biomarkers.graph import VesselGraph
from tubemllm.biomarkers.routes import Route
from tubemllm.biomarkers.stenosis import points_per_diameter, reference_line, stretches_of
from tubemllm.biomarkers.walls import Lumen, evenly_spaced, lumen_in_mask, stride_of

FAINTEST_LUMEN = 0.2  # of the depth of the artery's shadow nearby
LEAST_DIP = 0.15  # of the reference
NEARBY = 10  # diameters


@dataclass(frozen=True, eq=False)
class Artery:
    """A traced route. Its arrays go on past its `own` stretch, to give its ends a reference."""

    name: str | None
    lumen: Lumen
    own: slice
    in_gap: np.ndarray  # where the mask has no vessel, or only a bridge

    @classmethod
    def along(
        cls, route: Route, graph: VesselGraph, mask: np.ndarray, grey: np.ndarray | None
    ) -> "Artery":
        """Trace a route's walls in `grey`, in which vessels are dark, or else in the mask."""
        rows, stride = route.rows, stride_of(mask.shape)
        places = evenly_spaced(graph.points[rows], stride)
        table = np.column_stack([graph.points[rows], graph.radii[rows], graph.on_bridge[rows]])
        x, y, radii, bridged = (np.interp(places, np.arange(len(rows)), each) for each in table.T)
        points = np.column_stack([x, y])
        pixels = np.round(points).astype(int).clip(0, np.array(mask.shape[::-1]) - 1)
        jumps = norm(np.diff(graph.points[rows], axis=0, append=graph.points[rows[-1:]]))
        is_jump = (jumps > 3 * graph.step)[places.astype(int)] & (mask[*pixels.T[::-1]] == 0)
        is_thread = radii <= max(1.5 * stride, np.median(radii) / 2)  # not a twig's bridge nearby
        in_gap = ((bridged > 0.5) & is_thread) | is_jump
        start, stop = np.searchsorted(places, [route.own.start - 0.5, route.own.stop - 0.5])
        own = slice(min(start, len(places) - 1), max(stop, start + 1))
        return cls(route.artery, lumen_in_mask(mask, grey, points, radii, in_gap), own, in_gap)

    def is_near(self, others: Sequence["Artery"], margin: float) -> np.ndarray:
        """Tell which points lie within another artery's walls, or `margin` pixels beyond."""
        is_near = np.zeros(len(self.in_gap), bool)
        for other in others:
            gaps = norm(self.lumen.centres[:, None] - other.lumen.centres[other.own][::2])
            is_near |= (gaps < other.lumen.diameters[other.own][::2] / 2 + margin).any(1)
        return is_near

    @cached_property
    def calibre(self) -> float:
        return float(np.median(self.lumen.diameters[self.own]))

    @cached_property
    def per_diameter(self) -> float:
        return points_per_diameter(self.lumen.distances, self.lumen.diameters)

    @cached_property
    def is_blank(self) -> np.ndarray:
        """Tell where the artery casts no shadow. A gap with any such place is blank as a whole."""
        from scipy.ndimage import percentile_filter

        depths = self.lumen.depths
        usual = percentile_filter(depths, 70, int(NEARBY * self.per_diameter) | 1)
        is_blank = (depths <= FAINTEST_LUMEN * usual) & (self.in_gap | ~self.lumen.is_measured)
        is_blank |= depths <= FAINTEST_LUMEN / 3 * usual
        for gap in stretches_of(self.in_gap):
            is_blank[gap] = is_blank[gap].any()
        return is_blank

    @cached_property
    def _traced(self) -> np.ndarray:
        from scipy.ndimage import maximum_filter

        # The picture's blur spoils the sections next to a blank one.
        is_known = self.lumen.is_measured & ~maximum_filter(self.is_blank, 5)
        return np.where(is_known, self.lumen.diameters, np.nan)

    @cached_property
    def reference(self) -> np.ndarray:
        return reference_line(self.lumen.distances, self._traced)

    @cached_property
    def diameters(self) -> np.ndarray:
        """NaN where none shows. They are averaged except in dips, as noise would make some."""
        loss, diameters = 1 - self._traced / self.reference, self._traced.copy()
        rows, dips = Runs.within(loss > 0)
        is_plain = np.isfinite(diameters)
        is_plain[rows] = (dips.max(loss[rows]) < LEAST_DIP)[dips.owner] if len(rows) else False
        rows, stretches = Runs.within(is_plain & np.isfinite(loss))
        diameters[rows] = stretches.smooth(diameters[rows], self.per_diameter / 2)
        return diameters

    @cached_property
    def narrowing(self) -> np.ndarray:
        """The share of the reference that is lost at each point, or NaN."""
        return 1 - self.diameters / self.reference

    @cached_property
    def scatter(self) -> float:
        """The standard deviation of the healthy diameters from the reference, as a share of it."""
        strays = np.abs(1 - self._traced / self.reference)
        return float(np.nanmedian(strays)) / 0.6745 if np.isfinite(strays).any() else 0.0

    @cached_property
    def is_own(self) -> np.ndarray:
        is_own = np.zeros(len(self.in_gap), bool)
        is_own[self.own] = True
        return is_own
