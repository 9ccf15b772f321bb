"""A labelled image, cut to its field and reduced once, ready for cropping."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tubemllm.datasets.manifest import Row
from tubemllm.domain import STRUCTURES
from tubemllm.imaging.field import find_field
from tubemllm.imaging.read import read_image, read_mask, require_same_size
from tubemllm.imaging.resize import centreline_links, draw_paths, resize, resize_mask

LONGEST_SIDE = 896  # above the network's own size, so that crops can zoom in
FINEST_CENTRELINE = 1.5  # times that


@dataclass
class Source:
    name: str
    dataset: str
    modality: str
    split: str
    image: np.ndarray  # RGB
    field_mask: np.ndarray
    coverage: dict[str, np.ndarray]  # for each structure, its share of each pixel, 0 to 255
    centrelines: dict[str, np.ndarray]  # as `centreline_links` gives them
    candidates: dict[str, np.ndarray] = field(default_factory=dict)  # imperfect vessel masks

    @classmethod
    def prepare(cls, name: str, row: Row) -> "Source":
        image = read_image(row.image)
        view = find_field(image)
        shape = view.scaled_shape(min(LONGEST_SIDE, max(view.shape)))
        source = cls(
            name, row.dataset, row.modality, row.split, resize(image[view.box], shape),
            view.mask(shape), {}, {},
        )  # fmt: skip

        def read(path: Path) -> np.ndarray:
            mask = read_mask(path)
            require_same_size(mask, image.shape[:2], str(path), str(row.image))
            return mask[view.box]

        for structure, path in row.labels.items():
            source.add_label(structure, read(path))
        for method, path in row.predictions.items():
            source.candidates[f"network:{method}"] = resize_mask(read(path), shape)
        return source

    def add_label(self, structure: str, mask: np.ndarray) -> None:
        self.coverage[structure] = resize(mask.astype(np.uint8) * 255, self.image.shape)
        if STRUCTURES[structure].geometry != "tube":
            self.centrelines[structure] = np.zeros((0, 2, 2), np.float32)
            return
        links = centreline_links(mask)
        if max(mask.shape) > FINEST_CENTRELINE * LONGEST_SIDE:  # finer than any crop can show
            shape = tuple(round(side * FINEST_CENTRELINE) for side in self.image.shape[:2])
            links = centreline_links(draw_paths(links, shape))
        self.centrelines[structure] = links

    def label(self, structure: str) -> np.ndarray:
        """A boolean mask with the original label's topology."""
        line = draw_paths(self.centrelines[structure], self.image.shape)
        return (self.coverage[structure] > 127) | line

    def mask(self, name: str) -> np.ndarray:
        """A label or a candidate."""
        return self.candidates[name] if name in self.candidates else self.label(name)

    def save(self, folder: Path) -> None:
        arrays = {
            "about": np.array([self.dataset, self.modality, self.split]),
            "image": self.image,
            "field": np.packbits(self.field_mask),
            **{f"coverage.{name}": array for name, array in self.coverage.items()},
            **{f"centreline.{name}": array for name, array in self.centrelines.items()},
            **{f"candidate.{name}": np.packbits(mask) for name, mask in self.candidates.items()},
        }
        np.savez(folder / f"{self.name}.npz", allow_pickle=False, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Source":
        with np.load(path) as stored:
            arrays = dict(stored)
        height, width = arrays["image"].shape[:2]

        def unpack(bits: np.ndarray) -> np.ndarray:
            return np.unpackbits(bits, count=height * width).view(bool).reshape(height, width)

        def group(prefix: str) -> dict[str, np.ndarray]:
            return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

        dataset, modality, split = arrays["about"].tolist()
        return cls(
            path.stem, dataset, modality, split, arrays["image"], unpack(arrays["field"]),
            group("coverage."), group("centreline."),
            {name: unpack(bits) for name, bits in group("candidate.").items()},
        )  # fmt: skip
