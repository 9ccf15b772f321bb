"""Locates a mask's components, loops and faults, for showing them. Points are (x, y)."""

from typing import NamedTuple

import cv2
import numpy as np

from tubemllm.topology import dice, label_components
from tubemllm.topology.faults import find_breaks, find_false_bridges

SHADES = 5  # for components: the largest has the first to itself
FIRST_LOOP, LOOP_SHADES = SHADES + 1, 5


class Regions(NamedTuple):
    components: int
    loops: np.ndarray  # a row of x, y and area for each
    labels: np.ndarray  # uint8: 0, a component's shade from 1, or a loop's from `FIRST_LOOP`


class Faults(NamedTuple):
    breaks: np.ndarray
    false_bridges: np.ndarray
    dice: float  # percent


def find_regions(mask: np.ndarray) -> Regions:
    """Shade the components and the insides of the loops."""
    count, components = label_components(mask)
    by_size = np.argsort(-np.bincount(components[mask], minlength=count + 1)[1:], kind="stable")
    shades = np.zeros(count + 1, np.uint8)
    shades[by_size + 1] = 2 + np.arange(-1, count - 1) % (SHADES - 1)
    shades[by_size[:1] + 1] = 1

    # The frame joins all background that reaches the border into region 1.
    background = np.pad(~mask, 1, constant_values=True).view(np.uint8)
    _, holes, boxes, centres = cv2.connectedComponentsWithStats(background, connectivity=4)
    areas = boxes[2:, cv2.CC_STAT_AREA]
    fillings = np.zeros(len(boxes), np.uint8)
    fillings[np.argsort(-areas) + 2] = FIRST_LOOP + np.arange(len(areas)) % LOOP_SHADES
    labels = shades[components] + fillings[holes[1:-1, 1:-1]]
    return Regions(count, np.column_stack([centres[2:] - 1, areas]), labels)


def find_faults(mask: np.ndarray, reference: np.ndarray) -> Faults:
    """Locate the mask's breaks and false bridges, against the reference."""
    breaks, bridges = find_breaks(mask, reference), find_false_bridges(mask, reference)
    return Faults(breaks[:, ::-1], bridges[:, ::-1], dice(mask, reference))
