"""Augmented square crops of a source, with labels that keep their topology."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from tubemllm.datasets import appearance
from tubemllm.datasets.sources import Source
from tubemllm.imaging.normalise import normalise

# A narrow camera angle enlarges the disc, and the disc sets were all taken with one.
ZOOM, DISC_ZOOM = {"fundus": (0.75, 1.5), "xray": (0.7, 1.3)}, (0.45, 1.2)
PLAIN_ZOOM = (0.85, 1.2)


@dataclass
class Crop:
    image: np.ndarray  # normalised: [4, row, column]
    labels: dict[str, np.ndarray]  # from 0 to 1
    centrelines: dict[str, np.ndarray]
    occlusion: np.ndarray
    candidate: np.ndarray | None = None


class Window:
    """A randomly placed, turned, mirrored and scaled square of a source."""

    def __init__(
        self,
        source: Source,
        structure: str,
        size: int,
        field_width: int,
        rng: Generator,
        is_plain: bool = False,
    ) -> None:
        self.size = size
        self.source_size = np.array(source.image.shape[1::-1], np.float32)
        zoom = ZOOM[source.modality] if "vessels" in source.coverage else DISC_ZOOM
        zoom = PLAIN_ZOOM if is_plain else zoom
        scale = field_width / self.source_size.max() * np.exp(rng.uniform(*np.log(zoom)))
        angle, stretch = rng.uniform(0, 2 * np.pi), np.exp(rng.normal(0, 0.05))
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        linear = scale * turn * [stretch * rng.choice([-1, 1]), 1 / stretch]
        centre = _point_of_interest(source, structure, rng) * self.source_size
        shift = size * (0.5 + rng.uniform(-0.3, 0.3, 2)) - linear @ centre
        self.matrix = np.column_stack([linear, shift]).astype(np.float32)

    def cut(self, picture: np.ndarray, method: int = cv2.INTER_LINEAR) -> np.ndarray:
        return cv2.warpAffine(picture, self.matrix, (self.size, self.size), flags=method)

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


def make_crop(
    source: Source,
    structure: str,
    size: int,
    field_width: int,
    rng: Generator,
    candidate: np.ndarray | None = None,
    is_plain: bool = False,
) -> Crop:
    """`structure` is what the crop should show. `candidate` is a mask to cut along with it."""
    window = Window(source, structure, size, field_width, rng, is_plain)
    lines = {name: window.trace(points) for name, points in source.centrelines.items()}
    labels = {
        name: np.maximum(window.cut(coverage) / np.float32(255), lines[name])
        for name, coverage in source.coverage.items()
    }
    image = window.cut(source.image, cv2.INTER_CUBIC) / np.float32(255)
    field = window.cut(source.field_mask.view(np.uint8), cv2.INTER_NEAREST)
    if candidate is not None:
        candidate = window.cut(candidate.view(np.uint8) * np.uint8(255)) > 110
    elif rng.random() < 0.025:
        image = appearance.picture_without_vessels(size, rng)
        for label in (*labels.values(), *lines.values()):
            label[:] = 0
    occlusion = np.zeros((size, size), bool)
    if source.modality == "xray" and rng.random() < 0.35:
        image, occlusion = _occlude(image, labels["vessels"], lines["vessels"], rng)
    if is_plain:
        pixels = (image.clip(0, 1) * 255 + 0.5).astype(np.uint8)
        return Crop(normalise(pixels, field, source.modality), labels, lines, occlusion, candidate)

    vessels = labels.get("vessels", np.zeros((size, size), np.float32))
    if source.modality == "fundus" or rng.random() < 0.25:
        image = appearance.vary_anatomy(image, vessels, rng)
    grey_share = 0.07 if structure in ("arteries", "veins") else 0.22
    image = appearance.vary_colour(image, rng, 1 if source.modality == "xray" else grey_share)
    if rng.random() < 0.12:
        image = appearance.add_artefacts(image, rng)
    if rng.random() < 0.1:
        image, field, beyond = _add_rim(image, field, rng)
        for mask in (
            *labels.values(),
            *lines.values(),
            *([] if candidate is None else [candidate]),
        ):
            mask[beyond] = 0
    if rng.random() < 0.2:  # the field finder kept the padding, of whatever colour
        image[field == 0] = rng.choice([0, rng.random(), 1])
        field = cv2.dilate(field, np.ones((3, 3), np.uint8), iterations=int(rng.choice([2, 6, 60])))
    normalised = normalise(appearance.degrade(image, rng), field, source.modality)
    return Crop(normalised, labels, lines, occlusion, candidate)


def _point_of_interest(source: Source, structure: str, rng: Generator) -> np.ndarray:
    if structure == "disc" and rng.random() < 0.65:
        left, top, width, height = cv2.boundingRect(source.coverage["disc"])
        return np.array([left + width / 2, top + height / 2]) / source.image.shape[1::-1]
    points = source.centrelines[structure][:, 0]
    # Ribs and catheters, which must be left out, lie away from the arteries.
    on_vessel, margin = (0.35, 0.05) if source.modality == "xray" else (0.65, 0.1)
    if len(points) and rng.random() < on_vessel:
        return points[rng.integers(len(points))]
    return rng.uniform(margin, 1 - margin, 2)


def _add_rim(
    image: np.ndarray, field: np.ndarray, rng: Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """End the field along a line or arc, with a dark band that the field finder has kept.

    Returns the image, the field, and what lies beyond the rim.
    """
    size, radius, angle = len(image), rng.choice([350, 5000]), rng.uniform(0, 2 * np.pi)
    centre = size / 2 + (radius - rng.uniform(0.1, 0.5) * size) * np.array(
        [np.cos(angle), np.sin(angle)]
    )
    rows, columns = np.ogrid[:size, :size]
    outside = (np.hypot(rows - centre[0], columns - centre[1]) - radius).astype(np.float32)
    shade = np.clip(0.5 + outside / np.exp(rng.uniform(0, 2.5)), 0, 1) * rng.uniform(0.5, 1)
    image = image * (1 - shade[..., None])
    return image.astype(np.float32), field & (outside < rng.uniform(0, 14)), outside > 0


def _occlude(
    image: np.ndarray, label: np.ndarray, line: np.ndarray, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Paint out a stretch of a wide artery, and clear it in the label and the centreline.

    Returns the image, and the pixels that must now stay open.
    """
    radii = cv2.distanceTransform((label > 0.5).astype(np.uint8), cv2.DIST_L2, 3)
    places = np.argwhere(line & (radii > 2.2))
    if not len(places):
        return image, np.zeros_like(line)
    place = places[rng.integers(len(places))]
    radius = float(radii[tuple(place)])
    nearby = places[np.hypot(*(places - place).T) < radius + 8] - place
    down, across = np.linalg.svd(nearby)[2][0]
    size = float(np.exp(rng.uniform(np.log(6), np.log(36)))), 2 * radius + 10
    corners = cv2.boxPoints((place[::-1].tolist(), size, np.degrees(np.arctan2(down, across))))
    gap = cv2.fillConvexPoly(np.zeros(label.shape, np.uint8), np.rint(corners).astype(np.int32), 1)
    vessel = cv2.dilate((label > 0.2).astype(np.uint8), np.ones((5, 5), np.uint8))
    clear = (1 - vessel).astype(np.float32)
    background = cv2.blur(image * clear[..., None], (35, 35))
    background /= cv2.blur(clear, (35, 35))[..., None] + 1e-4
    paint = cv2.GaussianBlur(gap.astype(np.float32), (0, 0), rng.uniform(0.6, 1.6)) * vessel
    label[gap > 0], line[gap > 0] = 0, False
    return image + (background - image) * paint[..., None], paint > 0.9
