"""`tubemllm score`."""

import json
import sys
from argparse import Namespace
from statistics import fmean

from tubemllm import topology
from tubemllm.errors import InputError
from tubemllm.imaging.read import read_mask, require_same_size
from tubemllm.io.files import pair_files


def score(options: Namespace) -> int:
    folder = options.prediction
    if (folder / "results.csv").is_file() and (folder / "masks").is_dir():
        folder /= "masks"  # the output of `segment`, whose overlays are no masks
    pairs = pair_files(folder, options.reference)
    if not pairs:
        raise InputError(f"{folder} holds no masks")
    scores, failures = {}, {}
    for found, partner in pairs:
        try:
            if partner is None:
                raise InputError(f"{options.reference} has no mask that pairs with {found.path}")
            prediction, reference = read_mask(found.path), read_mask(partner)
            require_same_size(prediction, reference.shape, str(found.path), str(partner))
            scores[found.name] = topology.score(prediction, reference)
        except InputError as error:
            if not folder.is_dir():
                raise
            failures[found.name] = str(error)
            print(f"tubemllm: {error}", file=sys.stderr)
    if not scores:
        raise InputError("no pair of masks could be scored")

    if folder.is_dir():
        mean = {key: fmean(row[key] for row in scores.values()) for key in topology.METRICS}
        report = {**mean, "images": scores, "failed": failures}
        rows = [*scores.items(), (f"mean of {len(scores)}", mean)]
    else:
        rows = list(scores.items())
        report = {**rows[0][1]}
    print(json.dumps(report, indent=2) if options.json else table(rows))
    return int(bool(failures))


def table(rows: list[tuple[str, dict[str, float]]]) -> str:
    width = max(len(name) for name, _ in rows)
    lines = [" " * width + "".join(f"  {key:>6}" for key in topology.METRICS)]
    for name, row in rows:
        cells = (f"  {round(row[key], 2):>{max(6, len(key))}}" for key in topology.METRICS)
        lines.append(name.ljust(width) + "".join(cells))
    return "\n".join(lines)
