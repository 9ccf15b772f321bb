"""`tubemllm evaluate`: the model card's figures."""

from argparse import Namespace
from functools import partial

from tubemllm.api import TubeMLLM
from tubemllm.benchmark import anatomy, biomarkers, coronary, masks, quality, questions, retinal
from tubemllm.benchmark.scores import Score, Task, by_dataset, pooled, run_tasks
from tubemllm.benchmark.wordings import read_prompts, score_wordings, wordings
from tubemllm.datasets.manifest import read_manifest
from tubemllm.errors import InputError
from tubemllm.imaging.read import read_image
from tubemllm.models.families import without_transformer

TASKS = (
    *("vessels", "structures", "modality", "quality", "refinement", "judgement", "counting"),
    *("wordings", "agreement", "invariance", "catheter", "steadiness"),
    *("lesions", "healthy", "narrowings", "cine"),
    *("retest", "landmarks", "trees"),
)


def evaluate(options: Namespace) -> int:
    chosen = options.tasks or TASKS
    if unknown := set(chosen) - set(TASKS):
        raise InputError(f"there is no task {unknown.pop()!r}; choose among {', '.join(TASKS)}")
    if options.tasks and "cine" in chosen and not options.cine:
        raise InputError("the task cine needs --cine FILE")
    if options.save_retest and "retest" not in chosen:
        raise InputError("--save-retest needs the task retest")
    model, rows = TubeMLLM.load(options.model), read_manifest(options.manifest)
    if options.constant_transformer:
        images = [read_image(row.image) for row in rows[:: len(rows) // 12 + 1]]
        model = TubeMLLM(without_transformer(model.model, images))
    medians = questions.median_counts(rows) if "counting" in chosen else {}
    tasks: dict[str, Task] = {
        "vessels": partial(masks.vessels, model),
        "structures": partial(anatomy.structures, model),
        "catheter": partial(anatomy.catheter, model),
        "steadiness": partial(anatomy.steadiness, model),
        "lesions": partial(coronary.lesions, model),
        "healthy": partial(coronary.healthy, model),
        "narrowings": partial(coronary.narrowings, model),
        "retest": partial(retinal.retest, model),
        "landmarks": partial(retinal.landmarks, model),
        "trees": partial(retinal.trees, model),
        "refinement": partial(masks.refinement, model),
        "judgement": partial(questions.judgement, model),
        "counting": partial(questions.counting, model, medians=medians),
        "modality": partial(masks.modality, model),
        "quality": partial(quality.tracking, model),
        "agreement": partial(biomarkers.agreement, model),
        "invariance": partial(biomarkers.invariance, model),
    }
    held_out = [row for row in rows if row.split == options.split]
    scores = list(run_tasks([task for name, task in tasks.items() if name in chosen], held_out))
    if "wordings" in chosen:
        given = options.prompts and read_prompts(options.prompts)
        scores += score_wordings(model, given) if given else wordings(model, options.split)
    if "cine" in chosen and options.cine:
        scores += coronary.cine(model, options.cine)
    if options.save_retest:
        retinal.save_repeatability(scores, options.save_retest, options.split)
    apart = (*quality.TASKS, retinal.RETEST)
    means = [s for s in scores if not (biomarkers.is_reported_here(s) or s.task in apart)]
    reports = (module.report(scores) for module in (quality, biomarkers, retinal))
    print(*filter(None, [_report(means), *reports]), sep="\n")
    return 0


def _report(scores: list[Score]) -> str:
    lines = []
    for task, metrics in sorted({score.task: list(score.values) for score in scores}.items()):
        columns = {metric: by_dataset(scores, task, metric) for metric in metrics}
        sizes = {dataset: len(values) for dataset, values in columns[metrics[0]].items()}
        groups = {f"{dataset} ({size})": [dataset] for dataset, size in sizes.items()}
        lines.append(task)
        for name, group in (groups | ({"pooled": [*sizes]} if len(sizes) > 1 else {})).items():
            means = (f"{m} {pooled(columns[m][dataset] for dataset in group):.2f}" for m in metrics)
            lines.append(f"  {name:<16}" + "  ".join(means))
    return "\n".join(lines)
