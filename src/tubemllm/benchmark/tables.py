"""The benchmark's tables, from per-image scores alone."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tubemllm.benchmark import paper
from tubemllm.benchmark.degradations import DEGRADATIONS
from tubemllm.benchmark.methods import WAYS
from tubemllm.benchmark.records import FORMAT_VERSION, Record
from tubemllm.benchmark.rows import ablations, trained_rows
from tubemllm.benchmark.scores import by_dataset, interval, pooled
from tubemllm.domain import FUNDUS, XRAY
from tubemllm.topology import COUNTERS, METRICS

HEADINGS = ("Dice", "clDice", "β0 number", "β0 matching", "β1 number", "Correct paths")
ENDS = (WAYS[0], WAYS[-1])


class Interval(NamedTuple):
    """A pooled score with its 95% confidence interval."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:.1f} ({self.low:.1f}–{self.high:.1f})"


Cell = Interval | str | float
Table = list[dict[str, Cell]]


def write_tables(records: dict[str, Record], folder: Path) -> None:
    tables = make_tables(records)
    stored = {
        title: [{k: v._asdict() if isinstance(v, Interval) else v for k, v in r.items()} for r in t]
        for title, t in tables.items()
    }
    folder.mkdir(parents=True, exist_ok=True)
    text = json.dumps({"format_version": FORMAT_VERSION, "tables": stored}, indent=1)
    (folder / "tables.json").write_text(text + "\n", "utf-8")
    parts = [f"## {_escaped(title)}\n\n{markdown(table)}" for title, table in tables.items()]
    (folder / "tables.md").write_text("\n".join(parts), "utf-8")


def make_tables(records: dict[str, Record]) -> dict[str, Table]:
    """Build every table that has a finished row."""
    datasets = dict.fromkeys(
        s.dataset for record in records.values() for s in record.scores if s.task == "fundus, raw"
    )
    tables: dict[str, Iterable[dict[str, Cell]]] = {
        "Fundus, pooled": _fundus(records),
        **{f"Fundus: {dataset}": _fundus(records, dataset) for dataset in datasets},
        "Refinement, X-ray and poor input": _conditions(records),
        "Understanding": _understanding(records),
        "Ablations": _ablations(records),
        "Training": _training(records),
        "The paper's figures, on its own images": (
            {"Method": name, **dict(zip(paper.COLUMNS, row, strict=True))}
            for name, row in paper.FIGURES.items()
        ),
    }
    return {title: rows for title, table in tables.items() if (rows := list(table))}


def markdown(table: Table) -> str:
    columns = list(dict.fromkeys(column for row in table for column in row))
    lines = [columns, *([_escaped(row.get(column, "")) for column in columns] for row in table)]
    head, *body = (f"| {' | '.join(cells)} |\n" for cells in lines)
    return head + "|---" * len(columns) + "|\n" + "".join(body)


def compared(records: dict[str, Record]) -> list[str]:
    """The rows of the first table, in its order."""
    trained = [name for name in trained_rows() if name not in ablations()]
    given = [name for name in records if name.startswith("given_")]
    return [name for name in (*given, *trained, "model") if name in records]


def marked_titles(records: dict[str, Record], condition: str, dataset: str = "") -> dict[str, str]:
    """Return the rows' titles, marking those that were scored on fewer images."""
    counts = {
        name: sum(s.task == f"{condition}, raw" and dataset in ("", s.dataset) for s in r.scores)
        for name, r in records.items()
    }
    return {
        name: records[name].title + f" ({count} images only)" * (count < max(counts.values()))
        for name, count in counts.items()
    }


def score_of(record: Record, task: str, metric: str, dataset: str = "") -> Interval | None:
    found = by_dataset(record.scores, task, metric)
    return _of([values for name, values in found.items() if dataset in ("", name)])


def _of(datasets: list[np.ndarray]) -> Interval | None:
    return Interval(pooled(datasets), *interval(datasets)) if datasets else None


def _six(record: Record, task: str, dataset: str = "") -> dict[str, Cell]:
    found = (score_of(record, task, metric, dataset) for metric in METRICS)
    return {heading: cell for heading, cell in zip(HEADINGS, found, strict=True) if cell}


