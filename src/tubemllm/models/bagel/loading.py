"""From a folder in BAGEL's layout to an engine and a tokenizer."""

from pathlib import Path

import torch

from tubemllm.errors import InputError
from tubemllm.models.bagel import memory
from tubemllm.models.bagel.config import BagelConfig
from tubemllm.models.bagel.engine import BagelEngine
from tubemllm.models.bagel.files import load_network, load_vae, stored_bytes
from tubemllm.models.bagel.tokenizer import PIECES, BagelTokenizer


def load_bagel(folder: Path, device: torch.device) -> tuple[BagelEngine, BagelTokenizer]:
    config = BagelConfig.load(folder)
    needed = stored_bytes(folder) + memory.to_sample(config)
    memory.require_memory(needed, device, f"running {folder}", "the packaged model needs far less")
    tokenizer = load_tokenizer(folder, config)
    network = load_network(folder, config, device).requires_grad_(False)
    vae = load_vae(folder, config, device)
    return BagelEngine(network, vae, tokenizer.markers, network.text_head.weight.dtype), tokenizer


def load_tokenizer(folder: Path, config: BagelConfig) -> BagelTokenizer:
    tokenizer = BagelTokenizer(folder, config.longest_reply, config.knows_replies)
    if len(tokenizer) > config.vocabulary:
        raise InputError(
            f"{folder / PIECES} has {len(tokenizer)} tokens, and the model {config.vocabulary}"
        )
    return tokenizer
