"""Running the benchmark: every row that is not done yet, then the tables and figures."""

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from tubemllm.benchmark.figures import LABEL, write_figures
from tubemllm.benchmark.jobs import (
    Bench,
    Job,
    ModelJob,
    RefinementJob,
    TrainingJob,
    UnderstandingJob,
)
from tubemllm.benchmark.predictions import PredictionsJob, is_of_these_images
from tubemllm.benchmark.records import BenchmarkFolder
from tubemllm.benchmark.rows import trained_rows
from tubemllm.benchmark.tables import write_tables
from tubemllm.cohort.pool import run_in_processes
from tubemllm.datasets.manifest import Row, require_separate_splits
from tubemllm.domain import FUNDUS, VESSELS
from tubemllm.errors import InputError
from tubemllm.models.locate import pinned_name

QUICK_IMAGES = {"train": 2, "val": 1, "test": 2}  # of each dataset


def make_bench(rows: list[Row], out: Path, size: str, device: str) -> Bench:
    rows, seen = [row for row in rows if VESSELS.name in row.labels], Counter[tuple[str, str]]()
    require_separate_splits(rows)
    kept = []
    for row in rows:
        seen[row.dataset, row.split] += 1
        if size != "quick" or seen[row.dataset, row.split] <= QUICK_IMAGES[row.split]:
            kept.append(row)
    # Another size's rows must never replace those at the usual budget.
    bench = Bench(kept, BenchmarkFolder(out if size == "budget" else out / size), size, device)
    if not bench.tested(FUNDUS.name):
        raise InputError("the manifest has no fundus image with vessel labels in its test split")
    return bench


def plan(bench: Bench, model: str | None, predictions: dict[str, list[Path]]) -> dict[str, Job]:
    """List every row that this data allows, by name."""
    title = f"TubeMLLM, {pinned_name(model) or Path(model or 'packaged').name}"
    jobs: list[Job] = [
        ModelJob(bench, "model", title, model),
        UnderstandingJob(bench, "understanding", title, model),
        *(PredictionsJob.from_folders(bench, *given) for given in predictions.items()),
    ]
    for name, row in trained_rows(bench.size).items():
        if bench.tested(row.modality) and any(
            r.split == "train" for r in bench.taught(row.modality)
        ):
            jobs.append(job := TrainingJob(bench, name, row.title, row))
            if name == "nnunet":
                jobs.append(RefinementJob(bench, "refined", "nnU-Net, refined", model, job))
    ours = {LABEL, *(job.title for job in jobs if not isinstance(job, PredictionsJob))}
    if taken := ours & set(predictions):
        raise InputError(f"the tables use the name {taken.pop()!r}: give --predictions another")
    named = {job.name: job for job in jobs}
    if len(named) < len(jobs):
        raise InputError("two names of --predictions differ only in case or punctuation")
    return named


def run(bench: Bench, jobs: dict[str, Job], chosen: Sequence[str] | None, workers: int) -> None:
    """Score anyone's masks, and the other rows unless `chosen` leaves them out."""
    if unknown := set(chosen or ()) - set(jobs):
        raise InputError(f"there is no row {unknown.pop()!r}; choose among {', '.join(jobs)}")
    done = {name: record.fingerprint for name, record in bench.folder.records().items()}
    current = {name: job.fingerprint() for name, job in jobs.items()}
    waiting = {
        name: job
        for name, job in jobs.items()
        if chosen is None or name in chosen or isinstance(job, PredictionsJob)
        if done.get(name) != current[name]
    }
    # First, so that a fault in these masks does not show only after hours of training.
    given = [waiting.pop(name) for name in [*waiting] if isinstance(jobs[name], PredictionsJob)]
    _finish_all(given, workers)
    last = []
    if isinstance(refined := waiting.pop("refined", None), RefinementJob):
        last.append(refined)
        if done.get("nnunet") != current["nnunet"] or not refined.has_masks():
            waiting["nnunet"] = refined.nnunet
    for job in waiting.values():
        if isinstance(job, TrainingJob):
            from tubemllm.benchmark.trained import build_data  # needs PyTorch

            build_data(job.row, bench.taught(job.row.modality), job.data, bench.size == "quick")
    for stage in (list(waiting.values()), last):
        _finish_all(stage, workers)
    _report(bench, current)


def _report(bench: Bench, fingerprints: dict[str, str]) -> None:
    records = {}
    for name, record in bench.folder.records().items():
        if fingerprints.get(name) == record.fingerprint or is_of_these_images(record, bench):
            records[name] = record
        else:
            print(f"{name}: left out, as it was scored with other data or weights", file=sys.stderr)
    write_tables(records, bench.folder.path)
    write_figures(records, bench)


def _finish_all(jobs: Sequence[Job], workers: int) -> None:
    """Run the rows in worker processes, so that a row's processor time is its own."""
    with closing(run_in_processes(Job.finish, jobs, workers)) as finished:
        for job, name in finished:
            if name is None:
                raise InputError(f"the process of {job.name} died: if memory ran out, lower --jobs")
            print(f"{name}: done", file=sys.stderr)
