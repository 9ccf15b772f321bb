"""The work behind each row of the benchmark: its fingerprint, and on demand its scores."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path

from tubemllm.benchmark import methods, questions
from tubemllm.benchmark.degradations import DEGRADATIONS
from tubemllm.benchmark.methods import Method
from tubemllm.benchmark.records import BenchmarkFolder, Record, fingerprint, fingerprint_of_images
from tubemllm.benchmark.rows import IN_TABLE_2, TrainedRow
from tubemllm.benchmark.scores import Case, Result, Score, run_tasks
from tubemllm.benchmark.wordings import wordings
from tubemllm.data.manifest import Row
from tubemllm.errors import InputError
from tubemllm.imaging.files import pair_files
from tubemllm.imaging.read import read_image, read_mask, require_same_size
from tubemllm.imaging.sample import sample_photograph
from tubemllm.imaging.write import write_mask
from tubemllm.inference.api import TubeMLLM
from tubemllm.inference.identity import is_large, model_hash
from tubemllm.training.settings import Settings

WORDINGS_SHARE = {"quick": 0.01, "budget": 0.4, "published": 0.4}


@dataclass(frozen=True)
class Bench:
    """What all jobs share."""

    rows: list[Row]  # those with vessel labels
    folder: BenchmarkFolder
    size: str
    device: str

    def tested(self, *modalities: str) -> list[Row]:
        return [row for row in self.rows if row.split == "test" and row.modality in modalities]

    def taught(self, modality: str) -> list[Row]:
        return [row for row in self.rows if row.split != "test" and row.modality == modality]


@dataclass(frozen=True)
class Job:
    bench: Bench
    name: str
    title: str

    def fingerprint(self) -> str:
        raise NotImplementedError

    def run(self) -> tuple[list[Score], dict]:
        """The scores, and what else is to be recorded."""
        raise NotImplementedError

    def finish(self) -> str:
        scores, about = self.run()
        self.bench.folder.save(self.name, Record(self.title, self.fingerprint(), about, scores))
        return self.name

    def _score_masks(self, method: Method, rows: list[Row], degraded: bool) -> list[Score]:
        def clean(case: Case) -> Iterator[Result]:
            yield from self._ways(case, case.row.modality, method(case.image, case.row.modality))

        def poor(case: Case) -> Iterator[Result]:
            for name, degrade in DEGRADATIONS.items() if case.row.modality == "fundus" else ():
                yield from self._ways(case, name, method(degrade(case.image, case.rng), "fundus"))

        if any(row.modality == "fundus" for row in rows):
            self._keep(method(read_image(sample_photograph()), "fundus"), None)
        return list(run_tasks([clean, poor] if degraded else [clean], rows, self.name))

    def _ways(self, case: Case, condition: str, masks: dict) -> Iterator[Result]:
        if condition == case.row.modality:
            self._keep(masks, case.row)
        for way, mask in masks.items():
            yield f"{condition}, {way}", case.row.dataset, case.label.score(mask)

    def _keep(self, masks: dict, row: Row | None) -> None:
        """For the figures, a method's mask as its users get it."""
        write_mask(masks[self.usual_way], self.bench.folder.mask(self.name, row))

    @property
    def usual_way(self) -> str:
        return "raw"


@dataclass(frozen=True)
class TrainingJob(Job):
    row: TrainedRow

    @property
    def usual_way(self) -> str:
        return "reconnected" if self.row.network == "nano" else "raw"

    @property
    def data(self) -> Path:
        suffix = "" if self.row.long_prompts else "-short-prompts"
        return self.bench.folder.data / f"{self.row.modality}{suffix}"

    def tested(self) -> list[Row]:
        return self.bench.tested(self.row.modality, *["xray"] * (self.name in IN_TABLE_2))

    def fingerprint(self) -> str:
        row, usual = self.row, Settings(steps=1)
        # A setting that a later release adds must not make finished rows stale.
        given = {each.name: getattr(row.settings, each.name) for each in fields(Settings)}
        changed = sorted((k, v) for k, v in given.items() if v != getattr(usual, k))
        images = fingerprint_of_images(self.bench.taught(row.modality) + self.tested())
        return fingerprint(changed, row.network, row.sizes, row.long_prompts, images)

    def run(self) -> tuple[list[Score], dict]:
        from tubemllm.benchmark.trained import train_row  # needs PyTorch

        bench = self.bench
        method, model, about = train_row(
            self.row, self.data, bench.folder.runs / self.name, bench.device
        )
        scores = self._score_masks(method, self.tested(), self.name in IN_TABLE_2)
        if model and self.row.settings.conversations:
            scores += wordings(model, "test", WORDINGS_SHARE[bench.size])
        return scores, about


