"""The wordings that the model is trained on, and those that are held out."""

import json
import re
from collections import Counter, defaultdict
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tubemllm import InputError
from tubemllm.benchmark.wordings import held_out, is_expected, read_prompts
from tubemllm.dialogue import actions as do
from tubemllm.dialogue.numbers import number_names, numbers_in
from tubemllm.dialogue.prompts import PromptWriter


@pytest.fixture(scope="module")
def prompts():
    writer = PromptWriter(Random(0))
    return [writer.write() for _ in range(12_000)]


def test_every_request_is_written_and_no_markup_is_left(prompts):
    tokens = Counter(token for prompt in prompts for token in do.spell(prompt.actions))
    assert not {t for t in do.action_tokens() if not t.startswith("<subject")} - tokens.keys()
    for text, actions, _ in prompts:
        assert do.parse(do.spell(actions)) == actions
        assert text and not re.search(r"[{}|$]|  ", text)


def test_a_check_names_its_numbers(prompts):
    for text, actions, _ in prompts:
        for check in (each for each in actions if isinstance(each, do.Check)):
            assert {check.number, check.upper} <= {None, 0, 1, *numbers_in(text)}, text


def test_the_same_words_seldom_get_two_replies(prompts):
    replies = defaultdict(set)
    for text, actions, modality in prompts:
        replies[text.lower().rstrip("?."), modality].add(tuple(actions))
    assert sum(len(each) > 1 for each in replies.values()) < 6


def test_the_same_seed_writes_the_same_prompts(prompts):
    writer = PromptWriter(Random(0))
    assert [writer.write() for _ in range(100)] == prompts[:100]


@given(st.integers(0, 1000))
def test_numbers_in_words_are_read_back(number):
    for name in (str(number), f"{number:,}", *number_names(number)):
        assert numbers_in(f"More than {name} loops?") == {number}


def test_every_held_out_prompt_has_a_plan():
    val, test = held_out("val"), held_out("test")
    assert len(val) > len(test) > 50
    for case in val + test:
        assert is_expected((), case) == (not case.actions)


def test_a_file_of_prompts_is_read_or_its_fault_is_named(tmp_path):
    path = tmp_path / "prompts.jsonl"
    row = {"prompt": "and B?", "before": ["under 5 in A?"], "masks": 2}
    path.write_text(json.dumps(row | {"expect": "range:loops:B:0:4"}) + "\r\n\n", "utf-8-sig")
    (case,) = read_prompts(path)
    assert is_expected([do.Check(quantity="loops", relation="fewer", number=5, subject="B")], case)
    assert not is_expected(
        [do.Check(quantity="loops", relation="at_most", number=5, subject="B")], case
    )
    path.write_text(json.dumps(row | {"expect": "sing"}))
    with pytest.raises(InputError, match="line 1"):
        read_prompts(path)
