"""From the names and shapes of our tensors to those in BAGEL's files."""

import re

from torch import Tensor

_MODEL, _VIT = "language_model.model", "vit_model.vision_model"
# Each rule that matches is applied, in this order.
_NETWORK = (
    (r"\.generation\.(gate|up|down)_proj", r".mlp_moe_gen.\1_proj"),
    (r"\.understanding\.(gate|up|down)_proj", r".mlp.\1_proj"),
    (r"\.generation\.(\w+)", r".\1_moe_gen"),
    (r"\.understanding\.", "."),
    (r"^(transformer\.layers\.\d+)\.([qkvo]_)", r"\1.self_attn.\2"),
    (r"^transformer\.generation_norm", "transformer.norm_moe_gen"),
    (r"^transformer\.understanding_norm", "transformer.norm"),
    (r"^transformer", _MODEL),
    (r"^text_embedding", f"{_MODEL}.embed_tokens"),
    (r"^text_head", "language_model.lm_head"),
    (r"^vision\.connector\.0", "connector.fc1"),
    (r"^vision\.connector\.2", "connector.fc2"),
    (r"^vision\.positions\.weight", "vit_pos_embed.pos_embed"),
    (r"^vision\.(\w+_embedding)", rf"{_VIT}.embeddings.\1"),
    (r"^vision", _VIT),
    (r"^patch_encoder\.read", "vae2llm"),
    (r"^patch_encoder\.time", "time_embedder.mlp"),
    (r"^patch_encoder\.positions\.weight", "latent_pos_embed.pos_embed"),
    (r"^patch_decoder", "llm2vae"),
)
_VAE = (
    (r"mid_block\.resnets\.0", "mid.block_1"),
    (r"mid_block\.resnets\.1", "mid.block_2"),
    (r"mid_block\.attentions\.0", "mid.attn_1"),
    (r"to_out\.0", "proj_out"),
    (r"to_([qkv])", r"\1"),
    (r"group_norm", "norm"),
    (r"down_blocks", "down"),
    # BAGEL numbers the decoder's four levels by resolution, and diffusers in their order of use.
    *((rf"up_blocks\.{level}", f"up.{3 - level}") for level in range(4)),
    (r"resnets", "block"),
    (r"(down|up)samplers\.0", r"\1sample"),
    (r"conv_shortcut", "nin_shortcut"),
    (r"conv_norm_out", "norm_out"),
)


def stored_name(name: str) -> str:
    for pattern, replacement in _VAE if name.startswith(("encoder.", "decoder.")) else _NETWORK:
        name = re.sub(pattern, replacement, name)
    return name


def stored_shape(name: str, tensor: Tensor) -> tuple[int, ...]:
    """Return a tensor's shape in the file, where the VAE's attention is 1 × 1 convolutions."""
    is_convolution = ".attentions." in name and tensor.ndim == 2
    return (*tensor.shape, 1, 1) if is_convolution else tuple(tensor.shape)
