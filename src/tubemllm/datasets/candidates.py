"""A source's imperfect masks, and the measured facts that answers are derived from."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.random import Generator

from tubemllm import topology
from tubemllm.datasets import damage
from tubemllm.datasets.sources import Source
from tubemllm.dialogue.evidence import compare
from tubemllm.imaging.resize import resize_mask
from tubemllm.pipeline.segmentation import Segmenter

WINDOW_SHARE = 0.28  # of the source's long side
WINDOWS = 6
HARD_FAULTS = ("pruned", "bridges", "other image")  # they leave the component count normal

Window = tuple[int, int, int, int]  # top, left, side, quarter turns


@dataclass
class Facts:
    """What `topology` says of one source's masks."""

    source: str
    modality: str
    split: str
    structures: list[str]
    # For the whole image (None) and for some windows: each mask's components and loops.
    counts: dict[Window | None, dict[str, dict[str, int]]] = field(default_factory=dict)
    scores: dict[str, dict[str, float]] = field(default_factory=dict)  # against the label
    evidence: dict[str, dict[str, float]] = field(default_factory=dict)  # against a model's mask


def quality(scores: dict[str, float]) -> str | None:
    """Good, poor, or None for a mask between the two."""
    unmatched, paths, cldice = (scores[k] for k in ("betti0_matching", "correct_paths", "cldice"))
    if unmatched >= 20 or paths <= 40 or cldice <= 60:
        return "poor"
    return "good" if unmatched <= 10 and paths >= 60 and cldice >= 75 else None


def is_better(first: dict[str, float], second: dict[str, float]) -> bool:
    return (
        first["correct_paths"] >= second["correct_paths"] + 10
        and first["betti0_matching"] <= second["betti0_matching"]
    )


def cut_window(picture: np.ndarray, window: Window | None) -> np.ndarray:
    if window is None:
        return picture
    top, left, side, turns = window
    return np.ascontiguousarray(np.rot90(picture[top : top + side, left : left + side], turns))


def random_window(shape: tuple[int, ...], rng: Generator) -> Window:
    side = min(round(WINDOW_SHARE * max(shape[:2])), *shape[:2])
    top, left = (int(rng.integers(length - side + 1)) for length in shape[:2])
    return top, left, side, int(rng.integers(4))


def synthetic_masks(label: np.ndarray, other: np.ndarray, rng: Generator) -> dict[str, np.ndarray]:
    """Faults from slight to gross. `other` is another image's label."""

    def amount(least: int, most: int) -> int:
        return int(np.exp(rng.uniform(np.log(least), np.log(most))))

    widened = cv2.dilate(label.view(np.uint8), np.ones((2, 2), np.uint8))
    return {
        "widened": damage.add_islands(widened.view(bool), amount(1, 7), rng),
        "few breaks": damage.cut(label, amount(2, 16), rng),
        "breaks": damage.cut(label, amount(25, 150), rng),
        "islands": damage.add_islands(label, amount(22, 120), rng),
        "bridges": damage.add_bridges(label, amount(15, 200), rng),
        "pruned": damage.prune(label, amount(4, 50), rng),
        "pruned:half": damage.keep_one_side(label, rng),
        "other image": resize_mask(other, label.shape),
    }


def add_candidates(
    source: Source, probabilities: dict[str, np.ndarray], other: np.ndarray, rng: Generator
) -> np.ndarray:
    """Add the networks' and the synthetic masks. Returns a stand-in for the model's own mask."""
    for name, probability in probabilities.items():
        source.candidates[f"network:{name}"] = probability > rng.uniform(0.4, 0.65)
    names = rng.permutation(list(probabilities))
    source.candidates["reconnected"] = topology.reconnect(probabilities[names[0]]).mask
    source.candidates |= synthetic_masks(source.label("vessels"), other, rng)
    return topology.reconnect(np.mean([probabilities[n] for n in names[1:]], axis=0), 0.4).mask


def add_model_masks(source: Source, model: Segmenter, rng: Generator) -> np.ndarray:
    """Returns the model's mask, and adds a rougher cut of it: a strong method's result."""
    result = model.segment(source.image, modality=source.modality)
    source.candidates["network:tubemllm"] = result.probability > rng.uniform(0.6, 0.9)
    return result.mask


def measure(source: Source, own_mask: np.ndarray | None, rng: Generator) -> Facts:
    """Count in every mask. With the model's `own_mask`, score the candidates too."""
    facts = Facts(source.name, source.modality, source.split, list(source.coverage))
    tubular = [name for name in source.coverage if name != "disc"]
    masks = {name: source.mask(name) for name in (*tubular, *source.candidates)}
    for window in (None, *(random_window(source.image.shape, rng) for _ in range(WINDOWS))):
        parts = {name: cut_window(mask, window) for name, mask in masks.items()}
        facts.counts[window] = {
            name: {quantity: count(part) for quantity, count in topology.COUNTERS.items()}
            for name, part in parts.items()
        }
    if own_mask is not None:
        label, own = topology.Reference(masks["vessels"]), topology.Reference(own_mask)
        for name in ("vessels", *source.candidates):
            candidate = topology.Reference(masks[name])
            facts.scores[name] = label.score(candidate)
            facts.evidence[name] = compare(candidate, own)
    return facts
