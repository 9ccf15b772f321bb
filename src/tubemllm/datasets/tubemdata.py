"""Building and opening a TubeMData folder. `docs/data.md` describes its format."""

import json
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from tubemllm import topology
from tubemllm.core.model import Model
from tubemllm.datasets import candidates, networks
from tubemllm.datasets.completion import complete
from tubemllm.datasets.drawn import draw_angiogram
from tubemllm.datasets.manifest import Row, require_separate_splits
from tubemllm.datasets.sources import Source
from tubemllm.datasets.tasks import Sample, SampleWriter
from tubemllm.domain import XRAY
from tubemllm.errors import InputError
from tubemllm.io.fingerprint import fingerprint
from tubemllm.pipeline.segmentation import Segmenter

FORMAT_VERSION = 2
SUMMARY, SAMPLES, SOURCES = "summary.json", "samples.jsonl", "sources"
SPLIT_SHARES = {"train": 0.94, "val": 0.03, "test": 0.03}
MOST_JUDGED = 130  # images of one dataset and split: scoring their masks is the slow part
MOST_LABEL_COMPONENTS = 12  # a dataset whose median label has more cannot teach topology


@dataclass(frozen=True)
class Recipe:
    samples: int = 300_000
    seed: int = 0
    network_steps: int = 600
    drawn_trees: int = 100
    long_share: float = 0.15


def build(
    rows: list[Row],
    folder: Path,
    recipe: Recipe,
    model: Segmenter | None = None,
    labeller: Model | None = None,
) -> dict:
    """Write the folder and return its summary. With no samples, only the sources are prepared.

    `model` is an earlier stage of the one to be trained; evidence is measured against its masks.
    `labeller` completes the labels of the `train` split.
    """
    require_separate_splits(rows)
    return write(_prepare(rows, labeller), folder, recipe, model)


def write(
    prepared: Iterable[Source], folder: Path, recipe: Recipe, model: Segmenter | None = None
) -> dict:
    _clear(folder)
    rng = np.random.default_rng(recipe.seed)
    sources = [*prepared, *_drawn_sources(recipe.drawn_trees, rng)]
    facts = _facts(sources, recipe, model, rng) if recipe.samples else []
    for source in sources:
        source.save(folder / SOURCES)

    counts: dict[str, Counter[str]] = defaultdict(Counter)
    present = {s: share for s, share in SPLIT_SHARES.items() if any(f.split == s for f in facts)}
    with (folder / SAMPLES).open("w", encoding="utf-8") as file:
        for split, share in present.items():
            writer = SampleWriter([f for f in facts if f.split == split], recipe.long_share, rng)
            for sample in writer.write(round(recipe.samples * share / sum(present.values()))):
                file.write(json.dumps(vars(sample)) + "\n")
                counts[sample.task][split] += 1
    images: dict[str, Counter[str]] = defaultdict(Counter)
    for source in sources:
        images[source.dataset][source.split] += 1
    summary = {"format_version": FORMAT_VERSION, "recipe": vars(recipe)}
    summary |= {"samples": counts, "images": images}
    (folder / SUMMARY).write_text(json.dumps(summary, indent=2) + "\n", "utf-8")
    return summary


class TubeMData:
    """A built folder. Everything is read by split, so nothing can mix them by mistake."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self.summary = json.loads((folder / SUMMARY).read_bytes())
            version = self.summary["format_version"]
        except (OSError, ValueError, KeyError) as error:
            raise InputError(
                f"{folder} is not a finished TubeMData folder: `tubemllm data` builds one"
            ) from error
        if version not in (1, FORMAT_VERSION):
            raise InputError(
                f"{folder} has TubeMData format {version}, and this release reads "
                f"1 and {FORMAT_VERSION}: upgrade tubemllm"
            )

    def fingerprint(self) -> str:
        return fingerprint(self.folder / SAMPLES, *sorted((self.folder / SOURCES).glob("*.npz")))

    def sources(self, split: str) -> list[Source]:
        paths = sorted((self.folder / SOURCES).glob(f"{split}-*.npz"))
        return [Source.load(path) for path in paths]

    def samples(self, split: str) -> list[Sample]:
        with (self.folder / SAMPLES).open(encoding="utf-8") as file:
            records = [record for record in map(json.loads, file) if record["split"] == split]
        if self.summary["format_version"] == 1:
            return [Sample.from_format_1(record) for record in records]
        return [Sample(**record) for record in records]


def _clear(folder: Path) -> None:
    """Make room, but only in an empty folder or one that an earlier build wrote."""
    ours = {SUMMARY, SAMPLES, SOURCES}
    stored = list((folder / SOURCES).glob("*"))
    is_source = re.compile(r"(train|val|test)-.+\.npz").fullmatch
    names = {path.name for path in folder.glob("*")}
    if names and not (
        SOURCES in names and names <= ours and all(is_source(p.name) for p in stored)
    ):
        raise InputError(f"{folder} holds other files: choose a new or empty folder")
    (folder / SUMMARY).unlink(missing_ok=True)
    shutil.rmtree(folder / SOURCES, ignore_errors=True)
    (folder / SOURCES).mkdir(parents=True)


def _prepare(rows: list[Row], labeller: Model | None) -> Iterator[Source]:
    for index, row in enumerate(tqdm(rows, desc="images", disable=None)):
        name = re.sub(r"[^\w-]", "_", f"{row.split}-{index:05}-{row.dataset}-{row.image.stem}")
        source = Source.prepare(name[:120], row)
        if labeller and source.split == "train":
            complete(source, labeller)
        yield source


def _drawn_sources(count: int, rng: np.random.Generator) -> Iterator[Source]:
    for index in range(count):
        image, mask = draw_angiogram(rng)
        name, field = f"train-drawn-{index:03}", np.ones(mask.shape, bool)
        source = Source(name, "drawn", XRAY.name, "train", image, field, {}, {})
        source.add_label("vessels", mask)
        yield source


def _facts(
    sources: list[Source], recipe: Recipe, model: Segmenter | None, rng: np.random.Generator
) -> list[candidates.Facts]:
    groups = defaultdict(list)
    for source in sources:
        if "vessels" in source.coverage.keys() - source.model_labelled:
            groups[source.dataset].append(source)
    reliable = [group for group in groups.values() if has_reliable_topology(group)]
    teachers = [s for group in reliable for s in group if s.split == "train"]
    real_teachers = [source for source in teachers if source.dataset != "drawn"]
    trained = real_teachers and networks.train_networks(real_teachers, recipe.network_steps, rng)

    neighbours = {}  # for each source that is judged, the one that lends it a wrong mask
    for group in reliable if trained else []:
        for split in SPLIT_SHARES:
            peers = [source for source in group if source.split == split]
            most = MOST_JUDGED // 5 if group[0].dataset == "drawn" else MOST_JUDGED
            for index in rng.permutation(len(peers))[:most]:
                neighbours[peers[index].name] = peers[index - len(peers) // 2]

    facts = []
    for source in tqdm(sources, desc="masks", disable=None):
        own_mask = None
        if trained and source.name in neighbours:
            other = neighbours[source.name].label("vessels")
            own_mask = candidates.add_candidates(
                source, networks.predict(trained, source), other, rng
            )
            if model:
                own_mask = candidates.add_model_masks(source, model, rng)
        facts.append(candidates.measure(source, own_mask))
    return facts


def has_reliable_topology(dataset: list[Source]) -> bool:
    counts = [topology.count_components(source.label("vessels")) for source in dataset]
    return bool(np.median(counts) <= MOST_LABEL_COMPONENTS)
