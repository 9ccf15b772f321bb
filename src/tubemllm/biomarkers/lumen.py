"""Widths read from the image, by fitting a blurred tube to each cross-section.

The image's blur and the tubes' opacity are fitted once for the whole image, so that a vessel
hardly wider than the blur is not taken for a wider one.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from tubemllm.biomarkers.curves import Runs
from tubemllm.biomarkers.sections import sample_lines

PLACES = np.linspace(-1, 1, 33, dtype=np.float32)  # across a section, in its half-lengths
# A cylinder of opacity μ takes 1 − exp(−μ × depth) of the light, so an opaque one is a flat band.
# A retinal vessel's width is by custom that at half depth, which is what a flat band finds.
OPACITIES = {"fundus": (math.inf,), "xray": (math.inf, 3.0, 1.2, 0.5, 0.1)}
LAYERS = (np.arange(8) + 0.5) / 8  # a cylinder's shadow is drawn as a stack of flat bands
FITTED_EVERY = {"fundus": 3, "xray": 1}  # points
CALIBRATION_SECTIONS = 64
LEAST_BLUR = 0.35  # pixels; sampling alone blurs this much
LEAST_FIT = 0.6  # the correlation between a section and its tube
MASK_TRUST = 0.05
CYLINDER_COST = 0.03  # tubes are flat unless cylinders fit better by this share


@dataclass(frozen=True)
class _Tubes:
    """One tube for each section. Lengths are in pixels."""

    reaches: np.ndarray  # half of each section's length
    centres: np.ndarray
    radii: np.ndarray
    blur: float = 1.0
    opacity: float = math.inf

    def sections(self) -> np.ndarray:
        # tanh(0.8 z + 0.035 z³) is within 0.001 of the Gaussian's integral, and far quicker.
        def edge(z: np.ndarray) -> np.ndarray:
            return np.tanh(z * (0.7979 + 0.0357 * z * z))

        across = (PLACES[:, None] * self.reaches - self.centres) / self.blur
        depths = -np.log1p(LAYERS * math.expm1(-self.opacity)) / self.opacity
        bands = np.unique(np.sqrt(1 - depths**2)).tolist()
        halves = [band / self.blur * self.radii for band in bands]
        return _without_background(np.sum([edge(h - across) + edge(h + across) for h in halves], 0))

    def change_with(self, name: str, sections: np.ndarray) -> np.ndarray:
        """The derivative of `sections` by one parameter."""
        nudge = 0.02
        return (replace(self, **{name: getattr(self, name) + nudge}).sections() - sections) / nudge


def read_widths(
    grey: np.ndarray,
    centres: np.ndarray,
    normals: np.ndarray,
    mask_widths: np.ndarray,
    runs: Runs,
    modality: str,
) -> np.ndarray:
    """NaN where `mask_widths` is, and where the image shows no tube."""
    rows, stretches = Runs.within(np.isfinite(mask_widths), runs.owner)
    widths = np.full(len(centres), np.nan)
    if not len(rows):
        return widths
    reaches = (0.75 * stretches.smooth(mask_widths[rows], 4) + 4).astype(np.float32)
    radii = (mask_widths[rows] / 2).astype(np.float32)
    sections = sample_lines(grey, centres[rows], normals[rows] * reaches[:, None], PLACES)
    if np.median(sections[:, len(PLACES) // 2] - sections[:, [0, -1]].mean(1)) < 0:
        sections = -sections  # vessels are dark, except with a dye or on an inverted display

    def start(chosen: np.ndarray, smoothing: float) -> tuple[_Tubes, np.ndarray]:
        seen = _without_background(stretches.smooth(sections, smoothing)[chosen].T.copy())
        return _Tubes(reaches[chosen], 0 * radii[chosen], radii[chosen]), seen

    sample = np.linspace(0, len(rows) - 1, CALIBRATION_SECTIONS).astype(int)
    blur, opacity = _calibrate(*start(sample, 4), OPACITIES[modality])
    is_fitted = stretches.places() % FITTED_EVERY[modality] == 0
    is_fitted[stretches.last] = True
    tubes, seen = start(is_fitted, 1.2)
    tubes = replace(tubes, blur=blur, opacity=opacity)
    for _ in range(5):
        tubes = _closer(tubes, seen)
    is_tube = _dot(tubes.sections(), seen) >= LEAST_FIT
    widths[rows] = np.interp(rows, rows[is_fitted], np.where(is_tube, 2 * tubes.radii, np.nan))
    return widths


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ps,ps->s", first, second)


def _without_background(sections: np.ndarray) -> np.ndarray:
    """Remove the level and the slope of each of [place, section], and scale it to length 1."""
    sections = sections - sections.mean(0)
    sections -= PLACES[:, None] * (PLACES @ sections / (PLACES @ PLACES))
    return sections / np.sqrt(_dot(sections, sections) + 1e-6)


def _closer(tubes: _Tubes, seen: np.ndarray) -> _Tubes:
    """One Gauss-Newton step. A tube is symmetric, so its centre and radius move independently."""
    expected = tubes.sections()

    def step(name: str) -> np.ndarray:
        change, limit = tubes.change_with(name, expected), tubes.reaches / 8
        return np.clip(_dot(change, seen - expected) / (_dot(change, change) + 1e-3), -limit, limit)

    return replace(
        tubes,
        centres=np.clip(tubes.centres + step("centres"), -tubes.reaches / 4, tubes.reaches / 4),
        radii=np.clip(tubes.radii + step("radii"), 0.4, 0.85 * tubes.reaches),
    )


def _calibrate(tubes: _Tubes, seen: np.ndarray, choices: tuple[float, ...]) -> tuple[float, float]:
    """The blur and the opacity that fit best. Thin tubes tell neither, so the mask has a say."""
    mask_radii, fitted = tubes.radii, []
    for opacity in choices:
        tubes = replace(tubes, opacity=opacity)
        for _ in range(4 if fitted else 8):
            tubes = _closer(tubes, seen)
            expected = tubes.sections()
            misfit = seen - expected
            weights = 1 / (_dot(misfit, misfit) + 1e-4)
            blurring, widening = (tubes.change_with(name, expected) for name in ("blur", "radii"))
            # The radii follow a change of blur, and only what they cannot make up for counts.
            follows = _dot(blurring, widening) / (_dot(widening, widening) + 1e-6)
            blurring -= follows * widening
            astray = (tubes.radii - mask_radii).clip(-1, 1)
            pull = weights @ _dot(blurring, misfit) + MASK_TRUST * follows @ astray
            stiffness = weights @ _dot(blurring, blurring) + MASK_TRUST * follows @ follows + 1e-6
            blur = max(
                LEAST_BLUR, tubes.blur * float(np.clip(1 + pull / stiffness / tubes.blur, 0.5, 1.5))
            )
            radii = np.maximum(tubes.radii - ((blur - tubes.blur) * follows).clip(-1, 1), 0.4)
            tubes = replace(tubes, blur=blur, radii=radii)
        cost = -np.log(weights).mean() + CYLINDER_COST * math.isfinite(opacity)
        fitted.append((cost, tubes.blur, opacity))
    return min(fitted)[1:]
