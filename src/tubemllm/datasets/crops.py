"""Augmented square views of a labelled image, with labels that keep their topology.

A view that is as large as the field shows the whole picture; a smaller one is a crop of it.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from tubemllm.datasets import angiograms, appearance
from tubemllm.datasets.manifest import EYES
from tubemllm.datasets.sources import Source
from tubemllm.domain import DISC, FUNDUS, STENOSES, STRUCTURES, VESSELS, XRAY
from tubemllm.imaging.normalise import normalise


class Variety(NamedTuple):
    """How the pictures of one modality differ in practice."""

    zoom: tuple[float, float]
    upright_share: float  # the others are turned by any angle, and mirrored
    is_symmetric: bool  # the mirror image is as natural, being the other eye
    aperture_share: float  # of the magnified ones: a narrower camera's round field
    grey_share: float


VARIETY = {
    FUNDUS.name: Variety((0.68, 1.55), 0.7, True, 0.6, 0.1),
    XRAY.name: Variety((0.72, 1.35), 0.85, False, 0.1, 1.0),
}
PLAIN_ZOOM = (0.85, 1.2)
OTHER_SHARE, SPOILT_SHARE, UNFILLED_SHARE = 0.025, 0.06, 0.025


@dataclass
class Crop:
    pixels: np.ndarray  # uint8 RGB
    field: np.ndarray
    modality: str
    labels: dict[str, np.ndarray]  # from 0 to 1
    known: dict[str, np.ndarray]  # where a partial label holds
    centrelines: dict[str, np.ndarray]
    occlusion: np.ndarray  # the pixels of a painted gap, which must stay open
    candidate: np.ndarray | None = None
    eye: str = ""
    # In a spoilt picture the labels may be out of sight. Another shows no vessels at all.
    content: Literal["usable", "spoilt", "other"] = "usable"

    @property
    def image(self) -> np.ndarray:
        """The network's input: [4, row, column]."""
        return normalise(self.pixels, self.field, self.modality)

    def clear(self, where: np.ndarray | slice, names: list[str] | None = None) -> None:
        """Take a part out of the named labels, or out of all."""
        for masks in (self.labels, self.centrelines):
            for name in masks.keys() & (names or masks):
                masks[name][where] = 0


class Window:
    """A randomly placed, turned, mirrored and scaled square of a labelled image."""

    def __init__(
        self,
        source: Source,
        structure: str,
        size: int,
        field_width: int,
        rng: Generator,
        is_plain: bool = False,
    ) -> None:
        variety = VARIETY[source.modality]
        self.size, self.source_size = size, np.array(source.image.shape[1::-1], np.float32)
        self.zoom = np.exp(rng.uniform(*np.log(PLAIN_ZOOM if is_plain else variety.zoom)))
        extent, stretch = field_width * self.zoom, np.exp(rng.normal(0, 0.05))
        is_upright = rng.random() < variety.upright_share
        angle = rng.normal(0, 0.2) if is_upright else rng.uniform(0, 2 * np.pi)
        mirror = rng.choice([-1, 1]) if variety.is_symmetric or not is_upright else 1
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        linear = extent / self.source_size.max() * turn * [stretch * mirror, 1 / stretch]
        # The more of the picture fits, the less the window strays from its middle.
        freedom = np.clip(1.2 - min(size, field_width) / extent, 0.2, 1)
        centre = 0.5 + freedom * (_point_of_interest(source, structure, rng) - 0.5)
        aside = rng.uniform(-0.3, 0.3, 2) * min(size, 0.2 * extent)
        shift = size / 2 + aside - linear @ (centre * self.source_size)
        self.matrix = np.column_stack([linear, shift]).astype(np.float32)

    def cut(
        self, picture: np.ndarray, method: int = cv2.INTER_LINEAR, border: int = cv2.BORDER_CONSTANT
    ) -> np.ndarray:
        return cv2.warpAffine(picture, self.matrix, (self.size,) * 2, None, method, border)

    def trace(self, links: np.ndarray) -> np.ndarray:
        """Draw a centreline anew, since warping its pixels would break it."""
        line = np.zeros((self.size, self.size), np.uint8)
        if len(links):
            to_pixels = self.matrix[:, :2] * self.source_size
            shift = self.matrix[:, 2] - self.matrix[:, :2].sum(1) / 2
            moved = cv2.transform(links, np.column_stack([to_pixels, shift]))
            x, y = np.abs(moved[:, 0, 0] - self.size / 2), np.abs(moved[:, 0, 1] - self.size / 2)
            near = moved[np.maximum(x, y) < self.size / 2 + 4]
            cv2.polylines(line, np.rint(near).astype(np.int32), False, 1)
        return line.view(bool)

    def eye(self, eye: str) -> str:
        """Which eye the view looks like, unless it lies on its side."""
        across, down = self.matrix[:, 0]
        if not eye or abs(across) < abs(down):
            return ""
        return EYES[(EYES.index(eye) + int(across < 0)) % 2]


