"""Which of BAGEL's weights are trained, and how they are laid out over the devices."""

from functools import partial

import torch
from peft import LoraConfig, LoraModel
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor
from torch.utils.checkpoint import checkpoint

from tubemllm.models.bagel import memory
from tubemllm.models.bagel.network import BagelNetwork
from tubemllm.models.bagel.objective import Objective
from tubemllm.training import processes

TRAINED_BYTES = 20  # in float32: a weight, its gradient, its average and Adam's two moments
GATHERED_BYTES = 8  # a weight and its gradient in bfloat16, and the gradient in float32


def add_adapters(network: BagelNetwork, rank: int) -> LoraModel:
    """Freeze the network, and give each of its linear layers a LoRA adapter, in place."""
    linear = [name for name, module in network.named_modules() if isinstance(module, nn.Linear)]
    return LoraModel(network, LoraConfig(r=rank, lora_alpha=rank, target_modules=linear), "lora")


def recompute_activations(network: BagelNetwork) -> None:
    """Checkpoint each layer in place, since a wrapping module would change the weights' names."""
    for layer in (*network.transformer.layers, *network.vision.encoder.layers):
        layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)


def memory_needed(
    network: BagelNetwork, process_count: int, dtype: torch.dtype = torch.bfloat16
) -> int:
    """Estimate the bytes that each process needs for training."""

    def size(module: nn.Module, trained: int) -> int:
        return sum(
            w.numel() * (trained if w.requires_grad else dtype.itemsize)
            for w in module.parameters()
        )

    activations = memory.to_learn(network.config) * dtype.itemsize // 2
    needed = size(network, TRAINED_BYTES) // process_count + activations
    if process_count > 1:
        layers = network.transformer.layers
        # What lies outside the layers stays gathered throughout; of the layers, two at a time.
        needed += size(network, GATHERED_BYTES) - size(layers[2:], GATHERED_BYTES)
    return needed


def place(objective: Objective, device: torch.device) -> None:
    """Move to the device, and shard a layer at a time, so that no process ever holds it all."""
    dtype, count = objective.engine.dtype, processes.count()
    layers = list(objective.network.transformer.layers)
    mesh = init_device_mesh(device.type, (count,)) if count > 1 else None
    # The layers' inputs stay float32: the residual stream and the rotations need it.
    policy = MixedPrecisionPolicy(dtype, torch.float32, cast_forward_inputs=False)
    for unit in (*layers, objective):
        for weight in unit.parameters():
            if not isinstance(weight, DTensor):
                weight.data = weight.to(device, torch.float32 if weight.requires_grad else dtype)
        if mesh:
            fully_shard(unit, mesh=mesh, mp_policy=policy, reshard_after_forward=True)
    frequencies = objective.network.transformer.frequencies
    objective.network.transformer.frequencies = frequencies.to(device)


def gathered(tensors: dict[str, Tensor], dtype: torch.dtype) -> dict[str, Tensor]:
    """Gather sharded tensors on the first process's CPU. Every process has to call this."""
    kept = {}
    for name, tensor in tensors.items():
        whole = tensor.full_tensor() if isinstance(tensor, DTensor) else tensor
        if processes.rank() == 0:
            kept[name] = whole.to("cpu", dtype)
    return kept
