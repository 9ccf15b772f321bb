import pytest
from hypothesis import given
from hypothesis import strategies as st

from tubemllm.dialogue import answers
from tubemllm.dialogue.evidence import evidence_scales, evidence_tokens
from tubemllm.dialogue.prompts import Request
from tubemllm.dialogue.replies import read_out

COUNTS = {("loops", "A"): 12, ("loops", "B"): 1, ("components", "drawn"): 3}


@pytest.mark.parametrize(
    ("request_", "masks", "text", "value"),
    [
        (Request("count.loops", "mask"), 1, "The mask that you gave has 12 loops.", 12),
        (Request("count.loops", "B"), 2, "Mask B has 1 loop.", 1),
        (Request("count.loops"), 2, "Mask A has 12 loops, and mask B has 1 loop.", None),
        (
            Request("count.components", "veins"),
            0,
            "The mask that I drew of the veins has 3 connected components.",
            3,
        ),
        (
            Request("check.loops.more", "A", 12),
            2,
            "No, mask A has 12 loops, which is not more than 12.",
            False,
        ),
        (
            Request("check.loops.at_least", "A", 12),
            2,
            "Yes, mask A has 12 loops, which is at least 12.",
            True,
        ),
    ],
)
def test_measurements_are_filled_in(request_, masks, text, value):
    said = read_out(answers.measured(request_, masks), lambda *named: COUNTS[named])
    assert said == (text, value)
    assert type(said[1]) is type(value)


def test_estimates_and_choices_have_values():
    assert read_out(answers.estimated(104), None) == ("My estimate is 104.", 104)
    assert read_out(answers.choice("A", "worse"), None) == ("The worse topology is in mask B.", "B")
    assert read_out(answers.choice(None, "better"), None)[1] is None


measurements = st.fixed_dictionaries(
    {
        "paths kept": st.floats(0, 100),
        "paths confirmed": st.floats(0, 100),
        "cldice": st.floats(0, 100),
        "unmatched": st.integers(0, 5000),
        "extra loops": st.integers(-500, 500),
    }
)


@given(measurements, measurements)
def test_evidence_is_in_the_vocabulary_and_mirrors_on_a_swap(first, second):
    def levels(tokens):
        return [int(token[:-1].split(":")[1]) for token in tokens]

    pair = evidence_tokens([first, second])
    known = {token for scale in evidence_scales() for token in scale}
    assert {*pair, *evidence_tokens([first])} <= known
    assert levels(evidence_tokens([second, first])) == [-level for level in levels(pair)]
