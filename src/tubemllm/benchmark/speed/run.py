"""Preparing the inputs, and timing every interface on them."""

import shutil
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image

from tubemllm.api import TubeMLLM
from tubemllm.benchmark.speed.calls import time_http, time_python
from tubemllm.benchmark.speed.commands import time_commands
from tubemllm.benchmark.speed.timing import Photographs, Timing, timed
from tubemllm.datasets import damage
from tubemllm.domain import FUNDUS
from tubemllm.errors import InputError
from tubemllm.imaging.read import read_image
from tubemllm.imaging.resize import resize
from tubemllm.io.atomic import write_mask
from tubemllm.io.files import find_images

DISTINCT, FEWEST = 12, 3  # photographs of each size
HUGE_WIDTH = 8000


def time_everything(
    folders: list[Path], cine: Path | None, count: int, scratch: Path
) -> Iterator[tuple[str, Timing]]:
    """Time every feature on each folder's photographs, and on a cohort of `count` of them."""
    sets = [_prepare(folder, count, scratch / str(n)) for n, folder in enumerate(folders)]
    last = read_image(sets[-1].images[0])
    height = round(HUGE_WIDTH * last.shape[0] / last.shape[1])
    huge = scratch / f"{HUGE_WIDTH} × {height}.jpg"
    Image.fromarray(resize(last, (height, HUGE_WIDTH))).save(huge, quality=92)
    interfaces = {
        "Command": time_commands(sets, huge, cine),
        "Python": time_python(sets),
        "HTTP": time_http(sets),
        "nnU-Net": _time_nnunet(sets[0]),
    }
    return ((name, timing) for name, timings in interfaces.items() for timing in timings)


def _prepare(folder: Path, count: int, scratch: Path) -> Photographs:
    images = [found.path for found in find_images([folder])[:DISTINCT]]
    if len(images) < FEWEST:
        raise InputError(f"{folder} must hold at least {FEWEST} photographs")
    model, rng, masks = TubeMLLM.load(), np.random.default_rng(0), []
    for index, image in enumerate(images):
        own = model.segment(image).mask
        masks.append((scratch / f"{index}a.png", scratch / f"{index}b.png"))
        for path, cuts in zip(masks[-1], (30, 90), strict=True):
            write_mask(damage.cut(own, cuts, rng), path)
    for name, paths in (("images", images), ("masks", [first for first, _ in masks])):
        (scratch / name).mkdir()
        for index, path in enumerate(islice(cycle(paths), count)):
            shutil.copyfile(path, scratch / name / f"{index}{path.suffix}")
    return Photographs(f"{own.shape[1]} × {own.shape[0]}", images, masks, scratch, count)


def _time_nnunet(photos: Photographs) -> Iterator[Timing]:
    """Time the benchmark's nnU-Net from a file to its raw mask, with untrained weights."""
    from tubemllm.benchmark.baselines.base import Predictor
    from tubemllm.benchmark.baselines.nnunet import NnUNet
    from tubemllm.benchmark.rows import FIELD_WIDTH, trained_rows

    predictor = Predictor(NnUNet(**trained_rows()["nnunet"].sizes), FIELD_WIDTH)

    def segment(path: Path) -> np.ndarray:
        return predictor.raw_mask(*predictor.predict(read_image(path), FUNDUS.name))

    yield Timing("its mask", photos.size, timed(segment, photos.images[:FEWEST]))
