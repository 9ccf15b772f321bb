"""Drawing smooth lines and text on a dark page."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tubemllm.biomarkers.curves import Runs

Colour = tuple[int, int, int]
# The hues are Okabe and Ito's, which stay apart in every kind of colour blindness.
ORANGE, SKY, GREEN = (230, 159, 0), (86, 180, 233), (0, 158, 115)
YELLOW, VERMILION, PINK = (240, 228, 66), (235, 94, 0), (204, 121, 167)
WHITE, GREY, FAINT, PAGE = (245, 245, 245), (165, 170, 178), (52, 56, 64), (20, 22, 26)
FRACTION_BITS = 4


class Canvas:
    """An RGB image to draw on. Places are (x, y), and may lie between pixels."""

    def __init__(self, width: int, height: int) -> None:
        self.pixels = np.tile(np.array([PAGE] * width, np.uint8), (height, 1, 1))
        self._texts: list[tuple] = []

    def lines(self, paths: Sequence[np.ndarray], colour: Colour, thickness: int = 1) -> None:
        fixed = [np.round(np.multiply(path, 1 << FRACTION_BITS)).astype(np.int32) for path in paths]
        cv2.polylines(self.pixels, fixed, False, colour, thickness, cv2.LINE_AA, FRACTION_BITS)

    def line(self, path: Sequence | np.ndarray, colour: Colour, thickness: int = 1) -> None:
        """Draw a path, with gaps at its NaN points."""
        points = np.asarray(path, float)
        rows, runs = Runs.within(np.isfinite(points).all(1))
        self.lines([points[rows[runs.rows(run)]] for run in range(len(runs))], colour, thickness)

    def circle(
        self, centre: Sequence | np.ndarray, radius: float, colour: Colour, thickness: int = 1
    ) -> None:
        """Draw a circle. A `thickness` of −1 fills it."""
        x, y, radius = (round(value * (1 << FRACTION_BITS)) for value in (*centre, radius))
        cv2.circle(self.pixels, (x, y), radius, colour, thickness, cv2.LINE_AA, FRACTION_BITS)

    def text(
        self,
        place: Sequence | np.ndarray,
        text: str,
        colour: Colour = GREY,
        size: int = 14,
        anchor: str = "lm",
        halo: bool = False,
    ) -> float:
        """Write a text, and return its width. A `halo` keeps it legible over an image."""
        self._texts.append((tuple(place), text, colour, _font(size), anchor, 2 * halo))
        return _font(size).getlength(text)

    def finish(self) -> np.ndarray:
        picture = Image.fromarray(self.pixels)
        pen = ImageDraw.Draw(picture)
        for place, text, colour, font, anchor, halo in self._texts:
            pen.text(place, text, colour, font, anchor, stroke_width=halo, stroke_fill=PAGE)
        return np.array(picture)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
