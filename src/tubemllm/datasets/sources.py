"""A labelled image, cut to its field and reduced once, ready for cropping."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tubemllm.datasets.labels import read_labels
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
    known: dict[str, np.ndarray] = field(default_factory=dict)  # where a partial label holds
    eye: str = ""  # left or right, if that is known
    # The structures that a model drew, each with the Dice that it expected of this picture.
    model_labelled: dict[str, float] = field(default_factory=dict)

    @classmethod
    def prepare(cls, name: str, row: Row) -> "Source":
        image = read_image(row.image)
        view = find_field(image)
        shape = view.scaled_shape(min(LONGEST_SIDE, max(view.shape)))
        source = cls(
            name, row.dataset, row.modality, row.split, resize(image[view.box], shape),
            view.mask(shape), {}, {},
        )  # fmt: skip
        source.eye = row.eye
        for structure, (mask, known) in read_labels(row, image.shape, max(view.shape)).items():
            source.add_label(structure, mask[view.box])
            if known is not None:
                source.known[structure] = resize(known[view.box] * np.uint8(255), shape) > 127
        for method, path in row.predictions.items():
            mask = read_mask(path)
            require_same_size(mask, image.shape, str(path), str(row.image))
            source.candidates[f"network:{method}"] = resize_mask(mask[view.box], shape)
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
            "about": np.array([self.dataset, self.modality, self.split, self.eye]),
            **{f"model.{name}": np.array(dice) for name, dice in self.model_labelled.items()},
            "image": self.image,
            "field": np.packbits(self.field_mask),
            **{f"coverage.{name}": array for name, array in self.coverage.items()},
            **{f"centreline.{name}": array for name, array in self.centrelines.items()},
            **{f"candidate.{name}": np.packbits(mask) for name, mask in self.candidates.items()},
            **{f"known.{name}": np.packbits(mask) for name, mask in self.known.items()},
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

        dataset, modality, split, *eye = arrays["about"].tolist()
        return cls(
            path.stem, dataset, modality, split, arrays["image"], unpack(arrays["field"]),
            group("coverage."), group("centreline."),
            {name: unpack(bits) for name, bits in group("candidate.").items()},
            {name: unpack(bits) for name, bits in group("known.").items()},
            "".join(eye), {name: float(dice) for name, dice in group("model.").items()},
        )  # fmt: skip
