"""Widths read from the image, by fitting a blurred tube to each cross-section.

The image's blur and the tubes' opacity are fitted once for the whole image, so that a vessel
hardly wider than the blur is not taken for a wider one. Where a section is faint or cluttered,
its width stays near the mask's.
"""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from tubemllm.biomarkers.curves import Runs
from tubemllm.biomarkers.sections import sample_lines
from tubemllm.domain import FUNDUS, XRAY

PLACES = np.linspace(-1, 1, 33, dtype=np.float32)  # across a section, in its half-lengths
# A cylinder of opacity μ takes 1 − exp(−μ × depth) of the light, so an opaque one is a flat band.
# A retinal vessel's width is by custom that at half depth, which is what a flat band finds.
OPACITIES = {FUNDUS.name: (math.inf,), XRAY.name: (math.inf, 3.0, 1.2, 0.5, 0.1)}
BANDS = 8  # a cylinder's shadow is drawn as a stack of flat bands
CYLINDER_COST = 0.03  # tubes are flat unless cylinders fit better by this share
FITTED_EVERY = {FUNDUS.name: 3, XRAY.name: 2}  # points
SMOOTHING, CALIBRATION_SMOOTHING = 1.5, 4  # points along the vessel
CALIBRATION_SECTIONS = {FUNDUS.name: 256, XRAY.name: 64}
LEAST_BLUR, LEAST_RADIUS = 0.35, 0.4  # pixels
LEAST_SHARE = 0.6  # of the mask's radius; a fit below it has taken width for blur
LEAST_FIT = 0.5  # the correlation between a section and its tube
# The weight of the mask's radius, against a section that fits no tube at all. A light reflex
# misleads the fit in a photograph, while in an angiogram the mask blunts a stenosis.
MASK_TRUST = {FUNDUS.name: 15.0, XRAY.name: 1.5}
LEAST_MISFIT = 0.004  # the blur is never known exactly, which matters in a thin lumen
BLUR_TRUST = 0.05  # the mask's weight in telling a thin vessel's width from the blur


@dataclass(frozen=True)
class _Tubes:
    """One tube for each section. Lengths are in pixels, and sections are [place, section]."""

    seen: np.ndarray
    reaches: np.ndarray  # half of each section's length
    mask_radii: np.ndarray
    centres: np.ndarray
    radii: np.ndarray
    blur: float = 1.0
    opacity: float = math.inf

    def expected(self) -> np.ndarray:
        def edge(z: np.ndarray) -> np.ndarray:
            """Approximate erf(z / √2) within 0.001, far more quickly."""
            return np.tanh(z * (0.7979 + 0.0357 * z * z))

        across = (PLACES[:, None] * self.reaches - self.centres) / self.blur
        halves = [(depth, band / self.blur * self.radii) for band, depth in _bands(self.opacity)]
        layers = [depth * (edge(half - across) + edge(half + across)) for depth, half in halves]
        return _without_background(np.sum(layers, 0))

    def linearised(self, *names: str) -> list[np.ndarray]:
        """Return the misfit, and the expected sections' derivative by each of these parameters."""
        expected, nudge = self.expected(), 0.02
        nudged = (replace(self, **{name: getattr(self, name) + nudge}) for name in names)
        return [self.seen - expected, *((each.expected() - expected) / nudge for each in nudged)]


