"""Diameter profiles of drawn angiograms."""

import numpy as np
import pytest
from biomarkers.tubes import healthy_tree, image_of, line, mask_of, narrowed, placed, straight, wave

from tubemllm.biomarkers import measure_xray
from tubemllm.imaging.spacing import parse_spacing

CURVE = wave(200, 10, 220)


def lesion(percent, width=16, curve=CURVE):
    return [(curve, narrowed(curve, width, percent, length=3 * width))]


@pytest.mark.parametrize("percent", [30, 50, 65, 80])
def test_stenosis_from_a_mask(percent):
    for degrees in (0, 13, 45, 90, 122):
        found = measure_xray(mask_of(lesion(percent), degrees=degrees)).values
        assert found["max_stenosis_percent"] == pytest.approx(percent, abs=5), degrees
        assert found["reference_diameter_px"] == pytest.approx(16, abs=0.5)
        place = found["stenosis_x_px"], found["stenosis_y_px"]
        assert place == pytest.approx((128, 128), abs=5)


@pytest.mark.parametrize("cylinder", [False, True])
@pytest.mark.parametrize("percent", [30, 55, 80])
def test_stenosis_from_the_image(percent, cylinder):
    for degrees in (0, 37):
        image = image_of(lesion(percent), degrees=degrees, noise=2, cylinder=cylinder, fine=2)
        mask = mask_of(lesion(percent), degrees=degrees)
        found = measure_xray(mask, image=image, widths_from_image=True).values
        assert found["max_stenosis_percent"] == pytest.approx(percent, abs=5), degrees


def test_the_reference_follows_a_taper():
    widths = narrowed(CURVE, np.linspace(20, 10, len(CURVE)), 50, length=40)
    found = measure_xray(mask_of([(CURVE, widths)], degrees=25)).values
    assert found["reference_diameter_px"] == pytest.approx(15, abs=0.6)
    assert found["max_stenosis_percent"] == pytest.approx(50, abs=5)


@pytest.mark.parametrize("degrees", [0, 25, 45, 70, 90, 200])
def test_a_healthy_tree_has_no_stenosis(degrees):
    found = measure_xray(mask_of(healthy_tree(), 400, degrees)).values
    assert found["max_stenosis_percent"] < 15
    assert found["branches"] >= 3


def test_a_tip_that_tapers_to_nothing_is_no_stenosis():
    curve = straight(220)
    widths = 14 * np.minimum(1, np.linspace(3, 0.05, len(curve)))
    for degrees in (0, 30):
        found = measure_xray(mask_of([(curve, widths)], degrees=degrees)).values
        assert found["max_stenosis_percent"] < 15


@pytest.mark.parametrize("at", [0.15, 0.45, 0.7])
def test_a_lesion_in_a_tree_is_found(at):
    (trunk, widths), *others = healthy_tree()
    tree = [(trunk, narrowed(trunk, widths, 60, at, 36)), *others]
    found = measure_xray(mask_of(tree, 400, 20)).values
    assert found["max_stenosis_percent"] == pytest.approx(60, abs=5)
    place = found["stenosis_x_px"], found["stenosis_y_px"]
    assert place == pytest.approx(placed(trunk[int(at * len(trunk))], 400, 20), abs=5)


@pytest.mark.parametrize(
    ("percent", "cylinder", "degrees"),
    [(30, True, 15), (50, False, 0), (65, True, 45), (80, False, 110)],
)
def test_stenosis_through_the_model(model, percent, cylinder, degrees):
    tubes = lesion(percent, 14, wave(340, 20, 300))
    image = image_of(tubes, 448, degrees, blur=1.3, noise=5, cylinder=cylinder, fine=2)
    found = model.measure(image)
    assert found.modality == "xray"
    assert found.values["max_stenosis_percent"] == pytest.approx(percent, abs=10)


def test_a_healthy_tree_through_the_model(model):
    image = image_of(healthy_tree(), 400, 60, blur=1.3, noise=5, cylinder=True, fine=2)
    assert not model.measure(image, modality="xray").lesions


