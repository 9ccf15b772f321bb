"""Carries out a planned action, and puts the result into words."""

from collections.abc import Callable, Sequence
from functools import singledispatchmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tubemllm import topology
from tubemllm.core.cache import cached
from tubemllm.dialogue import actions as do
from tubemllm.dialogue import grading
from tubemllm.dialogue.actions import GIVEN, Action
from tubemllm.dialogue.planning import KINDS, PAIRS, REFINED
from tubemllm.dialogue.quantities import (
    ALL_METRICS,
    BETTI,
    BETTI_NUMBERS,
    BIOMARKERS,
    MAIN_BIOMARKERS,
    METRICS,
    OVERVIEW,
    QUANTITIES,
    Quantity,
)
from tubemllm.dialogue.speaking import Look
from tubemllm.domain import MODALITIES, STRUCTURES, VESSELS
from tubemllm.errors import DeclinedError
from tubemllm.pipeline.segmentation import Segmentation
from tubemllm.pipeline.steps import Pipeline
from tubemllm.topology.faults import find_breaks

if TYPE_CHECKING:
    from tubemllm.biomarkers import Measurements

LEAST_OWN_DICE = 99  # a given mask this like the model's own, with its components, is its own
GOOD_MASK_LEAD = 20  # in correct paths: what a sure verdict of good adds when masks are ranked
CLEAR_LEAD = 3
MOST_PLACES = 12  # that a sentence lists
UNITS = {"_per_px": " per px", "_px": " px", "_deg": "°", "_percent": "%"}
PHYSICAL_UNITS = {"_per_mm": " per mm", "_um": " µm", "_mm": " mm"}
_COLUMN_PREFIXES = dict(zip(KINDS, ("artery_", "vein_"), strict=True))
_LESION_KEYS = {"max_stenosis_percent": "stenosis_percent", "lesion_length_px": "length_px"}

Value = bool | int | float | str | tuple[int, int] | list | dict | None


class Answer(NamedTuple):
    text: str
    value: Value = None
    segmentation: Segmentation | None = None
    warnings: Sequence[str] = ()


class UnavailableError(Exception):
    """The request was understood, and the picture has no answer to it."""


