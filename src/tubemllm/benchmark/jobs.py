"""The work behind each row of the benchmark: its fingerprint, and on demand its scores."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path

from loky import cpu_count

from tubemllm.api import TubeMLLM
from tubemllm.benchmark import methods, questions
from tubemllm.benchmark.degradations import DEGRADATIONS
from tubemllm.benchmark.methods import Method
from tubemllm.benchmark.records import BenchmarkFolder, Record
from tubemllm.benchmark.rows import IN_TABLE_2, TrainedRow
from tubemllm.benchmark.scores import Case, Result, Score, run_tasks
from tubemllm.benchmark.wordings import wordings
from tubemllm.datasets.manifest import Row, fingerprint_of_images
from tubemllm.domain import FUNDUS, MODALITIES, XRAY
from tubemllm.imaging.read import read_image, sample_photograph
from tubemllm.io.atomic import write_mask
from tubemllm.io.fingerprint import fingerprint
from tubemllm.models.locate import is_large, model_hash
from tubemllm.models.nano.settings import NanoSettings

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

    def test_fingerprint(self) -> str:
        return fingerprint_of_images(self.tested(*MODALITIES))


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
            for name, degrade in DEGRADATIONS.items() if case.row.modality == FUNDUS.name else ():
                yield from self._ways(
                    case, name, method(degrade(case.image, case.rng), FUNDUS.name)
                )

        if any(row.modality == FUNDUS.name for row in rows):
            self._keep(method(read_image(sample_photograph()), FUNDUS.name), None)
        return list(run_tasks([clean, poor] if degraded else [clean], rows, self.name))

    def _ways(self, case: Case, condition: str, masks: dict) -> Iterator[Result]:
        if condition == case.row.modality:
            self._keep(masks, case.row)
        for way, mask in masks.items():
            yield f"{condition}, {way}", case.row.dataset, case.label.score(mask)

    def _keep(self, masks: dict, row: Row | None) -> None:
        """Save a method's mask as its users get it, for the figures."""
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
        """The TubeMData folder, which rows with the same images and prompts share."""
        images = fingerprint_of_images(self.bench.taught(self.row.modality))
        name = f"{self.row.modality}-{fingerprint(images)}"
        return self.bench.folder.data / name

    @property
    def run_folder(self) -> Path:
        """The run's folder, named after all that the weights depend on."""
        row, usual = self.row, NanoSettings(steps=1)
        # A setting that a later release adds must not make finished rows stale.
        given = {each.name: getattr(row.settings, each.name) for each in fields(NanoSettings)}
        changed = sorted((k, v) for k, v in given.items() if v != getattr(usual, k))
        recipe = fingerprint(changed, row.network, row.sizes, self.data.name, self.bench.device)
        return self.bench.folder.runs / f"{self.name}-{recipe}"

    def tested(self) -> list[Row]:
        return self.bench.tested(self.row.modality, *[XRAY.name] * (self.name in IN_TABLE_2))

    def fingerprint(self) -> str:
        return fingerprint(self.run_folder.name, fingerprint_of_images(self.tested()))

    def run(self) -> tuple[list[Score], dict]:
        from tubemllm.benchmark.trained import train_row  # needs PyTorch

        bench = self.bench
        method, model, about = train_row(self.row, self.data, self.run_folder, bench.device)
        scores = self._score_masks(method, self.tested(), self.name in IN_TABLE_2)
        if model and self.row.settings.conversations:
            scores += wordings(model, "test", WORDINGS_SHARE[bench.size])
        return scores, about


@dataclass(frozen=True)
class ModelJob(Job):
    """Scores a finished model's masks."""

    model: str | None

    @property
    def usual_way(self) -> str:
        return "reconnected"

    def load(self) -> TubeMLLM:
        threads = cpu_count() if is_large(self.model) else 1
        return TubeMLLM.load(self.model, threads=threads, device=self.bench.device)

    def fingerprint(self) -> str:
        return fingerprint(model_hash(self.model), self.bench.test_fingerprint())

    def run(self) -> tuple[list[Score], dict]:
        method = partial(methods.of_model, self.load())
        return self._score_masks(method, self.bench.tested(*MODALITIES), True), {}


class UnderstandingJob(ModelJob):
    def fingerprint(self) -> str:
        """Add the training labels, which give the medians, and the other masks that are judged."""
        judged = (
            mask for row in self.bench.tested(FUNDUS.name) for mask in row.predictions.values()
        )
        taught = fingerprint_of_images(self.bench.taught(FUNDUS.name))
        return fingerprint(super().fingerprint(), taught, *judged)

    def run(self) -> tuple[list[Score], dict]:
        model, medians = self.load(), questions.median_counts(self.bench.rows)
        tasks = [partial(questions.judgement, model)]
        tasks.append(partial(questions.counting, model, medians=medians))
        return list(run_tasks(tasks, self.bench.tested(FUNDUS.name), self.name)), {}


@dataclass(frozen=True)
class RefinementJob(ModelJob):
    """Scores the finished model's refinement of nnU-Net's raw masks."""

    nnunet: TrainingJob

    def fingerprint(self) -> str:
        return fingerprint(super().fingerprint(), self.nnunet.fingerprint())

    def has_masks(self) -> bool:
        masks = (
            self.bench.folder.mask(self.nnunet.name, r) for r in self.bench.tested(FUNDUS.name)
        )
        return all(path.is_file() for path in masks)

    def run(self) -> tuple[list[Score], dict]:
        model = self.load()

        def refine(case: Case) -> Iterator[Result]:
            given = self.bench.folder.mask(self.nnunet.name, case.row)
            masks = {
                way: model.refine(case.image, given, None, reconnect, modality=FUNDUS.name).mask
                for way, reconnect in (("raw", False), ("reconnected", True))
            }
            yield from self._ways(case, FUNDUS.name, masks)

        return list(run_tasks([refine], self.bench.tested(FUNDUS.name), self.name)), {}
