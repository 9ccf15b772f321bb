"""Actions: their spelling, their planning in a conversation, and their answers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tubemllm import DeclinedError, topology
from tubemllm.datasets import damage
from tubemllm.dialogue import actions as do
from tubemllm.dialogue.chat import Chat
from tubemllm.dialogue.planning import Planner
from tubemllm.dialogue.quantities import BIOMARKERS
from tubemllm.dialogue.sentences import actions_in
from tubemllm.dialogue.speaking import Reading

LOOPS = do.Count(quantity="loops")


def loops(subject):
    return do.Count(quantity="loops", subject=subject)


def last_plan(masks, *turns, modality="fundus"):
    planner = Planner(modality, ("vessels",) * masks if isinstance(masks, int) else masks)
    for turn in turns:
        plan = planner.plan(turn if isinstance(turn, list) else [turn])
        planner = planner.after(plan)
    return plan


@pytest.fixture
def ask(model, photograph, monkeypatch):
    """Answer as if the model had read the prompt as these actions."""

    def ask(actions, *masks, prompt="5 to 10", image=photograph, sure=1.0, **options):
        reading = Reading(sure, actions if isinstance(actions, list) else [actions])
        monkeypatch.setattr(Chat, "_readings", lambda *_: [reading])
        return model.chat(image, *masks, **options).send(prompt)

    return ask


@given(st.lists(st.sampled_from(do.action_tokens()), max_size=6), st.integers(0, 2))
def test_any_tokens_are_a_plan_or_a_refusal(tokens, masks):
    for verb in do.ACTIONS:
        actions = do.parse([f"<do:{verb}>", *tokens])
        assert do.parse(do.spell(actions)) == actions
        try:
            assert len(last_plan(masks, actions)) <= len(actions)
        except DeclinedError as error:
            assert str(error).startswith("I can")


@pytest.mark.parametrize(
    ("masks", "turns", "expected"),
    [
        (0, [LOOPS], loops("vessels")),
        (1, [loops("vessels")], loops("A")),
        (2, [LOOPS], loops("masks")),
        (("disc",), [loops("vessels")], loops("vessels")),
        (("veins",), [loops("veins")], loops("A")),
        (0, [do.Draw(structure="veins"), LOOPS], loops("veins")),
        (0, [do.Draw(structure="disc"), LOOPS], loops("vessels")),
        (0, [loops("veins"), do.Again(subject="arteries")], loops("arteries")),
        (2, [loops("A"), do.Again(subject="other")], loops("B")),
        (1, [do.Refine(), LOOPS], loops("refined A")),
        (0, [do.Again(subject="veins")], do.Draw(structure="veins")),
        (0, [loops("veins"), do.Draw(structure="it")], do.Draw(structure="veins")),
        (
            0,
            [do.Measure(quantity="crve"), do.Again(subject="arteries")],
            do.Measure(quantity="crae", subject="vessels"),
        ),
        (
            0,
            [do.Draw(structure="veins"), do.Measure(quantity="density")],
            do.Measure(quantity="density", subject="vessels"),
        ),
        (
            2,
            [do.Compare(quantity="components", relation="more"), do.Again(quantity="loops")],
            do.Compare(quantity="loops", relation="more", subject="masks"),
        ),
        (1, [[LOOPS, do.Count(quantity="components")]], do.Count(quantity="betti", subject="A")),
    ],
)
def test_what_is_left_unsaid_is_filled_in(masks, turns, expected):
    assert last_plan(masks, *turns) == (expected,)


@pytest.mark.parametrize(
    ("masks", "turns", "reason"),
    [
        (1, [loops("B")], "two masks"),
        (2, [do.Judge(verdict="good")], "say A or B"),
        (0, [do.Draw(structure="vessels"), do.Judge(verdict="good")], "my own mask"),
        (("veins",), [do.Judge(verdict="good")], "all vessels"),
        (("veins",), [do.Refine()], "all vessels"),
        (2, [do.Again(subject="B")], "refers to"),
        (0, [do.Measure(quantity="max_stenosis")], "in a fundus photograph"),
        (0, [[do.Draw(structure="veins"), do.Decline(reason="diagnosis")]], "diagnosis"),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_reason(masks, turns, reason):
    with pytest.raises(DeclinedError, match=reason):
        last_plan(masks, *turns)


def test_a_biomarker_is_the_one_that_measure_gives(ask, model, photograph):
    values = model.measure(photograph, spacing="6um").values
    reply = ask(do.Measure(quantity="crae"), spacing="6um")
    assert reply.value == values["crae_px"]
    assert f"{values['crae_px']:.4g} px, or {values['crae_um']:.4g} µm" in reply.text
    assert (
        ask(do.Measure(quantity="tortuosity", subject="veins")).value == values["vein_tortuosity"]
    )
    for name, quantity in BIOMARKERS.items():
        if "fundus" in quantity.modalities:
            reply = ask(do.Measure(quantity=name))
            assert ("not available: " in reply.text) == (values.get(quantity.column) is None)


def test_answers_about_two_masks_are_exact(ask, vessels):
    broken = damage.cut(vessels, 60, np.random.default_rng(0))
    counts = topology.count_components(broken), topology.count_loops(broken)
    assert ask(do.Count(quantity="betti", subject="B"), vessels, broken).value == counts
    assert ask(do.Score(metric="dice"), vessels, broken).value == topology.dice(vessels, broken)
    for relation, chosen in (("more", "B"), ("fewer", "A")):
        action = do.Compare(quantity="components", relation=relation)
        assert ask(action, vessels, broken).value == chosen
        assert ask(action, broken, broken).value is None


def test_breaks_are_where_the_mask_was_cut(ask, vessels):
    broken = damage.cut(vessels, 10, np.random.default_rng(0))
    places = ask(do.Breaks(), broken).value
    assert places and all(vessels[y, x] and not broken[y, x] for x, y in places)


def test_a_range_includes_its_ends_and_must_be_in_the_prompt(ask, vessels):
    between = do.Check(quantity="components", relation="between", number=5, upper=10)
    for count, is_within in ((4, False), (5, True), (10, True), (11, False)):
        dots = np.zeros_like(vessels)
        dots[300, 100 : 100 + 9 * count : 9] = True
        assert ask(between, dots, prompt="from five to 10?").value is is_within
    assert ask(between, vessels, prompt="from 5 to 100?").declined


def test_two_requests_get_both_answers(ask, model, photograph):
    reply = ask([do.Draw(structure="veins"), LOOPS])
    assert reply.value == topology.count_loops(reply.mask) == reply.values[1]
    assert reply.text.startswith("These are the veins. The mask that I drew of the veins has")


def test_an_unsure_reading_is_declined_with_what_can_be_asked(ask):
    reply = ask(LOOPS, sure=0.5)
    assert reply.declined and "I can draw the vessels" in reply.text


def test_a_follow_up_to_what_was_not_understood_is_declined(model, photograph, monkeypatch):
    readings = iter(
        [[Reading(0.4, [loops("veins")])], [Reading(1, [do.Again(subject="arteries")])]]
    )
    monkeypatch.setattr(Chat, "_readings", lambda *_: next(readings))
    chat = model.chat(photograph)
    assert chat.send("vein rings").declined and chat.send("and the arteries?").declined


def test_the_models_own_mask_is_not_judged(ask, vessels):
    reply = ask(do.Judge(verdict="good"), vessels)
    assert reply.declined and "my own mask" in reply.text


def test_a_blank_picture_is_no_kind_of_image(ask):
    assert "ungradable" in ask(do.Modality(), image=np.full((200, 200), 90, np.uint8)).text


@pytest.mark.parametrize(
    ("sentence", "action"),
    [
        ("<draw:refined> This is your mask , refined .", do.Refine(subject="A")),
        ("<draw:veins> The mask has <loops:drawn> .", loops("veins")),
        ("Mask A has <loops:A> , and mask B has <loops:B> .", loops("masks")),
        (
            "mask B has <loops:B> , which is <at_most> 1 2 .",
            do.Check(quantity="loops", relation="at_most", number=12, subject="B"),
        ),
        ("This is an X-ray angiogram .", do.Modality()),
    ],
)
def test_the_sentences_of_format_1_become_actions(sentence, action):
    assert actions_in(sentence.split()) == [action]
