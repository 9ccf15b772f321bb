from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image

from tubemllm import DeclinedError, InputError, topology
from tubemllm.datasets import damage
from tubemllm.datasets.drawn import draw_angiogram
from tubemllm.imaging.resize import resize, resize_mask


def test_the_sample_gives_a_connected_tree(model, photograph):
    result = model.segment(photograph)
    assert (result.mask.dtype, result.mask.shape) == (bool, photograph.shape[:2])
    assert 0.04 < result.mask.mean() < 0.15
    assert result.components <= 4
    assert result.modality == "fundus"
    assert topology.dice(result.probability > 0.5, result.mask) > 93
    assert all(result.mask[tuple(bridge.T)].all() for bridge in result.bridges)


def test_without_reconnection_nothing_is_drawn_or_dropped(model, photograph, vessels):
    raw = model.segment(photograph, reconnect=False)
    assert (raw.bridges, raw.dropped_area) == ([], 0)
    assert raw.components >= topology.count_components(vessels)


def test_a_path_and_an_array_agree(model, photograph, vessels, tmp_path):
    Image.fromarray(photograph).save(tmp_path / "eye.png")
    assert np.array_equal(model.segment(str(tmp_path / "eye.png")).mask, vessels)


def test_an_array_that_was_changed_in_place_is_read_again(model, photograph):
    image = photograph.copy()
    assert model.segment(image).mask.any()
    image[:] = 90
    assert not model.segment(image).mask.any()


@pytest.mark.parametrize("side", [400, 2400])
def test_the_size_of_the_image_changes_neither_tree_nor_topology(model, photograph, vessels, side):
    result = model.segment(resize(photograph, (side, side)))
    assert topology.cldice(resize_mask(result.mask, vessels.shape), vessels) > 85
    assert result.components <= 4


@pytest.mark.parametrize("padding", [0, 128, 255])
def test_padding_and_captions_are_not_vessels(model, photograph, vessels, padding):
    retina = photograph[..., :1] > 40
    margins = ((20, 120), (200, 10))
    image = np.pad(
        np.where(retina, photograph, padding), (*margins, (0, 0)), constant_values=padding
    )
    image = cv2.putText(image.astype(np.uint8), "OS 45 deg", (10, 800), 0, 1.5, (60, 60, 60), 2)
    mask = model.segment(image).mask
    assert topology.dice(mask, np.pad(vessels, margins)) > 90
    assert not mask[750:].any()


def test_a_red_free_photograph_is_a_fundus(model, photograph, vessels):
    result = model.segment(photograph[..., 1])
    assert result.modality == "fundus"
    assert topology.dice(result.mask, vessels) > 88


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_picture_has_no_vessels(model, level):
    assert not model.segment(np.full((300, 400), level, np.uint8)).mask.any()


@pytest.mark.xfail(reason="the packaged model overlooks the negation")
def test_a_structure_can_be_asked_for_by_what_it_is_not(model, photograph):
    assert model.segment(photograph, "everything but the veins").structure == "arteries"


def test_prompts_pick_the_structure(model, photograph, vessels):
    arteries = model.segment(photograph, "only the arteries").mask
    veins = model.segment(photograph, "only the veins").mask
    assert topology.dice(arteries, veins) < 25
    assert topology.dice(arteries | veins, vessels) > 80
    green = photograph[..., 1] / cv2.blur(photograph[..., 1], (31, 31)).clip(1)
    assert green[veins].mean() < green[arteries].mean()  # veins are the darker

    disc = model.segment(photograph, "outline the optic disc")
    assert disc.components == 1
    assert np.hypot(*(np.argwhere(disc.mask).mean(0) - (322, 112))) < 20


@pytest.mark.parametrize("prompt", ["segment the liver", "how many loops are there?"])
def test_segment_refuses_what_is_not_a_mask_it_can_draw(model, photograph, prompt):
    with pytest.raises(DeclinedError):
        model.segment(photograph, prompt)


def test_an_angiogram_is_detected_and_segmented(model):
    image, truth = draw_angiogram(np.random.default_rng(1))
    result = model.segment(image)
    assert result.modality == "xray"
    assert topology.dice(result.mask, truth) > 88
    assert model.segment(image, modality="fundus").modality == "fundus"


@pytest.mark.parametrize(
    "gap",
    [
        pytest.param(
            14, marks=pytest.mark.xfail(reason="the packaged model bridges so short a gap")
        ),
        30,
    ],
)
def test_an_occlusion_stays_open_and_the_vessel_beyond_it_is_kept(model, gap):
    x = np.arange(40, 470)
    course = np.column_stack([x, 250 + 90 * np.sin(x / 80)]).astype(np.int32)
    truth = cv2.polylines(np.zeros((512, 512), np.uint8), [course], False, 1, 10)
    truth[:, 300 : 300 + gap] = 0
    noise = np.random.default_rng(0).normal(0, 4, truth.shape)
    image = cv2.GaussianBlur(160 - 70.0 * truth, (0, 0), 1.5) + noise

    result = model.segment(image.astype(np.uint8), modality="xray")

    assert result.components == 2
    assert not result.mask[:, 300 + gap // 2].any()
    assert result.mask[:, 340:][truth[:, 340:] > 0].mean() > 0.85


def test_refinement_mends_cuts_and_leaves_the_rest(model, photograph, vessels):
    broken = damage.cut(vessels, 45, np.random.default_rng(0))
    before = topology.score(broken, vessels)
    after = topology.score(model.refine(photograph, broken).mask, vessels)
    assert before["correct_paths"] < 60 < 85 < after["correct_paths"]
    assert after["dice"] > 96


def test_refinement_keeps_the_given_masks_width(model, photograph, vessels):
    wider = cv2.dilate(vessels.view(np.uint8), np.ones((2, 2), np.uint8))
    refined = model.refine(photograph, wider).mask
    assert topology.dice(refined, wider) > topology.dice(refined, vessels)


def test_threads_get_their_own_results(model, photograph):
    images = [photograph, photograph[::-1], photograph[:, ::-1], photograph[100:]]
    expected = [model.segment(image).mask for image in images]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal([r.mask for r in pool.map(model.segment, images)], expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, image: model.segment(image, " "), "empty"),
        (lambda model, image: model.segment(image, "veins " * 400), "limit is 2000"),
        (lambda model, image: model.segment(image, modality="ct"), "fundus or xray"),
        (lambda model, image: model.segment(image[:8]), "at least 32"),
        (lambda model, image: model.refine(image, np.ones((9, 9), bool)), "same size"),
    ],
)
def test_bad_input_names_the_cause(model, photograph, call, message):
    with pytest.raises(InputError, match=message):
        call(model, photograph)
