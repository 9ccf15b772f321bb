"""The Mixture-of-Transformers: BAGEL's block, with two experts and one joint attention.

Tokens are [batch, token, width]. A cache is [layer, key or value, batch, head, token, size].
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from tubemllm.core.config import TransformerConfig

Attention = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]  # queries, keys, values, bias


class RMSNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens.float()
        return tokens * torch.rsqrt((tokens * tokens).mean(-1, keepdim=True) + 1e-6) * self.weight


class Expert(nn.Module):
    """One expert's weights in one layer, under BAGEL's names."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        width, self.head_size = config.width, config.width // config.heads
        self.heads, self.key_value_heads = config.heads, config.key_value_heads
        self.input_layernorm = RMSNorm(width)
        self.q_proj = nn.Linear(width, width)
        self.k_proj = nn.Linear(width, self.key_value_heads * self.head_size)
        self.v_proj = nn.Linear(width, self.key_value_heads * self.head_size)
        self.q_norm = RMSNorm(self.head_size)
        self.k_norm = RMSNorm(self.head_size)
        self.o_proj = nn.Linear(width, width, bias=False)
        self.post_attention_layernorm = RMSNorm(width)
        self.gate_proj = nn.Linear(width, config.mlp_width, bias=False)
        self.up_proj = nn.Linear(width, config.mlp_width, bias=False)
        self.down_proj = nn.Linear(config.mlp_width, width, bias=False)

    def project(self, tokens: Tensor) -> Tensor:
        """Return the query, key and value heads, side by side: [batch, token, head, size]."""
        normed = self.input_layernorm(tokens)
        shared = (self.key_value_heads, self.head_size)
        queries = self.q_norm(self.q_proj(normed).unflatten(-1, (self.heads, self.head_size)))
        keys = self.k_norm(self.k_proj(normed).unflatten(-1, shared))
        return torch.cat([queries, keys, self.v_proj(normed).unflatten(-1, shared).float()], 2)

    def update(self, tokens: Tensor, attended: Tensor) -> Tensor:
        tokens = tokens + self.o_proj(attended)
        normed = self.post_attention_layernorm(tokens)
        return tokens + self.down_proj(
            functional.silu(self.gate_proj(normed)) * self.up_proj(normed)
        )


class Layer(nn.Module):
    """One layer of both experts. At full size it is the unit of sharding and recomputation."""

    def __init__(self, config: TransformerConfig, attention: Attention) -> None:
        super().__init__()
        self.config, self.attention = config, attention
        self.understanding = Expert(config)
        self.generation = Expert(config)

    def forward(
        self,
        streams: list[Tensor],
        past: Tensor,
        rotation: tuple[Tensor, Tensor],
        bias: Tensor,
        indices: tuple[Tensor, Tensor],
        order: Tensor,
    ) -> tuple[list[Tensor], Tensor]:
        """Each expert has a stream of its own tokens. Returns those, and this layer's cache."""
        experts = self.understanding, self.generation
        heads = [expert.project(part) for expert, part in zip(experts, streams, strict=True)]
        joint = torch.cat(heads, 1).index_select(1, order).transpose(1, 2)
        attended, entry = self._attend(joint, past, rotation, bias)
        return [
            expert.update(part, attended.index_select(1, index))
            for expert, part, index in zip(experts, streams, indices, strict=True)
        ], entry

    def _attend(
        self, heads: Tensor, past: Tensor, rotation: tuple[Tensor, Tensor], bias: Tensor
    ) -> tuple[Tensor, Tensor]:
        shared = self.config.key_value_heads
        queries, keys, values = heads.split([self.config.heads, shared, shared], 1)
        entry = torch.cat([past, torch.stack([_rotate(keys, *rotation), values])], 3)
        keys, values = entry.unbind()
        # CUDA's memory-efficient kernel, the one that takes a mask, cannot share heads itself.
        if (group := self.config.heads // shared) > 1:
            keys, values = keys.repeat_interleave(group, 1), values.repeat_interleave(group, 1)
        attended = self.attention(_rotate(queries, *rotation), keys, values, bias)
        return attended.transpose(1, 2).flatten(2), entry


def plain_attention(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    """Attend by plain products, which export as a small graph and suit short sequences."""
    queries = queries * queries.shape[-1] ** -0.5
    return (queries @ keys.transpose(2, 3) + bias).softmax(-1) @ values


class Transformer(nn.Module):
    frequencies: Tensor

    def __init__(self, config: TransformerConfig, attention: Attention = plain_attention) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(config, attention) for _ in range(config.layers))
        self.understanding_norm = RMSNorm(config.width)
        self.generation_norm = RMSNorm(config.width)
        half = config.width // config.heads // 2
        # No checkpoint holds these, so they are real even in a network built on the meta device.
        frequencies = config.rope_theta ** (-torch.arange(half, device="cpu") / half)
        self.register_buffer("frequencies", frequencies, persistent=False)

    def forward(
        self,
        tokens: Tensor,
        cache: Tensor,
        positions: Tensor,
        bias: Tensor,
        understanding: Tensor,
        generation: Tensor,
        order: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Run new tokens behind a cache. The last five arguments are a `Layout`.

        Returns the tokens after the final norm, and the cache with them added.
        """
        angles = positions[:, None, :, None] * self.frequencies
        rotation = angles.cos(), angles.sin()
        indices = understanding, generation
        streams = [tokens.index_select(1, index).float() for index in indices]
        entries = []
        for layer, past in zip(self.layers, cache.unbind(), strict=True):
            streams, entry = layer(streams, past, rotation, bias, indices, order)
            entries.append(entry.to(self.understanding_norm.weight.dtype))
        normed = [self.understanding_norm(streams[0]), self.generation_norm(streams[1])]
        return torch.cat(normed, 1).index_select(1, order), torch.stack(entries)


def _rotate(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = heads.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)
