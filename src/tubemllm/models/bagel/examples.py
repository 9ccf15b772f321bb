"""TubeMData's samples as BAGEL learns from them: whole pictures, one sequence each."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from tubemllm.core.sequence import PADDING, Kind
from tubemllm.datasets.tasks import Sample
from tubemllm.datasets.tubemdata import TubeMData
from tubemllm.dialogue.actions import Draw, Refine, parse
from tubemllm.domain import VESSELS
from tubemllm.errors import InputError
from tubemllm.models.bagel.config import TOKEN_SIDE, BagelConfig
from tubemllm.models.bagel.network import TOKEN_VALUES
from tubemllm.models.bagel.pictures import ResizedPicture
from tubemllm.models.bagel.prompts import WHICH_KIND, kind_of_image, standard_prompt
from tubemllm.models.bagel.settings import BagelSettings
from tubemllm.models.bagel.tokenizer import BagelTokenizer
from tubemllm.models.nano.mask_batches import weighted_choice
from tubemllm.models.transcripts import Transcript, grading_of, reading_of, transcript
from tubemllm.training.flow_matching import draw_noise

STANDARD_PROMPT_SHARE = 0.25  # of the masks
WHICH_KIND_SHARE = 0.02  # of the conversations
GRADING_SHARE = 0.75  # of those whose masks have grades


@dataclass(frozen=True)
class Target:
    prompt: list[int]
    pixels: np.ndarray  # the mask, as the VAE reads it
    noise: np.ndarray
    time: np.ndarray
    # For each picture's latent and its vision tokens in turn, and then for the prompt.
    is_dropped: list[bool]
    rng: Generator | None = None  # samples the VAE's posterior


@dataclass(frozen=True)
class Example:
    """Pictures, and then a mask to draw, a conversation, or both."""

    pictures: list[ResizedPicture]
    target: Target | None = None
    talk: Transcript | None = None

    def tokens(self) -> Counter[str]:
        """Count the tokens that each loss is a mean over."""
        return Counter(
            mask=self.target.noise[0, 0].size if self.target else 0,
            text=sum(each != PADDING for each in self.talk.targets) if self.talk else 0,
        )


class Examples:
    def __init__(
        self,
        data: TubeMData,
        split: str,
        settings: BagelSettings,
        config: BagelConfig,
        tokenizer: BagelTokenizer,
    ) -> None:
        self.settings, self.config, self.tokenizer = settings, config, tokenizer
        sources = data.sources(split)
        self.shares = settings.datasets or {source.dataset: 1.0 for source in sources}
        self.sources = {s.name: s for s in sources if s.dataset in self.shares}
        self.talks: dict[str, list[Sample]] = {}
        self.drawings: dict[str, list[Sample]] = {}
        for sample in data.samples(split):
            if sample.reply and (source := self.sources.get(sample.source)):
                self.talks.setdefault(source.dataset, []).append(sample)
                if _structure(sample) in source.coverage:
                    self.drawings.setdefault(source.dataset, []).append(sample)

    def require_enough(self) -> None:
        if not self.drawings:
            raise InputError("the data has no train samples of masks: build it with `--samples`")
        if missing := sorted(self.settings.datasets.keys() - self.talks.keys()):
            raise InputError(f"the config names {missing}, and the data has no train samples of it")

    def step(self, seed: int, rank: int = 0, processes: int = 1) -> list[Example]:
        """Draw one process's examples. All draw the same kinds in order, as sharding needs."""
        makers = [self._drawing] * self.settings.masks + [self._talk] * self.settings.conversations
        places = range(rank, len(makers), processes)
        return [makers[place](np.random.default_rng([seed, place])) for place in places]

    def _drawing(self, rng: Generator) -> Example:
        sample, settings = self._pick(self.drawings, rng), self.settings
        source, drawing = self.sources[sample.source], _drawing(sample)
        given = [source.mask(sample.masks[0])] if drawing == "refined" else []
        *pictures, label = self._prepare(source.image, *given, source.label(_structure(sample)))
        is_standard = rng.random() < STANDARD_PROMPT_SHARE
        prompt = standard_prompt(sample.modality, drawing) if is_standard else sample.prompt
        odds = {
            Kind.CLEAN_LATENT: settings.latent_dropout,
            Kind.VISION: settings.vision_dropout,
            Kind.TEXT: settings.text_dropout,
        }
        kinds = [Kind.CLEAN_LATENT, Kind.VISION] * len(pictures) + [Kind.TEXT]
        is_dropped = [rng.random() < odds[kind] for kind in kinds]
        grid = (side // TOKEN_SIDE for side in label.for_vae.shape[2:])
        noise, time = draw_noise((1, TOKEN_VALUES, *grid), rng)
        ids = self.tokenizer.prompt(prompt)
        return Example(pictures, Target(ids, label.for_vae, noise, time, is_dropped, rng))

    def _talk(self, rng: Generator) -> Example:
        sample, say = self._pick(self.talks, rng), self.tokenizer
        source = self.sources[sample.source]
        if rng.random() < WHICH_KIND_SHARE:
            answer = say.reply(kind_of_image(source.modality))
            talk = transcript([(say.prompt(WHICH_KIND), False), (answer, True)])
            return Example(self._prepare(source.image), talk=talk)
        if sample.grades and rng.random() < GRADING_SHARE:
            index = int(rng.integers(len(sample.masks)))
            pictures = self._prepare(source.image, source.mask(sample.masks[index]))
            return Example(pictures, talk=grading_of(sample, index, say, rng))
        pictures = self._prepare(source.image, *map(source.mask, sample.masks))
        return Example(pictures, talk=reading_of(sample, say))

    def _pick(self, datasets: dict[str, list[Sample]], rng: Generator) -> Sample:
        samples = datasets[weighted_choice({name: self.shares[name] for name in datasets}, rng)]
        return samples[rng.integers(len(samples))]

    def _prepare(self, *pictures: np.ndarray) -> list[ResizedPicture]:
        return [ResizedPicture.prepare(pixels, self.config) for pixels in pictures]


def _drawing(sample: Sample) -> str:
    """Return what a sample asks to have drawn, if that is all that it asks for."""
    match parse(sample.reply):
        case [Draw(structure=structure)]:
            return structure
        case [Refine(subject="")] if len(sample.masks) == 1:
            return "refined"
    return ""


def _structure(sample: Sample) -> str:
    return _drawing(sample).replace("refined", VESSELS.name)
