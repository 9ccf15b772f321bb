"""Nothing multiplies in bfloat16 on hardware that would emulate it."""

import pytest
import torch

from tubemllm.core.devices import has_bfloat16, mixed_precision
from tubemllm.models.nano.optimiser import Muon

CPU = torch.device("cpu")


@pytest.mark.parametrize("is_native", [False, True])
def test_a_gpu_is_asked_without_counting_emulation(monkeypatch, is_native):
    monkeypatch.setattr(
        "torch.cuda.is_bf16_supported", lambda including_emulation: including_emulation or is_native
    )
    assert has_bfloat16(torch.device("cuda")) is is_native


def test_without_bfloat16_training_stays_in_float32(without_bfloat16):
    layer = torch.nn.Linear(8, 8, bias=False)
    optimiser = Muon([layer.weight], 0.0)
    with without_bfloat16:
        with mixed_precision(CPU):
            layer(torch.ones(8)).sum().backward()
        optimiser.step()


@pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
def test_muon_in_float32_takes_the_steps_of_pytorchs_own(without_bfloat16, shape):
    torch.manual_seed(0)
    ours, theirs = torch.ones(shape), torch.ones(shape)
    optimisers = (
        Muon([ours], 0.05),
        torch.optim.Muon([theirs], weight_decay=0.05, ns_steps=4, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(3):
        ours.grad = theirs.grad = torch.randn(shape)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = 0.1
            optimiser.step()
    assert (theirs - 1).abs().max() > 0.05
    torch.testing.assert_close(ours, theirs, atol=5e-3, rtol=0)
