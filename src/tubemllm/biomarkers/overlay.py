"""Drawing the measurements on their image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import cv2
import numpy as np

from tubemllm.biomarkers import canvas as colours
from tubemllm.biomarkers.canvas import FAINT, GREY, WHITE, YELLOW, Canvas, Colour
from tubemllm.biomarkers.columns import ZONES
from tubemllm.biomarkers.curves import Runs
from tubemllm.biomarkers.disc import Disc
from tubemllm.biomarkers.graph import VesselGraph
from tubemllm.biomarkers.junctions import Junctions
from tubemllm.biomarkers.stenosis import Profile
from tubemllm.biomarkers.walls import axis_of
from tubemllm.domain import FUNDUS, STRUCTURES, TRUNKS, XRAY
from tubemllm.imaging.resize import resize

PHOTOGRAPH_SIDE, ANGIOGRAM_SIDE, PLOTS_WIDTH, FOOTER = 1100, 740, 540, 96
KIND_COLOURS = {"artery": colours.VERMILION, "vein": colours.SKY, None: WHITE}
TRUNK_COLOURS = dict(
    zip(
        [t.name for t in TRUNKS],
        [colours.PINK, colours.ORANGE, colours.GREEN, colours.SKY],
        strict=True,
    )
)
MOST_PLOTS = 4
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
    "median_stenosis_percent": ("Its median over frames, %", ".0f"),
    "lesions": ("Lesions", "d"),
    "possible_occlusions": ("Possible occlusions", "d"),
}


@dataclass(frozen=True, match_args=False)  # read-only, as `Measurements` is
class Measured(Protocol):
    """What is drawn of `Measurements`."""

    values: dict[str, Any]
    reasons: dict[str, str]
    segments: list[dict[str, Any]]
    graph: VesselGraph
    junctions: Junctions
    pixel_mm: float | None
    disc: Disc | None
    equivalents: list[np.ndarray]
    passes: Sequence[Sequence[float]]
    profiles: list[Profile]
    lesions: list[dict[str, Any]]
    stretch: tuple[float, ...]


class _Sheet(Canvas):
    """A page with an image at its top left."""

    def __init__(self, image: np.ndarray, side: int, width: int, least_height: int) -> None:
        self.scale = side / max(image.shape[:2])
        shown = resize(image, tuple(max(1, round(n * self.scale)) for n in image.shape[:2]))
        self.bottom = max(least_height, shown.shape[0])
        super().__init__(width, self.bottom + FOOTER)
        self.labels: list[tuple[np.ndarray, np.ndarray]] = []  # each one's middle and half size
        left = (side - shown.shape[1]) // 2
        self.corner = np.array([left, 0]) + (self.scale - 1) / 2
        self.pixels[: shown.shape[0], left : left + shown.shape[1]] = np.atleast_3d(shown)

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
    # Dimmed, so that an artery's colour stands out from the retina's.
    gain = min(3, 165 / max(1, np.percentile(image[::8, ::8].max(2), 95)))
    sheet = _Sheet(cv2.convertScaleAbs(image, alpha=gain), PHOTOGRAPH_SIDE, PHOTOGRAPH_SIDE, 0)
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
    if (x := found.values["fovea_x_px"]) is not None:
        fovea = sheet.at((x, found.values["fovea_y_px"]))
        sheet.lines(
            [np.array([fovea - arm, fovea + arm]) for arm in 12 * np.eye(2)], colours.GREEN, 2
        )
    sheet.lines([points[rows] for rows in found.equivalents], WHITE, 6)
    for kind, colour in KIND_COLOURS.items():
        chosen = [row["segment"] for row in found.segments if row["kind"] == kind]
        sheet.lines([points[graph.runs.rows(index)] for index in chosen], colour, 2 if kind else 1)
    rows, bridges = Runs.within(graph.on_bridge, graph.runs.owner)
    sheet.lines([points[rows[bridges.rows(index)]] for index in range(len(bridges))], YELLOW, 2)
    for centre in sheet.at(graph.nodes[[fork.node for fork in found.junctions.forks]]):
        sheet.circle(centre, 2.5, WHITE, -1)
    for x, y in (*found.passes, *(graph.nodes[each].mean(0) for each in found.junctions.crossings)):
        sheet.circle(sheet.at((x, y)), 5, colours.PINK, 2)
    legend = {
        "Artery": KIND_COLOURS["artery"],
        "Vein": KIND_COLOURS["vein"],
        "Outline: in CRAE or CRVE. Dot: fork. Line: of no kind": WHITE,
        "Crossing": colours.PINK,
        "Bridge": YELLOW,
        "Disc, zones and fovea": colours.GREEN,
    }
    sheet.footer(found, FUNDUS_FIGURES, legend)
    return sheet.finish()


def _xray(found: Measured, image: np.ndarray) -> np.ndarray:
    grey = cv2.convertScaleAbs(np.ascontiguousarray(image[..., 1]), alpha=0.85)
    sheet = _Sheet(grey, ANGIOGRAM_SIDE, ANGIOGRAM_SIDE + PLOTS_WIDTH, ANGIOGRAM_SIDE)
    _pixel_axes(sheet, grey.shape, found.stretch)
    branches = [lesion["branch"] for lesion in found.lesions]
    ranked = sorted(found.profiles, key=lambda p: [*branches, p.branch].index(p.branch))
    for profile in ranked:
        _outline(sheet, profile, [row for row in found.lesions if row["branch"] == profile.branch])

    left, right = ANGIOGRAM_SIDE + 20, ANGIOGRAM_SIDE + PLOTS_WIDTH - 24
    height = (ANGIOGRAM_SIDE - 40) / np.clip(len(ranked), 2, MOST_PLOTS)
    for rank, profile in enumerate(ranked[:MOST_PLOTS]):
        box = left, 40 + rank * height, right, 36 + (rank + 1) * height
        _plot_profile(sheet, box, profile, found)
    units = "mm" if found.pixel_mm else "px"
    title = f"Diameter along each artery, in {units}. Dashed: the reference"
    sheet.text((left, 20), title if ranked else found.reasons["max_stenosis_percent"])
    legend = {"Lesion, between two bars": WHITE, "Lesion that cannot be graded": YELLOW}
    sheet.footer(found, XRAY_FIGURES, legend)
    return sheet.finish()


def _pixel_axes(sheet: _Sheet, shape: tuple[int, ...], stretch: Sequence[float]) -> None:
    """Tick the top and the left edge in the file's own pixels, in which points are given."""
    for along, inward, anchor in (((1, 0), (0, 1), "mt"), ((0, 1), (1, 0), "lm")):
        factor = np.dot(stretch, along)
        for tick in _ticks(np.dot(shape[::-1], along) / factor, 11)[1:]:
            place = sheet.at(np.multiply(along, (tick + 0.5) * factor) - 0.5)
            sheet.line([place, place + np.multiply(inward, 7)], WHITE)
            sheet.text(place + np.multiply(inward, 10), f"{tick:g}", WHITE, 11, anchor, halo=True)


