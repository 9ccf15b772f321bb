"""Augmentation that leaves the labels alone: disease, optics, cameras and padding.

Images are float32 RGB from 0 to 1, at the network's scale.
"""

import cv2
import numpy as np
from numpy.random import Generator


def smooth_noise(rng: Generator, size: int, grain: float, stretch: float = 1) -> np.ndarray:
    """Noise of about unit spread, in blobs `grain` pixels across."""
    cells = (int(size / grain) + 2, int(size / grain / stretch) + 2)
    noise = rng.standard_normal(cells, np.float32)
    return cv2.resize(noise, (size, size), interpolation=cv2.INTER_CUBIC)


def vary_anatomy(image: np.ndarray, vessels: np.ndarray, rng: Generator) -> np.ndarray:
    """Bright vessel centres, lesions, mottling, and regions where the vessels fade."""
    size = len(image)
    if rng.random() < 0.3:
        image = _brighten_centres(image, vessels, rng)
    if rng.random() < 0.25:
        background = cv2.blur(image, (21, 21))
        kept = np.clip(0.8 + 0.3 * smooth_noise(rng, size, rng.uniform(25, 90)), 0.3, 1.2)
        image = background + (image - background) * kept[..., None]
    if rng.random() < 0.3:
        mottle = smooth_noise(rng, size, rng.uniform(3, 14), rng.uniform(1, 3))
        image = image * (1 + mottle[..., None] * _tint(rng) * rng.uniform(0.005, 0.03))
    for sign in (1, -1):  # exudates and scars, then haemorrhages and pigment
        if rng.random() < 0.2:
            lesions = _blobs(rng, size) * (1 - 0.8 * vessels)
            image = image * (1 + sign * rng.uniform(0.1, 0.5) * lesions[..., None] * _tint(rng))
    return image


def add_artefacts(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Things that are long and thin but no vessel: captions, lens rims, glints, shutter edges."""
    size = len(image)
    layer = np.zeros((size, size), np.uint8)
    place = tuple(rng.integers(0, size, 2).tolist())
    kind = rng.integers(3)
    if kind == 0:
        text = "".join(map(chr, rng.integers(46, 123, 14)))
        font, scale = int(rng.integers(4)), rng.uniform(0.35, 0.9)
        cv2.putText(layer, text, (place[0] - 60, place[1]), font, scale, 255, 1, cv2.LINE_AA)
    elif kind == 1:
        radius, angle = rng.uniform(260, 420), rng.uniform(0, 2 * np.pi)
        centre = (np.array(place) + radius * np.array([np.cos(angle), np.sin(angle)])).astype(int)
        for _ in range(rng.integers(1, 5)):
            cv2.circle(layer, centre.tolist(), int(radius), 255, int(rng.integers(2, 16)))
            radius += rng.uniform(6, 24)
    else:
        end = np.add(place, rng.integers(-size, size, 2)).tolist()
        cv2.line(layer, place, end, 255, int(rng.integers(1, 5)), cv2.LINE_AA)
    opacity = cv2.GaussianBlur(layer, (0, 0), rng.uniform(0.3, 0.6 if kind == 0 else 2)) / 255
    opacity = (opacity[..., None] * rng.uniform(0.3, 1)).astype(np.float32)
    colour = rng.random(3) if rng.random() < 0.3 else np.full(3, rng.integers(2))
    return image * (1 - opacity) + colour.astype(np.float32) * opacity


def vary_colour(image: np.ndarray, rng: Generator, grey_share: float) -> np.ndarray:
    gamma = np.exp(rng.normal(0, 0.2) + rng.normal(0, 0.12, 3)).astype(np.float32)
    image = np.exp(np.log(np.maximum(image, 1e-3)) * gamma)
    if rng.random() < 0.5:
        mixing = np.eye(3) + rng.uniform(-0.08, 0.22, (3, 3))
        image = cv2.transform(image, mixing / mixing.sum(1, keepdims=True))
    if rng.random() < grey_share:
        weights = rng.dirichlet((1, 4, 0.5))
        image = cv2.transform(image, np.tile(weights, (3, 1)))
    gains = np.exp(rng.normal(-0.05, 0.22) + rng.normal(0, 0.12, 3) * (np.ptp(image[0, 0]) > 0))
    image = image * gains.astype(np.float32)
    if rng.random() < 0.4:
        shade = np.exp(smooth_noise(rng, len(image), rng.uniform(80, 250)) * rng.uniform(0, 0.3))
        image = image * shade[..., None]
    if rng.random() < 0.2:  # haze
        image = image + (image.mean((0, 1)) + 0.1 - image) * rng.uniform(0, 0.6)
    return image


def degrade(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Blur, low resolution, sharpening, noise and compression. Returns 8 bits."""
    size, choice = len(image), rng.random()
    if choice < 0.2:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 2.2))
    elif choice < 0.3:
        small = round(size / rng.uniform(1.3, 4))
        image = cv2.resize(image, (small, small), interpolation=cv2.INTER_AREA)
        image = cv2.resize(image, (size, size), interpolation=int(rng.integers(1, 3)))
    elif choice < 0.42:
        image = image + (image - cv2.GaussianBlur(image, (0, 0), 1.5)) * rng.uniform(0.3, 1.5)
    if rng.random() < 0.35:
        is_grey = np.ptp(image[size // 2, size // 2]) < 1e-4
        channels = 1 if is_grey or rng.random() < 0.3 else 3
        noise = rng.standard_normal((size, size, channels), np.float32)
        if rng.random() < 0.4:
            noise = 1.5 * cv2.GaussianBlur(noise, (0, 0), 0.7).reshape(noise.shape)
        image = image + noise * float(np.exp(rng.uniform(0, np.log(11))) / 255)
    pixels = (np.clip(image, 0, 1) * 255 + 0.5).astype(np.uint8)
    if rng.random() < 0.15:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 95))]
        pixels = cv2.imdecode(cv2.imencode(".jpg", pixels, quality)[1], cv2.IMREAD_COLOR)
    return pixels