def _fundus(records: dict[str, Record], dataset: str = "") -> Iterator[dict[str, Cell]]:
    titles = marked_titles(records, FUNDUS.name, dataset)
    for name in compared(records):
        for way in WAYS:
            if cells := _six(records[name], f"fundus, {way}", dataset):
                yield {"Method": titles[name], "Mask": way, **cells}


def _conditions(records: dict[str, Record]) -> Iterator[dict[str, Cell]]:
    given = [name for name in records if name.startswith("given_")]
    groups = [
        ("Refinement", FUNDUS.name, ("nnunet", "refined")),
        ("X-ray, zero-shot", XRAY.name, ("nnunet", "nano")),
        ("X-ray, trained", XRAY.name, ("nnunet_xray", "model")),
        ("X-ray, given masks", XRAY.name, given),
        *((name.capitalize(), name, ("nnunet", "nano", "model")) for name in DEGRADATIONS),
    ]
    for title, condition, names in groups:
        titles = marked_titles(records, condition)
        for name, way in product(names, ENDS):
            if name in records and (cells := _six(records[name], f"{condition}, {way}")):
                yield {"Task": title, "Method": titles[name], "Mask": way, **cells}


def _understanding(records: dict[str, Record]) -> Iterator[dict[str, Cell]]:
    for record in _finished(records, ["understanding"]):
        for metric, task in (("accuracy", "More {} than the median?"), ("error", "Count {}")):
            for quantity in COUNTERS:
                about = f"fundus {quantity}"
                for subject in ("a given mask", "the image alone"):
                    ends = f": {subject}", f", unaided: {subject}", ": always the training median"
                    cells = [score_of(record, about + end, metric) for end in ends]
                    yield _answers(f"{task.format(quantity)} ({subject})", metric, cells)
        yield _answers("Good or poor? (both kinds count alike)", "accuracy", _verdicts(record))
        tasks = "fundus better mask", "fundus better mask, unaided"
        choices = [score_of(record, each, "accuracy") for each in tasks]
        yield _answers("Which mask is better?", "accuracy", [*choices, 50.0])


def _verdicts(record: Record) -> list[Cell | None]:
    """Return the verdicts' balanced accuracy, on which any constant answer has 50."""
    cells: list[Cell | None] = []
    for mode in ("", ", unaided"):
        classes: dict[tuple[str, bool], list[float]] = {}
        for score in record.scores:
            if score.task.startswith(f"fundus quality{mode}: "):
                is_good = score.task.endswith(("label", "good masks"))
                classes.setdefault((score.dataset, is_good), []).append(score.values["accuracy"])
        cells.append(_of([np.array(values) for values in classes.values()]))
    return [*cells, 50.0]


def _answers(task: str, metric: str, cells: Iterable[Cell | None]) -> dict[str, Cell]:
    unit = {"accuracy": "accuracy, %", "error": "mean absolute error"}[metric]
    named = zip(("Measured", "Unaided", "Trivial guess"), cells, strict=True)
    return {"Task": task, "Score": unit, **{name: cell or "" for name, cell in named}}


def _ablations(records: dict[str, Record]) -> Iterator[dict[str, Cell]]:
    for record in _finished(records, ["nano", *ablations()]):
        understood = score_of(record, "wordings understood", "accuracy")
        for way in ENDS:
            row = {"Model": record.title, "Mask": way, **_six(record, f"fundus, {way}")}
            yield row | {"Wordings understood": (way == ENDS[0] and understood) or ""}


def _training(records: dict[str, Record]) -> Iterator[dict[str, Cell]]:
    for record in _finished(records, trained_rows()):
        yield {
            "Row": record.title,
            "Weights, millions": round(record.about["weights"] / 1e6, 2),
            "Steps": record.about["steps"],
            "Core-minutes": record.about["core_minutes"],
        }


def _finished(records: dict[str, Record], names: Iterable[str]) -> list[Record]:
    return [records[name] for name in names if name in records]


def _escaped(cell: Cell) -> str:
    """Escape a cell for Markdown, since a row's or a dataset's name is the user's text."""
    return re.sub(r"[\\|<>\[\]*_`~&$]", r"\\\g<0>", " ".join(str(cell).split()))