@dataclass(frozen=True)
class ModelJob(Job):
    """A finished model's masks."""

    model: str | None

    @property
    def usual_way(self) -> str:
        return "reconnected"

    def load(self) -> TubeMLLM:
        threads = 0 if is_large(self.model) else 1
        return TubeMLLM.load(self.model, threads=threads, device=self.bench.device)

    def fingerprint(self) -> str:
        images = fingerprint_of_images(self.bench.tested("fundus", "xray"))
        return fingerprint(model_hash(self.model), images)

    def run(self) -> tuple[list[Score], dict]:
        method = partial(methods.of_model, self.load())
        return self._score_masks(method, self.bench.tested("fundus", "xray"), True), {}


class UnderstandingJob(ModelJob):
    def run(self) -> tuple[list[Score], dict]:
        model, medians = self.load(), questions.median_counts(self.bench.rows)
        tasks = [partial(questions.judgement, model)]
        tasks.append(partial(questions.counting, model, medians=medians))
        return list(run_tasks(tasks, self.bench.tested("fundus"), self.name)), {}


@dataclass(frozen=True)
class RefinementJob(ModelJob):
    """The finished model's single step on nnU-Net's raw masks."""

    nnunet: TrainingJob

    def fingerprint(self) -> str:
        return fingerprint(super().fingerprint(), self.nnunet.fingerprint())

    def has_masks(self) -> bool:
        masks = (self.bench.folder.mask(self.nnunet.name, r) for r in self.bench.tested("fundus"))
        return all(path.is_file() for path in masks)

    def run(self) -> tuple[list[Score], dict]:
        model = self.load()

        def refine(case: Case) -> Iterator[Result]:
            given = self.bench.folder.mask(self.nnunet.name, case.row)
            masks = {
                way: model.refine(case.image, given, None, reconnect, modality="fundus").mask
                for way, reconnect in (("raw", False), ("reconnected", True))
            }
            yield from self._ways(case, "fundus", masks)

        return list(run_tasks([refine], self.bench.tested("fundus"), self.name)), {}


@dataclass(frozen=True)
class PredictionsJob(Job):
    """Someone's finished masks."""

    masks: dict[Path, Path]  # by image

    @classmethod
    def from_folders(cls, bench: Bench, title: str, folders: list[Path]) -> "PredictionsJob":
        masks: dict[Path, Path] = {}
        for folder in folders:
            for mask, image in _images_of(folder, bench.tested("fundus", "xray")).items():
                if masks.setdefault(image, mask) != mask:
                    raise InputError(f"{title} has two masks of {image}")
        return cls(bench, "given_" + re.sub(r"\W+", "_", title.lower()), title, masks)

    def covered(self) -> list[Row]:
        return [row for row in self.bench.tested("fundus", "xray") if row.image in self.masks]

    def fingerprint(self) -> str:
        rows = self.covered()
        return fingerprint(fingerprint_of_images(rows), *(self.masks[row.image] for row in rows))

    def run(self) -> tuple[list[Score], dict]:
        def given(case: Case) -> Iterator[Result]:
            path, modality = self.masks[case.row.image], case.row.modality
            mask = read_mask(path)
            require_same_size(mask, case.image.shape, str(path), str(case.row.image))
            yield from self._ways(case, modality, methods.of_given(mask, case.image, modality))

        return list(run_tasks([given], self.covered(), self.name)), {}


def _images_of(folder: Path, rows: list[Row]) -> dict[Path, Path]:
    """Each mask's image, by name. Datasets share names such as 12, and then the size decides."""
    places, claims = defaultdict(set), defaultdict(list)
    for row in rows:
        places[row.dataset, row.image.parent].add(row.image)
    for (dataset, parent), images in places.items():
        own = folder / dataset if (folder / dataset).is_dir() else folder
        for found, mask in pair_files(parent, own):
            if mask and found.path in images:
                claims[mask].append(found.path)
    if not claims:
        raise InputError(f"{folder} has no mask that is named like a test image")
    for mask, named in claims.items():
        if len(named) > 1:
            claims[mask] = [i for i in named if read_image(i).shape[:2] == read_mask(mask).shape]
        if len(claims[mask]) != 1:
            raise InputError(
                f"{mask} could be of {' or '.join(map(str, named))}: "
                "put each dataset's masks in a subfolder with its name"
            )
    return {mask: image for mask, (image,) in claims.items()}
