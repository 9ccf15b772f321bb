"""Vessels drawn from formulas, so that their widths, lengths and angles are known exactly."""

import cv2
import numpy as np
from scipy.spatial import KDTree

FINE = 4  # an image is drawn this many times larger, then reduced


def line(length, start=(0, 0), degrees=0):
    heading = np.radians(degrees)
    along = np.linspace(0, length, int(4 * length))[:, None]
    return start + along * (np.cos(heading), np.sin(heading))


def straight(length):
    return line(length, (-length / 2, 0))


def wave(length, amplitude, period):
    x = straight(length)[:, 0]
    return np.column_stack([x, amplitude * np.sin(2 * np.pi * x / period)])


def arc(radius, degrees):
    turn = np.radians(np.linspace(-degrees / 2, degrees / 2, int(radius * degrees / 14)))
    return radius * np.column_stack([np.sin(turn), np.cos(turn) - 0.5])


def fork(angle, widths, length=100, lean=0.5):
    """A parent and two daughters `angle` apart; `lean` is the first daughter's share of it."""
    headings = 180, lean * angle, (lean - 1) * angle
    return [(line(length, degrees=h), w) for h, w in zip(headings, widths, strict=True)]


def narrowed(curve, width, percent, at=0.5, length=30):
    """Widths along `curve` with a smooth narrowing of that whole length."""
    along = np.linspace(0, 1, len(curve))
    phase = ((along - at) * arc_length(curve) / length).clip(-0.5, 0.5)
    return width * (1 - percent / 100 * np.cos(np.pi * phase) ** 2)


def arc_length(curve):
    return np.hypot(*np.diff(curve, axis=0).T).sum()


def tortuosity(curve):
    return arc_length(curve) / np.hypot(*(curve[-1] - curve[0]))


def placed(points, size=256, degrees=0):
    """Turned about the origin, which goes near the middle but onto no pixel's centre."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.asarray(points) @ [[cos, sin], [-sin, cos]] + (size / 2 + 0.13, size / 2 + 0.31)


def thickness(tubes, size=256, degrees=0, fine=1):
    """The depth of the thickest tube over each pixel. A tube is a curve and its width or widths."""
    depth = np.zeros((size * fine,) * 2, np.float32)
    for curve, width in tubes:
        points, radii = placed(curve, size, degrees), np.broadcast_to(width, len(curve)) / 2
        near = np.zeros(depth.shape, np.uint8)
        pen = int(fine * (2 * radii.max() + 4))
        cv2.polylines(near, [(points[::4] * fine).astype(np.int32)], False, 1, pen)
        rows, columns = np.nonzero(near)
        distance, nearest = KDTree(points).query(
            (np.column_stack([columns, rows]) + 0.5) / fine - 0.5
        )
        chord = 2 * np.sqrt(np.maximum(radii[nearest] ** 2 - distance**2, 0))
        depth[rows, columns] = np.maximum(depth[rows, columns], chord)
    return depth


def mask_of(tubes, size=256, degrees=0):
    return thickness(tubes, size, degrees) > 0


def image_of(tubes, size=256, degrees=0, blur=1.0, noise=0.0, cylinder=False, fine=FINE):
    """Dark tubes on a sloping background: flat bands, or cylinders that absorb by their depth."""
    depth = thickness(tubes, size, degrees, fine)
    light = np.exp(-0.6 * (depth / depth.max() if cylinder else (depth > 0).astype(np.float32)))
    light = cv2.resize(light, (size, size), interpolation=cv2.INTER_AREA)
    grey = cv2.GaussianBlur(light, (0, 0), blur) * np.linspace(165, 195, size)
    grey += np.random.default_rng(0).normal(0, noise, grey.shape)
    return np.dstack([grey.round().clip(0, 255).astype(np.uint8)] * 3)


def healthy_tree():
    """For 400 pixels: a tapering trunk, side branches, an even fork, and two vessels across it."""
    trunk = wave(240, 12, 200) - (60, 0)
    tubes = [(trunk, np.linspace(16, 12, len(trunk)))]
    for start, degrees, length, first, last in (
        (trunk[200], 55, 130, 9, 3),
        (trunk[520], -40, 150, 8, 2),
        (trunk[-1], 28, 120, 9.5, 4),
        (trunk[-1], -22, 120, 9.5, 5),
        ((-25, -110), 78, 250, 8, 6),
        ((-150, 125), -18, 300, 9, 7),
    ):
        curve = line(length, start, degrees)
        tubes.append((curve, np.linspace(first, last, len(curve))))
    return tubes
