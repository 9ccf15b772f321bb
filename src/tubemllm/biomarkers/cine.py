"""Following a lesion through the frames around the one in which it was found."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from tubemllm.biomarkers.arteries import Artery
from tubemllm.biomarkers.lesions import Lesion
from tubemllm.biomarkers.sections import sample_lines
from tubemllm.biomarkers.walls import WIDEST_BULGE, axis_of, stride_of, trace_lumen
from tubemllm.errors import InputError
from tubemllm.imaging.resize import resize

FRAMES_EACH_WAY = 4
WELL_FILLED = 0.7  # of the depth that the artery's shadow has in the measured frame
SHOULDERS = 5  # diameters to either side of a lesion, which are followed with it
FLOW_SIDE = 256  # pixels; the motion is found at this size
WIDEST_VESSEL = 15  # pixels at that size


@dataclass(frozen=True)
class Cine:
    """The frames around the one that is measured."""

    frame: int  # that one, from 1
    read: Callable[[int], np.ndarray]  # a frame's RGB pixels, or an `InputError`


def follow(
    lesions: Sequence[Lesion], cine: Cine, shape: tuple[int, ...], is_bright: bool
) -> list[dict[int, float]]:
    """Return each lesion's percentage by frame, for as long as its artery stays well filled.

    Only the artery's course is carried from frame to frame. Its walls are traced anew in each.
    """

    def frames(way: int) -> Iterator[tuple[int, np.ndarray]]:
        for number in range(cine.frame, cine.frame + way * (FRAMES_EACH_WAY + 1), way):
            try:
                grey = resize(np.ascontiguousarray(cine.read(number)[..., 1]), shape)
            except InputError:  # past an end, or damaged
                return
            yield number, 255 - grey if is_bright else grey

    tracks = [_Track(lesion, cine.frame) for lesion in lesions]
    finder = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    for way in (-1, 1):
        going, before = {track: track.start for track in tracks}, None
        for number, grey in frames(way):
            shadows = _shadows(grey)
            if before is not None:
                flow = finder.calc(before, shadows, None)
                moved = {
                    track: track.read(number, grey, _carried(points, flow, shape))
                    for track, points in going.items()
                }
                going = {track: points for track, points in moved.items() if points is not None}
            if not going:
                break
            before = shadows
    return [dict(sorted(track.percents.items())) for track in tracks]


class _Track:
    def __init__(self, lesion: Lesion, frame: int) -> None:
        artery, lumen = lesion.artery, lesion.artery.lumen
        reach = int(SHOULDERS * artery.per_diameter)
        rows = slice(max(0, lesion.rows[0] - reach), lesion.rows[-1] + reach + 1)
        self.start, self.percents = lumen.centres[rows], {frame: float(lesion.percent)}
        self._radii = np.fmax(artery.reference, lumen.diameters)[rows] / 2
        self._depth, self._sigma = np.median(lumen.depths[rows]), artery.per_diameter / 2 + 2
        offsets = np.arange(len(self.start)) + rows.start - lesion.tightest
        self._is_near = abs(offsets) <= artery.per_diameter

    def read(self, frame: int, grey: np.ndarray, points: np.ndarray) -> np.ndarray | None:
        """Grade the lesion near these points. Return its centreline, or None if it is lost."""
        outer = np.tile(WIDEST_BULGE * self._radii, (2, 1))
        for slack in (2, 0.5):  # the first pass only centres the axis
            axis, normals = axis_of(points, self._sigma)
            lumen = trace_lumen(
                grey, axis, normals, 0 * outer, outer + slack * stride_of(grey.shape)
            )
            points = lumen.centres
        narrowing = Artery(None, lumen, slice(None), np.zeros(len(points), bool)).narrowing
        tightest = np.fmax.reduce(narrowing[self._is_near])
        if np.isnan(tightest) or np.median(lumen.depths) < WELL_FILLED * self._depth:
            return None
        self.percents[frame] = max(0, 100 * float(tightest))
        return points


def _shadows(grey: np.ndarray) -> np.ndarray:
    """Keep the narrow shadows, so that the flow follows arteries and not the ribs behind them."""
    small = cv2.GaussianBlur(resize(grey, (FLOW_SIDE,) * 2).astype(np.float32), (0, 0), 1)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (WIDEST_VESSEL,) * 2)
    return cv2.convertScaleAbs(
        cv2.morphologyEx(np.log(small + 8), cv2.MORPH_BLACKHAT, disc), alpha=500
    )


def _carried(points: np.ndarray, flow: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    scale = np.divide(shape[::-1], FLOW_SIDE)
    places = (points + 0.5) / scale - 0.5
    moves = [sample_lines(part, places, 0 * places, np.zeros(1)) for part in cv2.split(flow)]
    return points + scale * np.hstack(moves)
