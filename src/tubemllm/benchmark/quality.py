"""Does the quality score track Dice, and how many usable pictures are called ungradable?"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from tubemllm import topology
from tubemllm.api import TubeMLLM
from tubemllm.benchmark.scores import Case, Result, Score
from tubemllm.datasets.appearance import smooth_noise
from tubemllm.domain import MODALITIES, VESSELS

TASKS = [f"{modality} quality, {kind}" for modality in MODALITIES for kind in ("clean", "spoilt")]


def tracking(model: TubeMLLM, case: Case) -> Iterator[Result]:
    if VESSELS.name in case.row.labels:
        for kind, image in (("clean", case.image), ("spoilt", spoilt(case.image, case.rng))):
            result = model.segment(image)
            found = {"quality": result.quality or 0, "is_graded": result.status == "ok"}
            found["dice"] = topology.dice(result.mask, case.label.mask)
            yield f"{case.row.modality} quality, {kind}", case.row.dataset, found


def spoilt(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Make an image blurred, dark, hazy, noisy or shadowed, from slightly to badly."""
    pixels, side, grain = image.astype(np.float32), max(image.shape), 1.5
    match rng.integers(5):
        case 0:
            pixels = cv2.GaussianBlur(pixels, (0, 0), side * rng.uniform(0.002, 0.012))
        case 1:
            pixels *= rng.uniform(0.02, 0.25)
        case 2:
            is_lit = image.max(2) > 12
            pixels[is_lit] += (pixels[is_lit].mean(0) + 20 - pixels[is_lit]) * rng.uniform(
                0.6, 0.97
            )
        case 3:
            grain = rng.uniform(8, 40)
        case 4:
            light = smooth_noise(rng, side, side / 2)[: image.shape[0], : image.shape[1], None]
            pixels *= np.clip(rng.random() + light, 0.02, 1)
    channels = 3 if np.ptp(image, axis=2).any() else 1
    pixels += rng.normal(0, grain, (*image.shape[:2], channels))
    return pixels.clip(0, 255).round().astype(np.uint8)


def report(scores: Sequence[Score]) -> str:
    from scipy.stats import spearmanr

    lines = []
    for modality in MODALITIES:
        for kind in ("clean", "spoilt", ""):
            cases = [
                s.values
                for s in scores
                if s.task.startswith(f"{modality} quality, {kind}") and s.task in TASKS
            ]
            graded = np.array([(c["quality"], c["dice"]) for c in cases if c["is_graded"]])
            if len(graded) > 2:
                error = np.abs(100 * graded[:, 0] - graded[:, 1]).mean()
                lines.append(
                    f"{modality} quality, {kind or 'both'}: {len(cases) - len(graded)} of "
                    f"{len(cases)} ungradable; of the rest, Spearman with Dice "
                    f"{spearmanr(graded).statistic:.2f}, mean error {error:.1f} points"
                )
    return "\n".join(lines)
