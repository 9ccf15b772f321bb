"""The text encoder: a pretrained MiniLM, whose outputs are a prompt's tokens."""

import json
import re
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from tubemllm.errors import InputError
from tubemllm.models.nano.config import PromptEncoderConfig

DROPOUT = 0.1
PIECE_NOISE = 0.15  # of an embedding's own size, so that a word near a known one is read alike
USABLE_PIECE = re.compile(r"\[(UNK|CLS|SEP)\]|(##)?([a-zα-ω]+|[^\w\s]|[\d₀₁])")
# Ours, and BERT's names for the same layers.
_BERT_NAMES = {
    "attended": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "up": "intermediate.dense",
    "down": "output.dense",
    "output_norm": "output.LayerNorm",
}


class BertLayer(nn.Module):
    def __init__(self, config: PromptEncoderConfig) -> None:
        super().__init__()
        width, self.heads = config.width, config.heads
        self.projections = nn.Linear(width, 3 * width)
        self.attended = nn.Linear(width, width)
        self.attention_norm = nn.LayerNorm(width, 1e-12)
        self.up = nn.Linear(width, 4 * width)
        self.down = nn.Linear(4 * width, width)
        self.output_norm = nn.LayerNorm(width, 1e-12)
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, tokens: Tensor, is_seen: Tensor) -> Tensor:
        heads = self.projections(tokens).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        queries, keys, values = heads.unbind()
        attended = functional.scaled_dot_product_attention(queries, keys, values, is_seen)
        attended = self.attended(attended.transpose(1, 2).flatten(2))
        tokens = self.attention_norm(tokens + self.dropout(attended))
        return self.output_norm(tokens + self.dropout(self.down(functional.gelu(self.up(tokens)))))


class PromptEncoder(nn.Module):
    """BERT with frozen 8-bit embeddings, and a connector to the shared transformer's width."""

    piece_table: Tensor
    piece_scales: Tensor
    position_table: Tensor

    def __init__(self, config: PromptEncoderConfig, output_width: int) -> None:
        super().__init__()
        table = torch.randint(-127, 128, (config.pieces, config.width), dtype=torch.int8)
        self.register_buffer("piece_table", table)
        self.register_buffer("piece_scales", torch.full((config.pieces, 1), 0.001))
        self.register_buffer("position_table", 0.02 * torch.randn(config.positions, config.width))
        self.embedding_norm = nn.LayerNorm(config.width, 1e-12)
        self.layers = nn.ModuleList(BertLayer(config) for _ in range(config.layers))
        self.connector = nn.Linear(config.width, output_width)

    def forward(self, pieces: Tensor, positions: Tensor, owners: Tensor) -> Tensor:
        """All are [batch, token]. A row may hold many prompts: a token sees those of its owner."""
        embedded = self.piece_table[pieces].float() * self.piece_scales[pieces]
        tokens = self.embedding_norm(embedded + self.position_table[positions])
        if self.training:
            tokens = tokens + PIECE_NOISE * tokens.std(-1, keepdim=True) * torch.randn_like(tokens)
        is_seen = owners[:, None, :, None] == owners[:, None, None, :]
        for layer in self.layers:
            tokens = layer(tokens, is_seen)
        return self.connector(tokens)

    def load_bert(self, weights: dict[str, Tensor]) -> None:
        """Take all but the connector from `read_pretrained`'s weights."""
        table = weights["embeddings.word_embeddings.weight"].float()
        scales = table.abs().amax(1, keepdim=True) / 127
        kind = weights["embeddings.token_type_embeddings.weight"][0]
        state = {
            "piece_table": (table / scales).round().to(torch.int8),
            "piece_scales": scales,
            "position_table": weights["embeddings.position_embeddings.weight"] + kind,
        }
        for part in ("weight", "bias"):
            state[f"embedding_norm.{part}"] = weights[f"embeddings.LayerNorm.{part}"]
            state[f"connector.{part}"] = getattr(self.connector, part)
            for index in range(len(self.layers)):
                ours, theirs = f"layers.{index}", f"encoder.layer.{index}"
                heads = (f"{theirs}.attention.self.{n}.{part}" for n in ("query", "key", "value"))
                state[f"{ours}.projections.{part}"] = torch.cat([weights[name] for name in heads])
                for name, bert_name in _BERT_NAMES.items():
                    state[f"{ours}.{name}.{part}"] = weights[f"{theirs}.{bert_name}.{part}"]
        self.load_state_dict(state)


def read_pretrained(source: str) -> tuple[PromptEncoderConfig, str, dict[str, Tensor]]:
    """Return a BERT's sizes, tokenizer (as JSON) and weights, without the pieces of other scripts.

    `source` is a Hugging Face repository, or a folder with the same files.
    """

    def path(name: str) -> Path:
        return Path(source, name) if Path(source).is_dir() else Path(hf_hub_download(source, name))

    try:
        sizes, tokenizer = (
            json.loads(path(f"{n}.json").read_bytes()) for n in ("config", "tokenizer")
        )
        weights, vocabulary = load_file(path("model.safetensors")), tokenizer["model"]["vocab"]
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"cannot take a BERT from {source}: {error}") from error
    kept = {piece: row for piece, row in vocabulary.items() if USABLE_PIECE.fullmatch(piece)}
    table = "embeddings.word_embeddings.weight"
    weights[table] = weights[table][list(kept.values())]

    ids = tokenizer["model"]["vocab"] = {piece: index for index, piece in enumerate(kept)}
    # Digit by digit, so that the model can copy any number from a question.
    splitters = [tokenizer["pre_tokenizer"], {"type": "Digits", "individual_digits": True}]
    ends = {name: [f"[{name.upper()}]", ids[f"[{name.upper()}]"]] for name in ("cls", "sep")}
    tokenizer |= {
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": splitters},
        "post_processor": {"type": "BertProcessing", **ends},
        "added_tokens": [],  # so that nothing a user types is one of those ends
        "padding": None,
        "truncation": None,
    }
    config = PromptEncoderConfig(
        pieces=len(kept),
        width=sizes["hidden_size"],
        layers=sizes["num_hidden_layers"],
        heads=sizes["num_attention_heads"],
        positions=sizes["max_position_embeddings"],
    )
    return config, json.dumps(tokenizer, separators=(",", ":")), weights
