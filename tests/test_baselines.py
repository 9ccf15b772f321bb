import numpy as np
import pytest
import torch

from tubemllm.benchmark.baselines.afn import Afn, neighbours
from tubemllm.benchmark.baselines.fr_unet import FrUNet
from tubemllm.benchmark.baselines.nnunet import InstanceNorm, NnUNet

NETWORKS = {
    "nnunet": lambda: NnUNet(4, 64),
    "fr_unet": lambda: FrUNet(4, 0.0),
    "afn": lambda: Afn(4),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_each_baseline_learns_lines_and_predicts_at_another_size(name):
    def lines(size, step):
        target = torch.zeros(1, 1, size, size)
        for offset in range(4):
            target[..., 3 + offset :: step, :] = target[..., 7 + offset :: step + 6] = 1
        return (1 - 2 * target) + 0.3 * torch.randn(1, 4, size, size), target

    torch.manual_seed(0)
    network = NETWORKS[name]()
    optimiser = network.make_optimiser(0.02)
    for step in range(40):
        network.loss(*lines(64, 15 + step % 5)).backward()
        optimiser.step()
        optimiser.zero_grad()
    image, target = lines(96, 17)
    with torch.no_grad():
        mask = network.binarise(network.eval().probability(image)[0, 0].numpy())
    assert np.mean(mask == target[0, 0].numpy()) > 0.85  # all background would have 0.63


def test_the_quick_instance_norm_is_pytorchs():
    ours, theirs = InstanceNorm(3, affine=True), torch.nn.InstanceNorm2d(3, affine=True)
    torch.nn.init.normal_(ours.weight)
    theirs.load_state_dict(ours.state_dict())
    features = torch.randn(2, 3, 8, 8) * torch.tensor([1.0, 5.0])[:, None, None, None]
    torch.testing.assert_close(ours.eval()(features), theirs(features))


def test_the_published_nnunet_has_drives_eight_stages():
    with torch.device("meta"):
        assert NnUNet(32, 640).unet.filters == [32, 64, 128, 256, 512, 512, 512, 512]


def test_the_dual_threshold_keeps_weak_pixels_that_reach_a_strong_one():
    probability = np.array([[0.6, 0, 0, 0, 0.4], [0, 0.35, 0.29, 0, 0.4]])
    kept = FrUNet(4, 0.0).binarise(probability)
    assert np.argwhere(kept).tolist() == [[0, 0], [1, 1]]


def test_affinities_look_in_eight_directions():
    grid = torch.arange(25.0).view(1, 1, 5, 5)
    around = [near[0, 0, 2, 2].item() for near in neighbours(grid, 2)]
    assert around == [0, 2, 4, 10, 14, 20, 22, 24]
