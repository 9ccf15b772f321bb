"""What a tiny BAGEL needs beside its weights: a tokenizer of 96 ids, and a config of its own."""

import json
import string

from tokenizers import Tokenizer, decoders, models, pre_tokenizers

LLM = {
    "hidden_size": 48,
    "intermediate_size": 80,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "rope_theta": 1e6,
    "vocab_size": 96,
}
VIT = {
    "hidden_size": 32,
    "intermediate_size": 56,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "patch_size": 14,
    "image_size": 98,
}
OWN = {
    "format_version": 1,
    "latent_grid": 6,
    "vae_widths": [32, 64, 32, 32],
    "vae_blocks": 1,
    "latent_sides": [48, 96],
    "vision_sides": [28, 98],
    "steps": 2,
    "longest_reply": 120,
}
SPECIAL = {84: "<|im_start|>", 85: "<|im_end|>", 92: "<|vision_start|>", 93: "<|vision_end|>"}
WORDS = (
    "These The draw vessels loops components masks aided fundus choice Ġ< Ġthe Ġare Ġis Ġhas Ġyou "
    "Ġthat Ġgave Ġmask Ġvessels Ġloops Ġcomponents Ġbetter Ġtopology Ġimage Ġof Ġand Ġin Ġmany Ġa"
)
PIECES = [*string.ascii_lowercase, *string.digits, *"ABIMNTXYĠ.,:?<>=_-", *WORDS.split()]


def write_json(folder, **files):
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))


def write_tokenizer(folder):
    """Byte-level like Qwen's, where Ġ is a space. A word is one piece, or is spelled."""
    vocabulary = {piece: index for index, piece in enumerate(PIECES)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], ignore_merges=True))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([SPECIAL.get(i, f"<|spare {i}|>") for i in range(84, 96)])
    tokenizer.save(str(folder / "tokenizer.json"))
