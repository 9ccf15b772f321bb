"""Segmentation losses for tubular structures, in plain PyTorch.

`LOSSES` holds them by name. Each is a complete training loss, called as `loss(logits, target)`.
Skeletons and distance maps are taken of the masks cut at 0.5, without gradient. Where a paper
subtracts a score, 1 − score is added instead: the gradient is the same, and a perfect prediction
costs about 0.

Parameters
----------
logits : (B, 1, H, W) Tensor
    On any device. The foreground probability is `logits.sigmoid()`.
target : (B, 1, H, W) Tensor
    Boolean, or from 0 to 1.

Returns
-------
loss : Tensor
    A float32 scalar.

Raises
------
InputError
    If the shapes are not these, or the target leaves the range from 0 to 1.

Examples
--------
>>> target = torch.zeros(1, 1, 16, 16)
>>> target[..., 6:9, :] = 1
>>> round(LOSSES["cldice"](40 * target - 20, target).item(), 3)
0.0
"""

import math
from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tubemllm.errors import InputError
from tubemllm.topology.skeleton import centreline

Loss = Callable[[Tensor, Tensor], Tensor]

_ROUNDING = 1e-3  # that resizing a target may leave
_SKELETON_ROUNDS = 10
_SOFT_DISTANCE_REACH = 4


def dice_ce_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Cross-entropy + (1 − soft Dice pooled over the batch), as in nnU-Net."""
    logits, target = _as_float_pair(logits, target)
    return _cross_entropy(logits, target) + 1 - _dice(logits.sigmoid(), target)


def cldice_loss(logits: Tensor, target: Tensor) -> Tensor:
    """2·cross-entropy + (1 − Dice) + (1 − clDice), after Shit et al. 2021.

    This is the form that the cbDice authors use with nnU-Net. The prediction's skeleton is its
    probability on the skeleton of its mask, so no gradient passes through the ten erosions.
    """
    logits, target = _as_float_pair(logits, target)
    probability = logits.sigmoid()
    precision = _share(target, probability * _eroded_skeleton(logits > 0), 1e-3)
    recall = _share(probability, target * _eroded_skeleton(target > 0.5), 1e-3)
    cldice = _harmonic_mean(precision, recall)
    return 2 * _cross_entropy(logits, target) + 2 - _dice(probability, target) - cldice


def skeleton_recall_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Cross-entropy + (1 − Dice) + (1 − skeleton recall), after Kirchhoff et al. 2024.

    Recall is taken over the target within two steps of its centreline.
    """
    logits, target = _as_float_pair(logits, target)
    tube = target * _dilate_cross(_dilate_cross(_for_each_mask(centreline, target > 0.5)))
    return dice_ce_loss(logits, target) + 1 - _share(logits.sigmoid(), tube, 1e-5)


def cbdice_loss(logits: Tensor, target: Tensor) -> Tensor:
    """2·cross-entropy + (1 − Dice) + (1 − centreline-boundary Dice), after Shi et al. 2024.

    cbDice is clDice weighted by the local radius, so that thin branches count as thick ones do.
    """
    logits, target = _as_float_pair(logits, target)
    probability = logits.sigmoid()
    predicted = _radius_maps(probability, logits > 0)
    labelled = _radius_maps(target, target > 0.5)
    cbdice = _harmonic_mean(_radius_share(predicted, labelled), _radius_share(labelled, predicted))
    return 2 * _cross_entropy(logits, target) + 2 - _dice(probability, target) - cbdice


def cal_loss(logits: Tensor, target: Tensor) -> Tensor:
    """A 2D reading of the connectivity-aware loss (CAL) for airways; not a reproduction.

    The released code is 3D, does not run in part, and lacks its weight map and term weights.
    Here the three terms are added with weight 1:

    1. 1 − Tversky (0.1·FP, 0.9·FN), averaged over samples and both classes, + weighted
       cross-entropy. The missing weight map is taken as 1 on the background and 1 + 1/(1 + d) in
       a vessel, d being the distance to its centreline.
    2. The hinge bound on average precision. Its learned thresholds and multipliers stay at their
       first values, 0 and 1, so that the loss has no state; its constant is dropped.
    3. The mean squared difference between the soft distance maps of prediction and target. The
       prediction is sharpened at temperature 0.1 without Gumbel noise. Distances are city-block,
       with softness h = 1, and are capped at and divided by 4 pixels.
    """
    logits, target = _as_float_pair(logits, target)
    probability = logits.sigmoid()
    tversky = (_tversky(probability, target) + _tversky(1 - probability, 1 - target)) / 2
    off_centre = _for_each_mask(lambda mask: _depth(~centreline(mask)), target > 0.5)
    cross_entropy = _cross_entropy(logits, target, weight=1 + target / (1 + off_centre))
    # With fixed multipliers the bound is linear in the precision, so the ten reduce to their mean.
    precision = 0.55
    missed, added = target * (1 - logits).relu(), (1 - target) * (1 + logits).relu()
    hinge = ((2 - precision) * missed + precision * added).mean()
    distance = functional.mse_loss(_soft_depth((logits / 0.1).sigmoid()), _soft_depth(target))
    return 1 - tversky + cross_entropy + hinge + distance