def make_crop(
    source: Source,
    structure: str,
    size: int,
    field_width: int,
    rng: Generator,
    candidate: np.ndarray | None = None,
    is_plain: bool = False,
    is_usable: bool = False,
) -> Crop:
    """Cut out and augment one view.

    `structure` is what it should show, and `candidate` a mask to cut along with it. A plain view
    keeps its appearance. Unless `is_usable` is set, a few are spoilt or show no vessels.
    """
    window = Window(source, structure, size, field_width, rng, is_plain)
    traced = source.centrelines.keys() & {structure, VESSELS.name}
    lines = {name: window.trace(source.centrelines[name]) for name in traced}
    labels = {name: window.cut(cover) / np.float32(255) for name, cover in source.coverage.items()}
    for name, line in lines.items():
        labels[name][line] = 1
    crop = Crop(
        pixels=window.cut(source.image, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE),
        field=window.cut(source.field_mask.view(np.uint8), cv2.INTER_NEAREST),
        modality=source.modality,
        labels=labels,
        known={name: window.cut(mask.view(np.uint8)) > 0 for name, mask in source.known.items()},
        centrelines=lines,
        occlusion=np.zeros((size, size), bool),
        eye=window.eye(source.eye),
    )
    if candidate is not None:
        crop.candidate = window.cut(candidate.view(np.uint8) * np.uint8(255)) > 110
    if not is_plain:
        if window.zoom > 1.1 and rng.random() < VARIETY[crop.modality].aperture_share:
            _narrow_field(crop, field_width)
        _vary(crop, rng, is_usable or candidate is not None)
    return crop


def _vary(crop: Crop, rng: Generator, is_usable: bool) -> None:
    image, size = crop.pixels * np.float32(1 / 255), len(crop.pixels)
    if not is_usable and rng.random() < OTHER_SHARE:
        image = appearance.picture_without_vessels(size, rng)
        crop.content, crop.eye, crop.known = "other", "", {}
        crop.labels = {name: np.zeros((size, size), np.float32) for name in STRUCTURES}
        crop.clear(slice(None))
        if rng.random() < 0.6:
            crop.field[:] = 1
    elif crop.modality == XRAY.name:
        image = _vary_angiogram(image, crop, rng, is_usable)
    if crop.modality == FUNDUS.name or rng.random() < 0.1:
        vessels = crop.labels.get(VESSELS.name, np.zeros((size, size), np.float32))
        image = appearance.vary_anatomy(image, vessels, rng)
    image = appearance.vary_colour(image, rng, VARIETY[crop.modality].grey_share)
    if rng.random() < 0.12:
        image = appearance.add_artefacts(image, rng)
    if rng.random() < 0.1:
        image = _add_rim(image, crop, rng)
    if not is_usable and crop.content == "usable" and rng.random() < SPOILT_SHARE:
        image, crop.content = appearance.spoil(image, rng), "spoilt"
    if rng.random() < 0.15:  # the field finder kept the padding, of whatever colour
        image[crop.field == 0] = rng.choice([0, rng.random(), 1])
        reach = int(rng.choice([5, 13, 121]))
        crop.field = cv2.dilate(crop.field, np.ones((reach, reach), np.uint8))
    crop.pixels = appearance.degrade(image, rng)


def _vary_angiogram(image: np.ndarray, crop: Crop, rng: Generator, is_usable: bool) -> np.ndarray:
    if (vessels := crop.labels.get(VESSELS.name)) is not None:
        line, chance = crop.centrelines[VESSELS.name], rng.random()
        if chance < UNFILLED_SHARE and not is_usable:
            image = angiograms.wash_out(image, vessels, np.ones_like(vessels), rng)
            crop.clear(slice(None))
        elif chance < 0.15 and (site := angiograms.pick_site(vessels, line, 2.2, rng)):
            image, crop.occlusion = angiograms.occlude(image, vessels, site, rng)
            crop.clear(crop.occlusion, [VESSELS.name])
        elif chance < 0.35 and (site := angiograms.pick_site(vessels, line, 3.4, rng)):
            image, lesion = angiograms.narrow(image, crop.labels, site, rng)
            crop.labels[VESSELS.name][line] = 1
            if STENOSES.name not in crop.labels:
                crop.labels[STENOSES.name], crop.known[STENOSES.name] = 0 * vessels, lesion
            crop.labels[STENOSES.name][lesion] = 1
        elif chance > 0.8:
            image = angiograms.fill_unevenly(image, vessels, rng)
    return angiograms.add_hardware(image, rng) if rng.random() < 0.3 else image


def _point_of_interest(source: Source, structure: str, rng: Generator) -> np.ndarray:
    """(x, y) from 0 to 1: often on the structure, else anywhere."""
    if rng.random() < 0.55:
        if len(points := source.centrelines.get(structure, np.zeros(0))):
            return points[rng.integers(len(points)), 0]
        if (region := source.coverage.get(structure, source.coverage.get(DISC.name))) is not None:
            left, top, width, height = cv2.boundingRect(region)
            return np.array([left + width / 2, top + height / 2]) / source.image.shape[1::-1]
    return rng.uniform(0.05, 0.95, 2)


def _narrow_field(crop: Crop, diameter: int) -> None:
    middle = (len(crop.field) // 2,) * 2
    aperture = cv2.circle(np.zeros_like(crop.field), middle, diameter // 2, 1, -1)
    _end_field(crop, aperture == 0)
    crop.field &= aperture


def _add_rim(image: np.ndarray, crop: Crop, rng: Generator) -> np.ndarray:
    """End the field along a line or arc, with a dark band that the field finder has kept."""
    size, radius, angle = len(image), rng.choice([350, 5000]), rng.uniform(0, 2 * np.pi)
    away = radius - rng.uniform(0.1, 0.5) * size
    rows, columns = np.indices((size, size), np.float32)
    offsets = (
        rows - float(size / 2 + away * np.cos(angle)),
        columns - float(size / 2 + away * np.sin(angle)),
    )
    outside = cv2.magnitude(*offsets) - float(radius)
    shade = np.clip(0.5 + outside / float(np.exp(rng.uniform(0, 2.5))), 0, 1) * rng.uniform(0.5, 1)
    _end_field(crop, outside > 0)
    crop.field &= outside < rng.uniform(0, 14)
    return appearance.blend(image, np.zeros_like(image), shade)


def _end_field(crop: Crop, beyond: np.ndarray) -> None:
    crop.clear(beyond)
    if crop.candidate is not None:
        crop.candidate[beyond] = False
