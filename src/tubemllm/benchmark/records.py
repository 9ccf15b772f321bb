"""A benchmark's folder: one file of per-image scores for each finished row."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from tubemllm.benchmark.scores import Score
from tubemllm.datasets.manifest import Row
from tubemllm.errors import InputError
from tubemllm.io.atomic import replacing

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Record:
    title: str
    fingerprint: str  # of everything that the scores depend on
    about: dict  # a trained row's weights, steps and processor time, or given masks' test images
    scores: list[Score]


class BenchmarkFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.scores, self.runs, self.data = path / "scores", path / "runs", path / "data"

    def mask(self, name: str, row: Row | None) -> Path:
        """Where a row keeps its mask of an image, or with None of the sample photograph."""
        # Patients' folders often hold images of one name.
        image = f"{file_name(row.dataset)}-{row.image.stem}-{row.fingerprint}" if row else "sample"
        return self.path / "masks" / name / f"{image}.png"

    def records(self) -> dict[str, Record]:
        return {path.stem: _read(path) for path in sorted(self.scores.glob("*.json"))}

    def save(self, name: str, record: Record) -> None:
        """Write a row with a line for each score, so that version control shows what changed."""
        head = {"format_version": FORMAT_VERSION, **vars(record), "scores": []}
        lines = [
            json.dumps([*place, {key: round(float(v), 3) for key, v in values.items()}])
            for *place, values in record.scores
        ]
        text = json.dumps(head).removesuffix("]}") + "\n" + ",\n".join(lines) + "\n]}\n"
        with replacing(self.scores / f"{name}.json") as partial:
            partial.write_text(text, "utf-8")


def file_name(text: str) -> str:
    """Make a file name of a dataset's or a method's name, which may hold any character."""
    return re.sub(r"\W+", "_", text.lower())


def _read(path: Path) -> Record:
    try:
        stored = json.loads(path.read_bytes())
        if stored.pop("format_version") == FORMAT_VERSION:
            return Record(**stored | {"scores": [Score(*each) for each in stored["scores"]]})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a row's scores: {error}") from error
    raise InputError(f"{path} was written by a later release: upgrade tubemllm")