def read_widths(
    grey: np.ndarray,
    centres: np.ndarray,
    normals: np.ndarray,
    mask_widths: np.ndarray,
    runs: Runs,
    modality: str,
) -> tuple[np.ndarray, float]:
    """Fit the image's blur, and a width at each point.

    A width is NaN where `mask_widths` is, or the image shows no tube.
    """
    rows, stretches = Runs.within(np.isfinite(mask_widths), runs.owner)
    widths = np.full(len(centres), np.nan)
    if not len(rows):
        return widths, 0
    reaches = (0.75 * stretches.smooth(mask_widths[rows], 4) + 4).astype(np.float32)
    radii = (mask_widths[rows] / 2).astype(np.float32)
    sections = sample_lines(grey, centres[rows], normals[rows] * reaches[:, None], PLACES)
    if np.median(sections[:, len(PLACES) // 2] - sections[:, [0, -1]].mean(1)) < 0:
        sections = -sections  # vessels are dark, except with a dye or on an inverted display

    def first_guess(chosen: np.ndarray, smoothing: float) -> _Tubes:
        seen = _without_background(stretches.smooth(sections, smoothing)[chosen].T.copy())
        return _Tubes(seen, reaches[chosen], radii[chosen], 0 * radii[chosen], radii[chosen])

    sample = np.linspace(0, len(rows) - 1, CALIBRATION_SECTIONS[modality]).astype(int)
    blur, opacity = _calibrate(first_guess(sample, CALIBRATION_SMOOTHING), OPACITIES[modality])
    is_fitted = stretches.places() % FITTED_EVERY[modality] == 0
    is_fitted[stretches.last] = True
    tubes = replace(first_guess(is_fitted, SMOOTHING), blur=blur, opacity=opacity)
    for _ in range(4):
        tubes = _closer(tubes, MASK_TRUST[modality])
    is_tube = _dot(tubes.expected(), tubes.seen) >= LEAST_FIT
    widths[rows] = np.interp(rows, rows[is_fitted], np.where(is_tube, 2 * tubes.radii, np.nan))
    return widths, blur


@cache
def _bands(opacity: float) -> list[tuple[float, float]]:
    """Return the relative width and the depth of each band in a cylinder's shadow."""
    if math.isinf(opacity):
        return [(1.0, 1.0)]
    angles = np.linspace(0, np.pi / 2, 2 * BANDS + 1)
    depths = -np.diff(np.exp(-opacity * np.sin(angles[::2])))
    return list(zip(np.cos(angles[1::2]).tolist(), (depths / depths.sum()).tolist(), strict=True))


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ps,ps->s", first, second)


def _without_background(sections: np.ndarray) -> np.ndarray:
    """Remove each section's level and slope, and scale it to length 1."""
    sections = sections - sections.mean(0)
    sections -= PLACES[:, None] * (PLACES @ sections / (PLACES @ PLACES))
    return sections / np.sqrt(_dot(sections, sections) + 1e-6)


def _closer(tubes: _Tubes, mask_trust: float) -> _Tubes:
    """Take a Gauss-Newton step. A tube is symmetric, so its centre and radius are independent."""
    misfit, shifting, widening = tubes.linearised("centres", "radii")
    tie = mask_trust * (_dot(misfit, misfit) + LEAST_MISFIT) / (tubes.mask_radii + 1) ** 2 + 1e-5
    limit = tubes.reaches / 8

    def step(change: np.ndarray, astray: np.ndarray) -> np.ndarray:
        wanted = (_dot(change, misfit) - tie * astray) / (_dot(change, change) + tie)
        return wanted.clip(-limit, limit)

    centres = tubes.centres + step(shifting, tubes.centres)
    radii = tubes.radii + step(widening, tubes.radii - tubes.mask_radii)
    return replace(
        tubes,
        centres=centres.clip(-2 * limit, 2 * limit),
        radii=radii.clip(
            np.maximum(LEAST_RADIUS, LEAST_SHARE * tubes.mask_radii), 0.85 * tubes.reaches
        ),
    )


def _calibrate(tubes: _Tubes, opacities: tuple[float, ...]) -> tuple[float, float]:
    """Find the blur and the opacity that fit best."""
    fitted: list[tuple[float, float, float]] = []
    for opacity in opacities:
        tubes = replace(tubes, opacity=opacity)
        for _ in range(3 if fitted else 8):
            tubes = _with_closer_blur(_closer(tubes, 0))
        (misfit,) = _closer(tubes, 0).linearised()
        cost = np.log(_dot(misfit, misfit) + 1e-4).mean() + CYLINDER_COST * math.isfinite(opacity)
        fitted.append((cost, tubes.blur, opacity))
    return min(fitted)[1:]


def _with_closer_blur(tubes: _Tubes) -> _Tubes:
    """Improve the blur, counting only the misfit that a change of radii cannot make up for."""
    misfit, blurring, widening = tubes.linearised("blur", "radii")
    weights = 1 / (_dot(misfit, misfit) + 1e-4)
    follows = _dot(blurring, widening) / (_dot(widening, widening) + 1e-6)
    blurring -= follows * widening
    astray = (tubes.radii - tubes.mask_radii).clip(-1, 1)
    pull = weights @ _dot(blurring, misfit) + BLUR_TRUST * follows @ astray
    stiffness = weights @ _dot(blurring, blurring) + BLUR_TRUST * follows @ follows + 1e-6
    step = float(np.clip(pull / stiffness, -tubes.blur / 2, tubes.blur / 2))
    blur = max(LEAST_BLUR, tubes.blur + step)
    radii = tubes.radii - ((blur - tubes.blur) * follows).clip(-1, 1)
    return replace(tubes, blur=blur, radii=np.maximum(radii, LEAST_RADIUS))
