"""The plot of a diameter profile."""

import numpy as np

from tubemllm.biomarkers.canvas import FAINT, GREY, WHITE, YELLOW, Canvas, Colour
from tubemllm.biomarkers.stenosis import Profile

Box = tuple[float, float, float, float]  # left, top, right, bottom


def plot_profile(
    canvas: Canvas, box: Box, profile: Profile, colour: Colour, pixel_mm: float | None
) -> None:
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