def _title_and_colour(profile: Profile) -> tuple[str, Colour]:
    if not profile.artery:
        return f"Branch {profile.branch}", GREY
    title = STRUCTURES[profile.artery].words[0]
    return title[0].upper() + title[1:], TRUNK_COLOURS[profile.artery]


def _outline(sheet: _Sheet, profile: Profile, lesions: list[dict[str, Any]]) -> None:
    """Draw an artery's walls and its name. At a lesion, bars beside it leave the lumen in sight."""
    title, colour = _title_and_colour(profile)
    points, normals = axis_of(profile.points, 4)
    clear = np.fmax(np.fmax(profile.reference, profile.diameters), 4) / 2 + 5 / sheet.scale
    walls = profile.diameters / 2
    for lesion in lesions:
        away = abs(profile.distances - lesion["distance_px"])
        is_within = away <= max(lesion["length_px"] / 2, 3)
        walls = np.where(is_within, np.nan, walls)
        reach, percent = clear[is_within].max(), lesion["stenosis_percent"]
        mark = YELLOW if percent is None else WHITE
        for side in (-reach, reach):
            sheet.line(sheet.at(points + side * normals)[is_within], mark, 2)
        text = f"#{lesion['lesion']} " + ("?" if percent is None else f"{percent:.0f}%")
        rows = away.argsort()[:25:8]
        _label(sheet, points[rows], normals[rows], reach, text, mark)
    for side in (-1, 1):
        sheet.line(sheet.at(profile.points + side * normals * walls[:, None]), colour)
    rows = (len(points) * np.array([0.65, 0.5, 0.8, 0.35, 0.95])).astype(int)
    _label(sheet, points[rows], normals[rows], clear[rows].max(), title, colour)


