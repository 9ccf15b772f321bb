"""Export a model folder's weights as the ONNX graphs that inference runs."""

import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.export import Dim

from tubemllm.core.sequence import Kind, Segment, lay_out
from tubemllm.imaging.normalise import INPUT_CHANNELS
from tubemllm.models.nano.config import CELL, ModelConfig
from tubemllm.models.nano.engine import PARTS, PROMPT_ENCODER
from tubemllm.models.nano.network import WEIGHTS, Network
from tubemllm.models.nano.quantise import quantise_prompt_encoder, quantise_vision


def is_exported(folder: Path) -> bool:
    """Whether every graph was written after the weights."""
    graphs = [folder / f"{part}.onnx" for part in _parts(ModelConfig.load(folder))]
    saved = (folder / WEIGHTS).stat().st_mtime
    return all(graph.exists() and graph.stat().st_mtime >= saved for graph in graphs)


def export(folder: Path) -> None:
    network = Network.load(folder)
    examples = _examples(network.config)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    for part in _parts(network.config):
        inputs = tuple(tensor for tensor, _ in examples[part])
        shapes: tuple = tuple(dict.fromkeys(axes, Dim.DYNAMIC) for _, axes in examples[part])
        if part == "vision":  # its levels fit together only if the sides are whole patches
            shapes = ({axis: network.config.patch * Dim(f"patches{axis}") for axis in (2, 3)},)
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            program = torch.onnx.export(
                getattr(network, part), inputs, dynamic_shapes=shapes, verbose=False
            )
        assert program is not None
        # The exporter notes each node's stack trace, with the paths of this computer.
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()
        program.save(folder / f"{part}.onnx", external_data=False)
        if part == "vision":
            quantise_vision(folder / "vision.onnx", network.config.patch)
        elif part == PROMPT_ENCODER:
            quantise_prompt_encoder(folder / f"{part}.onnx")


def _parts(config: ModelConfig) -> tuple[str, ...]:
    return (*PARTS, PROMPT_ENCODER) if config.prompt_encoder else PARTS


def _examples(config: ModelConfig) -> dict[str, list[tuple[Tensor, tuple[int, ...]]]]:
    """Each part's inputs, with the axes whose size varies."""
    sizes, grid = config.transformer, (3, 4)

    def picture(channels: int, stride: int) -> tuple[Tensor, tuple[int, ...]]:
        return torch.zeros(1, channels, *(side * config.patch // stride for side in grid)), (2, 3)

    past, new = Segment.picture(Kind.VISION, (2, 2)), Segment.picture(Kind.NOISY_LATENT, grid)
    layout = lay_out([past], [new, Segment.text(np.zeros((1, 3)))], sizes.distance_slopes)
    cache = sizes.layers, 2, 1, sizes.key_value_heads, len(past), sizes.width // sizes.heads
    marked = config.latent_width + 1
    skips = [picture(width, CELL << level) for level, width in enumerate(config.latent_widths)]
    return {
        "vision": [picture(INPUT_CHANNELS, 1)],
        "text_embedding": [(torch.zeros(1, 5, dtype=torch.int64), (1,))],
        PROMPT_ENCODER: [(torch.zeros(1, 5, dtype=torch.int64), (1,)) for _ in range(3)],
        "patch_encoder": [
            picture(marked, CELL),
            picture(marked, CELL),
            skips[0],
            (torch.ones(1), ()),
        ],
        "transformer": [
            (torch.zeros(1, len(layout.order), sizes.width), (1,)),
            (torch.zeros(cache), (4,)),
            *zip(map(torch.from_numpy, layout), [(1,), (2, 3), (0,), (0,), (0,)], strict=True),
        ],
        "text_head": [(torch.zeros(1, sizes.width), ())],
        "patch_decoder": [(torch.zeros(1, *grid, sizes.width), (1, 2)), *skips],
        "mask_encoder": [picture(1, 1)],
        "mask_decoder": [picture(config.latent_width, CELL)],
    }
