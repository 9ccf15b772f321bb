"""The transformer and the sequence rule against outputs of BAGEL's own code."""

import json
import re

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from tubemllm.config import TransformerConfig
from tubemllm.language.sequence import Kind, Segment, lay_out
from tubemllm.model.transformer import Transformer

BOS, EOS, PICTURE_START, PICTURE_END = 84, 85, 92, 93
VISION_GRID = 7


@pytest.fixture(scope="module")
def golden(shared):
    folder = shared / "bagel-golden"
    sizes = json.loads((folder / "llm_config.json").read_text())
    return load_file(folder / "ema.safetensors"), load_file(folder / "cases.safetensors"), sizes


def transformer_from(weights, sizes):
    transformer = Transformer(
        TransformerConfig(
            width=sizes["hidden_size"],
            mlp_width=sizes["intermediate_size"],
            layers=sizes["num_hidden_layers"],
            heads=sizes["num_attention_heads"],
            key_value_heads=sizes["num_key_value_heads"],
            rope_theta=sizes["rope_theta"],
        )
    )
    state = {}
    for name, tensor in weights.items():
        expert = "generation" if "_moe_gen" in name else "understanding"
        if found := re.search(
            r"model\.(layers\.\d+)\..*?(\w+?)(?:_moe_gen)?\.(weight|bias)$", name
        ):
            if name.startswith("language_model"):
                state[f"{found[1]}.{expert}.{found[2]}.{found[3]}"] = tensor
        elif name.startswith("language_model.model.norm"):
            state[f"{expert}_norm.weight"] = tensor
    transformer.load_state_dict(state)
    return transformer


def text(length):
    return Segment.text(np.zeros((1, length), int))


def test_positions_mask_and_routing_of_a_training_sample(golden):
    _, cases, _ = golden
    layout = lay_out(
        [],
        [
            Segment.picture(Kind.CLEAN_LATENT, (3, 4)),
            Segment.picture(Kind.VISION, (3, 4)),
            text(8),
            Segment.picture(Kind.NOISY_LATENT, (3, 4)),
            text(5),
        ],
    )
    assert layout.positions[0].tolist() == cases["train.position_ids"].tolist()
    assert np.array_equal(layout.bias[0, 0] == 0, cases["train.attention_mask"].bool().numpy())
    assert np.array_equal(layout.generation, np.flatnonzero(cases["train.is_generation_token"]))


def test_logits_of_a_question_about_an_image(golden):
    weights, cases, sizes = golden
    embedding = weights["language_model.model.embed_tokens.weight"]
    places = [row * VISION_GRID + column for row in range(3) for column in range(4)]
    patches = cases["und.connector_output"] + weights["vit_pos_embed.pos_embed"][places]
    after = [PICTURE_END, BOS, *cases["und.prompt_ids"].tolist(), EOS, BOS]
    tokens = torch.cat([embedding[[PICTURE_START]], patches, embedding[after]])[None]
    layout = lay_out([], [Segment.picture(Kind.VISION, (3, 4)), text(9), text(1)])

    hidden, _ = transformer_from(weights, sizes)(
        tokens, torch.zeros(2, 2, 1, 2, 0, 8), *map(torch.from_numpy, layout)
    )

    logits = hidden[0, -1] @ weights["language_model.lm_head.weight"].T
    torch.testing.assert_close(logits, cases["und.logits"], atol=3e-5, rtol=0)
