"""Batches of pictures for the two tasks that end in a mask: generation and refinement."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from tubemllm.datasets import appearance, damage
from tubemllm.datasets.crops import Crop, make_crop
from tubemllm.datasets.sources import Source
from tubemllm.dialogue.replies import instruction
from tubemllm.domain import STRUCTURES, VESSELS
from tubemllm.errors import InputError
from tubemllm.models.nano.examples import Example, make_example
from tubemllm.models.nano.settings import NanoSettings
from tubemllm.topology.fragments import MASK_STYLES, mask_style


class MaskBatch(NamedTuple):
    examples: Example
    instructions: list[list[str]]
    is_refinement: bool
    # The last pictures are copies of the first, saved as JPEG and moved by (rows, columns).
    copies: int
    shift: tuple[int, int]


class MaskBatches:
    def __init__(
        self,
        sources: list[Source],
        settings: NanoSettings,
        field_width: dict[str, int],
        structures: Sequence[str] = (VESSELS.name,),
        maps: Sequence[str] = (),
    ) -> None:
        """`structures` are each drawn on instruction, and `maps` along with the first of them."""
        self.settings, self.field_width = settings, field_width
        self.structures, self.maps = structures, maps
        self.datasets: dict[str, list[Source]] = defaultdict(list)
        for source in sources:
            if source.coverage.keys() & {*structures, *maps} or (maps and source.eye):
                self.datasets[source.dataset].append(source)
        self.shares = settings.datasets or dict.fromkeys(self.datasets, 1.0)
        if (missing := set(self.shares) - set(self.datasets)) or not self.shares:
            raise InputError(
                f"the config names {sorted(missing)}, but the data's labelled training images are "
                f"of {sorted(self.datasets)}"
            )
        self.refinable = {
            name: share
            for name, share in self.shares.items()
            if name not in settings.coarse_datasets
            and all(VESSELS.name in source.coverage for source in self.datasets[name])
        }

    def draw(self, size: int, refine: bool, rng: Generator, count: int = 0) -> MaskBatch:
        """As many pictures as the settings' `batch_pixels` hold, unless `count` is given."""
        refine = refine and bool(self.refinable)
        count = count or max(2, round(self.settings.batch_pixels / size**2))
        copies = 0 if refine else round(self.settings.copy_share * count)
        make, shares = (
            (self._refinement, self.refinable) if refine else (self._generation, self.shares)
        )
        sources = [self._source(shares, size, rng) for _ in range(count - copies)]
        drawn = [(source, *make(source, size, rng)) for source in sources]
        shift = int(rng.integers(-3, 4)), int(rng.integers(-3, 4))
        drawn += [
            (s, _moved_copy(crop, shift, rng), n, told) for s, crop, n, told in drawn[:copies]
        ]
        examples = [
            make_example(source, crop, name, size, self.structures, self.maps)
            for source, crop, name, _ in drawn
        ]
        stacked = Example(*map(np.stack, zip(*examples, strict=True)))
        return MaskBatch(stacked, [told for *_, told in drawn], refine, copies, shift)

    def _source(self, shares: dict[str, float], size: int, rng: Generator) -> Source:
        """Among whole pictures, those that fill a view of this size are preferred."""

        def fit(name: str) -> float:
            width = self.field_width[self.datasets[name][0].modality]
            return (min(size, width) / max(size, width)) ** 3 if size >= smallest else 1

        smallest = min(self.field_width.values())
        sources = self.datasets[weighted_choice({n: s * fit(n) for n, s in shares.items()}, rng)]
        return sources[rng.integers(len(sources))]

    def _crop(
        self,
        source: Source,
        structure: str,
        size: int,
        rng: Generator,
        candidate: np.ndarray | None = None,
        is_usable: bool = False,
    ) -> Crop:
        width, is_plain = (
            self.field_width[source.modality],
            rng.random() < self.settings.plain_share,
        )
        side = min(size, 32 * round(width * 1.15 / 32))  # the rest would be padding
        return make_crop(source, structure, side, width, rng, candidate, is_plain, is_usable)

    def _generation(self, source: Source, size: int, rng: Generator) -> tuple[Crop, str, list[str]]:
        odds = {n: STRUCTURES[n].training_weight for n in self.structures if n in source.coverage}
        structure = weighted_choice(odds, rng) if odds else self.structures[0]
        is_named = source.dataset in self.settings.coarse_datasets or rng.random() < 0.5
        has_style = structure == VESSELS.name and odds and structure not in source.model_labelled
        style = source.dataset if is_named and has_style else None
        crop = self._crop(source, structure, size, rng)
        return crop, structure, instruction(source.modality, structure, style)

    def _refinement(self, source: Source, size: int, rng: Generator) -> tuple[Crop, str, list[str]]:
        stored = [mask for name, mask in source.candidates.items() if name.startswith("network")]
        candidate = stored[rng.integers(len(stored))] if stored and rng.random() < 0.4 else None
        crop = self._crop(source, VESSELS.name, size, rng, candidate, is_usable=True)
        if candidate is not None:
            style = mask_style(candidate)
        elif rng.random() < 0.4:
            crop.candidate, style = _weak_prediction(crop, rng), MASK_STYLES[1]
        else:
            style = MASK_STYLES[_damage_label(crop, rng) and rng.random() < 0.3]
        return crop, VESSELS.name, instruction(source.modality, "refined", style)


