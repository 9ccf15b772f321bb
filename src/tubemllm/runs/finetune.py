"""Tuning a model to a user's own images and vessel masks, in minutes."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from tubemllm import topology
from tubemllm.api import TubeMLLM
from tubemllm.datasets import tubemdata
from tubemllm.datasets.completion import complete
from tubemllm.datasets.manifest import Row
from tubemllm.datasets.sources import Source
from tubemllm.domain import FUNDUS, STRUCTURES, VESSELS
from tubemllm.errors import InputError
from tubemllm.imaging.read import read_mask
from tubemllm.models.families import tunable_config
from tubemllm.models.nano.config import ModelConfig
from tubemllm.models.nano.settings import NanoSettings
from tubemllm.runs.train import train

HELD_OUT_SHARE, MOST_HELD_OUT = 0.15, 20
EXAMINED = 12  # images that decide what kind they all are
FAMILIAR_DICE = 50  # with less, the images are of a kind that the model does not know
VESSEL_WIDTH = 5.0  # in pixels: the mean that the network knows best
FIELD_WIDTHS = (256, 1024)

Scores = dict[str, float]


def finetune(
    pairs: Sequence[tuple[Path, Path]],
    out: Path,
    start: Path,
    minutes: float,
    modality: str | None = None,
    device: str = "cpu",
) -> tuple[list[Path], Scores, Scores]:
    """Write the model folder. Returns the held-out images, and their scores before and after."""
    config = tunable_config(start)
    if out.is_file() or any(out.glob("*")):
        raise InputError(f"{out} exists already: choose a new or empty folder")
    if len(pairs) < 2:
        raise InputError(f"it takes at least 2 images with masks, and there are {len(pairs)}")
    shuffled = [pairs[index] for index in np.random.default_rng(0).permutation(len(pairs))]
    count = int(np.clip(round(HELD_OUT_SHARE * len(pairs)), 1, MOST_HELD_OUT))
    held_out, taught = shuffled[:count], shuffled[count:]
    sources = [
        Source.prepare(f"train-{n:05}", Row("own", "", "train", "", image, {VESSELS.name: mask}))
        for n, (image, mask) in enumerate(taught)
    ]
    model = TubeMLLM.load(start, device=device, keep_ungradable=True)
    before = _score(model, held_out, modality)
    config, is_familiar = _config_for(config, sources[:EXAMINED], model, modality)
    for source in sources:
        source.modality = config.modality
        if is_familiar:  # what the model draws now is taught too, so that it does not forget how
            complete(source, model.model, flipped=False)

    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".finetune-", dir=out.parent) as scratch:
        first, data, run = (Path(scratch) / name for name in ("first", "data", "run"))
        config.save(shutil.copytree(start, first))
        tubemdata.write(sources, data, tubemdata.Recipe(samples=0, drawn_trees=0))
        train(
            _settings(minutes, is_familiar and bool(config.backbone_widths)),
            data,
            run,
            first,
            device,
        )
        if config.screens_pictures and _rejects_any(run / "model", sources[:EXAMINED]):
            replace(config, screens_pictures=False).save(run / "model")
        shutil.copytree(run / "model", out, dirs_exist_ok=True)
    after = _score(TubeMLLM.load(out, device=device), held_out, None)
    return sorted(image for image, _ in held_out), before, after


def _settings(minutes: float, keep_backbone: bool) -> NanoSettings:
    return NanoSettings(
        minutes=minutes,
        learning_rate=1e-3,
        warm_up_steps=10,
        checkpoint_every=10**9,
        validate_every=10**9,
        crop_sizes=[192, 192, 192, 384] if keep_backbone else [192],
        batch_pixels=3 * 192**2,
        keep_backbone=keep_backbone,
        plain_share=0.8,
        refinement_share=0.08,
        centreline_weight=0.1,
        cleaning=True,
        keep_language=True,
    )


def _score(model: TubeMLLM, pairs: Sequence[tuple[Path, Path]], modality: str | None) -> Scores:
    scores = [
        topology.score(model.segment(image, modality=modality).mask, read_mask(mask))
        for image, mask in pairs
    ]
    return {
        metric: float(np.mean([each[metric] for each in scores])) for metric in topology.METRICS
    }


def _config_for(
    config: ModelConfig, sources: list[Source], model: TubeMLLM, modality: str | None
) -> tuple[ModelConfig, bool]:
    """Fit the config to the images: a new kind gets the scale and polarity the network knows.

    Also returns whether the model knows their kind.
    """
    drawn = [model.segment(source.image, modality=modality) for source in sources]
    labels = [source.label(VESSELS.name) for source in sources]
    dice = np.median([topology.dice(d.mask, label) for d, label in zip(drawn, labels, strict=True)])
    if dice >= FAMILIAR_DICE:
        modality = Counter(each.modality for each in drawn).most_common(1)[0][0]
        shown = (name for name in config.structures if modality in STRUCTURES[name].modalities)
        return replace(config, modality=modality, structures=tuple(shown)), True
    modality = modality or FUNDUS.name
    scales = [max(label.shape) / _mean_width(label) for label in labels]
    width = np.clip(VESSEL_WIDTH * np.median(scales), *FIELD_WIDTHS)
    return replace(
        config,
        modality=modality,
        structures=(VESSELS.name,),
        screens_pictures=False,
        bright_vessels=bool(np.median([*map(_contrast, sources, labels)]) > 0),
        field_width=config.field_width | {modality: config.patch * round(width / config.patch)},
        threshold=config.threshold | {modality: 0.5},
    ), False


def _mean_width(label: np.ndarray) -> float:
    return max(1, label.sum() / max(1, topology.Reference(label).skeleton.sum()))


def _contrast(source: Source, label: np.ndarray) -> float:
    """Measure how much brighter the vessels are than what lies around them."""
    grey = source.image.mean(2)
    return float(((grey - cv2.blur(grey, (31, 31))) * label).sum())


def _rejects_any(folder: Path, sources: list[Source]) -> bool:
    model = TubeMLLM.load(folder)
    return any(model.segment(source.image).reason for source in sources)
