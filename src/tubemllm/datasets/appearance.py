"""Augmentation that leaves the labels alone: disease, optics, cameras and padding.

Images are float32 RGB from 0 to 1, at the network's scale.
"""

from functools import cache
from importlib.resources import files

import cv2
import numpy as np
from numpy.random import Generator

# Pictures without vessels that come with scikit-image, all in the public domain.
OTHER_PICTURES = (
    *("astronaut.png", "brick.png", "camera.png", "cell.png", "chelsea.png", "clock_motion.png"),
    *("grass.png", "gravel.png", "hubble_deep_field.jpg", "ihc.png", "rocket.jpg", "text.png"),
)


def smooth_noise(rng: Generator, size: int, grain: float, stretch: float = 1) -> np.ndarray:
    """Noise of about unit spread, in blobs `grain` pixels across."""
    cells = (int(size / grain) + 2, int(size / grain / stretch) + 2)
    noise = rng.standard_normal(cells, np.float32)
    return cv2.resize(noise, (size, size), interpolation=cv2.INTER_CUBIC)


def blend(image: np.ndarray, other: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    """Lay `other` over the image, with an opacity for each pixel."""
    return image + (other - image) * cv2.merge([opacity.astype(np.float32, copy=False)] * 3)


def vary_anatomy(image: np.ndarray, vessels: np.ndarray, rng: Generator) -> np.ndarray:
    """Bright vessel centres, lesions, mottling, and regions where the vessels fade."""
    size = len(image)
    if rng.random() < 0.3:
        image = _brighten_centres(image, vessels, rng)
    if rng.random() < 0.25:
        background = cv2.blur(image, (21, 21))
        kept = np.clip(0.8 + 0.3 * smooth_noise(rng, size, rng.uniform(25, 90)), 0.3, 1.2)
        image = blend(background, image, kept)
    if rng.random() < 0.3:
        mottle = smooth_noise(rng, size, rng.uniform(3, 14), rng.uniform(1, 3))
        image = _shade(image, mottle, _tint(rng) * rng.uniform(0.005, 0.03))
    for sign in (1, -1):  # exudates and scars, then haemorrhages and pigment
        if rng.random() < 0.2:
            lesions = _blobs(rng, size) * (1 - 0.8 * vessels)
            image = _shade(image, lesions, sign * rng.uniform(0.1, 0.5) * _tint(rng))
    if rng.random() < 0.15:  # a patch of exudate or atrophy, which must not pass for the disc
        centre, axes = rng.integers(0, size, 2).tolist(), rng.integers(15, 70, 2).tolist()
        patch = cv2.ellipse(
            np.zeros_like(vessels), centre, axes, rng.uniform(0, 180), 0, 360, 1, -1
        )
        patch = cv2.blur(patch, (31, 31)) * (1 + 0.3 * smooth_noise(rng, size, rng.uniform(6, 30)))
        patch = ((patch - 0.4) * rng.uniform(1.5, 8)).clip(0, 1) * (1 - 0.8 * vessels)
        image = _shade(image, patch, rng.uniform(0.3, 1.2) * _tint(rng))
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
    colour = rng.random(3) if rng.random() < 0.3 else np.full(3, rng.integers(2))
    return blend(image, np.full_like(image, colour), opacity * rng.uniform(0.3, 1))


def vary_colour(image: np.ndarray, rng: Generator, grey_share: float) -> np.ndarray:
    gamma = np.exp(rng.normal(0, 0.2) + rng.normal(0, 0.12, 3))
    image = cv2.exp(cv2.transform(cv2.log(np.maximum(image, 1e-3)), np.diag(gamma)))
    if rng.random() < 0.5:
        mixing = np.eye(3) + rng.uniform(-0.08, 0.22, (3, 3))
        image = cv2.transform(image, mixing / mixing.sum(1, keepdims=True))
    if rng.random() < grey_share:
        weights = rng.dirichlet((1, 4, 0.5))
        image = cv2.transform(image, np.tile(weights, (3, 1)))
    gains = np.exp(rng.normal(-0.05, 0.22) + rng.normal(0, 0.12, 3) * (np.ptp(image[0, 0]) > 0))
    image = cv2.transform(image, np.diag(gains))
    if rng.random() < 0.4:
        light = smooth_noise(rng, max(image.shape), rng.uniform(80, 250))
        shade = np.exp(light[: image.shape[0], : image.shape[1]] * rng.uniform(0, 0.3))
        image = image * cv2.merge([shade] * 3)
    if rng.random() < 0.2:  # haze
        image = _haze(image, rng.uniform(0, 0.6))
    return image


def spoil(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Make a failed exposure, from slightly to wholly: blurred, dark, hazy, noisy or hidden."""
    size, kind = len(image), rng.integers(5)
    if kind == 0:
        small = max(4, round(size / np.exp(rng.uniform(np.log(3), np.log(20)))))
        image = cv2.blur(cv2.resize(image, (small, small), interpolation=cv2.INTER_AREA), (2, 2))
        return cv2.resize(image, (size, size), interpolation=cv2.INTER_CUBIC)
    if kind == 1:
        image = image * float(np.exp(rng.uniform(-4.5, -1.5)))
    elif kind == 2:
        image = _haze(cv2.blur(image, (5, 5)), 1 - np.exp(rng.uniform(-4, -1)))
    elif kind == 3:
        cover = rng.uniform(-0.5, 2) + smooth_noise(rng, size, rng.uniform(200, 600))
        image = blend(image, np.full_like(image, rng.choice([0.02, 0.9])), cover.clip(0, 1))
    spread = rng.uniform(0.03, 0.25) if kind == 4 else rng.uniform(0, 0.008)
    return image + cv2.merge([rng.standard_normal((size, size), np.float32) * spread] * 3)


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
        noise *= np.exp(rng.uniform(0, np.log(11))) / 255
        image = image + (noise if channels == 3 else cv2.merge([noise] * 3))
    pixels = to_bytes(image)
    return compress(pixels, int(rng.integers(45, 95))) if rng.random() < 0.15 else pixels


def to_bytes(image: np.ndarray) -> np.ndarray:
    return cv2.convertScaleAbs(np.maximum(image, 0), alpha=255)


def compress(pixels: np.ndarray, quality: int) -> np.ndarray:
    """What is left of 8-bit RGB once it has been saved as a JPEG."""
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    _, saved = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return cv2.cvtColor(cv2.imdecode(saved, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)


def picture_without_vessels(size: int, rng: Generator) -> np.ndarray:
    """A part of a picture of something else, or a blank, cloudy or blocky one."""
    if rng.random() < 0.55:
        picture = _other_picture(OTHER_PICTURES[rng.integers(len(OTHER_PICTURES))])
        centre = (rng.uniform(0.3, 0.7, 2) * picture.shape[1::-1]).tolist()
        scale = size / min(picture.shape[:2]) * np.exp(rng.uniform(-0.7, 1))
        turn = cv2.getRotationMatrix2D(centre, rng.choice([0, rng.uniform(0, 360)]), scale)
        turn[:, 2] += size / 2 - np.array(centre)
        image = cv2.warpAffine(picture, turn, (size, size), borderMode=cv2.BORDER_REFLECT)
        return 1 - image if rng.random() < 0.3 else image
    image = np.ones((size, size, 3), np.float32) * rng.uniform(0.02, 0.9, 3).astype(np.float32)
    for _ in range(rng.integers(0, 3) * rng.integers(0, 8)):
        corners = rng.integers(-size // 2, 3 * size // 2, (rng.integers(3, 6), 2))
        cv2.fillPoly(image, [cv2.convexHull(corners.astype(np.int32))], rng.random(3).tolist())
    for grain in (2, 5, 12, 40):
        if rng.random() < 0.5:
            image = _shade(image, smooth_noise(rng, size, grain), np.full(3, rng.uniform(0, 0.1)))
    return image


@cache
def _other_picture(name: str) -> np.ndarray:
    picture = cv2.imread(str(files("skimage") / "data" / name))
    return cv2.cvtColor(picture, cv2.COLOR_BGR2RGB) / np.float32(255)


def _shade(image: np.ndarray, pattern: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """Brighten each colour by its strength times the pattern."""
    return image * cv2.merge([1 + pattern * strength for strength in strengths.tolist()])


def _haze(image: np.ndarray, opacity: float) -> np.ndarray:
    veil = (np.array(cv2.mean(image)[:3]) + 0.1) * opacity
    return cv2.transform(image, np.column_stack([np.eye(3) * (1 - opacity), veil]))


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
    return blend(image, filled, ridge)
