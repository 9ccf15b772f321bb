import math

import numpy as np
import pytest
import torch
from scipy import ndimage

from tubemllm.errors import InputError
from tubemllm.training.losses import LOSSES, cbdice_loss, cldice_loss, dice_ce_loss

every_loss = pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)


@pytest.fixture
def tree():
    """A trunk 11 pixels wide with a branch 3 pixels wide."""
    target = torch.zeros(1, 1, 48, 64)
    target[..., 4:44, 6:17] = 1
    target[..., 23:26, 17:60] = 1
    return target


def confident(mask):
    return 12 * mask - 6


def without(mask, rows, columns):
    mask = mask.clone()
    mask[..., rows, columns] = 0
    return mask


def noise_like(tensor):
    return torch.randn(tensor.shape, generator=torch.Generator().manual_seed(0))


def test_dice_ce_of_an_undecided_prediction():
    target = torch.tensor([[[[1.0, 0.0, 0.0, 0.0]]]])
    assert dice_ce_loss(0 * target, target).item() == pytest.approx(math.log(2) + 2 / 3, abs=1e-4)


@every_loss
def test_a_perfect_prediction_costs_nothing(loss, tree):
    value = loss(4 * confident(tree), tree)
    assert value.shape == ()
    assert value.item() == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("name", ["cldice", "skeleton_recall", "cbdice", "cal"])
def test_a_break_costs_more_than_as_many_pixels_off_an_edge(name, tree):
    broken = confident(without(tree, slice(23, 26), slice(35, 39)))
    shaved = confident(without(tree, slice(10, 22), 6))
    assert dice_ce_loss(broken, tree).item() == pytest.approx(dice_ce_loss(shaved, tree).item())
    assert LOSSES[name](broken, tree) > LOSSES[name](shaved, tree) + 1e-3


@every_loss
def test_descent_recovers_the_target(loss, tree):
    logits = noise_like(tree).requires_grad_()
    optimiser = torch.optim.Rprop([logits], lr=0.2)
    for _ in range(25):
        optimiser.zero_grad()
        loss(logits, tree).backward()
        optimiser.step()
    assert ((logits > 0) != tree).sum() < 0.02 * tree.sum()


@every_loss
@pytest.mark.parametrize("label", [0.0, 0.3, 1.0])
@pytest.mark.parametrize("logit", [-200.0, 0.0, 200.0])
def test_uniform_inputs_give_finite_gradients(loss, label, logit):
    logits = torch.full((2, 1, 16, 16), logit, requires_grad=True)
    value = loss(logits, torch.full_like(logits, label))
    value.backward()
    assert value.isfinite() and logits.grad.isfinite().all()


@every_loss
def test_half_precision_and_boolean_targets_agree(loss, tree):
    logits = (confident(tree) / 3 + noise_like(tree)).half()
    assert loss(logits, tree.bool()) == loss(logits.float(), tree)


@every_loss
def test_shapes_that_would_broadcast_are_refused(loss, tree):
    with pytest.raises(InputError, match=r"\(1, 1, 48, 64\) and \(1, 48, 64\)"):
        loss(tree, tree[0])


def published_skeleton(mask):
    skeleton = np.zeros_like(mask)
    for _ in range(11):
        eroded = ndimage.binary_erosion(mask, border_value=1)
        skeleton |= mask & ~ndimage.binary_dilation(eroded, np.ones((3, 3)))
        mask = eroded
    return skeleton


def test_cldice_and_cbdice_follow_their_formulas(tree):
    logits = confident(tree.roll(1, -2)) / 4 + noise_like(tree)
    base = dice_ce_loss(logits, tree) + torch.nn.BCEWithLogitsLoss()(logits, tree) + 1
    sides = []
    for q in (logits.sigmoid()[0, 0].numpy(), tree[0, 0].numpy()):
        s, d = published_skeleton(q > 0.5), ndimage.distance_transform_edt(q > 0.5)
        r = d[s].max()
        maps = {"V": q * d.clip(max=r) / r, "R": q * s * d / r, "I": q * s * (r - d + 1) / r}
        sides.append(maps | {"q": q, "S": q * s})
    both_ways = (sides, sides[::-1])
    cl = [(a["S"] * b["q"]).sum() / a["S"].sum() for a, b in both_ways]
    cb = [
        (a["I"] * b["V"]).sum() / (a["I"] * np.where(b["R"] > 0, b["R"], a["R"])).sum()
        for a, b in both_ways
    ]
    for loss, (precision, recall) in ((cldice_loss, cl), (cbdice_loss, cb)):
        expected = base.item() - 2 * precision * recall / (precision + recall)
        assert loss(logits, tree).item() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize(("low", "high"), [(0, 255), (-1, 1), (1, 2), (0, torch.nan)])
def test_a_target_outside_0_to_1_is_refused(tree, name, low, high):
    with pytest.raises(InputError, match="must run from 0 to 1"):
        LOSSES[name](confident(tree), torch.where(tree > 0, high, low))
