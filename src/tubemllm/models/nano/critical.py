"""The few pixels that decide a mask's topology, weighted so that each fault counts alike."""

from typing import NamedTuple

import cv2
import numpy as np

from tubemllm.topology.faults import label_gaps
from tubemllm.topology.fragments import label_fragments
from tubemllm.topology.skeleton import NEIGHBOURS


class Goal(NamedTuple):
    """What one step of the sampler should have drawn in one crop."""

    target: np.ndarray
    centreline: np.ndarray
    lower: np.ndarray  # extra weight on pixels that must go
    lift: np.ndarray  # extra weight on pixels that must come


def drawing_goal(predicted: np.ndarray, label: np.ndarray, centreline: np.ndarray) -> Goal:
    """The label, with stress on islands that touch no vessel and on gaps."""
    islands = fragment_weights(predicted, spared=label > 0.5)
    return Goal(label, centreline, islands, gap_weights(predicted, centreline))


def cleaning_goal(drawn: np.ndarray, label: np.ndarray, centreline: np.ndarray) -> Goal:
    """For the last step: join each fragment or give it up.

    `drawn` is this step's mask and the one before. What is still loose in it leaves the target,
    true or not. Were it left in, the model would hedge at the threshold and shatter it.
    """
    loose = fragment_weights(drawn, spared=np.zeros_like(drawn))
    gaps = gap_weights(drawn, centreline)
    given_up = cv2.dilate((loose > 0).view(np.uint8), NEIGHBOURS).view(bool) & (gaps == 0)
    return Goal(label * ~given_up, centreline & ~given_up, loose, gaps)


def fragment_weights(predicted: np.ndarray, spared: np.ndarray) -> np.ndarray:
    """1/√area on each loose fragment that has no pixel in `spared`."""
    pieces, is_loose, areas = label_fragments(predicted)
    is_loose[pieces[spared]] = False
    return (is_loose / np.sqrt(np.maximum(areas, 1))).astype(np.float32)[pieces]


def gap_weights(predicted: np.ndarray, centreline: np.ndarray) -> np.ndarray:
    """1/√length on each missed stretch of centreline that has found vessel at two ends."""
    stretches, is_gap = label_gaps(predicted, centreline)
    lengths = np.bincount(stretches[stretches > 0], minlength=len(is_gap))
    return (is_gap / np.sqrt(np.maximum(lengths, 1))).astype(np.float32)[stretches]
