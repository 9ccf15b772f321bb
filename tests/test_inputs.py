"""What a user gives reaches the analysis as it was meant, or is refused by name."""

import cv2
import numpy as np
import pytest
from biomarkers.tubes import image_of, narrowed, straight
from dicom_files import dicom
from hypothesis import given, settings
from hypothesis import strategies as st

from tubemllm import InputError
from tubemllm.datasets.drawn import draw_angiogram
from tubemllm.imaging.field import find_field
from tubemllm.imaging.fit import fits
from tubemllm.imaging.scaled import ScaledImage
from tubemllm.imaging.spacing import Spacing
from tubemllm.topology import dice
from tubemllm.topology.skeleton import thin


def drawn(seed):
    image, mask = draw_angiogram(np.random.default_rng(seed))
    return np.ascontiguousarray(image[..., 0]), mask


HEART, TREE = drawn(0)


def test_an_inverted_mask_gives_the_clean_result_and_a_warning(model):
    clean, inverted = (model.measure(HEART, mask) for mask in (TREE, ~TREE))
    assert (clean.warnings, inverted.warnings) == ([], ["mask_inverted"])
    assert inverted.values == clean.values
    for prompt in (None, "Refine this mask"):
        refined = model.refine(HEART, ~TREE, prompt)
        assert np.array_equal(refined.mask, model.refine(HEART, TREE).mask)
        assert refined.warnings == ["mask_inverted"]


def test_refine_refuses_what_is_no_mask_of_this_image(model, photograph, vessels):
    field = photograph[..., 0] > 40
    unfit = [
        vessels[:, ::-1],
        np.roll(vessels, 60, 0),
        field,
        drawn(1)[1].repeat(2, 0).repeat(2, 1),
    ]
    for mask in unfit:
        with pytest.raises(InputError, match="does not fit this image"):
            model.refine(photograph, mask[:704, :704])
    with pytest.raises(InputError, match="does not fit this image"):
        model("Refine this mask", photograph, unfit[0])
    for mask in (vessels & False, np.full(vessels.shape, 0.003)):
        with pytest.raises(InputError, match="the mask is empty"):
            model.refine(photograph, mask)


def test_a_mask_of_another_image_is_measured_as_it_is_with_a_warning(model):
    other = drawn(1)[1]
    found = model.measure(HEART, other)
    assert (found.status, found.warnings) == ("ok", ["mask_does_not_fit"])
    assert found.values["density"] == pytest.approx(other.mean())
    assert model.ask("How many loops?", HEART, other).warnings == ["mask_does_not_fit"]
    assert model.measure(HEART, other & False).warnings == ["mask_empty"]


@settings(max_examples=8)
@given(st.integers(0, 1000))
def test_weak_masks_fit_their_own_image_and_no_other(seed):
    (grey, mask), rng = drawn(seed), np.random.default_rng(seed)
    own, bright, other = (
        ScaledImage(image, find_field(image), 384)
        for image in (np.dstack([each] * 3) for each in (grey, ~grey, drawn(seed + 1)[0]))
    )
    kept = cv2.resize(rng.random((30, 30)), mask.shape[::-1], interpolation=cv2.INTER_NEAREST) > 0.5
    wide = cv2.dilate(mask.view(np.uint8), np.ones((5, 5))) > 0
    for weak in (mask, mask & kept, thin(mask), wide, mask ^ (rng.random(mask.shape) < 0.03)):
        assert fits(weak, own) and fits(weak, bright)
        assert not fits(weak, other)


def test_a_mask_of_a_third_of_the_vessels_is_refined_and_not_replaced(model, photograph, vessels):
    part = vessels & (np.arange(704) < 200)
    refined = model.refine(photograph, part).mask
    assert dice(refined, vessels) > dice(part, vessels)
    assert not np.array_equal(refined, vessels)


def test_the_mask_of_an_ungradable_picture_comes_back_unchanged(model):
    blank = np.full_like(HEART, 120)
    reply = model("Refine this mask", blank, TREE)
    for result in (model.refine(blank, TREE), reply.segmentation):
        assert np.array_equal(result.mask, TREE)
        assert result.status == "ungradable" and result.reason
        assert "mask_not_refined" in result.warnings
    assert "unchanged" in reply.text


