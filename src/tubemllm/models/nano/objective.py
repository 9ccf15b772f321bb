"""`nano`'s generation loss: the paper's flow loss, and what is added to it at this size."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from tubemllm.core.context import Context
from tubemllm.core.sampler import Estimate, Sampler
from tubemllm.core.torch_engine import TorchEngine
from tubemllm.domain import STRUCTURES
from tubemllm.models.nano import judgement
from tubemllm.models.nano.config import CELL
from tubemllm.models.nano.critical import CriticalPixels, Pixels, cleaning_faults, drawing_faults
from tubemllm.models.nano.encoded_image import EncodedImage, NanoDenoiser, map_logits
from tubemllm.models.nano.examples import Example
from tubemllm.models.nano.mask_batches import MaskBatch
from tubemllm.models.nano.settings import NanoSettings
from tubemllm.models.nano.tokenizer import Tokenizer
from tubemllm.training.flow_matching import add_noise, draw_noise, flow_loss, token_weights

ERROR_PATCH = 32  # pixels; equation 7 averages the error over squares of this side
OCCLUSION_WEIGHT = 0.3  # a false bridge over an occlusion hides a finding
CRITICAL_SCALE = 160.0  # makes a weight of 1 about 0.01 per fault in a crop of 128 × 128
DICE_SMOOTHING = 256  # pixels; keeps an almost empty picture from dominating
REGION_SHARE = 0.03  # of a picture: about what a region covers, which sets the scale of its loss
JUDGEMENT_WEIGHT = 0.05


class Objective:
    """The losses of one batch. The mask's are averaged over the sampler's steps."""

    def __init__(
        self, engine: TorchEngine, tokenizer: Tokenizer, batch: MaskBatch, settings: NanoSettings
    ) -> None:
        self.engine, self.tokenizer, self.batch, self.settings = engine, tokenizer, batch, settings
        self.on_host = Example(*map(np.asarray, batch.examples))
        self.examples = examples = Example(*(engine.array(each).float() for each in batch.examples))
        self.image = EncodedImage(engine, examples.image)
        self.is_taught = examples.is_taught[:, None, None, None]

    def losses(self, rng: Generator) -> dict[str, Tensor]:
        image, config = self.image, self.engine.config
        pieces, given = [image.piece], None
        if self.batch.is_refinement:
            piece, given = image.encode_mask(self.on_host.given)
            pieces.append(piece)
        questions = judgement.QUESTIONS if config.judges else ()
        text = image.text([self.tokenizer.reply([*i, *questions]) for i in self.batch.instructions])
        context = Context.start(self.engine, image.batch).read(*pieces, text)
        sampler = Sampler(context, NanoDenoiser(image, given))
        if self.settings.objective == "paper":
            return {"mask": self._paper_loss(sampler, rng)}

        steps, faults = self._trajectory(sampler)
        losses = {"mask": _mean(map(self._mask_loss, steps, faults))}
        losses["probe"] = self.settings.probe_weight * self._probe_loss()
        if config.maps:
            losses["maps"] = self.settings.map_weight * _mean(map(self._map_loss, steps))
        if self.batch.copies:
            losses["consistency"] = self.settings.consistency_weight * self._difference(steps[-1])
        if config.judges and not (self.batch.is_refinement or self.settings.keep_backbone):
            answers = judgement.answer_logits(self.engine, self.tokenizer, context.at(text))
            losses["quality"] = JUDGEMENT_WEIGHT * self._quality_loss(answers.quality, steps[-1])
            eyes = self.examples.eye.long()
            errors = functional.cross_entropy(
                answers.eye.float(), eyes, ignore_index=-1, reduction="none"
            )
            losses["eye"] = 4 * JUDGEMENT_WEIGHT * errors.mean()
        return losses

    def _trajectory(self, sampler: Sampler) -> tuple[list[Estimate], list[list[CriticalPixels]]]:
        """Each step's estimate and its faults, which threads find while the next step runs."""
        labels, lines = self.on_host.target[:, 0], self.on_host.centreline[:, 0]
        steps, found = [], list[Iterable[CriticalPixels]]()
        with ThreadPoolExecutor() as threads:
            before = None
            for estimate in sampler.trajectory():
                steps.append(estimate)
                masks = self.engine.numpy(estimate.logits[:, 0] > 0)
                is_last = len(steps) == len(self.engine.config.times)
                if self.settings.cleaning and is_last and before is not None:
                    found[-1] = list(found[-1])
                    gaps = [faults.gaps for faults in found[-1]]
                    found.append(threads.map(cleaning_faults, masks | before, gaps))
                else:
                    found.append(threads.map(drawing_faults, masks, labels, lines))
                before = masks
            return steps, [list(faults) for faults in found]

    def _paper_loss(self, sampler: Sampler, rng: Generator) -> Tensor:
        """Velocity matching at one random time between the target and noise."""
        target = self.examples.target
        clean = self.engine.mask_encoder(target).float()
        noisy = add_noise(clean, *draw_noise(clean.shape, rng))
        estimate = sampler.estimate(noisy.latent, noisy.time)
        weights = self._token_weights(estimate.logits.float().sigmoid(), target)
        return flow_loss(estimate.velocity, noisy.velocity, weights)

    def _token_weights(self, decoded: Tensor, target: Tensor) -> Tensor:
        strength = self.settings.adaptive_lambda
        return token_weights(decoded, target, ERROR_PATCH, strength) * self.is_taught

    def _mask_loss(self, estimate: Estimate, faults: list[CriticalPixels]) -> Tensor:
        settings, examples = self.settings, self.examples
        islands, gaps, given_up = map(self._as_pictures, zip(*faults, strict=True))
        target, line = examples.target * (1 - given_up), examples.centreline * (1 - given_up)
        logits = estimate.logits.float()
        decoded, cost_of_vessel = logits.sigmoid(), functional.softplus(logits)
        unwanted = islands + OCCLUSION_WEIGHT * examples.occlusion
        critical = unwanted * cost_of_vessel + gaps * (cost_of_vessel - logits)
        per_pixel = (
            cost_of_vessel - logits * target + settings.critical_weight * CRITICAL_SCALE * critical
        )
        missed_line = (line * (1 - decoded)).sum((2, 3)) / (line.sum((2, 3)) + 50)
        per_picture = (
            per_pixel.mean((2, 3))
            + _dice_loss(decoded, target, DICE_SMOOTHING)
            + settings.centreline_weight * missed_line
        )
        own = slice(self.engine.config.latent_channels)  # the maps follow
        clean = self.engine.mask_encoder(target)[:, own].float()
        latent = flow_loss(
            estimate.clean[:, own].float(), clean, self._token_weights(decoded, target)
        )
        return (per_picture[:, 0] * examples.is_taught).mean() + settings.latent_weight * latent

    def _as_pictures(self, pixels: Iterable[Pixels]) -> Tensor:
        indices, weights = zip(*pixels, strict=True)
        pictures = torch.zeros(self.examples.target.shape, device=self.is_taught.device)
        flat = np.concatenate([each + n * pictures[0].numel() for n, each in enumerate(indices)])
        pictures.view(-1)[self.engine.array(flat)] = self.engine.array(np.concatenate(weights))
        return pictures

    def _map_loss(self, estimate: Estimate) -> Tensor:
        """A part, such as the veins, is judged only where there is a vessel.

        So "is it a vessel" and "which one" are learned apart, and a rare name does not collapse.
        """
        config, examples = self.engine.config, self.examples
        records = [STRUCTURES[name] for name in config.maps]
        logits, targets = map_logits(estimate.clean, config).float(), examples.map_targets
        is_part = logits.new_tensor([bool(record.part_of) for record in records])[:, None, None]
        found = functional.avg_pool2d(estimate.logits.detach().float().sigmoid(), CELL)
        on_vessels = torch.maximum(found, examples.part_cover).sqrt() + 0.002
        weights = examples.map_known * (is_part * on_vessels + (1 - is_part))
        errors = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        extent = (weights * (is_part + (1 - is_part) * REGION_SHARE)).sum((2, 3)) + 50
        # Dice finds a small region sooner. It would only make a part's name too ready.
        is_present = (weights * targets * (1 - is_part)).sum((2, 3)) > 3
        overlap = _dice_loss(logits.sigmoid(), targets, 5, weights) * is_present
        losses = (weights * errors).sum((2, 3)) / extent * (1 + is_part[:, 0, 0]) + overlap
        return (losses @ logits.new_tensor([record.training_weight for record in records])).mean()

    def _probe_loss(self) -> Tensor:
        logits = self.engine.label_probe(self.image.detail).float()
        targets = self.examples.probe_targets
        errors = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        losses = errors.mean((2, 3)) + 0.5 * _dice_loss(
            logits.sigmoid(), targets, DICE_SMOOTHING / 4
        )
        return (losses * self.examples.probe_known * self.is_taught[..., 0, 0]).sum(1).mean() / 2

    def _difference(self, estimate: Estimate) -> Tensor:
        """The share of the mask that changes when the picture is moved and saved as a JPEG."""
        count, logits = self.batch.copies, estimate.logits
        first, copy = logits[:count].roll(self.batch.shift, (2, 3)), logits[-count:]
        first, copy = first.float().sigmoid(), copy.float().sigmoid()
        total = (first + copy).detach().sum((1, 2, 3)) + DICE_SMOOTHING
        return ((first - copy).abs().sum((1, 2, 3)) / total).mean()

    def _quality_loss(self, logits: Tensor, estimate: Estimate) -> Tensor:
        """The model learns to foretell its own Dice. Without a label, any level is right."""
        examples, drawn, label = self.examples, estimate.logits > 0, self.examples.target > 0.5
        dice = (
            2 * (drawn & label).sum((1, 2, 3)) / (drawn.sum((1, 2, 3)) + label.sum((1, 2, 3)) + 1)
        )
        dice = torch.minimum(dice, examples.label_quality)
        levels = torch.as_tensor(judgement.LEVELS, device=dice.device)
        nearness = (1 - (levels - dice[:, None]).abs() * (len(levels) - 1)).clamp(min=0)
        of_levels, of_other = logits.float().log_softmax(1).split(len(levels), 1)
        of_level = torch.where(dice < 0, of_levels.logsumexp(1), (nearness * of_levels).sum(1))
        return -torch.where(examples.is_other > 0, of_other[:, 0], of_level).mean()


def _mean(losses: Iterable[Tensor]) -> Tensor:
    return torch.stack(list(losses)).mean()


def _dice_loss(
    decoded: Tensor, target: Tensor, smoothing: float, weights: Tensor | float = 1
) -> Tensor:
    """For each picture and channel."""
    shared, total = ((weights * each).sum((2, 3)) for each in (decoded * target, decoded + target))
    return 1 - (2 * shared + smoothing) / (total + smoothing)