LOSSES: dict[str, Loss] = {
    "dice_ce": dice_ce_loss,
    "cldice": cldice_loss,
    "skeleton_recall": skeleton_recall_loss,
    "cbdice": cbdice_loss,
    "cal": cal_loss,
}


def _as_float_pair(logits: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    if logits.ndim != 4 or logits.shape[1] != 1 or logits.shape != target.shape:
        raise InputError(
            "Logits and target must both be B×1×H×W, "
            f"not {tuple(logits.shape)} and {tuple(target.shape)}."
        )
    logits, target = logits.float(), target.float()  # sums over a batch overflow half precision
    low, high = (float(end) for end in target.detach().aminmax())
    if not (low >= -_ROUNDING and high <= 1 + _ROUNDING):
        raise InputError(
            f"The target must run from 0 to 1, not from {low:g} to {high:g}. "
            "Divide a mask of 0 and 255 by 255."
        )
    return logits, target


def _cross_entropy(logits: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, target, weight)


def _dice(probability: Tensor, target: Tensor) -> Tensor:
    return (2 * (probability * target).sum() + 1e-5) / (probability.sum() + target.sum() + 1e-5)


def _tversky(probability: Tensor, target: Tensor) -> Tensor:
    hits, predicted, labelled = (
        x.sum((1, 2, 3)) for x in (probability * target, probability, target)
    )
    return ((hits + 1) / (0.1 * predicted + 0.9 * labelled + 1)).mean()


def _share(values: Tensor, weights: Tensor, smoothing: float) -> Tensor:
    return ((values * weights).sum() + smoothing) / (weights.sum() + smoothing)


def _harmonic_mean(first: Tensor, second: Tensor) -> Tensor:
    return 2 * first * second / (first + second)


def _radius_maps(values: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return `values` weighted by depth, and on the skeleton by radius and by thinness."""
    skeleton, depth = _eroded_skeleton(mask), _for_each_mask(_depth, mask)
    largest = (depth * skeleton).amax((2, 3), keepdim=True).clamp(min=1)
    depth = depth.minimum(largest) / largest
    on_skeleton = values * skeleton
    return values * depth, on_skeleton * depth, on_skeleton * (1 - depth + 1 / largest)


def _radius_share(own: tuple[Tensor, ...], other: tuple[Tensor, ...]) -> Tensor:
    (_, own_radius, thinness), (other_depth, other_radius, _) = own, other
    radius = torch.where(other_radius > 0, other_radius, own_radius)
    return ((thinness * other_depth).sum() + 1e-3) / ((thinness * radius).sum() + 1e-3)


def _soft_depth(mask: Tensor) -> Tensor:
    """Return a differentiable distance to the boundary inside `mask`, from about 0 to 1."""
    padded = functional.pad(mask, (1, 1, 1, 1), value=1)
    above_and_below = padded[..., :-2, 1:-1] * padded[..., 2:, 1:-1]
    nearness = mask * (1 - above_and_below * padded[..., 1:-1, :-2] * padded[..., 1:-1, 2:])
    reach = _SOFT_DISTANCE_REACH
    # With city-block distances, the kernel exp(−d) is one pass along each axis.
    for axis, padding in ((-1, (reach, reach)), (-2, (0, 0, reach, reach))):
        padded, size = functional.pad(nearness, padding), nearness.shape[axis]
        for step in range(1, reach + 1):
            pair = padded.narrow(axis, reach - step, size) + padded.narrow(axis, reach + step, size)
            nearness = nearness.add(pair, alpha=math.exp(-step))
    return -mask * (nearness + math.exp(-reach)).log() / reach


def _depth(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's Euclidean distance to the background; large where there is none."""
    return cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def _for_each_mask(function: Callable[[np.ndarray], np.ndarray], masks: Tensor) -> Tensor:
    results = np.stack([function(mask) for mask in masks[:, 0].cpu().numpy()])
    return torch.from_numpy(results)[:, None].to(masks.device)


def _eroded_skeleton(mask: Tensor) -> Tensor:
    """Return clDice's soft skeleton of a boolean mask: what opening removes at each erosion."""
    skeleton = torch.zeros_like(mask)
    for _ in range(_SKELETON_ROUNDS + 1):
        eroded = ~_dilate_cross(~mask)
        skeleton |= mask & ~_dilate_along(_dilate_along(eroded, -1), -2)
        mask = eroded
    return skeleton


def _dilate_cross(mask: Tensor) -> Tensor:
    return _dilate_along(mask, -1) | _dilate_along(mask, -2)


def _dilate_along(mask: Tensor, axis: int) -> Tensor:
    # Shifted slices, because max_pool2d is slow on a CPU.
    grown, length = mask.clone(), mask.shape[axis] - 1
    grown.narrow(axis, 0, length).bitwise_or_(mask.narrow(axis, 1, length))
    grown.narrow(axis, 1, length).bitwise_or_(mask.narrow(axis, 0, length))
    return grown
