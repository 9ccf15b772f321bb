import re
from collections import defaultdict
from functools import cache

import numpy as np
import pytest

from tubemllm.dialogue.prompts import (
    INTENTS,
    MODALITIES,
    SPLITS,
    SUBJECTS,
    Request,
    write_prompt,
    write_wording,
)

SUBJECT_WORDS = {
    "arteries": r"arter|oxygen|inflow|feeding",
    "veins": r"vein|venous|venul|oxygen|outflow|draining",
    "A": r"\bA\b|first|1st|former",
    "B": r"\bB\b|second|2nd|latter|last",
}


def requests():
    for intent in INTENTS:
        subjects = SUBJECTS if intent.startswith(("count.", "check.")) else ("image",)
        numbers = (0, 1, 2, 37) if intent.startswith("check.") else (0,)
        for subject in subjects:
            for number in numbers:
                for modality in MODALITIES:
                    yield Request(intent, subject, number, modality)


def meaning(request):
    if request.intent.startswith("decline."):
        return "decline"
    # Whether a mask comes with the prompt tells these two apart, so both may go unsaid.
    subject = "image" if request.subject == "mask" else request.subject
    return request.intent, subject, request.number


def plain(text):
    return " ".join(re.sub(r"[,;:.?!]", " ", text.lower()).split())


@cache
def sample(split):
    rng = np.random.default_rng(0)
    draws = {"check": 100, "count": 500} if split == "train" else {"check": 20, "count": 50}
    other = 2000 if split == "train" else 200
    return [
        (request, write_wording(request, split, rng))
        for request in requests()
        for _ in range(draws.get(request.intent[:5], other))
    ]


@pytest.mark.parametrize("split", SPLITS)
def test_every_request_expands_without_markup(split):
    rng = np.random.default_rng(1)
    texts = [text for _, text in sample(split)]
    texts += [write_prompt(request, split, rng, 0.5) for request in requests() for _ in range(10)]
    assert [text for text in texts if not text or re.search(r"[{}|$\n]|  |^ | $", text)] == []


def test_same_seed_gives_same_text():
    def write(seed):
        rng = np.random.default_rng(seed)
        return [write_prompt(request, "train", rng) for request in requests()]

    assert write(2) == write(2) != write(3)


@pytest.mark.parametrize(("seen", "unseen"), [("train", "val"), ("train", "test"), ("val", "test")])
def test_held_out_wordings_are_unseen(seen, unseen):
    known = {plain(text) for _, text in sample(seen)}
    assert known & {plain(text) for _, text in sample(unseen)} == set()


def test_no_wording_has_two_meanings():
    meanings = defaultdict(set)
    for split in SPLITS:
        for request, text in sample(split):
            meanings[plain(text)].add(meaning(request))
    assert {text: found for text, found in meanings.items() if len(found) > 1} == {}


@pytest.mark.parametrize("split", SPLITS)
def test_subject_and_number_are_said(split):
    for request, text in sample(split):
        assert re.search(SUBJECT_WORDS.get(request.subject, ""), text), text
        if request.number > 1:
            assert re.search(r"\b(2|two)\b" if request.number == 2 else r"\b37\b", text), text


@pytest.mark.parametrize("split", SPLITS)
def test_the_other_modality_is_not_mentioned(split):
    other = {"fundus": r"x-ray|angiogra|coronar", "xray": r"fundus|retina"}
    for request, text in sample(split):
        if not request.intent.startswith(("modality", "decline.")):
            assert not re.search(other[request.modality], text.lower()), text


@pytest.mark.parametrize("intent", INTENTS)
def test_long_prompts_define_both_terms_whatever_is_asked(intent):
    rng = np.random.default_rng(4)
    texts = [write_prompt(Request(intent), "train", rng, 1.0).lower() for _ in range(100)]
    both = [
        re.search("component|β0|betti|b0", t) and re.search("loop|cycle|hole", t) for t in texts
    ]
    # A typo may hit either term.
    assert sum(map(bool, both)) >= 90


def test_typos_spare_numbers():
    rng = np.random.default_rng(5)
    request = Request("check.loops.more", "B", 17)
    for _ in range(1000):
        assert re.search(r"\b(17|seventeen)\b", write_prompt(request, "train", rng).lower())


def test_unknown_values_are_refused():
    with pytest.raises(ValueError, match="'dance' is not one of"):
        write_prompt(Request("dance"), "train", np.random.default_rng(6))
