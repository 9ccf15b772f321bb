"""The production code against outputs of BAGEL's own code on tiny random weights."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

pytest.importorskip("transformers", reason="needs the bagel extra")

from tubemllm import TubeMLLM
from tubemllm.core.context import Context, text_piece
from tubemllm.core.flow import Guidance
from tubemllm.core.sampler import Sampler
from tubemllm.dialogue.sentences import SentenceLoop
from tubemllm.models.bagel.engine import EncodedPicture
from tubemllm.models.bagel.examples import Example, Target
from tubemllm.models.bagel.network import unfold
from tubemllm.models.bagel.objective import Objective
from tubemllm.models.bagel.pictures import ResizedPicture
from tubemllm.models.bagel.sampling import guided_sampler
from tubemllm.models.transcripts import reply_loss, transcript

BOS, EOS = 84, 85
UNGUIDED = Guidance(text=1)


@pytest.fixture(scope="module")
def cases(shared):
    return load_file(shared / "bagel-golden/cases.safetensors")


@pytest.fixture
def bagel(golden_folder):
    return TubeMLLM.load(golden_folder)


@pytest.fixture
def engine(bagel):
    return bagel.model.engine


def assert_matches(ours, theirs):
    ours = np.asarray(ours)
    assert ours.size == theirs.size
    np.testing.assert_allclose(ours.reshape(theirs.shape), theirs, atol=3e-5, rtol=0)


def turn(ids):
    return [BOS, *ids.tolist(), EOS]


def as_latent(rows):
    return rows.T.reshape(1, 64, 3, 4)


def as_rows(latent):
    return np.asarray(latent).reshape(64, 12).T


def watch(module):
    """A list that gets the inputs and the output of each call."""
    calls = []
    module.register_forward_hook(lambda _, inputs, output: calls.append((inputs, output)))
    return calls


def picture(cases, name="edit", suffix=""):
    return ResizedPicture(*(cases[f"{name}.{use}_image{suffix}"][None] for use in ("vae", "vit")))


def editor(engine, cases, *more, **changes):
    engine.config = replace(engine.config, **changes)
    pictures = [EncodedPicture(engine, each) for each in (picture(cases), *more)]
    return guided_sampler(engine, pictures, turn(cases["edit.prompt_ids"]))


def velocity(sampler, cases):
    return as_rows(sampler.estimate(as_latent(cases["edit.x_t"]), cases["edit.t"].reshape(1))[1])


def test_the_vision_encoder_and_its_connector(engine, cases):
    calls = watch(engine.network.vision.connector)
    engine.vision_piece(cases["und.image"][None])
    (((features,), connected),) = calls
    assert_matches(features, cases["und.vit_output"])
    assert_matches(connected, cases["und.connector_output"])


def test_the_text_loop_decodes_greedily(bagel, engine, cases, monkeypatch):
    context = Context.start(engine).read(engine.vision_piece(cases["und.image"][None]))
    pipeline = SimpleNamespace(context_with=lambda: context, modality="fundus", model=bagel)
    monkeypatch.setattr(bagel.tokenizer, "prompt", lambda _: turn(cases["und.prompt_ids"]))
    bagel.tokenizer.longest_reply = 5
    heard, said = watch(engine.network.text_embedding), watch(engine.network.text_head)

    SentenceLoop(pipeline, "the case's ids stand in for this", [], True).actions()

    assert_matches(said[0][1], cases["und.logits"])
    assert_matches(torch.cat([logits for _, logits in said]), cases["und.greedy_logits"])
    assert [ids.item() for (ids,), _ in heard[1:]] == cases["und.greedy_ids"].tolist()


def test_text_between_two_images(engine, cases):
    context = Context.start(engine)
    for image, ids in (("image_a", "ids_1"), ("image_b", "ids_2")):
        context = context.read(engine.vision_piece(cases[f"und2.{image}"][None]))
        context = context.read_ids(turn(cases[f"und2.{ids}"]))
    assert_matches(context.read_ids([BOS]).logits(), cases["und2.logits"])


def test_the_velocity_in_each_of_the_three_contexts(engine, cases):
    times = watch(engine.network.patch_encoder.time)
    velocities = watch(engine.network.patch_decoder)
    velocity(editor(engine, cases), cases)
    assert_matches(times[-1][1], cases["edit.time_embedding"])
    for (_, found), name in zip(velocities, ("", "_no_text", "_no_image"), strict=True):
        assert_matches(found, cases[f"edit.velocity{name}"])


@pytest.mark.parametrize("renorm", ["text_channel", "channel", "global"])
def test_guidance(engine, cases, renorm):
    sampler = editor(engine, cases, guidance=Guidance(renorm=renorm))
    assert_matches(velocity(sampler, cases), cases[f"edit.guided_{renorm}"])


@pytest.mark.parametrize(
    ("name", "guidance"), [("plain", UNGUIDED), ("guided", Guidance(times=(0.6, 1)))]
)
def test_the_sampler(engine, cases, name, guidance):
    sampler = editor(engine, cases, steps=4, guidance=guidance)
    assert type(sampler) is Sampler
    *_, last = sampler.trajectory(as_latent(cases["edit.x_t"]))
    assert_matches(as_rows(last.clean), cases[f"edit.sampled_{name}"])
    if name == "plain":
        assert_matches(engine.vae.decode(last.clean), cases["edit.sampled_plain_decoded"])


def test_a_second_input_image(engine, cases):
    sampler = editor(engine, cases, picture(cases, "edit2", "_b"), guidance=UNGUIDED)
    assert_matches(velocity(sampler, cases), cases["edit2.velocity"])


def test_the_vae(engine, cases):
    calls = watch(engine.vae.encoder)
    latent = engine.encode(cases["vae.image"])
    assert_matches(calls[0][1], np.concatenate([cases["vae.mean"], cases["vae.logvar"]], 1))
    assert_matches(unfold(latent, 2), cases["vae.latent"])
    assert_matches(engine.vae.decode(latent), cases["vae.decoded"])

    sampled = unfold(engine.encode(cases["vae.image"], np.random.default_rng(0)), 2)
    noise = np.random.default_rng(0).standard_normal(sampled.shape)
    assert_matches(sampled, cases["vae.latent"] + 0.3611 * np.exp(cases["vae.logvar"] / 2) * noise)


@pytest.fixture
def example(cases):
    target = Target(
        turn(cases["edit.prompt_ids"]),
        cases["train.target_image"].reshape(1, 3, 48, 64),
        as_latent(cases["train.noise"]),
        cases["train.t"].reshape(1),
        is_dropped=[False] * 3,
    )
    return Example([picture(cases)], target, transcript([(turn(cases["train.answer_ids"]), True)]))


def test_one_training_pass(engine, cases, example, monkeypatch):
    passes, velocities = watch(engine.network.transformer), watch(engine.network.patch_decoder)
    errors = []
    monkeypatch.setattr(
        "tubemllm.models.bagel.objective.flow_loss",
        lambda ours, target, _: errors.append((ours - target).square()),
    )
    Objective(engine, adaptive_lambda=0)(example)
    monkeypatch.undo()
    losses = Objective(engine, adaptive_lambda=0)(example)

    (_, cache, positions, bias, _, generation, _), (hidden, _) = passes[0]
    assert (len(passes), cache.numel()) == (2, 0)  # one pass each, with no cache
    assert positions[0].tolist() == cases["train.position_ids"].tolist()
    assert np.array_equal(bias[0, 0] == 0, cases["train.attention_mask"])
    assert np.array_equal(generation, np.flatnonzero(cases["train.is_generation_token"]))
    assert_matches(velocities[0][1], cases["train.velocity"])
    assert_matches(as_rows(errors[0]), cases["train.squared_error"])
    each_token = reply_loss(engine, hidden[:, -5:], [example.talk], "none")
    assert_matches(each_token, cases["train.cross_entropy"])
    assert_matches(losses["mask"], cases["train.squared_error"].mean())
    assert_matches(losses["text"], cases["train.cross_entropy"].mean())


def test_the_adaptive_weights_come_from_the_clean_estimate(engine, cases, example):
    """With the paper's τ taken for BAGEL's t, equation 5 would decode the noise."""
    time, target = cases["train.t"].item(), example.target
    noisy = (1 - time) * engine.encode(target.pixels).numpy() + time * target.noise
    clean = torch.from_numpy(noisy - time * as_latent(cases["train.velocity"]))
    errors = np.abs(engine.vae.decode(clean).numpy().clip(-1, 1) - target.pixels) / 2
    weights = 1 + 10 * errors.reshape(3, 3, 16, 4, 16).mean((0, 2, 4)).reshape(12, 1)

    loss = Objective(engine, adaptive_lambda=10)(example)["mask"]

    assert loss.item() == pytest.approx((weights**2 * cases["train.squared_error"]).mean(), 1e-5)


@pytest.mark.parametrize(
    ("is_dropped", "positions"),
    [
        ([True, False, False], [1] * 14 + [*range(2, 10)] + [10] * 14),
        ([False, False, True], [0] * 14 + [1] * 14 + [2] * 14),
        ([True, True, True], [2] * 14),
    ],
)
def test_a_dropped_picture_keeps_its_position_and_dropped_text_does_not(
    engine, example, is_dropped, positions
):
    passes = watch(engine.network.transformer)
    Objective(engine, 10)(Example(example.pictures, replace(example.target, is_dropped=is_dropped)))
    assert passes[0][0][2][0].tolist() == positions


def test_a_likelihood_is_the_sum_over_its_steps(engine, cases):
    image = engine.vision_piece(cases["und.image"][None])
    question = text_piece(engine, [[*turn(cases["und.prompt_ids"]), BOS]])
    ids = cases["und.greedy_ids"].tolist()
    steps = torch.from_numpy(cases["und.greedy_logits"]).log_softmax(1)[range(5), ids]
    found = Context.start(engine).read(image, question).likelihood(ids)
    assert found == pytest.approx(steps.sum().item(), abs=1e-4)
