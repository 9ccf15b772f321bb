"""What the model and a grader add to the measuring of a photograph, and what is not trusted."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from tubemllm.biomarkers import doubts
from tubemllm.biomarkers.disc import Disc, find_disc
from tubemllm.biomarkers.division import FAINTEST, Division, divide
from tubemllm.biomarkers.graph import skeleton_graph
from tubemllm.biomarkers.inputs import Point
from tubemllm.biomarkers.readings import Missing
from tubemllm.biomarkers.regions import Region
from tubemllm.domain import ARTERIES, DISC, FOVEA, VEINS, VESSELS
from tubemllm.domain.warnings import (
    ARTERIES_VEINS_DOUBTFUL,
    DISC_DOUBTFUL,
    FOVEA_DOUBTFUL,
)
from tubemllm.errors import InputError
from tubemllm.imaging.resize import resize
from tubemllm.pipeline.parts import masks_at_full_size
from tubemllm.pipeline.squaring import moved
from tubemllm.pipeline.steps import Pipeline
from tubemllm.topology.skeleton import NEIGHBOURS

FAINTEST_VESSEL = 0.05  # probability; where the model sees less, a given mask gets no kind
FAINT_FOVEA, CLEAR_FOVEA, SURE_FOVEA = 0.25, 0.8, 0.95  # the last is needed without a disc
FOVEA_REACH = 0.06  # of the field's diameter
LEAST_FILLED = 0.5  # of its convex hull, for a given mask to be a disc


@dataclass(frozen=True)
class Corrections:
    """What a grader gives in place of the model's own. Masks are of the image's size."""

    arteries: np.ndarray | None = None
    veins: np.ndarray | None = None
    disc: np.ndarray | None = None
    fovea: Point | None = None

    @property
    def has_kinds(self) -> bool:
        return self.arteries is not None or self.veins is not None

    def __bool__(self) -> bool:
        return self.has_kinds or self.disc is not None or self.fovea is not None


class Retina:
    """A photograph's structures: a grader's where they are given, or else the model's.

    `options` are for `measure_fundus`, with a reason in place of whatever is doubtful. `masks`
    are for a grader to start from, and `vessels` is what is to be measured.
    """

    def __init__(self, pipeline: Pipeline, mask: np.ndarray | None, given: Corrections) -> None:
        self._pipeline, self._scaled = pipeline, pipeline.scaled
        self._known = () if pipeline.withholds_masks() else pipeline.model.structures
        self.vessels = pipeline.segment(VESSELS.name).mask if mask is None else mask
        self.warnings: list[str] = []
        self._has_own_kinds = False
        self.masks = {name: np.zeros_like(self.vessels) for name in ("arteries", "veins", "disc")}
        self.options: dict[str, Any] = {
            "field": self._scaled.paste(self._scaled.field.mask(self._scaled.field.shape)),
            "right_eye": pipeline.assess().right_eye,
            "is_whole_view": not pipeline.assess().reason,
        }
        disc = self._add_disc(given.disc)
        self._add_fovea(given.fovea, disc)
        self._add_kinds(given, mask)

    def withdraws_kinds(self, avr: float | None) -> bool:
        """Doubt the model's arteries and veins after all, if their ratio is not credible."""
        if self._has_own_kinds and (doubt := doubts.doubt_ratio(avr)):
            self._doubt(ARTERIES_VEINS_DOUBTFUL, doubt, "arteries", "veins")
            return True
        return False

    def _doubt(self, code: str, reason: str, *names: str) -> None:
        self.warnings.append(code)
        self.options |= dict.fromkeys(names, Missing(reason))

    def _add_disc(self, given: np.ndarray | None) -> Disc | None:
        """Return the disc in the scaled image."""
        scaled = self._scaled
        if given is not None:
            _require_disc(given)
            self.masks["disc"] = self.options["disc"] = given
            small = resize(given[scaled.field.box] * np.uint8(255), scaled.shape) > 127
            disc = find_disc(small, scaled.inside)
        elif DISC.name not in self._known:
            return None
        else:
            disc, doubt = self._pipeline.credible_disc()
            if doubt:
                self._doubt(DISC_DOUBTFUL, doubt, "disc")
            else:
                self.masks["disc"] = self.options["disc"] = self._pipeline.segment(DISC.name).mask
        return disc

    def _add_fovea(self, given: Point | None, disc: Disc | None) -> None:
        if given is not None:
            self.options["fovea"] = given
            return
        if FOVEA.name not in self._known:
            if self._known:
                self.options["fovea"] = Missing("this model does not find the fovea")
            return
        scaled = self._scaled
        probability = self._pipeline.predict(FOVEA.name).probability
        if probability.max() < (FAINT_FOVEA if disc else SURE_FOVEA):
            return
        if not (place := _peak(probability, scaled.inside)):
            return
        if disc:
            doubt = doubts.doubt_fovea(place, disc, self._pipeline.graph(True))
            distance = math.dist(place, (disc.x, disc.y))
            is_dark = doubts.is_dark_spot(scaled.pixels[..., 1], place, distance)
            if probability.max() < CLEAR_FOVEA and not is_dark:
                doubt = "the fovea is doubtful, as it is faint and no darker than its surroundings"
            if doubt:
                self._doubt(FOVEA_DOUBTFUL, doubt, "fovea")
                return
        stretch = np.divide(scaled.field.shape, scaled.shape)[::-1]
        corner = scaled.field.box[1].start, scaled.field.box[0].start
        self.options["fovea"] = tuple(moved(np.array(place), stretch) + corner)

    def _add_kinds(self, given: Corrections, mask: np.ndarray | None) -> None:
        own, doubt = (self.masks["arteries"], self.masks["veins"]), ""
        if VEINS.name in self._known and self.vessels.any():
            division = self._division(mask)
            own = masks_at_full_size(division, self.vessels, self._scaled)
            doubt = doubts.doubt_kinds(division)
        elif not given.has_kinds:
            return
        arteries, veins = (
            mine if theirs is None else theirs
            for mine, theirs in zip(own, (given.arteries, given.veins), strict=True)
        )
        # A kind that is not given loses what the other has gained.
        if given.arteries is None and given.veins is not None:
            arteries = arteries & ~(veins & ~own[1])
        if given.veins is None and given.arteries is not None:
            veins = veins & ~(arteries & ~own[0])
        if given.has_kinds and (arteries & veins).sum() > 0.5 * (arteries | veins).sum():
            raise InputError("the arteries and the veins are mostly the same vessels")
        if given.has_kinds and mask is None:
            self.vessels = arteries | veins
        self.masks |= {"arteries": arteries, "veins": veins}
        # Saved masks that come back unchanged are no more credible than they were.
        self._has_own_kinds = np.array_equal(arteries, own[0]) and np.array_equal(veins, own[1])
        if doubt and self._has_own_kinds:
            self._doubt(ARTERIES_VEINS_DOUBTFUL, doubt, "arteries", "veins")
        else:
            self.options |= {"arteries": arteries, "veins": veins}

    def _division(self, mask: np.ndarray | None) -> Division:
        pipeline, encoding = self._pipeline, self._pipeline.encoding
        arteries, veins = encoding.share(ARTERIES.name), encoding.share(VEINS.name)
        is_own = mask is None or np.array_equal(mask, pipeline.segment(VESSELS.name).mask)
        if is_own and veins is not None:
            return pipeline.division(True)
        is_vessel = pipeline.predict(VESSELS.name).probability > FAINTEST_VESSEL
        seen = cv2.dilate(is_vessel.view(np.uint8), NEIGHBOURS)
        if arteries is None or veins is None:
            # A vessel that is no vein is an artery. Drawing the arteries too would cost a pass of
            # the network, and tells the two apart no better.
            veins = pipeline.predict(VEINS.name, reconnect=False).probability
            arteries = 1 - veins
        shape, (disc, _) = self._scaled.shape, pipeline.credible_disc()
        if is_own:
            graph = pipeline.graph(True)
        else:
            graph = skeleton_graph(self._scaled.reduce_mask(self.vessels), max(shape))
        return divide(graph, shape, arteries * seen, veins * seen, disc, 0 if is_own else FAINTEST)


def _peak(probability: np.ndarray, field: np.ndarray) -> tuple[float, float] | None:
    """Return the middle of the highest hill, unless the field's rim cuts it."""
    _, highest, _, (x, y) = cv2.minMaxLoc(probability)
    reach = round(FOVEA_REACH * max(field.shape))
    top, left = max(0, y - reach), max(0, x - reach)
    hill = np.maximum(probability[top : y + reach, left : x + reach] - highest / 2, 0)
    moments = cv2.moments(hill)
    x, y = left + moments["m10"] / moments["m00"], top + moments["m01"] / moments["m00"]
    is_clear = Region(complex(x, y), 0, reach / 2).in_view(field) > 0.99
    return (x, y) if is_clear else None


def _require_disc(mask: np.ndarray) -> None:
    """Refuse a mask of something else, such as the vessels. An empty one says there is no disc."""
    points = cv2.findNonZero(mask.view(np.uint8))
    if points is not None and len(points) < LEAST_FILLED * cv2.contourArea(cv2.convexHull(points)):
        raise InputError("the disc's mask must be one filled region, or empty")
