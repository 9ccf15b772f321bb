"""`TubeMLLM`: images and text go in; a mask, text or both come out."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tubemllm.core.cache import Cache
from tubemllm.core.model import Model
from tubemllm.dialogue.actions import Draw, Refine
from tubemllm.dialogue.answers import Answers
from tubemllm.dialogue.chat import Chat, Reply, require_usable_prompt
from tubemllm.domain import MODALITIES, STRUCTURES, VESSELS
from tubemllm.domain.warnings import MASK_DOES_NOT_FIT, warned
from tubemllm.errors import DeclinedError, InputError
from tubemllm.imaging.picture import ImageLike, Picture, open_picture
from tubemllm.imaging.read import open_mask
from tubemllm.imaging.spacing import Spacing, parse_spacing
from tubemllm.models.families import open_model
from tubemllm.models.locate import locate
from tubemllm.pipeline.segmentation import Segmentation
from tubemllm.pipeline.steps import Pipeline

if TYPE_CHECKING:
    from tubemllm.biomarkers import Measurements

SHORTEST_SIDE = 32
REMEMBERED_PIXELS = 50_000_000  # of all remembered images: each keeps a dozen masks of its size


class TubeMLLM:
    """An image or mask is a path, a file's bytes, a NumPy array or a Pillow image.

    `modality` is "fundus" or "xray"; it is detected unless it is given. `frame` is a cine's, from
    1; the best filled is taken unless it is given.
    """

    remembered_images = 1  # further requests about these skip the encoder

    def __init__(self, model: Model, keep_ungradable: bool = False) -> None:
        self.model, self.tokenizer = model, model.tokenizer
        self._keep_ungradable = keep_ungradable
        self._pipelines = Cache()

    @classmethod
    def load(
        cls,
        folder: str | Path | None = None,
        *,
        threads: int = 0,
        device: str = "cpu",
        keep_ungradable: bool = False,
    ) -> "TubeMLLM":
        """The packaged model, the one in a folder, or the one in a Hugging Face repository.

        With 0 `threads` it uses every core. BAGEL, and any model on "cuda", runs on PyTorch.
        An ungradable picture gets an empty mask, unless `keep_ungradable` is set.
        """
        return cls(open_model(locate(folder), threads, device), keep_ungradable)

    def __call__(
        self,
        prompt: str,
        image: ImageLike | Picture,
        *masks: ImageLike,
        modality: str | None = None,
        frame: int | None = None,
        reconnect: bool = True,
        unaided: bool = False,
        threshold: float | None = None,
    ) -> Reply:
        """Reply to any request about an image and up to two masks, A and B (equation 1).

        `unaided` has the model estimate and judge without exact measurements, as in the paper.
        """
        require_usable_prompt(prompt)
        return self.chat(
            image,
            *masks,
            modality=modality,
            frame=frame,
            reconnect=reconnect,
            unaided=unaided,
            threshold=threshold,
        ).send(prompt)

    def chat(
        self,
        image: ImageLike | Picture,
        *masks: ImageLike,
        modality: str | None = None,
        frame: int | None = None,
        spacing: Spacing | str | None = None,
        structures: Sequence[str] = (),
        reconnect: bool = True,
        unaided: bool = False,
        threshold: float | None = None,
    ) -> Chat:
        """Start a conversation about an image and up to two masks, A and B.

        Parameters
        ----------
        image, *masks, modality, frame, reconnect, unaided, threshold
            As for a call of the model.
        spacing : str, optional
            A pixel's size, such as "6um", for lengths. A DICOM file's own by default.
        structures : sequence of str, optional
            What each mask is of, such as "veins". All vessels by default.

        Returns
        -------
        Chat
            Its `send` replies to a prompt, and remembers it.

        Raises
        ------
        InputError
            If the image, a mask or an option cannot be used.

        Examples
        --------
        >>> from skimage.data import retina
        >>> chat = TubeMLLM.load().chat(retina())
        >>> type(chat.send("How many loops do the veins have?").value)
        <class 'int'>
        """
        structures = tuple(structures) or (VESSELS.name,) * len(masks)
        if len(structures) != len(masks) or not set(structures) <= STRUCTURES.keys():
            raise InputError(
                f"the structures must be one of {', '.join(STRUCTURES)} for each mask, "
                f"not {list(structures)}"
            )
        picture = open_picture(image)
        options: dict[str, Any] = {"modality": modality, "frame": frame}
        pipeline, given, codes = self.look(picture, *masks, threshold=threshold, **options)
        if not isinstance(spacing, Spacing | None):
            spacing = parse_spacing(str(spacing))
        measure = partial(self.measure, picture, spacing=spacing, **options)
        return Chat(Answers(pipeline, given, measure, reconnect, not unaided), structures, codes)

    def segment(
        self,
        image: ImageLike | Picture,
        prompt: str | None = None,
        reconnect: bool = True,
        *,
        modality: str | None = None,
        frame: int | None = None,
    ) -> Segmentation:
        """All vessels, or what `prompt` asks for: the arteries, the veins or the optic disc."""
        if prompt is None or self._is_drawn_unread(prompt):
            pipeline, _, codes = self.look(image, modality=modality, frame=frame)
            return warned(pipeline.segment(VESSELS.name, reconnect, prompt), codes)
        reply = self(prompt, image, modality=modality, frame=frame, reconnect=reconnect)
        return _mask_of(reply, prompt)

    def refine(
        self,
        image: ImageLike | Picture,
        mask: ImageLike,
        prompt: str | None = None,
        reconnect: bool = True,
        *,
        modality: str | None = None,
        frame: int | None = None,
        threshold: float | None = None,
    ) -> Segmentation:
        """Mend a vessel mask. Where the model changes nothing, the mask's own pixels stay."""
        options: dict[str, Any] = {"modality": modality, "frame": frame, "threshold": threshold}
        if prompt is None or self._is_drawn_unread(prompt):
            pipeline, (given,), codes = self.look(image, mask, **options)
            return warned(pipeline.refine(pipeline.encode_mask(given), reconnect, prompt), codes)
        reply = self(prompt, image, mask, reconnect=reconnect, **options)
        if reply.actions == (Draw(structure=VESSELS.name),):  # "segment the vessels", with a mask
            return self.refine(image, mask, None, reconnect, **options)
        return _mask_of(reply, prompt)

    def ask(
        self,
        question: str,
        image: ImageLike | Picture,
        *masks: ImageLike,
        modality: str | None = None,
        frame: int | None = None,
        unaided: bool = False,
        threshold: float | None = None,
    ) -> Reply:
        """Count, check, judge a mask, or choose between two. See `.text` and `.value`."""
        return self(
            question,
            image,
            *masks,
            modality=modality,
            frame=frame,
            unaided=unaided,
            threshold=threshold,
        )

    def measure(
        self,
        image: ImageLike | Picture,
        mask: ImageLike | None = None,
        *,
        modality: str | None = None,
        frame: int | None = None,
        spacing: Spacing | str | None = None,
        between: Sequence[Sequence[float]] | None = None,
        is_edit: bool = False,
        threshold: float | None = None,
    ) -> "Measurements":
        """The biomarkers of the model's mask, or of a given one as it is. See `.values`.

        `spacing` is such as "6um", and a DICOM file's own by default. `between` is two (x, y)
        points on an artery of an angiogram. With `is_edit`, `mask` is the model's own, corrected:
        its widths are then read from the image too.
        """
        from tubemllm.pipeline.measuring import measure  # other requests start sooner without it

        if not isinstance(spacing, Spacing | None):
            spacing = parse_spacing(str(spacing))
        picture = open_picture(image)
        masks = [] if mask is None else [mask]
        pipeline, given, codes = self.look(
            picture, *masks, modality=modality, frame=frame, threshold=threshold
        )
        found = measure(
            pipeline, picture, frame, next(iter(given), None), spacing, between, is_edit
        )
        return warned(found, codes)

    def _is_drawn_unread(self, prompt: str) -> bool:
        require_usable_prompt(prompt)
        return self.tokenizer.draws_any_prompt

    def look(
        self,
        image: ImageLike | Picture,
        *masks: ImageLike,
        modality: str | None = None,
        frame: int | None = None,
        threshold: float | None = None,
    ) -> tuple[Pipeline, list[np.ndarray], list[str]]:
        """Read a request's inputs: the encoded image, the masks, and the warnings about both."""
        if modality not in (None, *MODALITIES):
            raise InputError(f"the modality must be {' or '.join(MODALITIES)}, not {modality!r}")
        if len(masks) > 2:
            raise InputError(f"at most two masks can be given, not {len(masks)}")
        picture = open_picture(image)
        pixels, aspect, visible = picture.pixels(frame), picture.aspect, picture.visible
        if min(pixels.shape[:2]) < SHORTEST_SIDE:
            raise InputError(
                f"the image is {pixels.shape[1]}×{pixels.shape[0]} pixels; "
                f"each side must be at least {SHORTEST_SIDE}"
            )
        opened = [open_mask(mask, threshold, pixels.shape) for mask in masks]
        given = [mask if visible is None else mask & visible for mask, _ in opened]
        start = partial(
            Pipeline, self.model, pixels, modality, self._keep_ungradable, aspect, visible
        )
        room = np.clip(REMEMBERED_PIXELS // pixels[..., 0].size, 1, self.remembered_images)
        pipeline = self._pipelines.get((pixels, modality, aspect, visible), start, int(room))
        codes = [*picture.warnings, *(code for each in opened for code in each.warnings)]
        if any(mask.any() and not pipeline.fits(mask) for mask in given):
            codes.append(MASK_DOES_NOT_FIT)
        return pipeline, given, codes


def _mask_of(reply: Reply, prompt: str) -> Segmentation:
    if reply.declined:
        raise DeclinedError(f"the model declined {prompt!r}: {reply.text}")
    if len(reply.actions) > 1:
        raise DeclinedError(f"the model read {prompt!r} as several requests; ask for one mask")
    if reply.segmentation is None or not isinstance(reply.actions[0], Draw | Refine):
        raise DeclinedError(f"the model read {prompt!r} as a question; use `ask` for those")
    return reply.segmentation
