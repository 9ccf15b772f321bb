"""The masks of the named coronary arteries, each as one piece along its artery."""

from collections.abc import Mapping

import cv2
import numpy as np

from tubemllm.biomarkers.graph import build_graph
from tubemllm.biomarkers.routes import Roads
from tubemllm.biomarkers.sections import value_at
from tubemllm.biomarkers.walls import WIDEST_BULGE
from tubemllm.core.model import Prediction
from tubemllm.topology import label_components

USUAL_OVER = 61  # points of the graph, over which a side branch's mouth is short


def take_trunks(whole: Prediction, shares: Mapping[str, np.ndarray]) -> dict[str, Prediction]:
    """Divide the vessels by the probability of each name, along the ways that `measure` takes."""
    from scipy.ndimage import median_filter

    shape = whole.mask.shape
    graph = build_graph(whole.mask, max(shape), whole.modality)
    at_points = {name: value_at(share, graph.points, shape) for name, share in shares.items()}
    masks = {name: np.zeros(shape, bool) for name in shares}
    for route in Roads(graph).trunks(at_points) if len(graph.runs) else []:
        rows = route.rows[route.own]
        pixels = np.round(graph.points[rows]).astype(np.int32).clip(0, np.array(shape[::-1]) - 1)
        reaches = WIDEST_BULGE * median_filter(graph.radii[rows], USUAL_OVER, mode="nearest")
        tube, line = np.zeros((2, *shape), np.uint8)
        for pixel, reach in zip(
            pixels.tolist(), np.maximum(reaches, graph.radii[rows]), strict=True
        ):
            cv2.circle(tube, pixel, round(reach + 0.5), 1, cv2.FILLED)
        cv2.polylines(line, [pixels], False, 1)
        _, pieces = label_components((tube.view(bool) & whole.mask) | line.view(bool))
        masks[str(route.artery)] = pieces == pieces[*pixels[0, ::-1]]

    def prediction(name: str, mask: np.ndarray) -> Prediction:
        # Outside the vessels the probability stays, as it places the wall between pixels.
        is_rim = cv2.dilate(mask.view(np.uint8), None).view(bool) & ~whole.mask & ~whole.dropped
        doubt = np.minimum(whole.probability * shares[name], whole.threshold / 2)
        probability = np.where(mask | is_rim, whole.probability, doubt)
        nothing = np.zeros(shape, bool)
        return whole._replace(
            structure=name, probability=probability, mask=mask, bridges=[], dropped=nothing
        )

    return {name: prediction(name, mask) for name, mask in masks.items()}
