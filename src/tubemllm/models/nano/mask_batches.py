"""Batches of crops for the two tasks that end in a mask: generation and refinement."""

from collections import defaultdict
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from tubemllm.datasets import damage
from tubemllm.datasets.crops import Crop, make_crop
from tubemllm.datasets.sources import Source
from tubemllm.dialogue.replies import instruction
from tubemllm.domain import STRUCTURES
from tubemllm.errors import InputError
from tubemllm.models.nano.settings import NanoSettings
from tubemllm.topology.fragments import MASK_STYLES, mask_style


@dataclass
class MaskBatch:
    images: np.ndarray  # [batch, 4, row, column]
    instructions: list[list[str]]
    given: np.ndarray | None  # the masks to refine: [batch, row, column]
    targets: np.ndarray  # [batch, 1, row, column]
    centrelines: np.ndarray
    occlusions: np.ndarray
    labels: np.ndarray  # [batch, structure, row, column]
    is_labelled: np.ndarray  # [batch, structure]


class MaskBatches:
    def __init__(
        self,
        sources: list[Source],
        settings: NanoSettings,
        field_width: dict[str, int],
        labels: tuple[str, ...],
    ) -> None:
        self.settings, self.field_width, self.labels = settings, field_width, labels
        self.datasets: dict[str, list[Source]] = defaultdict(list)
        for source in sources:
            self.datasets[source.dataset].append(source)
        self.shares = settings.datasets or dict.fromkeys(self.datasets, 1.0)
        if missing := set(self.shares) - set(self.datasets):
            raise InputError(
                f"the config names {sorted(missing)}, but the data's training images are of "
                f"{sorted(self.datasets)}"
            )
        self.refinable = {
            name: share
            for name, share in self.shares.items()
            if name not in settings.coarse_datasets
            and all("vessels" in source.coverage for source in self.datasets[name])
        }

    def draw(self, size: int, refine: bool, rng: Generator) -> MaskBatch:
        refine = refine and bool(self.refinable)
        count = max(2, round(self.settings.batch_pixels / size**2))
        make = self._refinement if refine else self._generation
        crops, structures, instructions = zip(*(make(size, rng) for _ in range(count)), strict=True)
        chosen = list(zip(crops, structures, strict=True))
        blank = np.zeros((size, size), np.float32)
        return MaskBatch(
            images=np.stack([crop.image for crop in crops]),
            instructions=list(instructions),
            given=np.stack([crop.candidate for crop in crops]) if refine else None,
            targets=np.stack([crop.labels[name] for crop, name in chosen])[:, None],
            centrelines=np.stack([crop.centrelines[name] for crop, name in chosen])[:, None],
            occlusions=np.stack([crop.occlusion for crop in crops])[:, None],
            labels=np.array([[c.labels.get(name, blank) for name in self.labels] for c in crops]),
            is_labelled=np.array([[name in c.labels for name in self.labels] for c in crops]),
        )

    def source(self, shares: dict[str, float], rng: Generator) -> Source:
        sources = self.datasets[weighted_choice(shares, rng)]
        return sources[rng.integers(len(sources))]

    def _crop(
        self,
        source: Source,
        structure: str,
        size: int,
        rng: Generator,
        candidate: np.ndarray | None = None,
    ) -> Crop:
        share, width = self.settings.plain_share, self.field_width[source.modality]
        is_plain = share > 0 and rng.random() < share
        return make_crop(source, structure, size, width, rng, candidate, is_plain)

    def _generation(self, size: int, rng: Generator) -> tuple[Crop, str, list[str]]:
        source = self.source(self.shares, rng)
        odds = {name: STRUCTURES[name].training_weight for name in source.coverage}
        structure = weighted_choice(odds, rng)
        crop = self._crop(source, structure, size, rng)
        is_named = source.dataset in self.settings.coarse_datasets or rng.random() < 0.5
        style = source.dataset if is_named and structure == "vessels" else None
        return crop, structure, instruction(source.modality, structure, style)

    def _refinement(self, size: int, rng: Generator) -> tuple[Crop, str, list[str]]:
        source = self.source(self.refinable, rng)
        stored = [mask for name, mask in source.candidates.items() if name.startswith("network")]
        candidate = stored[rng.integers(len(stored))] if stored and rng.random() < 0.5 else None
        crop = self._crop(source, "vessels", size, rng, candidate)
        if candidate is not None:
            return crop, "vessels", instruction(source.modality, "refined", mask_style(candidate))
        # A sound mask is to be kept as its maker drew it, which the image alone cannot tell.
        label, line = _redrawn(crop.labels["vessels"], crop.centrelines["vessels"], rng)
        crop.labels["vessels"], crop.centrelines["vessels"] = label.astype(np.float32), line
        crop.candidate = label
        for name, fault in damage.FAULTS.items():
            if rng.random() < (0.6 if name == "breaks" else 0.06):
                count = int(rng.integers(1, 3 + size**2 // 6000))
                crop.candidate = fault(crop.candidate, count, rng)
        is_speckled = crop.candidate is not label and rng.random() < 0.3
        return crop, "vessels", instruction(source.modality, "refined", MASK_STYLES[is_speckled])


def _redrawn(label: np.ndarray, line: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """The label by another hand: wider or narrower, and up to a pixel aside."""
    mask = line | (cv2.GaussianBlur(label, (0, 0), rng.uniform(0.3, 1)) > rng.uniform(0.25, 0.75))
    shift = np.column_stack([np.eye(2), rng.choice([-1, 0, 0, 0, 1], 2)])
    both = np.dstack([mask, line]).astype(np.uint8)
    moved = cv2.warpAffine(both, shift, mask.shape, borderMode=cv2.BORDER_REPLICATE) > 0
    return moved[..., 0].copy(), moved[..., 1].copy()


def weighted_choice(shares: dict, rng: Generator) -> str:
    odds = np.array(list(shares.values()), float)
    return list(shares)[rng.choice(len(odds), p=odds / odds.sum())]
