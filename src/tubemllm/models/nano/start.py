"""The network and tokenizer that a run starts from."""

from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import load_file

from tubemllm.core.config import changed
from tubemllm.dialogue.replies import FIRST_TOKENS
from tubemllm.domain import STRUCTURES
from tubemllm.models.nano.config import PACKAGED_MODEL, PRESETS, ModelConfig, PromptEncoderConfig
from tubemllm.models.nano.network import PROMPT_WEIGHTS, Network
from tubemllm.models.nano.prompt_encoder import read_pretrained
from tubemllm.models.nano.settings import NanoSettings
from tubemllm.models.nano.tokenizer import WORD_PIECES, Tokenizer
from tubemllm.models.nano.vision import ResNetEncoder

FREE_SLOTS = 300  # for the reply tokens that conversations add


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
        network, pieces = Network(config), (PACKAGED_MODEL / WORD_PIECES).read_text("utf-8")
        if settings.backbone and isinstance(network.vision, ResNetEncoder):
            network.vision.backbone.load_pretrained(settings.backbone)
        tokenizer = Tokenizer(pieces, FIRST_TOKENS, config.reply_slots)
    if settings.conversations and not network.config.prompt_encoder:
        network, tokenizer = _with_prompt_encoder(network, tokenizer, settings)
    network.config = changed(network.config, settings.model)
    return network, tokenizer


def _with_prompt_encoder(
    before: Network, tokenizer: Tokenizer, settings: NanoSettings
) -> tuple[Network, Tokenizer]:
    """Add the named encoder, or the packaged model's, or for `debug` a tiny new one.

    Any word table goes.
    """
    source, weights = settings.prompt_encoder, before.state_dict()
    pieces = (PACKAGED_MODEL / WORD_PIECES).read_text("utf-8")
    sizes = ModelConfig.load(PACKAGED_MODEL).prompt_encoder
    if source:
        sizes, pieces, pretrained = read_pretrained(source)
    slots = max(before.config.reply_slots, len(tokenizer) + FREE_SLOTS)
    tokenizer = Tokenizer(pieces, tokenizer.reply_tokens, slots)
    if sizes is None or (settings.preset == "debug" and not source):
        sizes = PromptEncoderConfig(pieces=tokenizer.piece_count, width=32, layers=1, heads=2)
    elif not source:  # the connector belongs to the packaged transformer
        packaged = load_file(PACKAGED_MODEL / PROMPT_WEIGHTS)
        weights |= {name: each for name, each in packaged.items() if ".connector." not in name}
    network = Network(
        replace(before.config, prompt_encoder=sizes, word_pieces=0, reply_slots=slots)
    )
    for name in ("text_embedding.replies.weight", "text_head.weight"):
        weights[name] = torch.cat([weights[name], network.state_dict()[name][len(weights[name]) :]])
    network.load_state_dict(weights, strict=False)
    if source:
        network.prompt_encoder.load_bert(pretrained)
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
