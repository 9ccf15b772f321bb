import cv2
import numpy as np
import pytest

from tubemllm import topology
from tubemllm.datasets import damage


@pytest.fixture(scope="module")
def rings(photograph):
    """Four components, of which three are loops."""
    mask = np.zeros(photograph.shape[:2], np.uint8)
    for x in (150, 300, 450):
        cv2.circle(mask, (x, 300), 40, 1, 3)
    mask[500, 200:400] = 1
    return mask > 0


@pytest.fixture(scope="module")
def shattered(vessels):
    return damage.cut(vessels, 100, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("question", "value"),
    [
        ("How many loops are there?", 3),
        ("count the conected components", 4),
        ("β1 of this mask?", 3),
        ("Are there any loops?", True),
        ("Is it all in one piece?", False),
        ("more than one component?", True),
        ("Does it have more than 3 loops?", False),
        ("Does it have at least 3 loops?", True),
        ("fewer than 127 components?", True),
    ],
)
def test_answers_on_a_given_mask_are_exact(model, photograph, rings, question, value):
    answer = model.ask(question, photograph, rings)
    assert (type(answer.value), answer.value) == (type(value), value)
    assert "the mask that you gave" in answer.text.lower()


def test_a_count_on_an_image_is_that_of_the_mask_that_is_shown(model, photograph, vessels):
    answer = model.ask("How many loops do the vessels form?", photograph)
    assert np.array_equal(answer.mask, vessels)
    assert answer.value == topology.count_loops(vessels)
    assert f"I drew of the vessels has {answer.value} loops" in answer.text


def test_the_question_picks_one_of_two_masks(model, photograph, vessels, rings):
    assert model.ask("How many loops are in mask B?", photograph, vessels, rings).value == 3
    assert model.ask("How many loops are in the first mask?", photograph, rings, vessels).value == 3


def test_good_fragmented_and_misplaced_masks_are_told_apart(model, photograph, vessels, shattered):
    masks = [vessels, shattered, vessels[::-1, ::-1], np.zeros_like(vessels)]
    verdicts = [model.ask("Is this mask good?", photograph, mask).value for mask in masks]
    assert verdicts == [True, False, False, False]
    assert model.ask("Is this a bad mask?", photograph, shattered).value is True


def test_the_choice_follows_the_mask_through_a_swap(model, photograph, vessels, shattered):
    assert model.ask("Which mask is better?", photograph, vessels, shattered).value == "A"
    assert model.ask("Which mask is better?", photograph, shattered, vessels).value == "B"
    assert model.ask("Which one is worse?", photograph, vessels, shattered).value == "B"
    assert model.ask("Which mask is better?", photograph, vessels, vessels).value is None


@pytest.mark.parametrize(
    "question",
    [
        "Does this patient have diabetic retinopathy?",
        "What will the weather be tomorrow?",
        "segment the liver",
        "Which mask is better?",  # there are none
        "这是什么病？",
    ],
)
def test_other_requests_are_declined(model, photograph, question):
    answer = model.ask(question, photograph)
    assert (answer.declined, answer.value, answer.mask) == (True, None, None)
    assert answer.text.startswith("I ")


def test_an_unaided_count_says_that_it_is_an_estimate(model, photograph):
    answer = model.ask("How many loops?", photograph, unaided=True)
    assert type(answer.value) is int
    assert "estimate" in answer.text
    assert answer.mask is None


def test_one_call_gives_text_and_a_mask(model, photograph, shattered):
    reply = model("Please repair this segmentation.", photograph, shattered)
    assert reply.text == "This is your mask, refined."
    assert np.array_equal(reply.mask, model.refine(photograph, shattered).mask)
