"""How far a picture's vessel mask can be trusted, and whether it shows vessels at all."""

from typing import NamedTuple

import cv2
import numpy as np

from tubemllm.core.model import Assessment, Prediction
from tubemllm.domain import FUNDUS, XRAY
from tubemllm.imaging.scaled import ScaledImage
from tubemllm.topology import label_components

# Dice as a logistic function of 1, confidence, log(tree) and log(clutter), fitted on spoilt and
# clean `val` images. docs/model-card.md says how well it carries over.
DICE_WEIGHTS = {FUNDUS.name: (-1.58, 1.72, 0.33, -0.59), XRAY.name: (-3.62, 4.63, 0.73, 0.0)}
SHORTEST_TREE = {FUNDUS.name: 2.0, XRAY.name: 0.5}
LEAST_TREE_PER_CLUTTER = {FUNDUS.name: 2.0, XRAY.name: 1.25}
CLEAR_TREE_PER_CLUTTER = 6.0
STRONGEST_EDGES = 10.0
DOUBTFUL, CERTAIN = 0.83, 0.92  # confidences
MOST_COLOUR = 5.0  # in an angiogram
RIM = 10  # pixels at half size, where the field's own edge would count as clutter

NO_VESSELS = "no vessels can be made out"
TOO_FEW = {
    FUNDUS.name: "too few vessels can be made out: it may be dark, blurred or not of a retina",
    XRAY.name: "too few vessels can be made out: it may have no contrast, or be no angiogram",
}
NOT_MEDICAL = "it does not look like a fundus photograph or an angiogram"


class Signs(NamedTuple):
    confidence: float  # the mask's Dice, if the model's probabilities were true
    tree: float  # the length of the largest tree, in widths of the field
    edges: float  # the stronger edges away from the vessels, in percent of brightness a pixel
    clutter: float  # those edges against the vessels' own
    colour: float  # in grey levels: what no tint of a grey picture explains


def assess(vessels: Prediction, scaled: ScaledImage, screens: bool) -> Assessment:
    """Estimate the Dice and, if the model `screens` pictures, call a hopeless one ungradable.

    The limits suit a well-trained model of our two modalities, so others go without them.
    """
    mask, modality = vessels.mask, vessels.modality
    if not mask.any():
        return Assessment(0.0, NO_VESSELS)
    signs = read_signs(scaled.pixels, scaled.inside, vessels.probability, mask)
    terms = 1, signs.confidence, np.log(signs.tree), np.log(signs.clutter)
    quality = round(float(1 / (1 + np.exp(-np.dot(DICE_WEIGHTS[modality], terms)))), 3)
    if not screens:
        return Assessment(quality)
    is_busy = signs.edges > STRONGEST_EDGES and signs.confidence < DOUBTFUL
    is_noisy_retina = (
        modality == FUNDUS.name and signs.tree > CLEAR_TREE_PER_CLUTTER * signs.clutter
    )
    if (is_busy and not is_noisy_retina) or (modality == XRAY.name and signs.colour > MOST_COLOUR):
        return Assessment(0.0, NOT_MEDICAL)
    shortest = SHORTEST_TREE[modality] if signs.confidence < CERTAIN else 0
    if signs.tree < max(shortest, LEAST_TREE_PER_CLUTTER[modality] * signs.clutter):
        return Assessment(0.0, TOO_FEW[modality])
    return Assessment(quality)


def read_signs(
    pixels: np.ndarray, field: np.ndarray, probability: np.ndarray, mask: np.ndarray
) -> Signs:
    drawn, square = mask.view(np.uint8), np.ones((3, 3), np.uint8)
    outline = drawn > cv2.erode(drawn, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    longest_outline = np.bincount(label_components(mask)[1][outline], minlength=1).max()

    small = cv2.pyrDown(pixels)
    brightness = cv2.GaussianBlur(cv2.log(small[..., 1] + np.float32(16)), (0, 0), 0.8)
    slope = cv2.magnitude(*(cv2.Sobel(brightness, -1, *axes) for axes in ((1, 0), (0, 1)))) / 0.08
    inside = cv2.erode(field[::2, ::2].astype(np.uint8), square, iterations=RIM, borderValue=0) > 0
    is_near = cv2.dilate(drawn, square, iterations=3)[::2, ::2] > 0
    edges = _percentile(slope[inside & ~is_near], 95)

    colours = small[::8, ::8][inside[::8, ::8]].astype(float)
    variances = np.linalg.eigvalsh(np.cov(colours.T)) if len(colours) > 1 else np.zeros(3)
    return Signs(
        confidence=float(2 * probability[mask].sum() / (probability.sum() + drawn.sum())),
        tree=float(max(1, longest_outline) / 2 / np.sqrt(np.count_nonzero(field))),
        edges=edges,
        clutter=edges / _percentile(slope[inside & is_near], 75),
        colour=float(np.sqrt(abs(variances[1]))),
    )


def _percentile(slopes: np.ndarray, share: float) -> float:
    """Never 0, so that a drawn picture without any noise has a finite score."""
    return max(0.05, float(np.percentile(slopes[::3], share))) if len(slopes) else 0.05
