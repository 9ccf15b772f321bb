"""Scores for the tasks that end in an answer, with and without exact measurements."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from tubemllm.api import TubeMLLM
from tubemllm.benchmark.scores import Case, Result
from tubemllm.datasets.candidates import HARD_FAULTS, is_better, quality, synthetic_masks
from tubemllm.datasets.manifest import Row
from tubemllm.domain import MODALITIES
from tubemllm.imaging.read import read_mask
from tubemllm.topology import COUNTERS

PAIRS_PER_IMAGE = 3
MODES = {"": False, ", unaided": True}


def judgement(model: TubeMLLM, case: Case) -> Iterator[Result]:
    """Judge the label, other methods' masks and synthetic faults, each alone and in pairs."""
    if "vessels" not in case.row.labels:
        return
    masks = synthetic_masks(case.label.mask, read_mask(case.other.labels["vessels"]), case.rng)
    masks |= {"label": case.label.mask, **case.predictions}
    scores = {name: case.label.score(mask) for name, mask in masks.items()}
    pairs = [pair for pair in permutations(masks, 2) if is_better(*map(scores.__getitem__, pair))]
    chosen = case.rng.permutation(pairs)[:PAIRS_PER_IMAGE]
    masks["own"] = model.segment(case.image).mask

    for mode, unaided in MODES.items():

        def ask(question: str, *names: str, unaided: bool = unaided) -> object:
            return model.ask(
                question, case.image, *map(masks.__getitem__, names), unaided=unaided
            ).value

        for name in scores:
            if kind := _kind_of_mask(name, scores[name]):
                is_right = ask("Is this mask good?", name) is (quality(scores[name]) == "good")
                title = f"{case.row.modality} quality{mode}: {kind}"
                yield title, case.row.dataset, {"accuracy": 100 * is_right}
        is_worse = ask("Which mask is better?", "label", "own") == "B"
        title = f"{case.row.modality} label called worse than the model's own mask{mode}"
        yield title, case.row.dataset, {"share": 100 * is_worse}
        for better, worse in chosen:
            first = ask("Which mask is better?", better, worse)
            second = ask("Which mask is better?", worse, better)
            found = {"accuracy": 50.0 * (first == "A") + 50 * (second == "B")}
            yield f"{case.row.modality} better mask{mode}", case.row.dataset, found


def _kind_of_mask(name: str, scores: dict[str, float]) -> str | None:
    if name == "label":
        return "label"
    if quality(scores) != "poor":
        return "other good masks" if quality(scores) else None
    if scores["betti0_number"] >= 20:
        return "fragmented"
    return "hard" if name.startswith(HARD_FAULTS) else "other poor masks"


def counting(model: TubeMLLM, case: Case, medians: dict[str, dict]) -> Iterator[Result]:
    """Score counts by their absolute error, and the check "more than the training median?"."""
    if "vessels" not in case.row.labels:
        return
    for quantity, count in COUNTERS.items():
        truth, median = count(case.label.mask), medians[case.row.modality][quantity]
        title = f"{case.row.modality} {quantity}"
        guess = {"error": abs(median - truth), "accuracy": 100 * (truth <= median)}
        yield f"{title}: always the training median", case.row.dataset, guess
        for subject, masks in (("a given mask", [case.label.mask]), ("the image alone", [])):
            for mode, unaided in MODES.items():
                number, is_more = (
                    model.ask(question, case.image, *masks, unaided=unaided).value
                    for question in (
                        f"How many {quantity} are there?",
                        f"Are there more than {median} {quantity}?",
                    )
                )
                found = {
                    "error": abs((number if isinstance(number, int) else 0) - truth),
                    "accuracy": 100.0 * (is_more is (truth > median)),
                }
                yield f"{title}{mode}: {subject}", case.row.dataset, found


def median_counts(rows: list[Row]) -> dict[str, dict[str, int]]:
    """Return each modality's median components and loops in the training labels."""
    medians = {}
    for modality in MODALITIES:
        training = [row for row in rows if (row.split, row.modality) == ("train", modality)]
        labels = (read_mask(row.labels["vessels"]) for row in training if "vessels" in row.labels)
        counts = [[count(mask) for count in COUNTERS.values()] for mask in labels]
        middle = np.median(counts or [[1, 0]], axis=0).astype(int).tolist()
        medians[modality] = dict(zip(COUNTERS, middle, strict=True))
    return medians
