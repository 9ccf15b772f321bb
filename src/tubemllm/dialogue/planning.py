"""Fills in what a prompt left unsaid, from the masks at hand and the conversation so far.

In a plan, a subject is a given mask, its refinement, a structure that the model draws, or a pair:
`EACH_MASK` or `EACH_KIND`. A request that cannot be met raises `DeclinedError`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from tubemllm.dialogue import actions as do
from tubemllm.dialogue.actions import EACH_KIND, EACH_MASK, GIVEN, IT, MASK, OTHER, OWN, Action
from tubemllm.dialogue.quantities import BETTI, BETTI_NUMBERS, BIOMARKERS, OVERVIEW, QUANTITIES
from tubemllm.domain import ARTERIES, MODALITIES, STRUCTURES, VEINS, VESSELS
from tubemllm.errors import DeclinedError

KINDS = (ARTERIES.name, VEINS.name)
PAIRS = {EACH_MASK: GIVEN, EACH_KIND: KINDS}
REFINED = {f"refined {name}": name for name in GIVEN}
UNCLEAR = "I cannot tell what that refers to."
_OPPOSITES = {one: other for pair in PAIRS.values() for one, other in (pair, pair[::-1])}
_EQUIVALENTS = {ARTERIES.name: "crae", VEINS.name: "crve"}


@dataclass(frozen=True)
class Planner:
    """What a prompt is read against. `after` gives the same for the next prompt."""

    modality: str
    masks: tuple[str, ...]  # the structure that each given mask is of
    last: tuple[Action, ...] = ()  # the previous plan
    subject: str = ""  # what was last spoken of
    is_lost: bool = False  # the previous prompt was not understood

    def plan(self, actions: Sequence[Action]) -> tuple[Action, ...]:
        """Return the actions with every field filled in, and none twice."""
        planner, planned = self, list[Action]()
        for action in actions:
            for each in planner._repeat(action) if isinstance(action, do.Again) else [action]:
                planned.append(planner._complete(each))
                planner = planner.after(planned)
        return _with_both_betti_numbers(tuple(dict.fromkeys(planned)))

    def after(self, plan: Sequence[Action]) -> "Planner":
        subject = self.subject
        for action in plan:
            if isinstance(action, do.Refine):
                subject = f"refined {action.subject}"
            elif isinstance(action, do.Choose | do.Score):
                subject = EACH_MASK
            else:
                subject = getattr(action, "structure", getattr(action, "subject", "")) or subject
        return replace(self, last=tuple(plan), subject=subject, is_lost=False)

    def _complete(self, action: Action) -> Action:
        match action:
            case do.Decline():
                raise DeclinedError(do.REFUSALS[action.reason])
            case do.Draw():
                return self._drawing(action)
            case do.Count() | do.Check():
                return self._count(action)
            case do.Compare():
                return self._comparison(action)
            case do.Measure():
                return self._measurement(action)
            case do.Refine() | do.Judge() | do.Breaks():
                return self._about_one_mask(action)
            case do.Choose() | do.Score():
                self._require_two_masks()
                if isinstance(action, do.Choose):
                    for name in GIVEN:
                        self._require_all_vessels(name, "judge")
            case do.Lesions():
                self._require_modality(BIOMARKERS["max_stenosis"].modalities, "find stenoses")
                return replace(action, subject=action.subject if self._is_trunk(action) else "")
        return action

    def _repeat(self, again: do.Again) -> list[Action]:
        """Put a new subject or quantity into the previous plan."""
        if self.is_lost:
            raise DeclinedError(UNCLEAR)
        if again.quantity:
            compared = [each for each in self.last if isinstance(each, do.Compare)]
            if compared and again.quantity != BETTI:
                return [replace(compared[-1], quantity=again.quantity)]
            return [do.Count(quantity=again.quantity, subject=again.subject)]
        subject = _OPPOSITES.get(self.subject, "") if again.subject == OTHER else again.subject
        if repeated := [each for last in self.last if (each := _with_subject(last, subject))]:
            return repeated
        if subject not in STRUCTURES:
            raise DeclinedError(UNCLEAR)
        return [do.Draw(structure=subject)]

    def _drawing(self, draw: do.Draw) -> Action:
        structure = self.subject if draw.structure == IT else draw.structure
        if draw.structure == IT and self.last and isinstance(self.last[-1], do.Lesions):
            structure = "stenoses"
        if structure not in STRUCTURES:
            raise DeclinedError(UNCLEAR)
        return do.Draw(structure=self._structure(structure))

    def _count(self, action: do.Count | do.Check) -> Action:
        quantity, subject = self._quantity(action.quantity), self._tree(action.subject or IT)
        if quantity == BETTI and isinstance(action, do.Check):
            raise DeclinedError("I cannot tell whether you mean components or loops.")
        if quantity not in (*BETTI_NUMBERS, BETTI):
            measurement = self._measurement(do.Measure(quantity=quantity, subject=subject))
            if isinstance(action, do.Count) or not QUANTITIES[quantity].is_count:
                return measurement
        return replace(action, quantity=quantity, subject=subject)

    def _comparison(self, action: do.Compare) -> Action:
        quantity = self._quantity(action.quantity)
        if quantity not in QUANTITIES or action.relation not in ("more", "fewer"):
            raise DeclinedError(UNCLEAR)
        were_kinds = self.subject in (EACH_KIND, *KINDS)
        goes_on = were_kinds and (len(self.masks) < 2 or not action.quantity)
        if action.subject == EACH_KIND or (not action.subject and goes_on):
            return replace(action, quantity=quantity, subject=self._tree(EACH_KIND))
        self._require_two_masks()
        return replace(action, quantity=quantity, subject=EACH_MASK)

    def _measurement(self, action: do.Measure) -> Action:
        if action.quantity in (*BETTI_NUMBERS, BETTI):
            return self._count(do.Count(**vars(action)))
        subject = action.subject
        if not subject and any(isinstance(each, do.Measure) for each in self.last):
            subject = IT
        if action.quantity != OVERVIEW:
            quantity = BIOMARKERS[action.quantity]
            self._require_modality(quantity.modalities, f"measure the {quantity.title}")
            if not quantity.is_of_any_tree:
                if self._is_trunk(action):
                    return action
                meant = self.subject if subject == IT else subject
                subject = meant if meant in (*GIVEN, *REFINED, EACH_MASK, OWN) else ""
        subject = self._tree(subject or VESSELS.name)
        if subject in STRUCTURES and subject not in (VESSELS.name, *KINDS):
            raise DeclinedError("I cannot measure that of one artery, only of the whole tree.")
        for name in set(PAIRS.get(subject, [subject])) & {*GIVEN}:
            self._require_all_vessels(name, "measure")
        return replace(action, subject=subject)

    def _about_one_mask(self, action: do.Refine | do.Judge | do.Breaks) -> Action:
        subject, verb = action.subject, "search" if isinstance(action, do.Breaks) else action.verb
        if not subject and self.masks:
            is_given = self.subject in (*GIVEN, *REFINED)
            subject = self.subject if is_given else GIVEN[0] if len(self.masks) == 1 else ""
            if not subject:
                raise DeclinedError("I cannot tell which mask you mean: say A or B.")
        if isinstance(action, do.Breaks):
            return replace(action, subject=self._tree(subject or IT))
        if isinstance(action, do.Refine):
            subject = REFINED.get(subject, subject)
        if not subject and self.subject not in STRUCTURES:
            raise DeclinedError("I cannot do that without a mask.")
        subject = subject or self.subject
        if subject in (OWN, VESSELS.name, *REFINED):
            raise DeclinedError(f"I cannot {verb} my own mask: I would find nothing to change.")
        self._require_all_vessels(subject, verb)
        return replace(action, subject=subject)

    def _quantity(self, quantity: str) -> str:
        for named in (quantity, *(getattr(each, "quantity", "") for each in self.last[::-1])):
            if named in QUANTITIES or named == BETTI:
                return named
        raise DeclinedError(UNCLEAR)

    def _tree(self, subject: str) -> str:
        """Return the mask or the pair that a count or a measurement is taken of."""
        last = self.subject
        is_tube = last not in STRUCTURES or STRUCTURES[last].geometry == "tube"
        is_drawn = last in STRUCTURES or last in REFINED
        if subject == OWN:
            return last if is_drawn and is_tube else VESSELS.name
        if last and is_tube and subject == IT:
            return last
        if subject == MASK and last and is_tube and (last not in STRUCTURES or not self.masks):
            return last
        if subject == EACH_KIND:
            self._structure(VEINS.name)
        elif subject in (EACH_MASK, GIVEN[1]):
            self._require_two_masks()
        elif subject == GIVEN[0] and not self.masks:
            raise DeclinedError("I cannot do that without a mask.")
        if subject in (*GIVEN, *PAIRS, *REFINED):
            return subject
        if subject == OTHER:
            raise DeclinedError(UNCLEAR)
        # A named structure is a given mask only if that mask is of it.
        named = None if subject in (IT, MASK) else self._structure(subject)
        if named and STRUCTURES[named].geometry != "tube":
            raise DeclinedError(do.REFUSALS["unmeasured"])
        fitting = [name for name, of in zip(GIVEN, self.masks, strict=False) if named in (None, of)]
        return EACH_MASK if len(fitting) == 2 else next(iter(fitting), named or VESSELS.name)

    def _structure(self, name: str) -> str:
        if name == ARTERIES.name and self.modality not in ARTERIES.modalities:
            return VESSELS.name  # an angiogram's vessels are all arteries
        self._require_modality(STRUCTURES[name].modalities, f"find the {STRUCTURES[name].words[0]}")
        return name

    def _is_trunk(self, action: do.Measure | do.Lesions) -> bool:
        structure = STRUCTURES.get(action.subject)
        return bool(structure and structure.modalities == BIOMARKERS["max_stenosis"].modalities)

    def _require_modality(self, modalities: Sequence[str], doing: str) -> None:
        if self.modality not in modalities:
            raise DeclinedError(f"I cannot {doing} in {MODALITIES[self.modality].noun}.")

    def _require_two_masks(self) -> None:
        if len(self.masks) < 2:
            raise DeclinedError("I cannot do that without two masks.")

    def _require_all_vessels(self, subject: str, verb: str) -> None:
        if subject in GIVEN:
            subject = self.masks[GIVEN.index(self._tree(subject))]
        if subject != VESSELS.name:
            raise DeclinedError(f"I can {verb} only a given mask of all vessels.")


def _with_subject(action: Action, subject: str) -> Action | None:
    """Return the same request about another subject, if that means something."""
    structure = STRUCTURES.get(subject)
    is_tree = structure is None or structure.geometry == "tube"
    changes: dict[str, Any] = {"subject": subject}
    match action:
        case do.Decline() if action.reason not in ("other", "structure"):
            return action
        case do.Measure() if action.quantity in _EQUIVALENTS.values() and subject in KINDS:
            return replace(action, quantity=_EQUIVALENTS[subject])
        case do.Measure() | do.Lesions() if subject in KINDS:
            quantity = BIOMARKERS.get(getattr(action, "quantity", ""))
            return replace(action, **changes) if quantity and quantity.is_of_any_tree else None
        case do.Count() | do.Check() | do.Measure() | do.Lesions() | do.Breaks() if is_tree:
            return replace(action, **changes) if subject else None
        case do.Refine() | do.Judge() if subject and not structure:
            return replace(action, **changes)
    return None


def _with_both_betti_numbers(plan: tuple[Action, ...]) -> tuple[Action, ...]:
    """Join a count of components and one of loops, in either order."""
    subject = getattr(plan[0], "subject", "") if plan else ""
    if set(plan) == {do.Count(quantity=name, subject=subject) for name in BETTI_NUMBERS}:
        return (do.Count(quantity=BETTI, subject=subject),)
    return plan
