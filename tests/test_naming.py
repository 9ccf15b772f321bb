"""Masks that a prompt calls by name, or that a viewer shows."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tubemllm.dialogue import actions as do
from tubemllm.dialogue.naming import with_letters
from tubemllm.dialogue.planning import Planner
from tubemllm.errors import DeclinedError


@pytest.mark.parametrize(
    ("prompt", "names", "read"),
    [
        (
            "Is LWNet better than the obs2 mask?",
            ["lwnet.png", "obs2.tif"],
            "Is mask A better than mask B?",
        ),
        (
            "33.png (2) or 33.png, in 33 words",
            ["33.png", "33.png (2)"],
            "mask B or mask A, in 33 words",
        ),
        ("Is a.png, refined good?", ["a.png", "a.png, refined"], "Is mask B good?"),
        ("Is this mask good? Show the veins.", ["good.png", "veins.png"], None),
        ("Refine “veins.png”.", ["", "veins.png"], "Refine mask B."),
    ],
)
def test_names_become_letters_and_other_words_stay(prompt, names, read):
    assert with_letters(prompt, names, 2) == (read or prompt)


@pytest.mark.parametrize("names", [["x.png", "y.png", "lwnet.png"], ["lwnet.png", "lwnet.tif"]])
def test_a_mask_that_is_not_at_hand_or_not_the_only_one_is_declined(names):
    with pytest.raises(DeclinedError, match="A or B"):
        with_letters("Refine lwnet", names, 2)


@given(st.text(max_size=20))
def test_any_file_can_be_named(stem):
    assert with_letters(f"Judge x{stem}x.png now", [f"x{stem}x.png"], 1) == "Judge mask A now"


def test_this_mask_is_the_one_that_is_shown():
    def plan(shown, action):
        return Planner("fundus", ("vessels",) * 2, subject=shown, shown=shown).plan([action])[0]

    count = do.Count(quantity="loops", subject=do.MASK)
    assert [plan(shown, count).subject for shown in ("B", "veins")] == ["B", "veins"]
    assert plan("B", do.Refine()) == do.Refine(subject="B")
    for shown in ("veins", "disc", "vessels"):
        with pytest.raises(DeclinedError):
            plan(shown, do.Judge(verdict="good"))
