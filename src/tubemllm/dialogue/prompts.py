"""Writes training prompts, each with the actions that are the right reply to it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from random import Random
from typing import NamedTuple, TypeVar

from tubemllm.dialogue import actions as do
from tubemllm.dialogue.actions import EACH_KIND, EACH_MASK, GIVEN, IT, MASK, OTHER, OWN, Action
from tubemllm.dialogue.grammar import Phrases, choice, literal, phrases_of, say, tables, tidy
from tubemllm.dialogue.numbers import number_names
from tubemllm.dialogue.quantities import (
    ALL_METRICS,
    BETTI,
    BETTI_NUMBERS,
    BIOMARKERS,
    METRICS,
    OVERVIEW,
    QUANTITIES,
)
from tubemllm.dialogue.typos import mistype
from tubemllm.domain import ARTERIES, FUNDUS, MODALITIES, STRUCTURES, VEINS, VESSELS, XRAY

KINDS = (ARTERIES.name, VEINS.name)
# The checks that people put without a number: "is it connected?", "any loops?"
USUAL_CHECKS = (
    *[("loops", "more", 0), ("components", "more", 1), ("components", "exactly", 1)] * 3,
    *[("loops", "exactly", 0)] * 2,
    ("loops", "more", 1),
    ("loops", "exactly", 1),
    ("components", "more", 0),
    ("components", "exactly", 0),
)
REFUSAL_SHARES = {"diagnosis": 5, "structure": 6, "unmeasured": 6, "editing": 4, "other": 4}
# Subjects that make any request one to decline, and the reason.
UNSUPPORTED_SUBJECTS = {"part": "restriction", "foreign": "structure"}
OTHER_MODALITY_SHARE = 0.1  # of the prompts, which are put to the wrong kind of image
_NAMES_MODALITY = {
    FUNDUS.name: re.compile(r"retina|fundus (ve|bl)|eye ves|of the eye"),
    XRAY.name: re.compile(r"coronar|epicardial|(cardiac|heart) ves|of the heart|contrast-f|dye"),
}
_QUESTION = re.compile(
    r"(?:^|[,;:.] )(?:is|are|does|do(?! not)|can|could|would|will|should|has|how|what|which"
    r"|where|who|why|when|any)\b[^;:.]*$"
)

Item = TypeVar("Item")


class Prompt(NamedTuple):
    text: str
    actions: list[Action]
    modality: str  # of the image that it is put to


class PromptWriter:
    """Writes prompts at random.

    `long_share` of them define their terms, as the paper's do. `words` are words of no meaning
    here: a request about one of them is to be declined, and elsewhere they are to be ignored.
    """

    def __init__(self, rng: Random, long_share: float = 0.08, words: Sequence[str] = ()) -> None:
        self.rng, self.long_share, self.words = rng, long_share, words
        self.modality = FUNDUS.name  # the one that the prompt in hand speaks of
        self.requests: dict[Callable[[], Action], float] = {
            self.draw: 17,
            self.refine: 4,
            self.count: 10,
            self.check: 10,
            self.compare: 5.5,
            self.judge: 4,
            self.choose: 3.5,
            self.measure: 14,
            self.score: 2.5,
            self.lesions: 1.3,
            self.breaks: 1.3,
            do.Modality: 1.3,
        }
        self._kinds: dict[Callable[[], tuple[str, list[Action]]], float] = {
            lambda: self._one(self._weighted(self.requests)()): 60,
            lambda: self._one(self.again()): 5,
            lambda: self._one(do.Help()): 0.8,
            lambda: self._one(do.Decline(reason=self._weighted(REFUSAL_SHARES))): 14,
            self._two: 5,
            self._list: 1.5,
            self._restricted: 6,
            self._explanation: 3.5,
            self._of_unsupported_subject: 3,
            self._half_supported: 1.5,
        }

    def write(self) -> Prompt:
        """Write any prompt, a near miss or one out of scope included."""
        self.modality = self.rng.choice(list(MODALITIES))
        text, actions = self._weighted(self._kinds)()
        shown = self.modality
        if self.rng.random() < OTHER_MODALITY_SHARE:
            shown = self.rng.choice([name for name in MODALITIES if name != self.modality])
            names_it = _NAMES_MODALITY.get(self.modality)
            is_exempt = any(isinstance(each, do.Decline | do.Modality) for each in actions)
            if names_it and names_it.search(text) and not is_exempt:
                actions = [do.Decline(reason="modality")]
        return Prompt(self._in_context(text, actions[0]), actions, shown)

    def write_for(self, action: Action, modality: str) -> Prompt:
        """Write a prompt that asks for one action."""
        self.modality = modality
        text, actions = self._one(action)
        return Prompt(self._in_context(text, action), actions, modality)

    # Each of these picks a request of its kind.

    def draw(self) -> Action:
        weights = {name: 1 + each.training_weight / 2 for name, each in STRUCTURES.items()}
        return do.Draw(structure=self._weighted(weights | {IT: 0.3, VESSELS.name: 5}))

    def refine(self) -> Action:
        return do.Refine(subject=self._mask_subject())

    def count(self) -> Action:
        quantity = self._weighted({"components": 10, "loops": 10, BETTI: 7, "": 0.4})
        return do.Count(quantity=quantity, subject=self._tree_subject() if quantity else "")

    def check(self) -> do.Check:
        rng, subject = self.rng, self._tree_subject()
        if rng.random() < 0.3:
            quantity, relation, number = rng.choice(USUAL_CHECKS)
            return do.Check(quantity=quantity, relation=relation, number=number, subject=subject)
        quantity = self._weighted({"components": 10, "loops": 10, "branching_points": 1, "": 1})
        relation, number = rng.choice([*do.RELATIONS, "between", "between"]), self._number()
        upper = None
        while relation == "between" and (upper or 0) <= number:
            number, upper = sorted((self._number(), self._number()))
        return do.Check(
            quantity=quantity,
            relation=relation,
            number=number,
            upper=upper,
            subject=subject if quantity else "",
        )

    def compare(self) -> Action:
        sizes = dict.fromkeys(("branching_points", "tortuosity", "calibre", "density", ""), 1)
        quantity = self._weighted({"components": 10, "loops": 10} | sizes)
        kinds_share = 0.3 if quantity in BETTI_NUMBERS else 0.7 * bool(quantity)
        subject = EACH_KIND if self.rng.random() < kinds_share else ""
        relation = self.rng.choice(("more", "fewer"))
        return do.Compare(quantity=quantity, relation=relation, subject=subject)

    def judge(self) -> Action:
        verdict = self.rng.choice(("good", "good", "poor"))
        return do.Judge(verdict=verdict, subject=self._mask_subject())

    def choose(self) -> Action:
        return do.Choose(verdict=self.rng.choice(("better", "better", "better", "worse", "worse")))

    def measure(self) -> Action:
        weights = {name: each.weight for name, each in BIOMARKERS.items()}
        quantity = self._weighted(weights | {OVERVIEW: 1})
        subjects: dict[str, float] = {"": 20, VESSELS.name: 2}
        if quantity in ("eye", "centred_on"):
            subjects = {"": 1}
        elif quantity == OVERVIEW or BIOMARKERS[quantity].is_of_any_tree:
            subjects = {"": 8, VESSELS.name: 10, IT: 1, MASK: 2, EACH_KIND: 0.7}
            subjects |= dict.fromkeys(KINDS, 2.5) | dict.fromkeys((*GIVEN, EACH_MASK), 0.6)
            subjects |= dict.fromkeys(_trunks(), 0.2)
        elif BIOMARKERS[quantity].modalities == (XRAY.name,):
            subjects |= dict.fromkeys(_trunks(), 2)
        else:
            subjects = {"": 30, MASK: 1, **dict.fromkeys(GIVEN, 0.5)}
        return do.Measure(quantity=quantity, subject=self._weighted(subjects))

    def score(self) -> Action:
        weights = dict.fromkeys(METRICS, 1) | {"dice": 7, "cldice": 2, ALL_METRICS: 2}
        return do.Score(metric=self._weighted(weights))

    def lesions(self) -> Action:
        return do.Lesions(subject=self._weighted({"": 10} | dict.fromkeys(_trunks(), 1)))

    def breaks(self) -> Action:
        return do.Breaks(subject=self._mask_subject())

    def again(self) -> Action:
        if self.rng.random() < 0.15:
            return do.Again(quantity=self.rng.choice((*BETTI_NUMBERS, *BETTI_NUMBERS, BETTI)))
        subjects = dict.fromkeys(STRUCTURES, 1.0) | dict.fromkeys((*KINDS, *GIVEN), 4.0)
        others = {OTHER: 2, VESSELS.name: 2, MASK: 0.5, EACH_MASK: 0.5, OWN: 0.5}
        return do.Again(subject=self._weighted(subjects | others))

    def _tree_subject(self) -> str:
        usual = {"": 10, VESSELS.name: 7, MASK: 7, EACH_MASK: 1.5, EACH_KIND: 0.7, OWN: 0.6, IT: 1}
        named = dict.fromkeys((*KINDS, *GIVEN), 3.5) | dict.fromkeys(_trunks(), 0.2)
        return self._weighted(usual | named)

    def _mask_subject(self) -> str:
        rare = dict.fromkeys((*KINDS, "disc", OWN), 0.7) | dict.fromkeys(_trunks(), 0.15)
        return self._weighted({"": 24, **dict.fromkeys(GIVEN, 2.5), **rare})

    def _number(self) -> int:
        limit, step = self.rng.choice(
            [(6, 1), (13, 1), (21, 1), (100, 1), (21, 5)] * 3 + [(1000, 1), (21, 50)]
        )
        return step * self.rng.randrange(limit)

    # Each of these words a kind of prompt.

    def _one(self, action: Action, **overrides: str) -> tuple[str, list[Action]]:
        """Word an action, until the wording names its subject."""
        phrases = self._phrases(action) | {key: choice(text) for key, text in overrides.items()}
        subject = getattr(action, "subject", "")
        table = "compare" if isinstance(action, do.Compare) else "of"
        naming = tables().get(f"{table}-{subject}", {}).keys()
        while True:
            used: set[str] = set()
            text = say("request", phrases, self.rng, used)
            if text and (not naming or used & naming):
                break
        if isinstance(action, do.Measure):
            is_pronoun = subject == IT or (not subject and used & {"sg", "pl"})
            is_of_tree = (
                action.quantity in BIOMARKERS and BIOMARKERS[action.quantity].is_of_any_tree
            )
            if is_pronoun:
                action = replace(action, subject=IT if is_of_tree else "")
        elif subject == IT:
            action = replace(action, subject="")  # type: ignore[call-arg]
        return text, [action]

    def _clause(self, action: Action) -> tuple[str, list[Action]]:
        """Word an action as one plain clause, which others can be joined to."""
        is_drawing = isinstance(action, do.Draw) and action.structure != IT
        for _ in range(20):
            text, actions = self._one(action, **({"request": "$plain"} if is_drawing else {}))
            text = text.rstrip("?")
            if " " in text and not re.search(r"[,;:.?]| - ", text):
                break
        return text, actions

    def _two(self) -> tuple[str, list[Action]]:
        first, second = (self._weighted(self.requests)() for _ in range(2))
        if isinstance(second, do.Count | do.Check | do.Measure) and self.rng.random() < 0.5:
            can_refer = second.quantity in QUANTITIES and QUANTITIES[second.quantity].is_of_any_tree
            second = replace(second, subject=self.rng.choice(("", IT)) if can_refer else "")
        elif hasattr(first, "subject") and self.rng.random() < 0.12:
            second = self.again()
        return self._join(self._clause(first), self._clause(second))

    def _half_supported(self) -> tuple[str, list[Action]]:
        reason = self.rng.choice(("diagnosis", "diagnosis", "structure", "unmeasured", "editing"))
        parts = [
            self._clause(self._weighted(self.requests)()),
            self._clause(do.Decline(reason=reason)),
        ]
        text, _ = self._join(*parts[:: self.rng.choice((1, 1, 1, -1))])
        return text, [do.Decline(reason=reason)]

    def _join(self, *parts: tuple[str, list[Action]]) -> tuple[str, list[Action]]:
        (first, one), (second, other) = parts
        return self._fill("two", first=first, second=second), one + other

    def _list(self) -> tuple[str, list[Action]]:
        """Two biomarkers or structures behind one verb, of which one may be unsupported."""
        rng = self.rng
        if rng.random() < 0.12:
            return self._fill("two", "kinds"), [do.Draw(structure=name) for name in KINDS]
        actions: list[Action]
        if rng.random() < 0.6:
            named = [name for name in BIOMARKERS if "metric" in tables().get(name, {})]
            weights = [BIOMARKERS[name].weight for name in named]
            actions = [do.Measure(quantity=name) for name in rng.choices(named, weights, k=2)]
            template, names, reason = "measures", ("metric", "index"), "unmeasured"
        else:
            pair = rng.sample([name for name in STRUCTURES if self._can_show(name)], 2)
            pair = [VESSELS.name, "disc"] if set(pair) == set(KINDS) else pair
            actions = [do.Draw(structure=name) for name in pair]
            template, names, reason = "drawings", ("bare", "bare"), "structure"
        if rng.random() < 0.2:
            actions[rng.randrange(2)] = do.Decline(reason=reason)
        first, second = (
            say(names[isinstance(each, do.Decline)], self._phrases(each), rng) for each in actions
        )
        declined = [each for each in actions if isinstance(each, do.Decline)]
        return self._fill("two", template, first=first, second=second), [*declined] or actions

    def _restricted(self) -> tuple[str, list[Action]]:
        asked, _ = self._clause(self._about_vessels())
        return self._fill("restriction", asked=asked), [do.Decline(reason="restriction")]

    def _explanation(self) -> tuple[str, list[Action]]:
        asked, _ = self._clause(self._about_vessels())
        return self._fill("explanation", asked=asked), [do.Decline(reason="explanation")]

    def _of_unsupported_subject(self) -> tuple[str, list[Action]]:
        subject, reason = self.rng.choice(list(UNSUPPORTED_SUBJECTS.items()))
        action = self._about_vessels()
        while isinstance(action, do.Compare) or not hasattr(action, "subject"):
            action = self._about_vessels()
        text, _ = self._one(replace(action, subject=subject))  # type: ignore[call-arg]
        return text, [do.Decline(reason=reason)]

    def _about_vessels(self) -> Action:
        """Pick a request that could be restricted to a part of the vessels."""
        while True:
            action = self._weighted(self.requests)()
            quantity = getattr(action, "quantity", BETTI)
            if isinstance(action, do.Draw):
                if (
                    action.structure in STRUCTURES
                    and STRUCTURES[action.structure].geometry == "tube"
                ):
                    return action
            elif not isinstance(action, do.Modality | do.Lesions) and (
                quantity in (BETTI, "avr")
                or (quantity in QUANTITIES and QUANTITIES[quantity].is_of_any_tree)
            ):
                return action

    # The words themselves.

    def _can_show(self, structure: str) -> bool:
        return self.modality in STRUCTURES[structure].modalities

    def _phrases(self, action: Action) -> Phrases:
        named = [getattr(action, name, "") for name in ("structure", "subject", "quantity")]
        for record in (
            STRUCTURES.get(named[0]),
            STRUCTURES.get(named[1]),
            BIOMARKERS.get(named[2]),
        ):
            if record and self.modality not in record.modalities:
                self.modality = record.modalities[0]
        # A question about the modality must not give its own answer away.
        setting = "unknown" if isinstance(action, do.Modality) else self.modality
        phrases = self._with_words(_action_phrases(_without_numbers(action), setting))
        return (
            phrases | self._numbered(action, phrases) if isinstance(action, do.Check) else phrases
        )

    def _numbered(self, check: do.Check, phrases: Phrases) -> Phrases:
        in_words = self.rng.random() < 0.3
        numbered: Phrases = {
            name: literal(*((in_words and number_names(number)) or [str(number)]))
            for name, number in (("n", check.number), ("upper", check.upper or 0))
        }
        is_one = check.number == 1 and check.upper is None
        if check.quantity:
            numbered["units"] = phrases["unit" if is_one else "plural"]
        numbered["be"] = literal("is" if is_one else "are")
        idioms = tables()["idioms"].get(f"check.{check.quantity}.{check.relation}.{check.number}")
        if idioms and self.rng.random() < 0.75:
            numbered["request"] = idioms
        return numbered

    def _with_words(self, phrases: Phrases) -> Phrases:
        if not self.words:
            return phrases
        return phrases | {"word": literal(*self.rng.choices(self.words, k=6))}

    def _fill(self, table: str, template: str = "request", **texts: str) -> str:
        phrases = self._with_words(phrases_of("common", self.modality, table))
        return say(
            template, phrases | {name: literal(text) for name, text in texts.items()}, self.rng
        )

    def _in_context(self, text: str, action: Action) -> str:
        """Add what people write around a request, and their slips."""
        rng, phrases = self.rng, self._phrases(action)

        def some(name: str, *counts: int) -> list[str]:
            said = (say(name, phrases, rng) for _ in range(rng.choice(counts)))
            return [_capitalise(each) for each in said if each]

        rules = some("rule", 1, 1, 2, 3) if "rule" in phrases else []
        if rng.random() < self.long_share and not isinstance(action, do.Again):
            around = [*rules, *some("aside", 0, 0, 1, 2, 3)]
            for term in ("components", "loops", "quality"):
                around += some(f"define_{term}", 0, 1, 1, 1, 2)
            rng.shuffle(around)
            asked = [*some("lead", 1), _capitalise(_punctuate(text)), *some("format", 1)]
            place = rng.choice((0, rng.randint(0, len(around)), len(around), len(around)))
            text = " ".join(
                [*some("setting", 0, 1, 1, 1), *around[:place], *asked, *around[place:]]
            )
        elif rng.random() < (0.22 if rules else 0.09):
            around = rules if rules and rng.random() < 0.65 else some("aside", 1, 1, 2)
            place = rng.choice((0, 0, len(around)))
            text = " ".join([*around[:place], _capitalise(_punctuate(text)), *around[place:]])
        else:
            text = self._casual(text, phrases)
        for _ in range(rng.choice((1, 1, 2)) if rng.random() < 0.15 else 0):
            text = mistype(text, rng)
        return tidy(text) or "?"

    def _casual(self, text: str, phrases: Phrases) -> str:
        rng = self.rng
        if rng.random() < 0.65:
            text = _punctuate(text)
        if rng.random() < 0.22:
            text = f"{say('opener', phrases, rng)} {text}"
        if rng.random() < 0.15:
            comma = "" if text[-1] in ".?!" else rng.choice((",", ",", " -", ".", ""))
            text = f"{text}{comma} {say('closer', phrases, rng)}"
        if rng.random() < 0.1:
            text = re.sub(r"[,;:.?!]+(?= |$)", "", text) or text
        if rng.random() < 0.08:
            text = re.sub(r"\bthe ", "", text)
        return _capitalise(text) if rng.random() < 0.5 else text

    def _weighted(self, weights: Mapping[Item, float]) -> Item:
        return self.rng.choices(list(weights), list(weights.values()))[0]


def _trunks() -> list[str]:
    """The named tubes of an angiogram."""
    return [
        name
        for name, each in STRUCTURES.items()
        if each.geometry == "tube" and each.modalities == (XRAY.name,)
    ]


def _without_numbers(action: Action) -> Action:
    return replace(action, number=0, upper=None) if isinstance(action, do.Check) else action


@cache
def _action_phrases(action: Action, setting: str) -> Phrases:
    """Gather an action's tables: its subject's, its verb's, and those of its fields' values."""
    fields = {name: value for name, value in vars(action).items() if isinstance(value, str)}
    subject, verb = fields.pop("subject", ""), action.verb
    values = [value for value in fields.values() if value]
    names = [verb, *values, *(f"{verb}-{value}" for value in (subject, *values))]
    if fields.get("quantity") == "" and verb != do.Again.verb:
        names += [f"{verb}-nothing", f"{verb}-nothing-{fields.get('relation')}"]
    if (quantity := BIOMARKERS.get(fields.get("quantity", ""))) and quantity.is_count:
        names = ["counted", "count" if verb == do.Measure.verb else verb, *names[1:]]
    if fields.get("structure") in _trunks():
        names.insert(1, "coronary")
    phrases = phrases_of("common", setting, f"of-{subject or 'nothing'}", *names)
    structure = STRUCTURES.get(fields.get("structure") or subject)
    if structure and not {structure.name, f"of-{structure.name}"} & tables().keys():
        own = {"bare": literal(*structure.words), "kind": choice("$bare"), "y": choice("$clutter")}
        named = dict.fromkeys(("x", "name", "sg", "pl"), choice("the $bare"))
        return phrases | own | named | {"special": choice("$plain")}
    return phrases


def _punctuate(text: str) -> str:
    if text[-1] in ".?!":
        return text
    return text + ("?" if _QUESTION.search(text) else ".")


def _capitalise(text: str) -> str:
    # "β0" and "a loop" would turn into other symbols, "Β0" and mask "A".
    return text if text.startswith(("β", "a ")) else text[0].upper() + text[1:]
