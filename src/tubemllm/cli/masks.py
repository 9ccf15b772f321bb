"""`tubemllm segment` and `tubemllm refine`."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tubemllm import cohort
from tubemllm.errors import InputError
from tubemllm.imaging.files import Found, find_images, pair_files
from tubemllm.imaging.sample import sample_photograph
from tubemllm.inference.api import TubeMLLM, require_usable_prompt
from tubemllm.inference.segmentation import Segmentation


def segment(options: Namespace) -> int:
    inputs = [*options.inputs, *([sample_photograph()] if options.sample else [])]
    if not inputs:
        raise InputError("name a file or a folder to segment, or use --sample")

    def work(model: TubeMLLM, found: Found, image: np.ndarray) -> Segmentation:
        return model.segment(image, options.prompt, options.reconnect, modality=options.modality)

    images = find_images(inputs, exclude=cohort.output_folders(options.out))
    return _run(options, images, [], work)


def refine(options: Namespace) -> int:
    pairs = dict(pair_files(options.images, options.masks, cohort.output_folders(options.out)))

    def work(model: TubeMLLM, found: Found, image: np.ndarray) -> Segmentation:
        if (mask := pairs[found]) is None:
            raise InputError(f"{options.masks} has no mask that pairs with this image")
        prompt, reconnect = options.prompt, options.reconnect
        return model.refine(image, mask, prompt, reconnect, modality=options.modality)

    return _run(options, list(pairs), [mask for mask in pairs.values() if mask], work)


def _run(
    options: Namespace,
    images: list[Found],
    other_inputs: list[Path],
    work: Callable[[TubeMLLM, Found, np.ndarray], Segmentation],
) -> int:
    if not images:
        raise InputError("there are no images in the given folders")
    if options.prompt is not None:
        require_usable_prompt(options.prompt)
    cohort.require_safe_outputs(images, other_inputs, options.out)
    workers = min(len(images), cohort.usable_cores())
    model = TubeMLLM.load(options.model, threads=1 if workers > 1 else 0)
    failed = cohort.run(images, lambda *job: work(model, *job), options.out, workers)
    print(f"{len(images) - failed} ok, {failed} failed: see {options.out / cohort.RESULTS}")
    return int(failed > 0)
