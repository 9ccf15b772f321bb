import io
import json

import cv2
import numpy as np
import pytest
from PIL import Image

from tubemllm import TubeMLLM, topology
from tubemllm.cli import main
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
        ("count the connected components", 4),
        pytest.param(
            "count the conected components",
            4,
            marks=pytest.mark.xfail(reason="the packaged model declines it"),
        ),
        ("β1 of this mask?", 3),
        ("Are there any loops?", True),
        ("Is it all in one piece?", False),
        ("more than one component?", True),
        ("Does it have more than 3 loops?", False),
        ("Does it have at least 3 loops?", True),
        pytest.param(
            "fewer than 127 components?",
            True,
            marks=pytest.mark.xfail(reason="the packaged model declines it"),
        ),
        ("Between 5 and 10 loops?", False),
        ("What are the Betti numbers?", (4, 3)),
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
    masks = [damage.widen(vessels, 2), shattered, vessels[::-1, ::-1], np.zeros_like(vessels)]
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
        "Will I go blind?",
        "How many loops are in the upper half?",
        "Why are there so many loops?",
        "Draw the veins and tell me if she has glaucoma.",
        "1 " * 600,  # more pieces than the prompt encoder has positions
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


def test_one_call_gives_text_and_a_mask(model, photograph, shattered):
    reply = model("Please repair this segmentation.", photograph, shattered)
    assert reply.text == "This is your mask, refined."
    assert np.array_equal(reply.mask, model.refine(photograph, shattered).mask)


def test_other_structures_may_be_mentioned(model, photograph, vessels):
    reply = model("Segment the retinal vessels. The optic disc is not a vessel.", photograph)
    assert np.array_equal(reply.mask, vessels)


def test_a_conversation_is_remembered(model, photograph):
    chat, values = model.chat(photograph), model.measure(photograph).values
    assert chat.send("How tortuous are the veins?").value == values["vein_tortuosity"]
    assert chat.send("and the arteries?").value == values["artery_tortuosity"]
    assert chat.send("What is the AVR?").value == values["avr"]
    assert chat.send("What can you do?").text.startswith("I can draw the vessels")


def test_the_prompt_encoder_is_loaded_with_the_first_prompt(photograph):
    model = TubeMLLM.load()
    model.segment(photograph)
    loaded = model.model.engine._session.cache_info().currsize
    model("the veins", photograph)
    assert model.model.engine._session.cache_info().currsize == loaded + 1


def test_the_chat_command_answers_each_line(photograph, rings, tmp_path, monkeypatch, capsys):
    paths = [str(tmp_path / f"{name}.png") for name in ("image", "a", "b")]
    for path, pixels in zip(paths, (photograph, np.zeros_like(rings), rings), strict=True):
        Image.fromarray(pixels).save(path)
    lines = ["How many loops are in mask A?", "", "x" * 3000, "same for B"]
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(lines)))
    assert main(["chat", *paths, "--json"]) == 1
    printed = capsys.readouterr()
    assert [json.loads(line)["value"] for line in printed.out.splitlines()] == [0, 3]
    assert "the limit is 2000" in printed.err
