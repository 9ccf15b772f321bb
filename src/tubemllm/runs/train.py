"""A whole run, from settings and data to a model folder."""

import json
from dataclasses import asdict
from pathlib import Path

from tubemllm.datasets.manifest import fingerprint_of_images, read_manifest
from tubemllm.datasets.tubemdata import SUMMARY, Recipe, TubeMData, build
from tubemllm.errors import InputError
from tubemllm.models.families import parse_settings, plan_run
from tubemllm.models.locate import model_hash
from tubemllm.models.nano.config import PACKAGED_MODEL
from tubemllm.training import processes
from tubemllm.training.loop import Trainer
from tubemllm.training.run_folder import RunFolder
from tubemllm.training.settings import RunSettings

FORMAT_VERSION = 1
RECORD = "run.json"
DIFFERENCES = {
    "settings": "other settings",
    **dict.fromkeys(("data", "data_hash"), "other data"),
    **dict.fromkeys(("start_from", "start_hash"), "another model as its start"),
}


def train(
    settings: RunSettings,
    data: Path,
    out: Path,
    start_from: str | Path | None = None,
    device: str = "cpu",
) -> None:
    """Train on a TubeMData folder or a manifest. The same call again resumes.

    `start_from` is a model folder, "packaged" or a Hugging Face repository id.
    """
    run, own_device = RunFolder(out), processes.own_device(device)
    with processes.joined() as rank:
        rows = None if data.is_dir() else read_manifest(data)
        plan = plan_run(settings, start_from, own_device)
        if rank == 0:
            claim(run, settings, data, plan.origin)
            if rows and not (run.data / SUMMARY).exists():
                needs = {} if plan.needs_samples else {"samples": 0, "drawn_trees": 0}
                build(rows, run.data, Recipe(seed=settings.seed, **needs))
        processes.wait_for_all()
        built = TubeMData(data if data.is_dir() else run.data)
        saved = run.model if run.checkpoint.exists() else None
        Trainer(settings, plan.make_learner(built, saved), run).run(rank)
    if rank == 0 and plan.finish:
        plan.finish(run.model)


def claim(run: RunFolder, settings: RunSettings, data: Path, start_from: Path | None) -> None:
    """Start a run in the folder, or make sure that the one that is there is this same run."""
    record, path = _record(settings, data, start_from), run.path / RECORD
    if path.exists():
        stored = json.loads(path.read_bytes())
        if stored["format_version"] != FORMAT_VERSION:
            raise InputError(f"{run.path} was written by a later release: upgrade tubemllm")
        # Settings that were added since the run began take their defaults.
        stored["settings"] = asdict(parse_settings(stored["settings"]))
        changed = [key for key in DIFFERENCES if stored[key] != record[key]]
        if changed and run.checkpoint.exists():
            raise InputError(
                f"{run.path} holds a run with {DIFFERENCES[changed[0]]}: choose a new folder"
            )
        if changed and data.is_file():  # what was built from the manifest is outdated
            (run.data / SUMMARY).unlink(missing_ok=True)
    elif any(run.path.glob("*")):
        raise InputError(f"{run.path} holds other files: choose a new or empty folder")
    run.model.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(record, indent=2) + "\n", "utf-8")


def _record(settings: RunSettings, data: Path, start_from: Path | None) -> dict:
    """Describe a run as JSON does. Names say little, so the hashes are of the content."""
    if data.is_dir():
        content = TubeMData(data).fingerprint()
    else:
        content = fingerprint_of_images(read_manifest(data))
    return {
        "format_version": FORMAT_VERSION,
        "settings": json.loads(json.dumps(asdict(settings))),
        "data": data.name,
        "data_hash": content,
        "start_from": start_from and start_from.name,
        # A run must go on after an upgrade has replaced the packaged weights.
        "start_hash": None if start_from in (None, PACKAGED_MODEL) else model_hash(start_from),
    }
