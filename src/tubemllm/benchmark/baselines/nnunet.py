"""nnU-Net's 2D recipe (Isensee et al. 2021), on MONAI's implementation of its network."""

import torch
from monai.inferers import sliding_window_inference
from monai.networks.nets import DynUNet
from torch import Tensor, nn
from torch.nn import functional

from tubemllm.benchmark.baselines.base import Baseline
from tubemllm.imaging.normalise import INPUT_CHANNELS
from tubemllm.training.losses import LOSSES

WIDEST = 16  # times the first stage's width
SMALLEST_SIDE = 4
MIRRORS = ((), (2,), (3,), (2, 3))


class NnUNet(Baseline):
    largest_gradient = 12.0

    def __init__(self, width: int, patch: int, loss: str = "dice_ce") -> None:
        super().__init__()
        self.patch, self.loss_function = patch, LOSSES[loss]
        stages = (patch // SMALLEST_SIDE).bit_length()
        self.unet = DynUNet(
            spatial_dims=2,
            in_channels=INPUT_CHANNELS,
            out_channels=1,  # a sigmoid equals a softmax over two classes
            kernel_size=[3] * stages,
            strides=[1] + [2] * (stages - 1),
            upsample_kernel_size=[2] * (stages - 1),
            filters=[width * min(2**stage, WIDEST) for stage in range(stages)],
            deep_supervision=True,
            deep_supr_num=stages - 3,  # nnU-Net gives the coarsest scale no weight
        )
        _replace_instance_norm(self.unet)

    def forward(self, images: Tensor) -> Tensor:
        return self.unet.output_block(self.unet.skip_layers(images))

    def loss(self, images: Tensor, targets: Tensor) -> Tensor:
        scales = [self(images), *self.unet.heads]
        weights = 0.5 ** torch.arange(len(scales), device=images.device)
        losses = [
            self.loss_function(logits, functional.avg_pool2d(targets, 2**level))
            for level, logits in enumerate(scales)
        ]
        return (torch.stack(losses) * weights).sum() / weights.sum()

    def make_optimiser(self, learning_rate: float) -> torch.optim.Optimizer:
        return torch.optim.SGD(
            self.parameters(), learning_rate, 0.99, weight_decay=3e-5, nesterov=True, fused=True
        )

    def decay(self, progress: float) -> float:
        return (1 - progress) ** 0.9

    def probability(self, image: Tensor) -> Tensor:
        def mirrored(windows: Tensor) -> Tensor:
            windows = windows.contiguous(memory_format=torch.channels_last)
            return torch.stack([self(windows.flip(m)).float().flip(m) for m in MIRRORS]).mean(0)

        size = (self.patch, self.patch)
        logits = sliding_window_inference(image, size, 4, mirrored, overlap=0.5, mode="gaussian")
        assert isinstance(logits, Tensor)
        return logits.sigmoid()


class InstanceNorm(nn.InstanceNorm2d):
    """The same result as PyTorch's own, which is several times slower with channels last."""

    def forward(self, features: Tensor) -> Tensor:
        normed = [
            functional.batch_norm(sample, None, None, self.weight, self.bias, training=True)
            for sample in features.split(1)
        ]
        return torch.cat(normed)


def _replace_instance_norm(network: nn.Module) -> None:
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.InstanceNorm2d):
                setattr(parent, name, InstanceNorm(child.num_features, affine=True))
