"""Muon for the hidden matrices and convolutions, AdamW for the rest, under one schedule."""

import math
from collections import defaultdict

import torch
from torch import nn

from tubemllm.core.devices import has_bfloat16
from tubemllm.models.nano.settings import NanoSettings

# Embeddings and the first and last layers, which Muon does not suit.
EDGES = ("text_embedding.replies", "text_head", "label_probe", "write", "time")
PRETRAINED_TEXT = ("prompt_encoder.layers", "prompt_encoder.embedding_norm")
DECAY_SHARE = 0.6  # of the run, over which the rate falls to zero
MOMENTUM = 0.95


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised, at the step size of AdamW (Jordan 2024; Liu et al. 2025).

    PyTorch's own always multiplies in bfloat16, which is very slow where that is emulated.
    """

    def __init__(self, matrices: list[torch.Tensor], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})
        self.dtype = torch.bfloat16 if has_bfloat16(matrices[0].device) else torch.float32

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        alike = defaultdict(list)  # matrices of one shape go together, which spares a GPU's calls
        for matrix in group["params"]:
            if matrix.grad is None:
                continue
            if not (state := self.state[matrix]):
                state["momentum_buffer"] = torch.zeros_like(matrix.grad)
            average = state["momentum_buffer"].lerp_(matrix.grad, 1 - MOMENTUM)
            alike[matrix.shape].append((matrix, matrix.grad.lerp(average, MOMENTUM)))
        for shape, pairs in alike.items():
            matrices, updates = zip(*pairs, strict=True)
            directions = _orthogonalised(torch.stack(updates).to(self.dtype))
            size = group["lr"] * (0.2 * math.sqrt(max(shape)))
            for matrix, direction in zip(matrices, directions, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"]).add_(direction, alpha=-size)


def _orthogonalised(matrices: torch.Tensor) -> torch.Tensor:
    """Push the singular values towards 1, by four steps of a quintic Newton–Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(4):
        gram = matrices @ matrices.mT
        change = gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315)
        matrices = matrices.baddbmm(change, matrices, beta=3.4445)
    return matrices


class Optimiser:
    def __init__(self, network: nn.Module, settings: NanoSettings) -> None:
        self.settings = settings
        self.matrices: list[nn.Parameter] = []
        others: list[nn.Parameter] = []
        pretrained: list[nn.Parameter] = []
        text: list[nn.Parameter] = []
        for name, weight in network.named_parameters():
            if weight.requires_grad and ".backbone." in name:
                pretrained.append(weight)
            elif weight.requires_grad and name.startswith(PRETRAINED_TEXT):
                text.append(weight)
            elif weight.requires_grad:
                is_hidden = weight.ndim > 1 and not any(edge in name for edge in EDGES)
                (self.matrices if is_hidden else others).append(weight)
        self.parameters = [*self.matrices, *others, *pretrained, *text]
        # Muon takes matrices only, so it gets flat views of the convolutions' weights.
        self.views = [_flat(weight.detach()) for weight in self.matrices]
        self.parts = [
            Muon(self.views, settings.weight_decay),
            torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0.0, fused=True),
        ]
        if pretrained:
            group = {"params": pretrained, "share": settings.pretrained_rate}
            self.parts[1].add_param_group(group | {"weight_decay": settings.weight_decay})
        if text:
            self.parts[1].add_param_group({"params": text, "share": settings.prompt_encoder_rate})

    def step(self, step: int, progress: float) -> None:
        rising = (step + 1) / self.settings.warm_up_steps
        falling = (1 - progress) / DECAY_SHARE
        nn.utils.clip_grad_norm_(self.parameters, 1.0, foreach=True)
        for view, weight in zip(self.views, self.matrices, strict=True):
            view.grad = None if weight.grad is None else _flat(weight.grad)
        for part in self.parts:
            for group in part.param_groups:
                share = group.get("share", 1) * min(1, rising, falling)
                group["lr"] = share * self.settings.learning_rate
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