def picture_without_vessels(size: int, rng: Generator) -> np.ndarray:
    """Blank, cloudy or blocky, like a failed exposure or a picture of something else."""
    image = np.ones((size, size, 3), np.float32) * rng.uniform(0.02, 0.9, 3).astype(np.float32)
    for _ in range(rng.integers(0, 3) * rng.integers(0, 8)):
        corners = rng.integers(-size // 2, 3 * size // 2, (rng.integers(3, 6), 2))
        cv2.fillPoly(image, [cv2.convexHull(corners.astype(np.int32))], rng.random(3).tolist())
    for grain in (2, 5, 12, 40):
        if rng.random() < 0.5:
            image *= 1 + rng.uniform(0, 0.1) * smooth_noise(rng, size, grain)[..., None]
    return image


def _tint(rng: Generator) -> np.ndarray:
    return np.array([rng.uniform(0.2, 1), 1, rng.uniform(0.3, 1)], np.float32)


def _blobs(rng: Generator, size: int) -> np.ndarray:
    grain = np.exp(rng.uniform(np.log(4), np.log(30)))
    level = smooth_noise(rng, size, grain) + 0.3 * smooth_noise(rng, size, grain / 2.5)
    level += 0.7 * smooth_noise(rng, size, 70) - rng.uniform(1.3, 2.4)
    return np.clip(level * rng.uniform(1, 4), 0, 1)


def _brighten_centres(image: np.ndarray, vessels: np.ndarray, rng: Generator) -> np.ndarray:
    depth = cv2.distanceTransform((vessels > 0.5).astype(np.uint8), cv2.DIST_L2, 3)
    depth = cv2.GaussianBlur(depth, (0, 0), 0.8)
    radius = cv2.dilate(depth, np.ones((7, 7), np.uint8))
    ridge = np.clip((depth - radius) / rng.uniform(0.7, 1.5) + 1, 0, 1) * np.clip(
        radius - 1.5, 0, 1
    )
    ridge *= np.clip(0.7 + 0.3 * smooth_noise(rng, len(image), 25), 0, 1) * rng.uniform(0.4, 1.3)
    filled = cv2.morphologyEx(image, cv2.MORPH_CLOSE, np.ones((13, 13), np.uint8))
    return image + (filled - image) * ridge[..., None]
