"""`tubemllm finetune`."""

import sys
from argparse import Namespace

from tubemllm.cli.score import table
from tubemllm.imaging.read import read_mask
from tubemllm.io.files import pair_files
from tubemllm.models.locate import locate
from tubemllm.training import finetune as tuning


def finetune(options: Namespace) -> int:
    pairs = []
    for found, mask in pair_files(options.images, options.masks):
        if mask and read_mask(mask).any():
            pairs.append((found.path, mask))
        else:
            cause = "its mask is empty" if mask else "it has no mask"
            print(f"tubemllm: {found.path} is left out, as {cause}", file=sys.stderr)
    held_out, before, after = tuning.finetune(
        pairs, options.out, locate(options.model), options.minutes, options.modality, options.device
    )
    print(f"Held out, {len(held_out)} of {len(pairs)}: {', '.join(p.name for p in held_out)}")
    print(table([("before", before), ("after", after)]))
    if after["dice"] < before["dice"]:
        print("Dice has fallen: keep to the earlier model, or give it more images or minutes.")
    print(f"Use it with --model {options.out}")
    return 0
