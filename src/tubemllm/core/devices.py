"""Where PyTorch computes, and in which precision."""

import torch
from loky import cpu_count

from tubemllm.errors import InputError


def require_device(name: str) -> torch.device:
    if name not in ("cpu", "cuda"):
        raise InputError(f"the device must be cpu or cuda, not {name!r}")
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("PyTorch finds no CUDA device here: it needs a GPU, and a CUDA build")
    return torch.device(name)


def has_bfloat16(device: torch.device) -> bool:
    """Tell whether the hardware multiplies in bfloat16. Emulated, that is many times slower."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def mixed_precision(device: torch.device) -> torch.autocast:
    """Compute in bfloat16 where the hardware has it, and in float32 elsewhere."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


def prepare_inference(device: str, threads: int) -> torch.device:
    """Check the device, and limit PyTorch's threads: with 0, to the cores that may be used."""
    torch.set_num_threads(threads or min(torch.get_num_threads(), cpu_count()))
    return require_device(device)
