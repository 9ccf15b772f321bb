"""The numbers and pictures of a row that a reviewer has corrected."""

from dataclasses import replace
from pathlib import Path

from tubemllm.api import TubeMLLM
from tubemllm.cohort.decisions import REVIEW, Decision, Decisions
from tubemllm.cohort.folder import FILES, OutputFolder
from tubemllm.cohort.journal import Entry
from tubemllm.cohort.records import CohortSettings, Item, Outcome
from tubemllm.cohort.work import load_model, measure_item
from tubemllm.errors import InputError
from tubemllm.imaging.picture import Picture, open_picture
from tubemllm.imaging.read import read_mask
from tubemllm.imaging.write import draw_overlay, encode_mask, encode_overlay
from tubemllm.io.atomic import replacing
from tubemllm.topology.betti import count_outlines


def measure_correction(
    model: TubeMLLM, settings: CohortSettings, item: Item, row: dict, corrected: dict
) -> Outcome:
    """Run an item again with `corrected` masks and options. `row` is the model's."""
    picture, frame = open_picture(item.path), row.get("frame") or 1
    if settings.command != "measure":
        return _count(picture, frame, corrected["mask"], row["structure"])
    if "catheter" in corrected:
        corrected = corrected | {"spacing": None}
    is_edit = "mask" in corrected and not item.mask
    return measure_item(model, settings, item, picture, frame, corrected | {"is_edit": is_edit})


def store_correction(
    folder: Path, decisions: Decisions, decision: Decision, outcome: Outcome, measured_with: str
) -> None:
    names = {column: f"{REVIEW}/{FILES[column].format(decision.name)}" for column in outcome.files}
    for column, name in names.items():
        with replacing(folder / name) as partial:
            partial.write_bytes(outcome.files[column])
    decisions.put_corrected(decision.name, outcome.row | names, outcome.tables)
    decisions.add(replace(decision, measured_with=measured_with))


def measure_again(folder: OutputFolder, item: Item, entry: Entry, decision: Decision) -> None:
    """Measure a stored correction with the settings of the folder's present run."""
    assert entry.row
    settings, masks = folder.settings, {n: folder.path / p for n, p in decision.masks.items()}
    if "mask" not in masks and settings.command != "measure":
        raise InputError("this run measures nothing")
    model = load_model(settings, 0)
    outcome = measure_correction(model, settings, item, entry.row, masks | decision.options)
    store_correction(folder.path, folder.decisions, decision, outcome, entry.settings)


def _count(picture: Picture, frame: int, source: Path | bytes, structure: str) -> Outcome:
    mask = read_mask(source)
    row: dict = {"status": "ok", "reason": "", "bridges": None, "dropped_area_px": None}
    row["components"], row["loops"] = count_outlines(mask)
    overlay = encode_overlay(draw_overlay(picture.frame(frame), mask, structure, []))
    return Outcome(row, {"mask": encode_mask(mask), "overlay": overlay})
