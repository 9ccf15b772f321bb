"""`tubemllm score`: compares masks with their references."""

import json
import sys
from argparse import Namespace
from pathlib import Path
from statistics import fmean

from tubemllm import topology
from tubemllm.domain.warnings import WARNINGS
from tubemllm.errors import InputError
from tubemllm.imaging.read import open_mask, require_same_size
from tubemllm.io.files import pair_files


def score(options: Namespace) -> int:
    """Print the scores of one pair of masks, or of two folders. Returns the exit status."""
    folder = options.prediction
    if (folder / "results.csv").is_file() and (folder / "masks").is_dir():
        folder /= "masks"  # the output of `segment`, whose overlays are no masks
    pairs = pair_files(folder, options.reference)
    if not pairs:
        raise InputError(f"{folder} holds no masks")
    scores, warnings, failures = {}, {}, {}
    for found, partner in pairs:
        try:
            if partner is None:
                raise InputError(f"{options.reference} has no mask that pairs with {found.path}")
            scores[found.name], warnings[found.name] = _score_pair(
                found.path, partner, options.threshold
            )
        except InputError as error:
            if not folder.is_dir():
                raise
            failures[found.name] = str(error)
            print(f"tubemllm: {error}", file=sys.stderr)
    if not scores:
        raise InputError("no pair of masks could be scored")

    images = {name: {**row, "warnings": warnings[name]} for name, row in scores.items()}
    if folder.is_dir():
        mean = {key: fmean(row[key] for row in scores.values()) for key in topology.METRICS}
        codes = sorted(set().union(*warnings.values()))
        report = {**mean, "warnings": codes, "images": images, "failed": failures}
        rows = [*scores.items(), (f"mean of {len(scores)}", mean)]
    else:
        rows = list(scores.items())
        (report,) = images.values()
    print(json.dumps(report, indent=2) if options.json else table(rows))
    return int(bool(failures))


def _score_pair(
    predicted: Path, true: Path, threshold: float | None
) -> tuple[dict[str, float], list[str]]:
    """The scores, and the warnings of both masks. The threshold is the prediction's."""
    prediction, reference = open_mask(predicted, threshold), open_mask(true)
    require_same_size(prediction.mask, reference.mask.shape, str(predicted), str(true))
    for path, found in ((predicted, prediction), (true, reference)):
        for code in found.warnings:
            print(f"tubemllm: {path}: {code}: {WARNINGS[code]}", file=sys.stderr)
    codes = list(dict.fromkeys(prediction.warnings + reference.warnings))
    return topology.score(prediction.mask, reference.mask), codes


def table(rows: list[tuple[str, dict[str, float]]]) -> str:
    """Lay out named rows of scores as text."""
    width = max(len(name) for name, _ in rows)
    lines = [" " * width + "".join(f"  {key:>6}" for key in topology.METRICS)]
    for name, row in rows:
        cells = (f"  {round(row[key], 2):>{max(6, len(key))}}" for key in topology.METRICS)
        lines.append(name.ljust(width) + "".join(cells))
    return "\n".join(lines)
