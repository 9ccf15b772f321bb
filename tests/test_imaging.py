import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tubemllm.datasets.drawn import draw_angiogram
from tubemllm.imaging.field import find_field
from tubemllm.imaging.normalise import normalise
from tubemllm.imaging.resize import resize_mask
from tubemllm.imaging.scaled import ScaledImage
from tubemllm.topology import count_components, dice


def field_mask(image):
    field, mask = find_field(image), np.zeros(image.shape[:2], bool)
    mask[field.box] = field.mask(field.shape)
    return mask


@pytest.mark.parametrize("padding", [0, 30, 128, 255])
def test_the_field_is_found_on_any_padding(photograph, padding):
    retina = photograph[..., 0] > 40
    image = np.where(retina[..., None], photograph, np.uint8(padding))
    margins = ((10, 200), (300, 40))
    image = np.pad(image, (*margins, (0, 0)), constant_values=padding)
    cv2.putText(image, "left eye", (20, 880), 0, 1, (200, 200, 0), 2)
    assert dice(field_mask(image), np.pad(retina, margins)) > 98


@given(st.tuples(*[st.integers(0, 90)] * 4), st.sampled_from([0, 1, 128, 255]))
def test_margins_only_move_the_field(photograph, margins, padding):
    image = photograph[::3, ::3]
    padded = cv2.copyMakeBorder(image, *margins, cv2.BORDER_CONSTANT, value=[padding] * 3)
    assert np.array_equal(
        field_mask(padded), np.pad(field_mask(image), np.reshape(margins, (2, 2)))
    )


def test_the_plain_ground_of_a_drawing_is_no_margin():
    image = cv2.line(np.full((200, 200, 3), 180, np.uint8), (60, 40), (150, 170), (60, 60, 60), 4)
    assert field_mask(image).all()


def test_a_black_frame_on_a_white_page_is_peeled_twice(photograph):
    page = np.pad(photograph, ((100, 100), (100, 100), (0, 0)), constant_values=255)
    assert dice(field_mask(page), np.pad(photograph[..., 0] > 40, 100)) > 98


def test_a_shaded_side_stays_in_the_field(photograph):
    shade = np.linspace(0.04, 1, 704)[None, :, None]
    retina = photograph[..., 0] > 100
    assert field_mask((photograph * shade).astype(np.uint8))[retina].mean() > 0.995


def test_a_frame_without_padding_is_kept_whole(photograph):
    assert field_mask(photograph[200:500, 200:500]).all()
    assert field_mask(np.zeros((64, 80, 3), np.uint8)).all()
    image, vessels = draw_angiogram(np.random.default_rng(1))
    assert field_mask(image)[vessels].all()


def test_exposure_hardly_changes_the_networks_input(photograph):
    field = field_mask(photograph)
    bright, dark = normalise(photograph, field), normalise(photograph * np.float32(0.5), field)
    assert np.abs(bright - dark).mean() < 0.05 * np.abs(bright).mean()
    assert not bright[:, ~field].any()


@given(st.integers(0, 10_000), st.floats(0.15, 3))
def test_resizing_a_mask_breaks_no_vessel(seed, scale):
    rng = np.random.default_rng(seed)
    mask = np.zeros((200, 240), np.uint8)
    cv2.polylines(mask, [rng.integers(0, 200, (5, 2), np.int32)], False, 1)
    resized = resize_mask(mask > 0, (round(200 * scale), round(240 * scale)))
    assert count_components(resized) == 1


def test_a_line_along_the_rim_is_cleared_and_one_that_reaches_it_is_not():
    image = np.zeros((100, 100, 3), np.uint8)
    probability = np.zeros((100, 100), np.float32)
    probability[:2] = probability[:, 50] = 1
    kept = ScaledImage(image, find_field(image), 100).within_field(probability)
    assert kept[:, 50].all()
    assert not kept[:, :40].any()


@given(st.integers(1, 500), st.integers(1, 500), st.integers(0, 10_000))
def test_any_picture_has_a_field_within_it(height, width, seed):
    rng = np.random.default_rng(seed)
    blocks = rng.choice(np.uint8([0, 0, 3, 90, 255]), rng.integers(1, 7, 2))
    image = np.dstack([cv2.resize(blocks, (width, height), interpolation=seed % 2)] * 3)
    field = find_field(image)
    assert image[field.box].shape[:2] == field.shape
    assert field.mask(field.shape).any()


def test_a_thin_diagonal_vessel_survives_reduction():
    mask = np.eye(200, dtype=bool) | np.eye(200, k=1, dtype=bool)
    reduced = resize_mask(mask, (40, 40))
    assert count_components(reduced) == 1
    assert reduced.any(0).sum() >= 38
