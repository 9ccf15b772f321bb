"""Choosing the engine for a model folder. Only the branches that need PyTorch import it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tubemllm.core.engine import Engine, OnnxEngine
from tubemllm.models.bagel.config import is_bagel
from tubemllm.models.nano.tokenizer import Tokenizer, Vocabulary
from tubemllm.models.nano.view import View
from tubemllm.pipeline.base_view import BaseView

# From an engine, its tokenizer, an image and its modality, if that is known.
ViewMaker = Callable[[Any, Any, np.ndarray, str | None], BaseView]


def open_model(folder: Path, threads: int, device: str) -> tuple[Engine, Vocabulary, ViewMaker]:
    if device == "cpu" and not is_bagel(folder):
        onnx = OnnxEngine(folder, threads)
        return onnx, Tokenizer.load(folder, onnx.config.reply_slots), View

    import torch

    from tubemllm.core.torch_engine import TorchEngine
    from tubemllm.models.nano.layers import require_device
    from tubemllm.models.nano.network import Network

    place = require_device(device)
    if threads:
        torch.set_num_threads(threads)
    if not is_bagel(folder):
        network = Network.load(folder).requires_grad_(False).to(place)
        return TorchEngine(network), Tokenizer.load(folder, network.config.reply_slots), View

    from tubemllm.models.bagel.loading import load_bagel
    from tubemllm.models.bagel.view import BagelView

    return *load_bagel(folder, place), BagelView
