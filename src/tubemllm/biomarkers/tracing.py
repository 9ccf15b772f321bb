"""From a mask to the pixel paths of its segments, without the artefacts of thinning."""

from collections import defaultdict
from dataclasses import dataclass

import cv2
import numpy as np

from tubemllm.errors import InputError
from tubemllm.topology.skeleton import SkeletonGraph, thin

# Lengths are in steps, so that they follow the image's scale.
SHORTEST_TWIG = 5  # beyond the wall of its parent
PINHOLE_AREA, LONGEST_LOOP = 10, 12
THICKEST_VESSEL = 400  # pixels; thinning a wider area would take minutes
BAND = 1500  # rows

Path = list[int]  # indices of skeleton pixels


@dataclass(frozen=True)
class Tracing:
    paths: list[np.ndarray]  # each a row of (x, y, distance to the background) per pixel
    ends: np.ndarray  # [segment, 2]: the nodes at each path's start and end


def fill_pinholes(mask: np.ndarray, step: float) -> np.ndarray:
    """Fill the tiny holes that pixels leave in every sharp fork, as each would become a loop."""
    filled = mask.astype(np.uint8)
    outlines, family = cv2.findContours(filled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for outline, parent in zip(outlines, family[0, :, 3] if outlines else [], strict=True):
        if parent >= 0 and cv2.contourArea(outline) < PINHOLE_AREA * max(1, step) ** 2:
            cv2.drawContours(filled, [outline], 0, 1, cv2.FILLED)
    return filled.view(bool)


def trace(mask: np.ndarray, step: float) -> Tracing:
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    boxed = np.pad(mask[top : top + height, left : left + width], 1)
    depth = _depths(boxed)
    if 2 * depth.max(initial=0) > THICKEST_VESSEL:
        raise InputError(
            f"the mask holds a solid area over {THICKEST_VESSEL} pixels wide, which is no vessel; "
            "vessels must be the mask's foreground"
        )
    line = thin(boxed)
    skeleton, radii = SkeletonGraph(line), depth[line[boxed]]
    rows, columns = skeleton.points.T
    pixels = np.column_stack([columns + left - 1, rows + top - 1, radii])

    paths = skeleton.paths()
    for _ in range(2):  # a loop or a fork can hide a spur
        paths = _joined(_without_tiny_loops(paths, step))
        paths = _joined(_without_spurs(paths, pixels, step))
    paths, ends = _merge_junctions(paths, pixels)
    is_tip = np.bincount(ends.ravel())[ends] == 1
    return Tracing([_unhooked(pixels[p], t) for p, t in zip(paths, is_tip, strict=True)], ends)


def _depths(mask: np.ndarray) -> np.ndarray:
    """Return each vessel pixel's distance to the background. Working in bands saves memory."""
    parts = []
    for top in range(0, len(mask), BAND):
        margin = min(top, THICKEST_VESSEL // 2 + 2)
        band = mask[top - margin : top + BAND + THICKEST_VESSEL // 2 + 2]
        depth = cv2.distanceTransform(band.view(np.uint8), cv2.DIST_L2, 5)
        parts.append(depth[margin : margin + BAND][mask[top : top + BAND]])
    return np.concatenate(parts)


def _paths_at(paths: list[Path]) -> dict[int, list[int]]:
    meeting = defaultdict(list)
    for index, path in enumerate(paths):
        meeting[path[0]].append(index)
        meeting[path[-1]].append(index)
    return meeting


def _length(path: Path, pixels: np.ndarray) -> float:
    """Estimate a path's length: exactly if it is straight, and from below if not."""
    (x, y, _), (end_x, end_y, _) = pixels[path[0]].tolist(), pixels[path[-1]].tolist()
    return max(len(path) - 1, abs(complex(x - end_x, y - end_y)))


def _without_tiny_loops(paths: list[Path], step: float) -> list[Path]:
    """Remove tiny rings, and one of two short paths between the same junctions."""
    kept, seen = [], set()
    for path in sorted(paths, key=len):
        ends = frozenset((path[0], path[-1]))
        if len(path) > LONGEST_LOOP * step or (len(ends) == 2 and ends not in seen):
            kept.append(path)
        seen.add(ends)
    return kept


def _without_spurs(paths: list[Path], pixels: np.ndarray, step: float) -> list[Path]:
    """Remove the spurs that grow from a bump or a corner, and hardly leave their vessel."""
    meeting = _paths_at(paths)

    def is_spur(path: Path) -> bool:
        base, tip = sorted((path[0], path[-1]), key=lambda end: -len(meeting[end]))
        if len(meeting[tip]) > 1:
            return False
        if len(meeting[base]) == 1:  # a piece of its own is a vessel unless it is a dot
            return _length(path, pixels) < max(2, pixels[base, 2])
        protrusion = _length(path, pixels) + pixels[tip, 2] - pixels[base, 2]
        return protrusion < max(SHORTEST_TWIG * step, pixels[base, 2])

    return [path for path in paths if not is_spur(path)]


def _joined(paths: list[Path]) -> list[Path]:
    """Join paths wherever just two meet."""
    by_index = dict(enumerate(paths))
    meeting = _paths_at(paths)
    for node, indices in meeting.items():
        if len(indices) == 2 and indices[0] != indices[1]:
            kept, merged = indices
            first, second = by_index[kept], by_index.pop(merged)
            first = first if first[-1] == node else first[::-1]
            second = second if second[0] == node else second[::-1]
            by_index[kept] = first + second[1:]
            far_end = meeting[second[-1]]
            far_end[far_end.index(merged)] = kept
    return list(by_index.values())


def _merge_junctions(paths: list[Path], pixels: np.ndarray) -> tuple[list[Path], np.ndarray]:
    """Merge forks within each other's reach, into which thinning has split a crossing."""
    degree = {node: len(indices) for node, indices in _paths_at(paths).items()}
    merged_into: dict[int, int] = {}

    def node_of(pixel: int) -> int:
        while pixel in merged_into:
            pixel = merged_into[pixel]
        return pixel

    kept = []
    for path in sorted(paths, key=len):
        first, second = node_of(path[0]), node_of(path[-1])
        is_short = _length(path, pixels) < pixels[path[0], 2] + pixels[path[-1], 2]
        together = degree[first] + degree[second] - 2
        # Without a limit, a row of side branches would collapse into one node.
        may_merge = first != second and (together <= 4 or len(path) <= 2)
        if is_short and may_merge and min(degree[first], degree[second]) >= 3:
            merged_into[second], degree[first] = first, together
        elif is_short and first == second and degree[first] > 4:
            degree[first] -= 2  # the last side of a tiny ring of junctions
        else:
            kept.append(path)
    kept.sort()  # from the top of the image down
    ends = np.array([(node_of(path[0]), node_of(path[-1])) for path in kept], int)
    return kept, np.unique(ends, return_inverse=True)[1].reshape(-1, 2)


def _unhooked(path: np.ndarray, is_tip: np.ndarray) -> np.ndarray:
    """Cut off a tip that swerves into a blunt end's corner, where its radius falls steeply."""
    for at_tip in is_tip:
        if at_tip:
            radii = path[: len(path) // 3 + 1, 2]
            is_steep = radii - radii[0] > 1.5 + 0.3 * np.arange(len(radii))
            if is_steep.any():
                path = path[np.argmax(radii >= 0.9 * radii[is_steep].max()) :]
        path = path[::-1]
    return path
