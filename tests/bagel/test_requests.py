"""A model in BAGEL's layout behind the public interface."""

import json

import numpy as np
import pytest
import torch
from bagel import tiny
from safetensors.torch import load_file, save_file

pytest.importorskip("transformers", reason="needs the bagel extra")

from tokenizers import ByteLevelBPETokenizer

from tubemllm import DeclinedError, TubeMLLM, topology
from tubemllm.core.context import Context
from tubemllm.datasets.drawn import draw_angiogram
from tubemllm.dialogue import actions as do
from tubemllm.dialogue import grading
from tubemllm.dialogue.speaking import Look
from tubemllm.models.bagel import model as bagel
from tubemllm.models.bagel.prompts import standard_prompt
from tubemllm.models.bagel.tokenizer import BagelTokenizer

IMAGE, MASK = (pixels[:150, :200] for pixels in draw_angiogram(np.random.default_rng(0)))


@pytest.fixture
def told(monkeypatch):
    """For each mask that is drawn, the number of pictures and the prompt's ids."""
    calls, sampler = [], bagel.guided_sampler

    def noted(engine, pictures, prompt):
        calls.append((len(pictures), prompt))
        return sampler(engine, pictures, prompt)

    monkeypatch.setattr(bagel, "guided_sampler", noted)
    return calls


@pytest.fixture
def tuned(own_folder):
    tiny.write_json(own_folder, tubemllm=tiny.OWN | {"knows_replies": True, "speaks_actions": True})
    return TubeMLLM.load(own_folder)


@pytest.fixture
def script(tuned, monkeypatch):
    """Has the random model say these replies."""

    def say(*replies):
        ids = (index for reply in replies for index in tuned.tokenizer.reply(reply.tokens())[1:])
        monkeypatch.setattr(Context, "logits", lambda _: 99 * np.eye(96)[next(ids)])

    return say


def test_untuned_weights_draw_from_the_prompt_as_it_was_typed(tiny_folder, told):
    model = TubeMLLM.load(tiny_folder)
    plain = model.segment(IMAGE, reconnect=False)
    asked = model.segment(IMAGE, "Only the wide ones!", reconnect=False)
    refined = model.refine(IMAGE, MASK)

    prompts = standard_prompt(plain.modality, "vessels"), "Only the wide ones!"
    assert told[:2] == [(1, model.tokenizer.prompt(prompt)) for prompt in prompts]
    assert told[2] == (2, model.tokenizer.prompt(standard_prompt(plain.modality, "refined")))
    for result in (plain, asked, refined):
        assert (result.mask.dtype, result.mask.shape) == (bool, MASK.shape)
        assert 0 <= result.probability.min() < result.probability.max() <= 1
    assert not np.array_equal(plain.probability, asked.probability)
    again = TubeMLLM.load(tiny_folder).segment(IMAGE, reconnect=False)
    assert np.array_equal(again.probability, plain.probability)


def test_a_processor_without_bfloat16_draws_in_float32(tiny_folder, without_bfloat16):
    model = TubeMLLM.load(tiny_folder)
    with without_bfloat16:
        assert model.segment(IMAGE, modality="xray").mask.shape == MASK.shape


def test_bfloat16_weights_run_as_bfloat16_and_agree_with_float32(
    tiny_folder, own_folder, monkeypatch
):
    monkeypatch.setattr("torch.cpu.get_capabilities", lambda: {"avx512_bf16": True})
    weights = load_file(tiny_folder / "ema.safetensors")
    save_file({n: each.float() for n, each in weights.items()}, own_folder / "ema.safetensors")
    half, single = TubeMLLM.load(tiny_folder), TubeMLLM.load(own_folder)
    kinds = set()
    half.model.engine.network.transformer.register_forward_hook(
        lambda _, i, o: kinds.add(o[1].dtype)
    )

    found, expected = (m.segment(IMAGE, modality="xray").probability for m in (half, single))

    assert (
        kinds
        == {weight.dtype for weight in half.model.engine.network.parameters()}
        == {torch.bfloat16}
    )
    assert 0 < np.abs(found - expected).mean() < 0.1 * expected.std()


def test_a_tuned_model_names_the_structure_and_draws_from_the_prompt(tuned, script, told):
    script(do.Draw(structure="veins"), do.Refine())
    assert tuned.segment(IMAGE, "blue ones", modality="fundus").structure == "veins"
    tuned.refine(IMAGE, MASK, "mend it", modality="fundus")
    assert told == [
        (1, tuned.tokenizer.prompt("blue ones")),
        (2, tuned.tokenizer.prompt("mend it")),
    ]

    script(do.Decline(reason="structure"))
    with pytest.raises(DeclinedError, match="I cannot find that structure"):
        tuned.segment(IMAGE, "the liver", modality="fundus")


def test_a_count_is_of_the_mask_that_segment_gives(tuned, script, told):
    script(do.Count(quantity="components"))
    reply = tuned.ask("How many pieces?", IMAGE, modality="xray")
    mask = tuned.segment(IMAGE, modality="xray").mask
    assert np.array_equal(reply.mask, mask)
    assert reply.value == topology.count_components(mask)
    assert told == [(1, tuned.tokenizer.prompt(standard_prompt("xray", "vessels")))]


def test_a_verdict_depends_on_the_mask(tuned):
    pipeline, *_ = tuned.look(IMAGE, modality="xray")
    first, second = (Look(pipeline, mask, False).mean(grading.GOOD) for mask in (MASK, ~MASK))
    assert 0 < first != second < 1


def test_a_model_that_was_taught_sentences_still_answers(own_folder, monkeypatch):
    tiny.write_json(own_folder, tubemllm=tiny.OWN | {"knows_replies": True})
    model = TubeMLLM.load(own_folder)
    ids = iter(model.tokenizer.reply(["good", ".", "<=true>", "It", "has", "<loops:A>", "."])[1:])
    monkeypatch.setattr(Context, "logits", lambda _: np.eye(96)[next(ids)])
    reply = model.ask("Is it good?", IMAGE, np.zeros_like(MASK), modality="xray")
    assert (reply.text, reply.value) == ("good. It has 0 loops.", True)


def test_every_reply_survives_a_byte_level_tokenizer(tubemdata, tmp_path):
    samples = tubemdata.samples("train")
    pieces = ByteLevelBPETokenizer()
    texts = [f"{sample.prompt} {' '.join(sample.reply)}" for sample in samples[::10]]
    pieces.train_from_iterator(texts, 900, show_progress=False)
    pieces.add_special_tokens(list(tiny.SPECIAL.values()))
    pieces.save(str(tmp_path / "tokenizer.json"))
    tokenizer = BagelTokenizer(tmp_path, 99, knows_replies=True, speaks_actions=True)

    for reply in {tuple(sample.reply) for sample in samples}:
        back = tokenizer.tokens(tokenizer.reply(reply)[1:-1])
        assert do.parse(back) == do.parse(reply) != []
    added = json.loads((tmp_path / "tokenizer.json").read_bytes())["added_tokens"]
    typed = tokenizer.prompt(" ".join(tiny.SPECIAL.values()))[1:-1]
    assert not set(typed) & {token["id"] for token in added}
