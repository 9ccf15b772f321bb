"""Drawing the measurements on their image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import cv2
import numpy as np

from tubemllm.biomarkers import canvas as colours
from tubemllm.biomarkers.canvas import FAINT, GREY, WHITE, YELLOW, Canvas, Colour
from tubemllm.biomarkers.columns import ZONES
from tubemllm.biomarkers.curves import Runs, unit
from tubemllm.biomarkers.disc import Disc
from tubemllm.biomarkers.graph import VesselGraph
from tubemllm.biomarkers.junctions import Junctions
from tubemllm.biomarkers.stenosis import Occlusion, Profile
from tubemllm.domain import FUNDUS, XRAY
from tubemllm.imaging.resize import resize

PHOTOGRAPH_SIDE, ANGIOGRAM_SIDE, PLOTS_WIDTH, FOOTER = 1100, 740, 540, 96
KIND_COLOURS = {"artery": colours.VERMILION, "vein": colours.SKY, None: WHITE}
BRANCH_COLOURS = (colours.ORANGE, colours.SKY, colours.GREEN, colours.PINK)
NOTABLE_STENOSIS = 30  # percent; the tightest is marked in any case
FUNDUS_FIGURES = {
    "density": ("Density", ".3f"),
    "calibre": ("Calibre", ".1f"),
    "tortuosity": ("Tortuosity", ".3f"),
    "branching_points": ("Branching points", "d"),
    "crae": ("CRAE", ".1f"),
    "crve": ("CRVE", ".1f"),
    "avr": ("AVR", ".2f"),
}
XRAY_FIGURES = {
    "max_stenosis_percent": ("Tightest stenosis, %", ".0f"),
    "minimal_lumen_diameter": ("Minimal lumen", ".1f"),
    "reference_diameter": ("Reference diameter", ".1f"),
    "branches": ("Main branches", "d"),
    "possible_occlusions": ("Possible occlusions", "d"),
    "possible_main_occlusions": ("Of those, on main branches", "d"),
}


@dataclass(frozen=True, match_args=False)  # read-only, as `Measurements` is
class Measured(Protocol):
    """What is drawn of `Measurements`."""

    values: dict[str, float | int | None]
    reasons: dict[str, str]
    segments: list[dict[str, Any]]
    graph: VesselGraph
    junctions: Junctions
    pixel_mm: float | None
    disc: Disc | None
    profiles: list[Profile]
    occlusions: list[Occlusion]


class _Sheet(Canvas):
    """A page with an image at its top left, in grey so that colours stand out."""

    def __init__(self, grey: np.ndarray, side: int, width: int, least_height: int) -> None:
        self.scale = side / max(grey.shape)
        shown = resize(grey, tuple(max(1, round(length * self.scale)) for length in grey.shape))
        self.bottom = max(least_height, shown.shape[0])
        super().__init__(width, self.bottom + FOOTER)
        left = (side - shown.shape[1]) // 2
        self.corner = np.array([left, 0]) + (self.scale - 1) / 2
        self.pixels[: shown.shape[0], left : left + shown.shape[1]] = shown[..., None]

    def at(self, points: np.ndarray | tuple[float, float]) -> np.ndarray:
        return np.multiply(points, self.scale) + self.corner

    def footer(self, found: Measured, figures: dict, legend: dict[str, Colour]) -> None:
        self.pixels[self.bottom :] = colours.PAGE
        pitch = (self.pixels.shape[1] - 40) / len(figures)
        for index, (name, (title, style)) in enumerate(figures.items()):
            x, text = 20 + index * pitch, "none"
            for suffix in ("_px", "_um", "_mm", ""):  # the last that is known wins
                if (value := found.values.get(name + suffix)) is not None:
                    text = f"{value:{style}} {suffix[1:]}"
            self.text((x, self.bottom + 18), title, size=13)
            self.text((x, self.bottom + 42), text, WHITE, 22)
        x = 20
        for name, colour in legend.items():
            self.circle((x + 5, self.bottom + 77), 4.5, colour, -1)
            x += self.text((x + 16, self.bottom + 77), name, size=13) + 38


def _fundus(found: Measured, image: np.ndarray) -> np.ndarray:
    green = np.ascontiguousarray(image[..., 1])
    gain = min(3, 150 / max(1, np.percentile(green[::8, ::8], 98)))
    sheet = _Sheet(cv2.convertScaleAbs(green, alpha=gain), PHOTOGRAPH_SIDE, PHOTOGRAPH_SIDE, 0)
    if disc := found.disc:
        centre, radius = sheet.at((disc.x, disc.y)), disc.radius * sheet.scale
        sheet.circle(centre, radius, colours.GREEN, 2)
        for ring in {ring for zone in ZONES.values() for ring in zone}:
            sheet.circle(centre, ring * radius, colours.GREEN)
        inward = 1 if centre[0] < PHOTOGRAPH_SIDE / 2 else -1
        for name, (_, outer) in zip("BC", ZONES.values(), strict=True):
            place = np.add(centre, (inward * (outer * radius - 14), 0))
            sheet.text(place, name, WHITE, 16, "mm", halo=True)
    graph = found.graph
    points = sheet.at(graph.points)
    for kind, colour in KIND_COLOURS.items():
        chosen = [row["segment"] for row in found.segments if row["kind"] == kind]
        sheet.lines([points[graph.runs.rows(index)] for index in chosen], colour, 2 if kind else 1)
    rows, bridges = Runs.within(graph.on_bridge, graph.runs.owner)
    sheet.lines([points[rows[bridges.rows(index)]] for index in range(len(bridges))], YELLOW, 2)
    for centre in sheet.at(graph.nodes[[fork.node for fork in found.junctions.forks]]):
        sheet.circle(centre, 2.5, WHITE, -1)
    for nodes in found.junctions.crossings:
        sheet.circle(sheet.at(graph.nodes[nodes].mean(0)), 5, colours.PINK, 2)
    legend = {
        "Artery": KIND_COLOURS["artery"],
        "Vein": KIND_COLOURS["vein"],
        "Branching point, or vessel of no kind": WHITE,
        "Crossing": colours.PINK,
        "Bridge": YELLOW,
        "Disc and zones": colours.GREEN,
    }
    sheet.footer(found, FUNDUS_FIGURES, legend)
    return sheet.finish()


def _xray(found: Measured, image: np.ndarray) -> np.ndarray:
    grey = cv2.convertScaleAbs(np.ascontiguousarray(image[..., 1]), alpha=0.85)
    sheet = _Sheet(grey, ANGIOGRAM_SIDE, ANGIOGRAM_SIDE + PLOTS_WIDTH, ANGIOGRAM_SIDE)
    graph = found.graph
    points = sheet.at(graph.points)
    sheet.lines([points[graph.runs.rows(index)] for index in range(len(graph.runs))], GREY)
    ranked = sorted(found.profiles, key=lambda p: -(p.stenosis.percent if p.stenosis else -1))
    for rank, profile in enumerate(ranked):
        colour = BRANCH_COLOURS[rank] if rank < len(BRANCH_COLOURS) else WHITE
        _outline(sheet, profile, colour, is_tightest=rank == 0)
    for occlusion in found.occlusions:
        radius, thickness = (13, 2) if occlusion.branch else (6, 1)
        sheet.circle(sheet.at((occlusion.x, occlusion.y)), radius, YELLOW, thickness)

    left, right = ANGIOGRAM_SIDE + 20, ANGIOGRAM_SIDE + PLOTS_WIDTH - 24
    height = (ANGIOGRAM_SIDE - 40) / np.clip(len(ranked), 2, len(BRANCH_COLOURS))
    for rank, (profile, colour) in enumerate(zip(ranked, BRANCH_COLOURS, strict=False)):
        box = left, 40 + rank * height, right, 36 + (rank + 1) * height
        _plot_profile(sheet, box, profile, colour, found.pixel_mm)
    units = "mm" if found.pixel_mm else "px"
    title = f"Diameter along each branch, in {units}. Dashed: the reference"
    sheet.text((left, 20), title if ranked else found.reasons["max_stenosis_percent"])
    legend = {"Centreline": GREY, "Stenosis": WHITE, "Possible occlusion, not measured": YELLOW}
    sheet.footer(found, XRAY_FIGURES, legend)
    return sheet.finish()


def _outline(sheet: _Sheet, profile: Profile, colour: Colour, is_tightest: bool) -> None:
    """Draw the walls where they were measured, the branch's number, and its stenosis."""
    normals = unit(Runs([len(profile.points)]).slope(profile.points))[:, ::-1] * (-1, 1)
    for side in (-0.5, 0.5):
        sheet.line(sheet.at(profile.points + side * normals * profile.diameters[:, None]), colour)
    sheet.line(sheet.at(profile.points), colour)
    label = sheet.at(profile.points[len(profile.points) * 3 // 4])
    label = np.add(label, (16, 0)).clip(12, ANGIOGRAM_SIDE - 12)
    sheet.text(label, str(profile.branch), colour, 16, "mm", halo=True)
    if (found := profile.stenosis) and (is_tightest or found.percent >= NOTABLE_STENOSIS):
        centre = sheet.at((found.x, found.y))
        radius = found.reference_diameter * sheet.scale / 2 + 9
        sheet.circle(centre, radius, WHITE, 2)
        place = np.add(centre, (0, -radius - 12)).clip(20, ANGIOGRAM_SIDE - 20)
        sheet.text(place, f"{found.percent:.0f}%", WHITE, 17, "mm", halo=True)


def _plot_profile(
    canvas: Canvas, box: Sequence[float], profile: Profile, colour: Colour, pixel_mm: float | None
) -> None:
    """Plot the diameters in a box, which is its left, top, right and bottom."""
    left, top, right, bottom = np.add(box, (32, 34, 0, -24))
    size, unit = (pixel_mm, "mm") if pixel_mm else (1.0, "px")
    longest = max(profile.distances[-1], 1) * size
    widest = 1.1 * np.fmax.reduce(profile.diameters, initial=1) * size

    def place(distances: np.ndarray | float, diameters: np.ndarray | float) -> np.ndarray:
        x = left + (right - left) * np.multiply(distances, size / longest)
        y = bottom + (top - bottom) * np.multiply(diameters, size / widest)
        return np.stack(np.broadcast_arrays(x, y), -1)

    for tick in _ticks(widest, 4):
        y = round(place(0, tick / size)[1])
        canvas.line([(left, y), (right, y)], FAINT if tick else GREY)
        canvas.text((left - 7, y), f"{tick:g}", size=12, anchor="rm")
    for tick in _ticks(longest, 7):
        canvas.text((place(tick / size, 0)[0], bottom + 12), f"{tick:g}", size=12, anchor="mm")
    canvas.line(place(profile.distances, np.where(profile.on_bridge, 0, np.nan)), YELLOW, 4)
    is_dash = place(profile.distances, 0)[:, 0] % 12 < 8
    canvas.line(place(profile.distances, np.where(is_dash, profile.reference, np.nan)), GREY)
    canvas.line(place(profile.distances, profile.diameters), colour, 2)

    heading = box[1] + 14
    indent = canvas.text((box[0], heading), f"Branch {profile.branch}", colour, 16) + 14
    summary = "too little healthy vessel to grade"
    if found := profile.stenosis:
        ends = place(found.distance, np.array([found.minimal_diameter, found.reference_diameter]))
        canvas.line(ends, WHITE)
        canvas.circle(ends[0], 3.5, WHITE, -1)
        summary = (
            f"{found.percent:.0f}% stenosis: lumen {found.minimal_diameter * size:.1f} {unit}, "
            f"reference {found.reference_diameter * size:.1f} {unit}"
        )
    canvas.text((box[0] + indent, heading), summary, WHITE)


def _ticks(limit: float, most: int) -> np.ndarray:
    steps = 10 ** np.floor(np.log10(limit / most)) * np.array([1, 2, 5, 10])
    return np.arange(0, limit, steps[steps >= limit / most][0])


DRAWERS = {FUNDUS.name: _fundus, XRAY.name: _xray}