class Answers:
    """The answers about one image and its given masks. `measure` takes a mask, or None."""

    def __init__(
        self,
        pipeline: Pipeline,
        masks: Sequence[np.ndarray],
        measure: Callable[[np.ndarray | None], "Measurements"],
        reconnect: bool,
        aided: bool,
    ) -> None:
        self.pipeline, self.masks, self._measure = pipeline, masks, measure
        self.reconnect, self.aided = reconnect, aided

    def answer(self, action: Action, wording: str | None = None) -> Answer:
        """Carry out an action. `wording` is the prompt, if a mask is all that it asks for."""
        try:
            if isinstance(action, do.Draw | do.Refine):
                return self._drawing(action, wording)
            return self._answer(action)
        except UnavailableError as error:
            is_withheld = self.pipeline.withholds_masks()
            return Answer(str(error), None, self._drawn(VESSELS.name) if is_withheld else None)

    def abilities(self) -> str:
        """Say what can be asked about this image."""
        modality = self.pipeline.modality
        known = (STRUCTURES[name] for name in self.pipeline.model.structures)
        drawn = [f"the {each.words[0]}" for each in known if modality in each.modalities]
        measured = [each.title for each in self._main_biomarkers()[:4]]
        return (
            f"I can draw {_listed(drawn)}; count components and loops; measure biomarkers such as "
            f"{_listed(measured)}; and refine, judge, compare and score your masks."
        )

    def _drawing(self, action: do.Draw | do.Refine, wording: str | None) -> Answer:
        if isinstance(action, do.Refine):
            name = "your mask" if len(self.masks) == 1 else f"mask {action.subject}"
            refined = self._drawn(f"refined {action.subject}", wording)
            if self.pipeline.withholds_masks():
                return Answer(f"{self._ungradable()} Your mask is unchanged.", None, refined)
            return Answer(f"This is {name}, refined.", None, refined)
        self._require_gradable()
        structure, drawn = STRUCTURES[action.structure], self._drawn(action.structure, wording)
        found = f"{'These are' if structure.is_plural else 'This is'} the {structure.words[0]}."
        missing = f"I found no {structure.words[0]} in this picture."
        return Answer(found if drawn.mask.any() else missing, None, drawn)

    @singledispatchmethod
    def _answer(self, action: Action) -> Answer:
        raise NotImplementedError(action)

    @_answer.register
    def _(self, action: do.Say) -> Answer:
        return Answer(action.text, action.value)

    @_answer.register
    def _(self, action: do.Help) -> Answer:
        return Answer(self.abilities())

    @_answer.register
    def _(self, action: do.Modality) -> Answer:
        self._require_gradable()
        return Answer(f"This is {MODALITIES[self.pipeline.modality].noun}.")

    @_answer.register
    def _(self, action: do.Count) -> Answer:
        names = list(BETTI_NUMBERS) if action.quantity == BETTI else [action.quantity]
        facts, values = [], []
        for subject in PAIRS.get(action.subject, [action.subject]):
            counts = tuple(int(self._value(name, subject)) for name in names)
            amounts = " and ".join(map(self._amount, names, counts))
            facts.append(f"{self._name(subject)} has {amounts}")
            values.append(counts if action.quantity == BETTI else counts[0])
        value: Any = values[0] if len(values) == 1 else None
        return Answer(self._sentence(", and ".join(facts)), value, self._shown(action.subject))

    @_answer.register
    def _(self, action: do.Check) -> Answer:
        (least, most), facts, outcomes = action.bounds, [], []
        relation = do.RELATIONS[action.relation][0].format(action.number, action.upper)
        for subject in PAIRS.get(action.subject, [action.subject]):
            count = self._value(action.quantity, subject)
            outcomes.append(holds := bool(least <= count <= most))
            has = f"{self._name(subject)} has {self._amount(action.quantity, count)}"
            facts.append(f"{has}, which is {'' if holds else 'not '}{relation}")
        if len(set(outcomes)) == 2:
            return Answer(self._sentence("; ".join(facts)))
        text = self._sentence(f"{'yes' if holds else 'no'}, {'; '.join(facts)}")
        return Answer(text, holds, self._shown(action.subject))

    @_answer.register
    def _(self, action: do.Compare) -> Answer:
        quantity, pair = QUANTITIES[action.quantity], PAIRS[action.subject]
        values = {subject: self._value(quantity.name, subject) for subject in pair}
        first, second = sorted(pair, key=values.__getitem__, reverse=action.relation == "more")
        amounts = [_figure(values[subject]) + _unit(quantity.column) for subject in (first, second)]
        if values[first] == values[second]:
            return Answer(self._sentence(f"both have {self._amount(quantity.name, values[first])}"))
        extreme = "higher" if action.relation == "more" else "lower"
        what = (
            f"{action.relation} {quantity.title}s"
            if quantity.is_count
            else f"the {extreme} {quantity.title}"
        )
        has = f"the {first} have" if first in KINDS else f"mask {first} has"
        return Answer(self._sentence(f"{has} {what}: {amounts[0]} against {amounts[1]}"), first)

    @_answer.register
    def _(self, action: do.Judge) -> Answer:
        if self._is_own(action.subject):
            raise DeclinedError("I cannot judge my own mask: I would find nothing to change.")
        verdict = "good" if self._look(action.subject).mean(grading.GOOD) > 0.5 else "poor"
        name = "This mask" if len(self.masks) == 1 else f"Mask {action.subject}"
        text = f"{name} has {verdict} topology."
        if self.aided:
            counts = (
                self._amount(each, self._value(each, action.subject)) for each in BETTI_NUMBERS
            )
            text += f" It has {' and '.join(counts)}."
        return Answer(text, verdict == action.verdict)

    @_answer.register
    def _(self, action: do.Choose) -> Answer:
        looks = {name: self._look(name) for name in GIVEN}
        good = {name: look.mean(grading.GOOD) for name, look in looks.items()}
        ranks = {
            name: looks[name].mean(grading.PATHS) + GOOD_MASK_LEAD * good[name] for name in GIVEN
        }
        worse, better = sorted(GIVEN, key=ranks.__getitem__)
        if ranks[better] - ranks[worse] < CLEAR_LEAD:
            return Answer("I find no clear difference in their topology.")
        if good[worse] > 0.5 and self._is_own(better):
            return Answer(
                f"Mask {better} is my own, which I cannot judge fairly against another good one. "
                f"Mask {worse} has good topology."
            )
        chosen = better if action.verdict == "better" else worse
        return Answer(f"The {action.verdict} topology is in mask {chosen}.", chosen)

    @_answer.register
    def _(self, action: do.Measure) -> Answer:
        is_overview = action.quantity == OVERVIEW
        quantities = self._main_biomarkers() if is_overview else [BIOMARKERS[action.quantity]]
        if is_overview and action.subject in (*KINDS, do.EACH_KIND):
            quantities = [each for each in quantities if each.is_of_any_tree]
        subjects = PAIRS.get(action.subject, [action.subject])
        codes = [code for subject in subjects for code in self._measurements(subject).warnings]
        found = [self._biomarker(each, subject) for subject in subjects for each in quantities]
        value = found[0].value if len(found) == 1 else None
        return Answer(" ".join(each.text for each in found), value, warnings=codes)

    @_answer.register
    def _(self, action: do.Score) -> Answer:
        scores = self.pipeline.reference(self.masks[1]).score(
            self.pipeline.reference(self.masks[0])
        )
        names = list(METRICS) if action.metric == ALL_METRICS else [action.metric]
        parts = [f"{METRICS[name][0]} {_figure(scores[name])}{METRICS[name][1]}" for name in names]
        value = scores if action.metric == ALL_METRICS else scores[action.metric]
        return Answer(f"With mask B as the reference, mask A scores {_listed(parts)}.", value)

    @_answer.register
    def _(self, action: do.Lesions) -> Answer:
        lesions = self._lesions(action.subject)
        where = f" in the {STRUCTURES[action.subject].words[0]}" if action.subject else ""
        text = f"I found {len(lesions) or 'no'} lesion{'s' * (len(lesions) != 1)}{where}"
        parts = "; ".join(map(_lesion, lesions[:MOST_PLACES]))
        return Answer(f"{text}: {parts}." if lesions else f"{text}.", lesions)

    @_answer.register
    def _(self, action: do.Breaks) -> Answer:
        if action.subject in PAIRS:
            parts = (self._answer(do.Breaks(subject=each)) for each in PAIRS[action.subject])
            return Answer(" ".join(part.text for part in parts))
        self._require_gradable()
        name = self._name(action.subject)
        if drawn := self._shown(action.subject):
            gaps = _places([path[len(path) // 2] for path in drawn.bridges])
            pieces = self._amount("components", drawn.components)
            closed = f"I closed gaps in it {_at(gaps)}." if gaps else "I closed no gap in it."
            return Answer(f"{_capitalise(name)} has {pieces}. {closed}", None, drawn)
        places = _places(find_breaks(self._mask(action.subject), self._mask(VESSELS.name)))
        if not places:
            return Answer(f"I find no break in {name} where I see a vessel run on.", places)
        count = f"{len(places)} place{'s' * (len(places) > 1)}"
        text = f"{name} is broken in {count} where I see a vessel run on, {_at(places)}."
        return Answer(_capitalise(text), places)

    # Masks and their values.

    def _require_gradable(self) -> None:
        if self.pipeline.withholds_masks():
            raise UnavailableError(self._ungradable())

    def _ungradable(self) -> str:
        return f"This picture is ungradable: {self.pipeline.assess().reason}."

    def _drawn(self, subject: str, wording: str | None = None) -> Segmentation:
        if subject in REFINED:
            given = self.pipeline.encode_mask(self._mask(REFINED[subject]))
            return self.pipeline.refine(given, self.reconnect, wording)
        return self.pipeline.segment(subject, self.reconnect, wording)

    def _shown(self, subject: str) -> Segmentation | None:
        """Return what the model drew to answer about a subject."""
        return None if subject in (*GIVEN, *PAIRS) else self._drawn(subject)

    @cached(3)
    def _mask(self, subject: str) -> np.ndarray:
        if subject in GIVEN:
            return self.masks[GIVEN.index(subject)]
        self._require_gradable()
        mask = self._drawn(subject).mask
        if subject in STRUCTURES and not mask.any():
            raise UnavailableError(f"I found no {STRUCTURES[subject].words[0]} in this picture.")
        return mask

    def _is_own(self, subject: str) -> bool:
        given, own = self._mask(subject), self.pipeline.segment(VESSELS.name)
        is_alike = own.mask.any() and topology.dice(given, own.mask) >= LEAST_OWN_DICE
        return bool(is_alike) and topology.count_components(given) == own.components

    def _look(self, subject: str) -> Look:
        if self.aided:
            self._require_gradable()
        return Look(self.pipeline, self._mask(subject), self.aided)

    def _value(self, quantity: str, subject: str) -> float:
        if quantity in BIOMARKERS:
            text, value, *_ = self._biomarker(BIOMARKERS[quantity], subject)
            if not isinstance(value, int | float):
                raise UnavailableError(text)
            return value
        if self.aided:
            return topology.COUNTERS[quantity](self._mask(subject))
        scale = next(each for each in grading.QUESTIONS if each.name == quantity)
        return self._look(subject).median(scale)

    def _main_biomarkers(self) -> list[Quantity]:
        main = (BIOMARKERS[name] for name in MAIN_BIOMARKERS)
        return [each for each in main if self.pipeline.modality in each.modalities]

    def _measurements(self, subject: str) -> "Measurements":
        return self._measured(subject if subject in (*GIVEN, *REFINED) else "")

    @cached(3)
    def _measured(self, mask: str) -> "Measurements":
        if not mask:
            self._require_gradable()
        return self._measure(self._mask(mask) if mask else None)

    def _biomarker(self, quantity: Quantity, subject: str) -> Answer:
        found = self._measurements(subject)
        column = _COLUMN_PREFIXES.get(subject, "") + quantity.column
        values, reasons = found.values, found.reasons
        whose = (
            f"the {STRUCTURES[subject].words[0]}" if subject in STRUCTURES else self._name(subject)
        )
        if subject in STRUCTURES and subject not in (VESSELS.name, *KINDS):
            column = _LESION_KEYS.get(column, column)
            lesions = self._lesions(subject)
            values = lesions[0] if lesions else {}
            reasons = {
                column: "its lesion could not be measured" if lesions else "it has no lesion"
            }
        what = f"number of {quantity.title}s" if quantity.is_count else quantity.title
        if quantity.is_of_any_tree or subject != VESSELS.name:
            what += (
                f" {'of' if quantity.is_of_any_tree and not quantity.is_count else 'in'} {whose}"
            )
        if (value := values.get(column)) is None:
            reason = reasons.get(column, "this release does not measure it")
            return Answer(f"The {what} is not available: {reason}.")
        if isinstance(value, str):
            is_eye = quantity.name == "eye"
            said = f"This is the {value} eye." if is_eye else f"This is centred on the {value}."
            return Answer(said, value)
        value *= quantity.factor
        text = f"The {what} is {_figure(value)}{_unit(column)}"
        for ending, unit in PHYSICAL_UNITS.items():
            twin = values.get(column.removesuffix("_px").removesuffix("_per") + ending)
            text += "" if twin is None else f", or {_figure(twin * quantity.factor)}{unit}"
        return Answer(f"{text}.", value)

    def _lesions(self, artery: str) -> list[dict[str, Any]]:
        """Return those of one artery, or all, with the tightest first."""
        lesions = getattr(self._measurements(VESSELS.name), "lesions", None)
        if lesions is None:
            raise UnavailableError(
                "The lesions are not available: this release does not list them."
            )
        names = {name.lower() for name in (artery, *STRUCTURES[artery].words)} if artery else None
        kept = [each for each in lesions if not names or str(each["artery"]).lower() in names]
        return sorted(kept, key=lambda each: -(each["stenosis_percent"] or 0))

    # Words.

    def _name(self, subject: str) -> str:
        if subject in STRUCTURES:
            return f"the mask that I drew of the {STRUCTURES[subject].words[0]}"
        if subject in REFINED:
            return "the refined mask"
        return f"mask {subject}" if len(self.masks) == 2 else "the mask that you gave"

    def _amount(self, name: str, value: float) -> str:
        quantity = QUANTITIES[name]
        if quantity.is_count:
            return f"{value:.0f} {quantity.title}{'s' * (value != 1)}"
        return f"a {quantity.title} of {_figure(value)}{_unit(quantity.column)}"

    def _sentence(self, facts: str) -> str:
        return f"{_capitalise(facts)}{'' if self.aided else ', by my estimate'}."


def _capitalise(text: str) -> str:
    return text[0].upper() + text[1:]


def _listed(parts: Sequence[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else "".join(parts)


def _figure(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _unit(column: str) -> str:
    return next((unit for ending, unit in UNITS.items() if column.endswith(ending)), "")


def _places(points: Sequence[np.ndarray] | np.ndarray) -> list[tuple[int, int]]:
    """Turn (row, column) pixels into (x, y)."""
    return [(int(column), int(row)) for row, column in points]


def _at(places: Sequence[tuple[int, int]]) -> str:
    further = [f"{len(places) - MOST_PLACES} more"] if len(places) > MOST_PLACES else []
    return f"at (x, y) = {_listed([*map(str, places[:MOST_PLACES]), *further])}"


def _lesion(lesion: dict[str, Any]) -> str:
    percent, artery = lesion["stenosis_percent"], lesion["artery"]
    grade = "one that I cannot grade" if percent is None else f"{percent:.0f}%"
    name = STRUCTURES[artery].words[0] if artery in STRUCTURES else artery
    where = f" in the {name}" if name else ""
    return f"{grade}{where} at ({lesion['x_px']:.0f}, {lesion['y_px']:.0f})"
