"""Someone's finished masks, as a row of the benchmark."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tubemllm.benchmark import methods
from tubemllm.benchmark.jobs import Bench, Job
from tubemllm.benchmark.records import Record, file_name
from tubemllm.benchmark.scores import Case, Result, Score, run_tasks
from tubemllm.datasets.manifest import Row
from tubemllm.domain import MODALITIES
from tubemllm.errors import InputError
from tubemllm.imaging.read import read_image, read_mask, require_same_size
from tubemllm.io.files import pair_files
from tubemllm.io.fingerprint import fingerprint


@dataclass(frozen=True)
class PredictionsJob(Job):
    masks: dict[Path, Path]  # by image

    @classmethod
    def from_folders(cls, bench: Bench, title: str, folders: list[Path]) -> "PredictionsJob":
        masks: dict[Path, Path] = {}
        for folder in folders:
            for mask, image in _images_of(folder, bench.tested(*MODALITIES)).items():
                if masks.setdefault(image, mask) != mask:
                    raise InputError(f"{title} has two masks of {image}")
        return cls(bench, f"given_{file_name(title)}", title, masks)

    def fingerprint(self) -> str:
        masks = (self.masks.get(row.image) for row in self.bench.tested(*MODALITIES))
        return fingerprint(self.title, self.bench.test_fingerprint(), *masks)

    def run(self) -> tuple[list[Score], dict]:
        def given(case: Case) -> Iterator[Result]:
            path, modality = self.masks[case.row.image], case.row.modality
            mask = read_mask(path)
            require_same_size(mask, case.image.shape, str(path), str(case.row.image))
            yield from self._ways(case, modality, methods.of_given(mask, case.image, modality))

        covered = [row for row in self.bench.tested(*MODALITIES) if row.image in self.masks]
        about = {"test_images": self.bench.test_fingerprint()}
        return list(run_tasks([given], covered, self.name)), about


def is_of_these_images(record: Record, bench: Bench) -> bool:
    """Whether masks that an earlier command gave can stay in the tables."""
    return record.about.get("test_images") == bench.test_fingerprint()


def _images_of(folder: Path, rows: list[Row]) -> dict[Path, Path]:
    """Find each mask's image by name, and by size where datasets share a name such as 12."""
    datasets, claims = defaultdict[str, dict[Path, Path]](dict), defaultdict(list)
    for row in rows:
        datasets[row.dataset][row.image.parent.resolve() / row.image.name] = row.image
    for dataset, images in datasets.items():
        own = folder / dataset if (folder / dataset).is_dir() else folder
        root = Path(os.path.commonpath([image.parent for image in images]))
        for found, mask in pair_files(root, own):
            if mask and found.path in images:
                claims[mask].append(images[found.path])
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
