"""How BAGEL learns: AdamW on the paper's losses, with a moving average of the weights."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.distributed.checkpoint.state_dict import (
    get_optimizer_state_dict,
    set_optimizer_state_dict,
)

from tubemllm.core.config import changed
from tubemllm.core.devices import has_bfloat16
from tubemllm.datasets.tubemdata import TubeMData
from tubemllm.errors import InputError
from tubemllm.models.bagel import weights
from tubemllm.models.bagel.config import BagelConfig
from tubemllm.models.bagel.engine import BagelEngine
from tubemllm.models.bagel.examples import Example, Examples
from tubemllm.models.bagel.files import load_network, load_vae, save_network, stored_bytes
from tubemllm.models.bagel.memory import require_memory
from tubemllm.models.bagel.network import BagelNetwork
from tubemllm.models.bagel.objective import Objective
from tubemllm.models.bagel.settings import BagelSettings
from tubemllm.models.bagel.tokenizer import BagelTokenizer
from tubemllm.training import processes
from tubemllm.training.loop import Plan
from tubemllm.training.run_folder import RunFolder

CPU = torch.device("cpu")
VALIDATION_STEPS = 4
SMALLER = "set `lora_rank`, use more GPUs, or lower `latent_sides` and `vision_sides`"


def plan(settings: BagelSettings, origin: Path, device: torch.device) -> Plan:
    """Refuse a run that cannot work, before any data is built."""
    count = processes.count()
    if settings.masks % count or settings.conversations % count:
        raise InputError(
            f"`masks` is {settings.masks} and `conversations` is {settings.conversations}; "
            f"each must be a multiple of the {count} processes"
        )
    config = changed(BagelConfig.load(origin), settings.model)
    stored_bytes(origin)
    with torch.device("meta"):
        outline = BagelNetwork(config)
        if settings.lora_rank:
            weights.add_adapters(outline, settings.lora_rank)
    needed = weights.memory_needed(outline, count, _precision(settings, device))
    require_memory(needed, device, "each process", SMALLER)
    if settings.conversations:
        config = replace(config, knows_replies=True, speaks_actions=True)
    return Plan(origin, lambda data, _: BagelLearner(settings, data, origin, config, device))


def _precision(settings: BagelSettings, device: torch.device) -> torch.dtype:
    return getattr(torch, settings.precision) if has_bfloat16(device) else torch.float32


class BagelLearner:
    is_sharded = True

    def __init__(
        self,
        settings: BagelSettings,
        data: TubeMData,
        origin: Path,
        config: BagelConfig,
        device: torch.device,
    ) -> None:
        self.settings, self.origin, self.config, self.device = settings, origin, config, device
        tokenizer = BagelTokenizer.load(origin, config)
        self.examples = Examples(data, "train", settings, config, tokenizer)
        self.examples.require_enough()
        self.held_out = Examples(data, "val", settings, config, tokenizer)

        self.network = load_network(origin, config, CPU)
        self._stored_dtype = self.network.text_head.weight.dtype
        if settings.lora_rank:
            torch.manual_seed(settings.seed)
            weights.add_adapters(self.network, settings.lora_rank)
        if settings.activation_checkpointing:
            weights.recompute_activations(self.network)
        vae, dtype = load_vae(origin, config, device), _precision(settings, device)
        engine = BagelEngine(self.network, vae, tokenizer.markers, dtype)
        self.objective = Objective(engine, settings.adaptive_lambda)
        weights.place(self.objective, device)

        self.trained = {n: w for n, w in self.network.named_parameters() if w.requires_grad}
        self.average = {name: weight.detach().clone() for name, weight in self.trained.items()}
        self.optimiser = torch.optim.AdamW(
            self.trained.values(),
            betas=(0.9, 0.95),
            eps=1e-15,
            weight_decay=settings.weight_decay,
            fused=True,
        )

    def begin(self) -> None:
        """Do nothing, since a run starts from the weights that it has loaded."""

    def losses(
        self, step: int, progress: float, common: Generator, rng: Generator
    ) -> dict[str, Tensor]:
        with torch.autocast(self.device.type, enabled=False):  # the engine has its own
            return self._mean_losses(self._share(self.examples, int(common.integers(1 << 62))))

    def update(self, step: int, progress: float) -> None:
        settings, trained = self.settings, list(self.trained.values())
        processes.fill_gradients(trained)
        nn.utils.clip_grad_norm_(trained, 1.0)
        rising = min(1, (step + 1) / settings.warm_up_steps)
        self.optimiser.param_groups[0]["lr"] = settings.learning_rate * rising
        self.optimiser.step()
        self.optimiser.zero_grad()
        # At a fixed 0.9999, the average of 2,000 steps would be 82% the starting weights.
        decay = min(settings.ema_decay, (step + 1) / (step + 10))
        for name, weight in self.trained.items():
            self.average[name].lerp_(weight.detach(), 1 - decay)

    def validate(self) -> dict[str, dict[str, float]]:
        """Return the losses on the same `val` samples each time. Sampling would take hours."""
        if not self.held_out.drawings:
            return {}
        seeds = range(VALIDATION_STEPS)
        losses = self._mean_losses([e for seed in seeds for e in self._share(self.held_out, seed)])
        return {"losses": {name: round(loss.item(), 4) for name, loss in losses.items()}}

    def state_dict(self) -> dict:
        return {
            "weights": {name: weight.detach() for name, weight in self.trained.items()},
            "average": self.average,
            "optimiser": get_optimizer_state_dict(self.network, self.optimiser),
        }

    def load_state_dict(self, state: dict) -> None:
        """Restore the optimiser. The weights and their average have been filled in place."""
        set_optimizer_state_dict(self.network, self.optimiser, state["optimiser"])

    def save_model(self, folder: RunFolder) -> None:
        """Write the averaged weights, with any adapters merged in, in BAGEL's layout."""
        rank = self.settings.lora_rank
        average = weights.gathered(self.average, torch.float32 if rank else self._stored_dtype)
        if processes.rank() == 0:
            network = load_network(self.origin, self.config, CPU)
            adapters = weights.add_adapters(network, rank) if rank else None
            network.load_state_dict(average, strict=False, assign=True)
            if adapters:
                adapters.merge_and_unload()
            save_network(network, self.origin, folder.model)

    def _share(self, examples: Examples, seed: int) -> list[Example]:
        return examples.step(seed, processes.rank(), processes.count())

    def _mean_losses(self, examples: list[Example]) -> dict[str, Tensor]:
        """Average the losses over all processes' tokens, back-propagating each example."""
        own = sum((example.tokens() for example in examples), Counter[str]())
        tokens = {name: processes.total(count) for name, count in own.items()}
        sums = dict.fromkeys(tokens, 0.0)
        for example in examples:
            counts = example.tokens()
            parts = {n: loss * counts[n] / tokens[n] for n, loss in self.objective(example).items()}
            if torch.is_grad_enabled():
                # FSDP takes the mean of the processes' gradients, and their sum is wanted.
                (processes.count() * torch.stack(list(parts.values())).sum()).backward()
            for name, part in parts.items():
                sums[name] += part.item()
        return {name: torch.tensor(processes.total(loss)) for name, loss in sums.items()}
