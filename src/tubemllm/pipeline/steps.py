"""The path of every request: prepare → encode → sample → reconnect → assess → restore."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from tubemllm.core.cache import cached
from tubemllm.core.context import Context
from tubemllm.core.model import Assessment, GivenMask, Model, Prediction
from tubemllm.domain import DISC, FUNDUS, STRUCTURES, TRUNKS, VESSELS
from tubemllm.domain.warnings import MASK_NOT_REFINED
from tubemllm.errors import DeclinedError, InputError
from tubemllm.imaging import fit
from tubemllm.imaging.field import find_field
from tubemllm.imaging.scaled import ScaledImage
from tubemllm.pipeline import parts
from tubemllm.pipeline.segmentation import Segmentation, restore, take_last_step
from tubemllm.topology import Reference

if TYPE_CHECKING:  # the vessels alone are drawn sooner without the biomarkers
    from tubemllm.biomarkers.disc import Disc
    from tubemllm.biomarkers.division import Division
    from tubemllm.biomarkers.graph import VesselGraph

EMPTY = (
    "the mask is empty, so there is nothing to refine: use `segment` to draw one, "
    "or a lower threshold if it is a faint probability map"
)
MISPAIRED = (
    "the mask does not fit this image: it does not lie on its vessels. "
    "Is it of another image or frame, shifted or mirrored, or no vessel mask?"
)


class Pipeline:
    """The steps for one image, in their order. Each runs when it is first needed, and is cached.

    Threads may share it. Few results of the image's own size are kept, since those are large.
    """

    # 1 and 2. Prepare and encode.

    def __init__(
        self,
        model: Model,
        image: np.ndarray,
        modality: str | None,
        keep_ungradable: bool = False,
        aspect: float = 1,
        visible: np.ndarray | None = None,
    ) -> None:
        self.model, self._keep_ungradable = model, keep_ungradable
        field = find_field(image, aspect, visible)
        self.encoding = model.encode(image, field, modality)
        self.scaled, self.modality = self.encoding.scaled, self.encoding.modality
        side = max(fit.SIDES)
        self._to_fit = (
            self.scaled if max(self.scaled.shape) >= side else ScaledImage(image, field, side)
        )

    @cached(4)
    def fits(self, mask: np.ndarray) -> bool:
        """Whether a mask lies on this image's vessels, whatever the model makes of them."""
        return fit.fits(mask, self._to_fit)

    @cached(2)
    def encode_mask(self, mask: np.ndarray) -> GivenMask:
        return self.encoding.encode_mask(mask.copy())

    @cached(4)
    def context_with(self, *masks: GivenMask) -> Context:
        """Return the sequence of the image and these masks, for a prompt to follow."""
        if not masks:
            return self.encoding.context
        return self.context_with(*masks[:-1]).read(masks[-1].piece)

    # 3 and 4. Sample and reconnect.

    def predict(
        self, structure: str, reconnect: bool = True, prompt: str | None = None
    ) -> Prediction:
        """Draw a structure at the scaled image's size, even in an ungradable picture."""
        if structure not in (known := self.model.structures):
            raise DeclinedError(f"this model was tuned to draw {' and '.join(known)} only")
        return self._predict(structure, reconnect, self._wording(prompt))

    @cached(12)
    def _predict(self, structure: str, reconnect: bool, prompt: str | None) -> Prediction:
        record = STRUCTURES[structure]
        if record.part_of and (share := self.encoding.share(structure)) is not None:
            if reconnect and record in TRUNKS:
                return self._trunks()[structure]
            whole = self.predict(record.part_of, reconnect)
            if self._is_divided(structure):
                return parts.take_kind(whole, structure, share, self.division(reconnect))
            return parts.take_part(whole, structure, share)
        probability = self.encoding.sample(structure, reconnect, prompt)
        return self._reconnect(probability, structure, reconnect)

    def trunk_shares(self) -> dict[str, np.ndarray]:
        """Return the probability that a vessel is each named artery, if the model gives those."""
        names = (trunk.name for trunk in TRUNKS if trunk.name in self.model.structures)
        return {name: share for name in names if (share := self.encoding.share(name)) is not None}

    @cached(1)
    def _trunks(self) -> dict[str, Prediction]:
        from tubemllm.pipeline.trunks import take_trunks  # other masks come sooner without it

        return take_trunks(self.predict(VESSELS.name), self.trunk_shares())

    def _reconnect(self, probability: np.ndarray, structure: str, reconnect: bool) -> Prediction:
        inside = self.scaled.within_field(probability)
        return take_last_step(inside, structure, self.modality, self.encoding.threshold, reconnect)

    def _is_divided(self, structure: str) -> bool:
        is_kind = structure in parts.KINDS and self.modality == FUNDUS.name
        return is_kind and self.encoding.share(structure) is not None

    @cached(2)
    def graph(self, reconnect: bool) -> "VesselGraph":
        """Return the skeleton of the vessels, in the scaled image."""
        from tubemllm.biomarkers.graph import skeleton_graph

        return skeleton_graph(self.predict(VESSELS.name, reconnect).mask, max(self.scaled.shape))

    @cached(1)
    def credible_disc(self) -> tuple["Disc | None", str]:
        """Return the disc in the scaled image, or why none is believed."""
        from tubemllm.biomarkers.doubts import credible_disc

        if DISC.name not in self.model.structures:
            return None, "this model does not find the optic disc"
        return credible_disc(self.predict(DISC.name).mask, self.scaled.inside, self.graph(True))

    @cached(2)
    def division(self, reconnect: bool) -> "Division":
        """Decide once which vessels are arteries and which veins, from the model's shares."""
        from tubemllm.biomarkers.division import divide

        arteries, veins = map(self.encoding.share, parts.KINDS)
        assert arteries is not None and veins is not None
        disc, _ = self.credible_disc()
        return divide(self.graph(reconnect), self.scaled.shape, arteries, veins, disc, faintest=0)

    # 5. Assess.

    @cached(1)
    def assess(self) -> Assessment:
        """Return the model's judgement of the picture, which is the same for every structure."""
        return self.encoding.assess(lambda: self.predict(VESSELS.name))

    def withholds_masks(self) -> bool:
        return bool(self.assess().reason) and not self._keep_ungradable

    # 6. Restore the image's own size.

    def _restore(self, prediction: Prediction, given: GivenMask | None = None) -> Segmentation:
        restored = restore(prediction, self.scaled, (given.mask, given.reduced) if given else None)
        return replace(restored, quality=self.assess().quality, reason=self.assess().reason)

    # The requests. A `prompt` is the user's wording, if all that it asks for is the mask.

    def segment(
        self, structure: str, reconnect: bool = True, prompt: str | None = None
    ) -> Segmentation:
        """Draw a structure at the image's size. The caller gets a copy, which it may edit."""
        kept = self._segment(structure, reconnect, self._wording(prompt))
        bridges = [path.copy() for path in kept.bridges]
        return replace(kept, mask=kept.mask.copy(), bridges=bridges, warnings=[*kept.warnings])

    @cached(3)
    def _segment(self, structure: str, reconnect: bool, prompt: str | None) -> Segmentation:
        if self.withholds_masks():
            nothing = np.zeros(self.scaled.shape, np.float32)
            return self._restore(self._reconnect(nothing, structure, False))
        prediction = self.predict(structure, reconnect, prompt)
        if self._is_divided(structure):
            whole = self._segment(VESSELS.name, reconnect, None)
            return parts.restore_kind(prediction, whole, self.division(reconnect), self.scaled)
        return self._restore(prediction)

    def refine(
        self, given: GivenMask, reconnect: bool = True, prompt: str | None = None
    ) -> Segmentation:
        """Mend a mask of all vessels. That of an ungradable picture comes back unchanged."""
        if not given.mask.any():
            raise InputError(EMPTY)
        if self.withholds_masks():
            nothing = self.segment(VESSELS.name, reconnect)
            return replace(nothing, mask=given.mask.copy(), warnings=[MASK_NOT_REFINED])
        if not self.fits(given.mask):
            raise InputError(MISPAIRED)
        probability = self.encoding.sample_refined(given, reconnect, self._wording(prompt))
        return self._restore(self._reconnect(probability, VESSELS.name, reconnect), given)

    @cached(3)
    def reference(self, mask: np.ndarray) -> Reference:
        """Wrap a mask for scoring, so that its centreline and routes are found once."""
        return Reference(mask)

    def _wording(self, prompt: str | None) -> str | None:
        return prompt if self.model.draws_from_wording else None
