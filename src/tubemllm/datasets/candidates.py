"""A source's imperfect masks, and the measured facts that answers are derived from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from tubemllm import topology
from tubemllm.datasets import damage
from tubemllm.datasets.sources import Source
from tubemllm.dialogue import grading
from tubemllm.domain import STRUCTURES, VESSELS
from tubemllm.imaging.resize import resize_mask
from tubemllm.pipeline.segmentation import Segmenter

HARD_FAULTS = ("pruned", "bridges", "other image")  # they leave the component count normal


@dataclass
class Facts:
    """What `topology` says of one source's masks."""

    source: str
    modality: str
    split: str
    structures: list[str]
    counts: dict[str, dict[str, int]] = field(default_factory=dict)  # components and loops
    scores: dict[str, dict[str, float]] = field(default_factory=dict)  # against the label
    evidence: dict[str, dict[str, float]] = field(default_factory=dict)  # against a model's mask


def quality(scores: dict[str, float]) -> str | None:
    """Return "good", "poor", or None for a mask between the two."""
    unmatched, paths, cldice = (scores[k] for k in ("betti0_matching", "correct_paths", "cldice"))
    if unmatched >= 20 or paths <= 40 or cldice <= 60:
        return "poor"
    return "good" if unmatched <= 10 and paths >= 60 and cldice >= 75 else None


def is_better(first: dict[str, float], second: dict[str, float]) -> bool:
    return (
        first["correct_paths"] >= second["correct_paths"] + 10
        and first["betti0_matching"] <= second["betti0_matching"]
    )


def grades(scores: dict[str, float]) -> dict[str, float]:
    """Return the right answers to the questions on a mask's quality.

    A mask that is only just good, or good but for its false loops, is taught no verdict.
    """
    found, verdict = {grading.PATHS.name: scores["correct_paths"]}, quality(scores)
    is_clearly_good = scores["correct_paths"] >= 75 and scores["betti1_number"] <= 10
    if verdict == "poor" or (verdict and is_clearly_good):
        found[grading.GOOD.name] = verdict == "good"
    return found


def count(mask: np.ndarray) -> dict[str, int]:
    return {quantity: counter(mask) for quantity, counter in topology.COUNTERS.items()}


def synthetic_masks(label: np.ndarray, other: np.ndarray, rng: Generator) -> dict[str, np.ndarray]:
    """Make one mask with each fault, from slight to gross. `other` is another image's label."""
    return {name: make(label) for name, make in _faults(lambda: other, rng).items()}


def random_candidate(
    label: np.ndarray, other: Callable[[], np.ndarray], stored: Sequence[np.ndarray], rng: Generator
) -> np.ndarray:
    """Return the label, a stored imperfect mask, or the label with one or two faults."""
    faults = _faults(other, rng) | {
        "none": lambda mask: mask,
        "some breaks": lambda mask: damage.cut(mask, int(rng.integers(8, 40)), rng),
        "faded": lambda mask: damage.lose_thin_vessels(mask, int(rng.integers(2, 40)), rng),
        "moved": lambda mask: np.roll(
            mask[:: rng.choice((1, -1))], rng.integers(12, 90, 2), (0, 1)
        ),
        "stored": lambda mask: stored[int(rng.integers(len(stored)))] if len(stored) else mask,
        "blank": lambda mask: np.full_like(mask, rng.random() < 0.2),
    }
    weights = dict.fromkeys(faults, 2.0) | {"none": 7, "pruned": 3, "moved": 0.6, "blank": 0.15}
    shares = np.array(list(weights.values())) / sum(weights.values())
    for name in rng.choice(list(weights), 1 + (rng.random() < 0.15), p=shares):
        label = np.ascontiguousarray(faults[name](label))
    return label


def simulated_evidence(
    scores: dict[str, float], counts: dict[str, int], rng: Generator
) -> dict[str, float]:
    """Return what a mask might measure against a model's own, from its scores against a label.

    A model agrees with an expert only in part, and on a strange camera hardly at all. So both
    shares are scaled down at random, and likeness to the model's own mask is no proof either way.
    """
    is_strange = rng.random() < 0.15
    agreement = rng.uniform(0.1, 0.5) if is_strange else rng.uniform(0.5, 1.05)
    paths = scores["correct_paths"] * agreement + rng.normal(0, 2)
    cldice = scores["cldice"] * (0.55 + 0.4 * agreement + rng.normal(0, 0.05))
    return {**counts, grading.PATHS.name: paths, grading.CLDICE.name: cldice}


def add_candidates(
    source: Source, probabilities: dict[str, np.ndarray], other: np.ndarray, rng: Generator
) -> np.ndarray:
    """Add the networks' and the synthetic masks. Returns a stand-in for the model's own mask."""
    for name, probability in probabilities.items():
        source.candidates[f"network:{name}"] = probability > rng.uniform(0.4, 0.65)
    names = rng.permutation(list(probabilities))
    source.candidates["reconnected"] = topology.reconnect(probabilities[names[0]]).mask
    source.candidates |= synthetic_masks(source.label(VESSELS.name), other, rng)
    return topology.reconnect(np.mean([probabilities[n] for n in names[1:]], axis=0), 0.4).mask


def add_model_masks(source: Source, model: Segmenter, rng: Generator) -> np.ndarray:
    """Return the model's mask, and add a rougher cut of it: a strong method's result."""
    result = model.segment(source.image, modality=source.modality)
    source.candidates["network:tubemllm"] = result.probability > rng.uniform(0.6, 0.9)
    return result.mask


def measure(source: Source, own_mask: np.ndarray | None) -> Facts:
    """Count in every mask. With the model's `own_mask`, score the candidates too."""
    facts = Facts(source.name, source.modality, source.split, list(source.coverage))
    tubes = [name for name in source.coverage if STRUCTURES[name].geometry == "tube"]
    masks = {name: source.mask(name) for name in (*tubes, *source.candidates)}
    facts.counts = {name: count(mask) for name, mask in masks.items()}
    if own_mask is not None:
        label, own = topology.Reference(masks[VESSELS.name]), topology.Reference(own_mask)
        for name in (VESSELS.name, *source.candidates):
            candidate = topology.Reference(masks[name])
            facts.scores[name] = label.score(candidate)
            facts.evidence[name] = grading.evidence(candidate, own)
    return facts


def _faults(
    other: Callable[[], np.ndarray], rng: Generator
) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
    def amount(least: int, most: int) -> int:
        return int(np.exp(rng.uniform(np.log(least), np.log(most))))

    return {
        "widened": lambda mask: damage.add_islands(damage.widen(mask, 2), amount(1, 7), rng),
        "few breaks": lambda mask: damage.cut(mask, amount(2, 16), rng),
        "breaks": lambda mask: damage.cut(mask, amount(25, 150), rng),
        "islands": lambda mask: damage.add_islands(mask, amount(22, 120), rng),
        "bridges": lambda mask: damage.add_bridges(mask, amount(15, 200), rng),
        "pruned": lambda mask: damage.prune(mask, amount(4, 50), rng),
        "pruned:half": lambda mask: damage.keep_one_side(mask, rng),
        "other image": lambda mask: resize_mask(other(), mask.shape),
    }
