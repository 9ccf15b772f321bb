"""`tubemllm finetune`, which tunes the model to a user's images and masks."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from tubemllm.cli.score import table
from tubemllm.cohort.journal import JOURNAL
from tubemllm.cohort.review import Review
from tubemllm.domain.warnings import MASK_THRESHOLDED, WARNINGS
from tubemllm.errors import InputError
from tubemllm.imaging.picture import open_picture
from tubemllm.imaging.pixels import to_8_bits
from tubemllm.imaging.read import open_mask
from tubemllm.io.atomic import write_mask
from tubemllm.io.files import pair_files
from tubemllm.models.locate import locate
from tubemllm.runs import finetune as tuning


def finetune(options: Namespace) -> int:
    with TemporaryDirectory() as scratch:
        pairs, model = _labelled_pairs(options, Path(scratch)), locate(options.model)
        held_out, before, after = tuning.finetune(
            pairs, options.out, model, options.minutes, options.modality, options.device
        )
    print(f"Held out, {len(held_out)} of {len(pairs)}: {', '.join(p.name for p in held_out)}")
    print(table([("before", before), ("after", after)]))
    if after["dice"] < before["dice"]:
        print("Dice has fallen: keep to the earlier model, or give it more images or minutes.")
    print(f"Use it with --model {options.out}")
    return 0


def _labelled_pairs(options: Namespace, scratch: Path) -> list[tuple[Path, Path]]:
    """Pair the images with their masks, and say which are left out or interpreted."""
    pairs: list[tuple[Path, Path]] = []
    if options.masks:
        named = [(found.path, mask) for found, mask in pair_files(options.images, options.masks)]
    else:
        named = [*_corrections(options.images, scratch)]
    for image, path in named:
        if not (path and (read := open_mask(path, options.threshold)).mask.any()):
            cause = "its mask is empty" if path else "it has no mask"
            print(f"tubemllm: {image} is left out, as {cause}", file=sys.stderr)
            continue
        for code in read.warnings:
            print(f"tubemllm: {path}: {WARNINGS[code]}", file=sys.stderr)
        if MASK_THRESHOLDED in read.warnings:  # training reads files, at the default threshold
            write_mask(read.mask, path := scratch / f"{len(pairs)}.png")
        pairs.append((image, path))
    return pairs


def _corrections(folder: Path, scratch: Path) -> Iterator[tuple[Path, Path]]:
    """Yield each image whose mask was corrected in a review, with that mask."""
    if not (folder / JOURNAL).is_file():
        raise InputError("name a folder of images and one of masks, or a reviewed output folder")
    with closing(Review(folder)) as review:
        for brief, mask in review.corrected_masks():
            image = review.input_of(brief)
            if frame := brief.cells.get("frame"):  # training reads stills
                pixels = to_8_bits(open_picture(image).pixels(frame))
                image = scratch / "frames" / f"{brief.name}.png"
                image.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(image)
            yield image, mask
