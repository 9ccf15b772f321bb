"""All that the pipeline and the dialogue ask of a model, whichever family it is of."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from tubemllm.core.context import Context, Piece
from tubemllm.core.engine import Engine
from tubemllm.imaging.field import Field
from tubemllm.imaging.scaled import ScaledImage


class Assessment(NamedTuple):
    quality: float | None  # from 0 to 1: the Dice to expect, if the model can tell
    reason: str = ""  # why the picture is ungradable, if it is
    right_eye: float | None = None  # the probability that a photograph is of a right eye


class Prediction(NamedTuple):
    """A structure before and after its last step, at the scaled image's size."""

    structure: str
    modality: str
    probability: np.ndarray
    threshold: float
    mask: np.ndarray
    bridges: list[np.ndarray]  # each a path of (row, column) pixels
    dropped: np.ndarray  # what the last step removed


@dataclass(frozen=True, eq=False)
class GivenMask:
    """A user's mask, encoded once for both questions and refinement."""

    mask: np.ndarray
    reduced: np.ndarray  # to the scaled image's size
    piece: Piece
    encoded: Any  # what else the model needs to refine it


class Encoding(Protocol):
    """One image as a model has read it. Probabilities have the scaled image's size.

    `reconnect` says that a last step will follow. `prompt` is the user's own wording, if the
    model `draws_from_wording` and all that the user asks for is the mask.
    """

    scaled: ScaledImage
    modality: str  # as given, or else by the model's own judgement
    threshold: float
    context: Context  # with the image read

    def encode_mask(self, mask: np.ndarray) -> GivenMask: ...

    def sample(self, structure: str, reconnect: bool, prompt: str | None) -> np.ndarray:
        """Return the structure's probability. Several structures may share a trajectory."""

    def share(self, part: str) -> np.ndarray | None:
        """Return the probability that a vessel at each pixel is this part, such as a vein.

        It is None for a part that the model draws as a mask of its own.
        """

    def sample_refined(self, given: GivenMask, reconnect: bool, prompt: str | None) -> np.ndarray:
        """Return the mended vessels' probability."""

    def assess(self, vessels: Callable[[], Prediction]) -> Assessment:
        """Judge the picture. Calling `vessels` samples them, unless that has been done."""


class Vocabulary(Protocol):
    """What the text loop needs of any model's tokenizer. A turn runs from start to end."""

    longest_reply: int  # in ids
    draws_any_prompt: bool  # it was never taught replies, so it cannot say what a prompt asks for

    @property
    def speaks_actions(self) -> bool:
        """Whether its replies are actions. Otherwise they are sentences."""

    def __len__(self) -> int:
        """Return the number of ids that the model may say."""

    def can_read(self, prompt: str) -> bool: ...

    def prompt(self, text: str) -> list[int]: ...

    def opening(self, situation: Sequence[str], prompt: str) -> list[int]:
        """Encode the turns before a reply that is a sentence."""

    def reply(self, tokens: Iterable[str]) -> list[int]: ...

    def tokens(self, ids: Sequence[int]) -> list[str]:
        """Decode the ids between a turn's start and its end."""


class Model(Protocol):
    """A loaded checkpoint."""

    draws_from_wording: bool  # otherwise every wording of a request gives the same pixels

    @property
    def engine(self) -> Engine: ...

    @property
    def tokenizer(self) -> Vocabulary: ...

    @property
    def structures(self) -> tuple[str, ...]:
        """The names of those that it can draw."""

    def encode(self, image: np.ndarray, field: Field, modality: str | None) -> Encoding:
        """Scale, normalise, pad and read an RGB image from 0 to 255, uint8 or float32."""

    def read_prompt(self, prompt: str, pictures: Callable[[], Context]) -> Context:
        """Read a prompt, for actions to follow. `pictures` reads the image and any masks."""
