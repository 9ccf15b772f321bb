"""Reading and writing a folder in BAGEL's layout. Weights come from safetensors only."""

import shutil
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import nn

from tubemllm.errors import InputError
from tubemllm.io.atomic import replacing
from tubemllm.models.bagel.config import OWN_CONFIG, VAE_WEIGHTS, WEIGHTS, BagelConfig
from tubemllm.models.bagel.names import stored_name, stored_shape
from tubemllm.models.bagel.network import BagelNetwork, Vae


def load_network(folder: Path, config: BagelConfig, device: torch.device) -> BagelNetwork:
    with torch.device("meta"):
        network = BagelNetwork(config)
    _fill(network, folder / WEIGHTS, device)
    return network.to(device).eval()


def load_vae(folder: Path, config: BagelConfig, device: torch.device) -> Vae:
    with torch.device("meta"):
        vae = Vae(config)
    _fill(vae, folder / VAE_WEIGHTS, device)
    return vae.float().requires_grad_(False).eval()


def stored_bytes(folder: Path) -> int:
    for name in (WEIGHTS, VAE_WEIGHTS):
        if not (folder / name).is_file():
            raise InputError(f"{folder} is not a whole BAGEL folder: it has no {name}")
    return sum((folder / name).stat().st_size for name in (WEIGHTS, VAE_WEIGHTS))


def save_network(network: BagelNetwork, origin: Path, folder: Path) -> None:
    """Write a model folder, copying the VAE, the tokenizer and BAGEL's configs from `origin`."""
    for path in (*origin.glob("*.json"), *origin.glob("merges.txt"), origin / VAE_WEIGHTS):
        if path.name != OWN_CONFIG:
            shutil.copyfile(path, folder / path.name)
    network.config.save(folder)
    tensors = {stored_name(name): each.contiguous() for name, each in network.state_dict().items()}
    with replacing(folder / WEIGHTS) as partial:
        save_file(tensors, partial)


def _fill(module: nn.Module, path: Path, device: torch.device) -> None:
    """Load a module tensor by tensor. On the CPU, those of the right type stay mapped."""
    ours = module.state_dict()
    wanted = {stored_name(name): stored_shape(name, each) for name, each in ours.items()}
    # A file cannot be mapped if it is larger than the host's memory, which a GPU does not need.
    backend = "mmap" if device.type == "cpu" else "pread"
    try:
        with safe_open(path, "pt", backend=backend) as file:
            headers = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
            _require_shapes({n: tuple(h.get_shape()) for n, h in headers.items()}, wanted, path)
            is_single = all(header.get_dtype() == "F32" for header in headers.values())
            dtype = torch.float32 if is_single else torch.bfloat16
            tensors = {
                name: file.get_tensor(stored_name(name)).view(each.shape).to(device, dtype)
                for name, each in ours.items()
            }
    except (OSError, RuntimeError, SafetensorError) as error:
        raise InputError(f"cannot load {path}: {error}") from error
    module.load_state_dict(tensors, assign=True)


def _require_shapes(found: dict[str, tuple], wanted: dict[str, tuple], path: Path) -> None:
    faults = [f"{name} is missing" for name in wanted if name not in found]
    for name, shape in found.items():
        if name not in wanted:
            faults.append(f"{name} has no place in the model")
        elif shape != wanted[name]:
            faults.append(f"{name} has the shape {shape}, not {wanted[name]}")
    if faults:
        more = f"; and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise InputError(f"{path} does not fit its configs: {'; '.join(faults[:3])}{more}")
