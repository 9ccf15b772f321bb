from dataclasses import replace

import numpy as np
import pytest
import torch

from tubemllm.core import flow
from tubemllm.core.context import Context, Piece
from tubemllm.core.sampler import Sampler
from tubemllm.core.sequence import Kind, Segment, lay_out
from tubemllm.core.torch_engine import TorchEngine
from tubemllm.models.nano.config import PRESETS
from tubemllm.models.nano.critical import cleaning_faults, drawing_faults, gap_pixels
from tubemllm.models.nano.encoded_image import EncodedImage, NanoDenoiser
from tubemllm.models.nano.network import Network
from tubemllm.training.flow_matching import flow_loss, token_weights


@pytest.fixture
def engine():
    torch.manual_seed(0)
    return TorchEngine(Network(replace(PRESETS["debug"], word_pieces=10)).eval())


@pytest.fixture
def image(engine):
    pixels = np.random.default_rng(0).standard_normal((1, 4, 64, 96), np.float32)
    return EncodedImage(engine, pixels)


def test_cached_equals_uncached(engine, image):
    mask, _ = image.encode_mask(np.random.default_rng(1).random((1, 64, 96)) > 0.5)
    noisy = image.picture(Kind.NOISY_LATENT, torch.randn(1, 6, 32))
    words = [0, 7, 515, 9, 1]
    at_once = Context.start(engine).read(image.piece, mask, image.text([words]), noisy).hidden

    context, parts = Context.start(engine), []
    for piece in (image.piece, mask, *(image.text([[word]]) for word in words), noisy):
        context = context.read(piece)
        parts.append(context.hidden)

    torch.testing.assert_close(torch.cat(parts, 1), at_once, atol=1e-5, rtol=0)


def test_padding_does_not_change_a_shorter_text(engine, image):
    noisy = torch.randn(1, 8, 32)

    def after(texts):
        piece = Piece(
            Segment.picture(Kind.NOISY_LATENT, (2, 3), len(texts)), noisy.repeat(len(texts), 1, 1)
        )
        return Context.start(engine, len(texts)).read(image.text(texts)).read(piece).hidden[0]

    torch.testing.assert_close(after([[0, 5, 1], [0, 6, 7, 8, 1]]), after([[0, 5, 1]]))


def test_each_expert_has_its_own_weights_and_they_share_attention(engine, image):
    def run():
        noisy = image.picture(Kind.NOISY_LATENT, torch.ones(1, 6, 32))
        hidden = Context.start(engine).read(image.text([[0, 5, 1]]), noisy).hidden
        return hidden[:, :3], hidden[:, 4:-1]

    text, latent = run()
    first_layer = engine.network.transformer.layers[0]
    with torch.no_grad():
        first_layer.generation.up_proj.weight.mul_(2)
        same_text, other_latent = run()
        first_layer.understanding.v_proj.weight.mul_(2)
        _, steered_latent = run()

    assert torch.equal(text, same_text)
    assert not torch.allclose(latent, other_latent)
    assert not torch.allclose(other_latent, steered_latent)


def test_the_instruction_steers_the_mask(engine, image):
    def sample(word):
        context = Context.start(engine).read(image.piece, image.text([[0, word, 1]]))
        return list(Sampler(context, NanoDenoiser(image)).trajectory())[-1].logits

    assert torch.equal(sample(5), sample(5))
    assert not torch.equal(sample(5), sample(6))


@pytest.mark.parametrize("grid", [(2, 3), (20, 22)])
def test_a_picture_weighs_the_same_in_attention_at_any_size(grid):
    segments = [Segment.picture(Kind.VISION, grid), Segment.text(np.zeros((1, 2)))]
    bias = lay_out([], segments, slopes=(1.0, 0.0)).bias
    np.testing.assert_allclose(np.exp(bias[..., 1:-3]).sum(-1), 4, rtol=1e-4)


def test_token_weights_of_a_worked_example():
    target = torch.tensor([[[[1.0, 1, 0, 0, 1, 0], [1, 1, 0, 0, 0, 0]]]])
    decoded = torch.tensor([[[[0.0, 0, 0, 0, 0, 1], [0, 0, 0, 0, 0, 0]]]], requires_grad=True)

    weights = token_weights(decoded, target, patch=2, strength=10)

    # All wrong; all right; a miss and a false alarm, which must not cancel.
    assert weights.flatten().tolist() == [11, 1, 6]
    assert not weights.requires_grad
    error = torch.ones(1, 8, 1, 3)
    assert flow_loss(error, 0 * error, weights).item() == pytest.approx((121 + 1 + 36) / 3)


def test_the_flow_runs_from_noise_at_one_to_the_clean_latent_at_zero():
    clean, noise = np.array([2.0, -1.0]), np.array([0.5, 3.0])
    latent = flow.interpolate(clean, noise, 0.7)
    np.testing.assert_allclose(flow.interpolate(clean, noise, 1.0), noise)
    np.testing.assert_allclose(flow.velocity_towards(clean, latent, 0.7), noise - clean)
    np.testing.assert_allclose(flow.euler_step(latent, noise - clean, 0.7, 0.0), clean)


def as_picture(pixels, shape):
    picture = np.zeros(shape)
    picture.flat[pixels.indices] = pixels.weights
    return picture


def test_a_break_is_critical_and_a_missed_tip_is_not():
    line = np.zeros((9, 40), bool)
    line[4] = True
    predicted = line.copy()
    predicted[4, 10:14] = predicted[4, 35:] = False
    expected = np.zeros(line.shape)
    expected[4, 10:14] = 1 / 2
    np.testing.assert_allclose(as_picture(gap_pixels(predicted, line), line.shape), expected)


def test_an_island_is_critical_and_the_tree_is_not():
    label = np.zeros((12, 40), bool)
    label[2] = label[8, 20:29] = True
    predicted = label.copy()
    predicted[6:8, 5:7] = True
    drawing = drawing_faults(predicted, label, label)
    cleaning, places = cleaning_faults(predicted, drawing.gaps), ([2, 6, 8], [5, 5, 22])
    assert as_picture(drawing.islands, label.shape)[places] == pytest.approx([0, 1 / 2, 0])
    assert as_picture(cleaning.islands, label.shape)[places] == pytest.approx([0, 1 / 2, 1 / 3])
    assert (label > as_picture(cleaning.given_up, label.shape)).sum() == 40
