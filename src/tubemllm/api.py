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
from tubemllm.domain.warnings import MASK_DOES_NOT_FIT, MASK_EMPTY, warned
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
    """A model that segments, refines, judges and measures vessels, and answers questions.

    `load` makes one. It remembers the last image, so further requests about that skip the encoder.
    Threads may share it.

    Examples
    --------
    >>> from skimage.data import retina
    >>> model, image = TubeMLLM.load(), retina()
    >>> model.segment(image).status
    'ok'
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
        """Open the packaged model, or another.

        Parameters
        ----------
        folder : str or Path, optional
            A model folder, or a Hugging Face repository, which is downloaded once.
        threads : int
            With 0, as many as the cores that the process may use.
        device : {"cpu", "cuda"}
            BAGEL, and any model on "cuda", runs on PyTorch.
        keep_ungradable : bool
            Whether to keep what the model drew in an ungradable picture, instead of an empty mask.

        Returns
        -------
        TubeMLLM

        Raises
        ------
        InputError
            If the model is missing, damaged or of a later format, or the device is not there.

        Examples
        --------
        >>> TubeMLLM.load(threads=1).model.structures[0]
        'vessels'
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
        """Reply to any request about an image with a mask, text or both (equation 1).

        Parameters
        ----------
        prompt : str
            In English, of up to 2,000 characters.
        image : str, Path, bytes, ndarray, PIL image or Picture
            A file, its bytes, or its pixels.
        *masks : str, Path, bytes, ndarray or PIL image
            Up to two, A and B, of the image's size.
        modality : {"fundus", "xray"}, optional
            Detected by default.
        frame : int, optional
            Of a cine, from 1. The best filled by default.
        reconnect : bool
            Whether to take the structure's last step, which joins or drops a tube's fragments.
        unaided : bool
            Whether the model estimates and judges without exact measurements, as in the paper.
        threshold : float, optional
            Where to cut a mask that is a probability map, between 0 and 1.

        Returns
        -------
        Reply
            With `declined` set if the request is outside the model's skills.

        Raises
        ------
        InputError
            If the prompt, the image, a mask or an option cannot be used.

        Examples
        --------
        >>> from skimage.data import retina
        >>> model, image = TubeMLLM.load(), retina()
        >>> model("Segment the veins.", image).mask.shape
        (1411, 1411)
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
        """Draw all vessels, or the structure that a prompt asks for.

        Parameters
        ----------
        image : str, Path, bytes, ndarray, PIL image or Picture
            A file, its bytes, or its pixels.
        prompt : str, optional
            Such as "only the veins".
        reconnect : bool
            Whether to take the structure's last step, which joins or drops a tube's fragments.
        modality : {"fundus", "xray"}, optional
            Detected by default.
        frame : int, optional
            Of a cine, from 1. The best filled by default.

        Returns
        -------
        Segmentation
            Its mask is empty if the picture is ungradable.

        Raises
        ------
        DeclinedError
            If the prompt does not lead to a mask.
        InputError
            If the image or an option cannot be used.

        Examples
        --------
        >>> from skimage.data import retina
        >>> model, image = TubeMLLM.load(), retina()
        >>> disc = model.segment(image, "the optic disc")
        >>> disc.structure, disc.modality, disc.components
        ('disc', 'fundus', 1)
        """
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
        """Mend a mask of all vessels. Where the model changes nothing, the mask's own pixels stay.

        Parameters
        ----------
        image : str, Path, bytes, ndarray, PIL image or Picture
            A file, its bytes, or its pixels.
        mask : str, Path, bytes, ndarray or PIL image
            Of the image's size.
        prompt : str, optional
            Such as "repair this mask".
        reconnect : bool
            Whether to take the structure's last step, which joins or drops a tube's fragments.
        modality : {"fundus", "xray"}, optional
            Detected by default.
        frame : int, optional
            Of a cine, from 1. The best filled by default.
        threshold : float, optional
            Where to cut a mask that is a probability map, between 0 and 1.

        Returns
        -------
        Segmentation
            With the given mask unchanged if the picture is ungradable.

        Raises
        ------
        DeclinedError
            If the prompt does not lead to a mask.
        InputError
            If the mask is empty or does not fit the image, or an input cannot be used.

        Examples
        --------
        >>> from skimage.data import retina
        >>> model, image = TubeMLLM.load(), retina()
        >>> broken = model.segment(image).mask
        >>> broken[::100] = False
        >>> from tubemllm.topology import count_components
        >>> model.refine(image, broken).components < count_components(broken)
        True
        """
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
        """Answer a question: count, check, judge a mask, or choose between two.

        Parameters
        ----------
        question : str
            In English, of up to 2,000 characters.
        image, *masks, modality, frame, unaided, threshold
            As for a call of the model.

        Returns
        -------
        Reply
            The sentence is its `text`, and the answer its `value`, which is None if it declined.

        Raises
        ------
        InputError
            If the question, the image, a mask or an option cannot be used.

        Examples
        --------
        >>> from skimage.data import retina
        >>> model, image = TubeMLLM.load(), retina()
        >>> model.ask("How many loops are there?", image).value == model.segment(image).loops
        True
        """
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
        catheter: str | Sequence[Any] | None = None,
        arteries: ImageLike | None = None,
        veins: ImageLike | None = None,
        disc: ImageLike | None = None,
        fovea: Sequence[float] | None = None,
        eye: str | None = None,
        is_edit: bool = False,
        threshold: float | None = None,
    ) -> "Measurements":
        """Measure the biomarkers of the model's mask, or of a given one as it is.

        Parameters
        ----------
        image : str, Path, bytes, ndarray, PIL image or Picture
            A file, its bytes, or its pixels.
        mask : str, Path, bytes, ndarray or PIL image, optional
            Of all vessels, and of the image's size.
        modality : {"fundus", "xray"}, optional
            Detected by default.
        frame : int, optional
            Of a cine, from 1. The best filled by default.
        spacing : str or Spacing, optional
            A pixel's size, such as "6um". A DICOM file's own by default.
        between : two or more (x, y) points, optional
            On an artery of an angiogram: its profile is taken through them, in their order.
        catheter : tuple or str, optional
            Its French size and two points along it, to find the spacing from:
            `(6, (120, 40), (135, 95))`, or "6F 120,40 135,95".
        arteries, veins, disc : str, Path, bytes, ndarray or PIL image, optional
            A photograph's corrected masks, in place of the model's. Without `mask`, the vessels
            are the arteries and the veins together. An empty disc says that none is in view.
        fovea : (x, y), optional
            In place of the model's.
        eye : {"left", "right"}, optional
            What your records say. If the picture shows the other, `warnings` has `other_eye`.
        is_edit : bool
            Whether `mask` is the model's own, corrected. Its widths are then read from the image.
        threshold : float, optional
            Where to cut a mask that is a probability map, between 0 and 1.

        Returns
        -------
        Measurements
            Each of its `values` that is None has an entry in `reasons`.

        Raises
        ------
        InputError
            If an input cannot be used, or the spacing is impossible for an eye or a heart.

        Examples
        --------
        >>> from skimage.data import retina
        >>> model, image = TubeMLLM.load(), retina()
        >>> found = model.measure(image, spacing="9um")
        >>> 0.03 < found.values["density"] < 0.2, "calibre_um" in found.values
        (True, True)
        """
        from tubemllm.pipeline.measuring import measure  # other requests start sooner without it
        from tubemllm.pipeline.retinal import Corrections

        if not isinstance(spacing, Spacing | None):
            spacing = parse_spacing(str(spacing))
        picture = open_picture(image)
        masks = [] if mask is None else [mask]
        pipeline, given, codes = self.look(
            picture, *masks, modality=modality, frame=frame, threshold=threshold
        )
        corrected: dict[str, Any] = {"fovea": fovea}
        for name, source in (("arteries", arteries), ("veins", veins), ("disc", disc)):
            if source is not None:
                corrected[name], more = open_mask(source, threshold, pipeline.scaled.image_shape)
                if name == "disc":  # which may well be empty
                    more = [code for code in more if code != MASK_EMPTY]
                elif corrected[name].any() and not pipeline.fits(corrected[name]):
                    more = [*more, MASK_DOES_NOT_FIT]
                codes += more
        options = spacing, between, is_edit, catheter, Corrections(**corrected), eye
        found = measure(pipeline, picture, frame, next(iter(given), None), *options)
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