def weighted_choice(shares: dict, rng: Generator) -> str:
    odds = np.array(list(shares.values()), float)
    return list(shares)[rng.choice(len(odds), p=odds / odds.sum())]


def _moved_copy(crop: Crop, shift: tuple[int, int], rng: Generator) -> Crop:
    def moved(masks: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: np.roll(mask, shift, (0, 1)) for name, mask in masks.items()}

    pixels = appearance.compress(crop.pixels, int(rng.integers(75, 96)))
    pictures = moved({"pixels": pixels, "field": crop.field, "occlusion": crop.occlusion})
    labels = {name: moved(getattr(crop, name)) for name in ("labels", "known", "centrelines")}
    return replace(crop, **pictures, **labels)  # type: ignore[arg-type]


def _weak_prediction(crop: Crop, rng: Generator) -> np.ndarray:
    """A speckled mask such as a weak method gives: partly the label, partly what looks dark."""
    label, size = crop.labels[VESSELS.name], len(crop.pixels)
    darkness = cv2.GaussianBlur(-crop.image[1], (0, 0), rng.uniform(0.7, 1.5))
    score = cv2.GaussianBlur(label, (0, 0), rng.uniform(0.7, 2)) + darkness * rng.uniform(0.1, 0.45)
    score += appearance.smooth_noise(rng, size, rng.uniform(4, 12)) * rng.uniform(0.03, 0.15)
    return (score > rng.uniform(0.45, 0.9)) & (crop.field > 0)


def _damage_label(crop: Crop, rng: Generator) -> bool:
    """Make the candidate from the label, and say whether it has faults.

    A sound mask is to be kept as its maker drew it, which the image alone cannot tell. So the
    label is first redrawn as by another hand: wider or narrower, and up to a pixel aside.
    """
    label, line = crop.labels[VESSELS.name], crop.centrelines[VESSELS.name]
    label = line | (cv2.GaussianBlur(label, (0, 0), rng.uniform(0.3, 1)) > rng.uniform(0.25, 0.75))
    label, line = np.roll([label, line], rng.choice([-1, 0, 0, 0, 1], 2), (1, 2))
    crop.labels[VESSELS.name], crop.centrelines[VESSELS.name] = label.astype(np.float32), line
    crop.candidate = label
    for name, fault in damage.FAULTS.items():
        if rng.random() < (0.6 if name == "breaks" else 0.06):
            count = int(rng.integers(1, 3 + len(label) ** 2 // 6000))
            crop.candidate = fault(crop.candidate, count, rng)
    return crop.candidate is not label