def test_hot_pixels_text_and_windows_leave_the_result_as_it_is(model):
    clean, deep = model.measure(HEART), HEART * np.uint16(16)
    hot, text = deep.copy(), deep.copy()
    hot[0, 0] = text[4:6, 4:40] = text[4:20, 20:22] = 65535
    for window in ((2048, 4096), (250, 30)):
        stored = dicom([deep // 8], BitsStored=10, WindowCenter=window[0], WindowWidth=window[1])
        assert model.measure(stored).values == clean.values
    for pixels in (hot, text):
        assert dice(model.segment(pixels).mask, clean.mask) > 99


def test_a_vessel_fainter_than_one_8_bit_level_is_measured(model):
    artery = straight(220)
    shown = image_of([(artery, narrowed(artery, 12, 50))], noise=0)[..., 0].astype(float)
    depth = (shown.max() - shown) / np.ptp(shown)
    faint = (40_000 - 100 * depth).round().astype(np.uint16)
    faint[:20] = np.linspace(0, 65535, 256)  # a grey wedge, which takes the whole range
    found = model.measure(faint, (depth > 0.2), modality="xray", is_edit=True)
    expected = model.measure(shown.astype(np.uint8), depth > 0.2, modality="xray", is_edit=True)
    assert found.values["calibre_px"] == pytest.approx(expected.values["calibre_px"], rel=0.02)


def test_nothing_is_drawn_or_measured_behind_the_shutter(model):
    content = dicom(
        [HEART],
        ShutterShape="POLYGONAL",
        VerticesOfThePolygonalShutter=[30, 30, 30, 350, 350, 350, 350, 200, 200, 200, 200, 30],
    )
    visible = np.zeros_like(TREE)
    visible[29:200, 29:350] = visible[29:350, 199:350] = True
    assert (TREE & ~visible).any()
    given = model.measure(content, TREE)
    assert given.values["density"] == pytest.approx(TREE[visible].mean())
    for result in (model.segment(content), model.refine(content, TREE), given):
        assert not result.mask[~visible].any()
        assert dice(result.mask, TREE & visible) > 70
        assert result.warnings == ["shutter_applied"]


@pytest.mark.parametrize("turns", [0, 1], ids=["high", "wide"])
@pytest.mark.parametrize("stated", ["PixelAspectRatio", "PixelSpacing"])
def test_lengths_are_true_and_places_are_the_files_if_pixels_are_not_square(model, turns, stated):
    square = np.zeros((256, 256), np.uint8)
    cv2.line(square, (40, 40), (216, 216), 255, 13)
    cv2.circle(square, (136, 120), 10, 0, -1)
    cover = cv2.resize(square, (256, 128), interpolation=cv2.INTER_AREA)
    cover, ends = (
        (cover.T.copy(), [(30, 60), (98, 196)]) if turns else (cover, [(60, 30), (196, 98)])
    )
    sides = [[2, 1], [0.5, 0.25]][stated == "PixelSpacing"][:: -1 if turns else 1]
    content, typed = dicom([200 - cover // 2], **{stated: sides}), "0.25mm"
    options = {"modality": "xray", "spacing": None if stated == "PixelSpacing" else typed}
    found = model.measure(content, cover > 127, between=ends, **options)
    expected = model.measure(
        200 - square // 2, square, modality="xray", spacing=typed, between=[(60, 60), (196, 196)]
    )
    assert found.warnings == ["pixels_not_square"]
    assert found.mask.shape == found.shape == cover.shape
    for name, tolerance in (("vessel_length_mm", 0.03), ("reference_diameter_mm", 0.06)):
        assert found.values[name] == pytest.approx(expected.values[name], rel=tolerance)
    x, y = (expected.values[f"stenosis_{axis}_px"] for axis in "xy")
    place = [found.values[f"stenosis_{axis}_px"] for axis in "xy"]
    assert place == pytest.approx([y / 2, x] if turns else [x, y / 2], abs=3)
    assert found.profiles[0].points[[0, -1]] == pytest.approx(np.array(ends), abs=3)
    assert found.picture(content).ndim == 3


def test_the_model_sees_square_pixels_and_draws_on_the_files_own(model):
    content = dicom([HEART[::2].copy()], PixelAspectRatio=[2, 1])
    assert len(set(model.look(content)[0].scaled.shape)) == 1
    assert dice(model.segment(content).mask, TREE[::2]) > 70


@pytest.mark.parametrize(
    ("modality", "impossible", "possible"),
    [("fundus", 0.5, 0.02), ("fundus", 0.002, 0.1), ("xray", 0.006, 0.3), ("xray", 2, 0.3)],
)
def test_an_impossible_spacing_is_refused_if_typed_and_ignored_if_stored(
    model, modality, impossible, possible
):
    column = {"fundus": "calibre_um", "xray": "calibre_mm"}[modality]
    for typed in (f"{impossible}mm", Spacing(impossible, impossible, "given")):
        with pytest.raises(InputError, match="makes the view"):
            model.measure(HEART, TREE, modality=modality, spacing=typed)
    content = dicom([HEART], PixelSpacing=[impossible] * 2)
    stored = model.measure(content, TREE, modality=modality)
    assert "spacing_ignored" in stored.warnings
    assert (stored.spacing, stored.values[column]) == (None, None)
    assert "makes the view" in stored.reasons[column] and stored.values["calibre_px"] > 0
    overruled = model.measure(content, TREE, modality=modality, spacing=f"{possible}mm")
    assert overruled.values[column] > 0 and "spacing_ignored" not in overruled.warnings


def test_the_network_is_given_more_than_8_bits(model):
    deep = HEART * np.uint16(16) + np.random.default_rng(0).integers(0, 16, HEART.shape, np.uint16)
    assert len(np.unique(model.look(deep)[0].scaled.pixels)) > 1000
    assert dice(model.segment(deep).mask, model.segment(HEART).mask) > 95


def test_a_prompt_with_half_a_character_is_refused(model):
    for request in (lambda text: model.ask(text, HEART), lambda text: model.segment(HEART, text)):
        with pytest.raises(InputError, match="character 7 of the prompt is not valid text"):
            request("veins \ud83d")
