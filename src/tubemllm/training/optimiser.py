"""Muon for the hidden matrices and convolutions, AdamW for the rest, under one schedule."""

import torch
from torch import nn

from tubemllm.training.settings import Settings

# Embeddings and the first and last layers, which Muon does not suit.
EDGES = ("text_embedding.replies", "text_head", "label_probe", "write", "time")
DECAY_SHARE = 0.6  # of the run, over which the rate falls to zero


class Optimiser:
    def __init__(self, network: nn.Module, settings: Settings) -> None:
        self.settings = settings
        self.matrices: list[nn.Parameter] = []
        others: list[nn.Parameter] = []
        for name, weight in network.named_parameters():
            if weight.requires_grad:
                is_hidden = weight.ndim > 1 and not any(edge in name for edge in EDGES)
                (self.matrices if is_hidden else others).append(weight)
        self.parameters = [*self.matrices, *others]
        # Muon takes matrices only, so it gets flat views of the convolutions' weights.
        self.views = [_flat(weight.detach()) for weight in self.matrices]
        self.parts = [
            torch.optim.Muon(
                self.views,
                weight_decay=settings.weight_decay,
                ns_steps=4,
                adjust_lr_fn="match_rms_adamw",
            ),
            torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0.0, fused=True),
        ]

    def step(self, step: int, progress: float) -> None:
        rising = (step + 1) / self.settings.warm_up_steps
        falling = (1 - progress) / DECAY_SHARE
        nn.utils.clip_grad_norm_(self.parameters, 1.0, foreach=True)
        for view, weight in zip(self.views, self.matrices, strict=True):
            view.grad = None if weight.grad is None else _flat(weight.grad)
        for part in self.parts:
            part.param_groups[0]["lr"] = self.settings.learning_rate * min(1, rising, falling)
            part.step()
        for weight in self.parameters:
            weight.grad = None

    def state_dict(self) -> list[dict]:
        return [part.state_dict() for part in self.parts]

    def load_state_dict(self, states: list[dict]) -> None:
        for part, state in zip(self.parts, states, strict=True):
            part.load_state_dict(state)


def _flat(weight: torch.Tensor) -> torch.Tensor:
    """A view, given that convolutions are stored channels last."""
    return weight.permute(0, 2, 3, 1).view(len(weight), -1) if weight.ndim == 4 else weight
