"""The stem and first three stages of ResNet-18, under the names of its published weights."""

from itertools import pairwise

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from tubemllm.errors import InputError


class BasicBlock(nn.Module):
    """Two convolutions and a shortcut. A stride of 2 halves the picture."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, features: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu_()))
        return (change + self.downsample(features)).relu_()


def stage(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    return nn.Sequential(BasicBlock(inputs, outputs, stride), BasicBlock(outputs, outputs))


class ResNet(nn.Module):
    def __init__(self, channels: int, widths: tuple[int, ...]) -> None:
        """`widths` are those at strides 4, 8 and 16."""
        super().__init__()
        self.conv1 = nn.Conv2d(channels, widths[0], 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(widths[0])
        self.layer1 = stage(widths[0], widths[0], 1)
        self.layer2, self.layer3 = (stage(fine, coarse, 2) for fine, coarse in pairwise(widths))

    def forward(self, image: Tensor) -> list[Tensor]:
        """The features at strides 2, 4, 8 and 16."""
        levels = [self.bn1(self.conv1(image)).relu_()]
        levels.append(self.layer1(functional.max_pool2d(levels[0], 3, 2, 1)))
        levels.append(self.layer2(levels[1]))
        return [*levels, self.layer3(levels[2])]

    def load_pretrained(self, repository: str) -> None:
        """Take the weights of a Hugging Face repository. Channels beyond RGB start at zero."""
        try:
            weights = load_file(hf_hub_download(repository, "model.safetensors"))
            further = self.conv1.in_channels - 3
            weights["conv1.weight"] = functional.pad(weights["conv1.weight"], (0,) * 5 + (further,))
            self.load_state_dict({name: weights[name] for name in self.state_dict()})
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise InputError(f"cannot take a ResNet-18 from {repository}: {error}") from error
