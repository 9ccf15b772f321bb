"""Does the quality score track Dice, and how many usable pictures are called ungradable?"""

from collections.abc import Iterator, Sequence

import numpy as np

from tubemllm import topology
from tubemllm.api import TubeMLLM
from tubemllm.benchmark.degradations import spoilt
from tubemllm.benchmark.scores import Case, Result, Score
from tubemllm.domain import MODALITIES, VESSELS

TASKS = [f"{modality} quality, {kind}" for modality in MODALITIES for kind in ("clean", "spoilt")]


def tracking(model: TubeMLLM, case: Case) -> Iterator[Result]:
    if VESSELS.name in case.row.labels:
        for kind, image in (("clean", case.image), ("spoilt", spoilt(case.image, case.rng))):
            result = model.segment(image)
            found = {"quality": result.quality or 0, "is_graded": result.status == "ok"}
            found["dice"] = topology.dice(result.mask, case.label.mask)
            yield f"{case.row.modality} quality, {kind}", case.row.dataset, found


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
