"""Data parallelism under `torchrun`: each process draws its own batches."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import Tensor, distributed, nn

from tubemllm.core.devices import require_device


@contextmanager
def joined() -> Iterator[int]:
    """Join the other processes, if there are any. Gives this one's rank."""
    if "WORLD_SIZE" not in os.environ:
        yield 0
        return
    backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
    distributed.init_process_group(backend, timeout=timedelta(hours=2))  # data may be built
    try:
        yield distributed.get_rank()
    finally:
        distributed.destroy_process_group()


def own_device(name: str) -> torch.device:
    """Return this process's device. With "cuda", each process of a node takes a GPU of its own."""
    device = require_device(name)
    if name == "cuda":
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    return device


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def wait_for_all() -> None:
    if count() > 1:
        distributed.barrier()


def average(tensors: Iterable[Tensor]) -> None:
    if count() > 1:
        tensors = list(tensors)
        joint = torch.cat([tensor.reshape(-1) for tensor in tensors]) / count()
        distributed.all_reduce(joint)
        for tensor, part in zip(tensors, joint.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(part.view(tensor.shape))


def total(number: float) -> float:
    share = torch.tensor([number], dtype=torch.float64)
    average([share])
    return share.item() * count()


def fill_gradients(parameters: list[nn.Parameter]) -> list[Tensor]:
    """Return the gradients, with zeros for the weights that the step did not use."""
    gradients = []
    for weight in parameters:
        if weight.grad is None:
            weight.grad = torch.zeros_like(weight)
        gradients.append(weight.grad)
    return gradients


def average_gradients(parameters: list[nn.Parameter]) -> None:
    average(fill_gradients(parameters))
