"""The network and tokenizer that a run starts from."""

from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import load_file

from tubemllm.core.config import changed
from tubemllm.dialogue.replies import FIRST_TOKENS
from tubemllm.domain import STRUCTURES
from tubemllm.models.nano.config import PACKAGED_MODEL, PRESETS
from tubemllm.models.nano.network import WEIGHTS, Network
from tubemllm.models.nano.settings import NanoSettings
from tubemllm.models.nano.tokenizer import WORD_PIECES, Tokenizer
from tubemllm.models.nano.words import reduce_word_vectors


def starting_point(settings: NanoSettings, folder: Path | None) -> tuple[Network, Tokenizer]:
    """The model in `folder`, or a new one of the settings' preset."""
    if folder:
        network = Network.load(folder)
        tokenizer = Tokenizer.load(folder, network.config.reply_slots)
    else:
        first, *others = STRUCTURES
        config = replace(
            PRESETS[settings.preset], labels=(first,), maps=(*others,), structures=(*STRUCTURES,)
        )
        if settings.word_vectors:
            pieces, vectors = reduce_word_vectors(settings.word_vectors, config.word_width)
            table = torch.from_numpy(vectors)
        else:
            pieces = (PACKAGED_MODEL / WORD_PIECES).read_text("utf-8")
            table = load_file(PACKAGED_MODEL / WEIGHTS)["text_embedding.word_table"]
        network = Network(replace(config, word_pieces=len(table), word_width=table.shape[1]))
        network.text_embedding.word_table.copy_(table)
        if settings.backbone:
            network.vision.backbone.load_pretrained(settings.backbone)
        tokenizer = Tokenizer(pieces, FIRST_TOKENS, config.reply_slots)
    network.config = changed(network.config, settings.model)
    return network, tokenizer


def add_scale(network: Network, tokenizer: Tokenizer, levels: list[str]) -> None:
    """Add a measurement's tokens, with neighbouring levels starting out alike."""
    if levels[0] in tokenizer.ids:
        return
    tokenizer.extend(levels)
    embedding = network.text_embedding.replies.weight
    along = torch.linspace(-1, 1, len(levels))[:, None]
    curves = torch.cat([along * 0 + 0.6, 1.5 * along, (3 * along).sin(), (3 * along).cos() / 2], 1)
    with torch.no_grad():
        vectors = 0.4 * curves @ torch.randn(curves.shape[1], embedding.shape[1])
        embedding[[tokenizer.ids[level] for level in levels]] = vectors.to(embedding.device)