@pytest.mark.parametrize("from_image", [False, True])
def test_a_bridge_without_a_lumen_is_an_occlusion(from_image):
    mask = np.zeros((200, 240), bool)
    mask[94:106, 10:112] = mask[94:106, 126:230] = True
    image = np.dstack([np.where(mask, np.uint8(90), np.uint8(180))] * 3)
    bridge = np.column_stack([np.full(16, 100), np.arange(111, 127)])
    mask[tuple(bridge.T)] = True
    assert measure_xray(mask).values["max_stenosis_percent"] > 85  # if nobody said it was a bridge

    found = measure_xray(mask, image=image, bridges=[bridge], widths_from_image=from_image)
    (profile,), (occlusion,) = found.profiles, found.occlusions
    in_gap = abs(profile.points[:, 0] - 118.5) < 8
    assert profile.on_bridge[in_gap].all()
    assert np.isnan(profile.diameters[in_gap]).all()
    assert np.isnan(found.graph.widths[found.graph.on_bridge]).all()
    assert (occlusion.x, occlusion.y, occlusion.branch) == pytest.approx((118.5, 100, 1), abs=0.6)
    assert occlusion.length == pytest.approx(15, abs=6)
    assert found.values["max_stenosis_percent"] is None
    assert "may be occluded" in found.reasons["max_stenosis_percent"]
    assert found.warnings == ["lesion_not_graded"]
    assert found.values["possible_occlusions"] == found.values["possible_main_occlusions"] == 1
    assert found.segments[0]["has_bridge"]


def test_between_two_points_follows_the_vessels_through_a_fork():
    side = line(130, (-40, 0), 50)
    mask = mask_of(
        [*lesion(75, 14, line(90, (20, 0))), (line(130, (-110, 0)), 14), *lesion(40, 10, side)]
    )
    start, stop = placed([(-100, 0), side[-20]])
    found = measure_xray(mask, between=(start, stop + 3), spacing=parse_spacing("0.25mm"))
    (profile,) = found.profiles
    assert profile.points[0] == pytest.approx(start, abs=1)
    assert profile.distances[-1] == pytest.approx(60 + 129, abs=5)
    assert found.values["max_stenosis_percent"] == pytest.approx(40, abs=5)
    assert found.values["minimal_lumen_diameter_mm"] == pytest.approx(1.5, abs=0.13)


@pytest.mark.parametrize(
    ("stop", "reason"),
    [
        ((200, 188), "no vessel joins"),
        ((128, 20), "not near a vessel"),
        ((40, 128), "at one place"),
    ],
)
def test_points_that_give_no_profile_give_a_reason(stop, reason):
    mask = mask_of([(straight(200), 10), (np.add(straight(200), (0, 60)), 10)])
    found = measure_xray(mask, between=((40, 128), stop))
    assert found.values["max_stenosis_percent"] is None
    assert reason in found.reasons["max_stenosis_percent"]
    assert found.picture(mask).shape[1] == 1280


@pytest.mark.parametrize("length", [6, 30])
@pytest.mark.parametrize("lumen", [4, 10, 14])
def test_a_square_notch_is_a_stenosis(lumen, length):
    mask = np.zeros((200, 240), bool)
    mask[90:110, 10:100] = mask[90:110, 100 + length : 230] = True
    mask[100 - lumen // 2 : 100 + lumen // 2, 10:230] = True
    found = measure_xray(mask).values
    assert found["max_stenosis_percent"] == pytest.approx(100 - 5 * lumen, abs=5)


@pytest.mark.parametrize("percent", [35, 60, 80])
def test_a_lesion_of_one_wall_is_a_stenosis(percent):
    y, x = np.mgrid[-100:100, -120:120]
    plaque = 20 * percent / 100 * np.exp(-0.5 * (x / 9) ** 2)
    mask = (abs(x) < 110) & (y < 10) & (y + 0.5 > plaque - 10)
    assert measure_xray(mask).values["max_stenosis_percent"] == pytest.approx(percent, abs=5)