def _label(
    sheet: _Sheet, points: np.ndarray, normals: np.ndarray, reach: float, text: str, colour: Colour
) -> None:
    """Write a text further than `reach` from a vessel's axis, at the first point that has room."""
    half = np.array([4.6 * len(text), 9])
    outward = np.stack([normals, -normals], 1).reshape(-1, 2)
    places = sheet.at(points.repeat(2, 0) + reach * outward)
    places = (places + outward * (abs(outward) @ half + 4)[:, None]).clip(
        half, ANGIOGRAM_SIDE - half
    )
    clashes = sum(
        ((abs(places - at) < half + size).all(1) for at, size in sheet.labels), 0 * places[:, 0]
    )
    place = places[np.argmin(clashes)]
    sheet.labels.append((place, half))
    sheet.text(place, text, colour, 15, "mm", halo=True)


def _plot_profile(canvas: Canvas, box: Sequence[float], profile: Profile, found: Measured) -> None:
    """Plot the diameters in a box, which is its left, top, right and bottom."""
    left, top, right, bottom = np.add(box, (32, 34, 0, -24))
    size, unit = (found.pixel_mm, "mm") if found.pixel_mm else (1.0, "px")
    longest = max(profile.distances[-1], 1) * size
    widest = 1.1 * np.fmax.reduce(profile.diameters, initial=1) * size
    title, colour = _title_and_colour(profile)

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
    is_dash = place(profile.distances, 0)[:, 0] % 12 < 8
    canvas.line(place(profile.distances, np.where(is_dash, profile.reference, np.nan)), GREY)
    canvas.line(place(profile.distances, profile.diameters), colour, 2)
    for lesion in (row for row in found.lesions if row["branch"] == profile.branch):
        lumen, mark = lesion["minimal_lumen_diameter_px"], WHITE
        if lumen is None:
            lumen, mark = 0, YELLOW
        spot = place(lesion["distance_px"], lumen)
        canvas.circle(spot, 3.5, mark, -1)
        canvas.text(spot - (0, 16), f"#{lesion['lesion']}", mark, 12, "mm", halo=True)

    heading = box[1] + 14
    indent = canvas.text((box[0], heading), title, colour, 16) + 14
    if tightest := profile.stenosis:
        lumen, reference = tightest.minimal_diameter * size, tightest.reference_diameter * size
        summary = f"{tightest.percent:.0f}% stenosis: lumen {lumen:.1f} of {reference:.1f} {unit}"
        canvas.text((box[0] + indent, heading), summary, WHITE)


def _ticks(limit: float, most: int) -> np.ndarray:
    steps = 10 ** np.floor(np.log10(limit / most)) * np.array([1, 2, 5, 10])
    return np.arange(0, limit, steps[steps >= limit / most][0])


DRAWERS = {FUNDUS.name: _fundus, XRAY.name: _xray}
