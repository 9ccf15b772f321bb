"""Zones, kinds and central equivalents of a drawn eye, and the sample photograph."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from biomarkers.tubes import line, mask_of, placed, straight, wave

from tubemllm import TubeMLLM
from tubemllm.benchmark.biomarkers import rotated
from tubemllm.biomarkers import measure_fundus
from tubemllm.biomarkers.equivalents import knudtson
from tubemllm.imaging.spacing import Spacing, parse_spacing

SIZE, RADIUS = 420, 36
ARTERIES, VEINS = (8, 7.5, 7, 6, 5, 4.5, 3), (11, 10, 9, 8, 6, 5, 3)


def circle(radius, centre=(0, 0)):
    x, y = placed(centre, SIZE)
    return np.hypot(*np.ogrid[-y : SIZE - y, -x : SIZE - x]) < radius


def spokes(widths, first_degrees):
    rays = (line(200, degrees=first_degrees + index * 360 / 7) for index in range(len(widths)))
    return mask_of([(ray[200:], width) for ray, width in zip(rays, widths, strict=True)], SIZE)


@pytest.fixture(scope="module")
def eye():
    arteries, veins = spokes(ARTERIES, 7), spokes(VEINS, 33)
    return {
        "vessels": arteries | veins,
        "arteries": arteries,
        "veins": veins,
        "disc": circle(RADIUS),
    }


def test_knudtson_pairs_the_widest_with_the_narrowest():
    # 100 + 50, 90 + 60 and 80 + 70 give 98.39, 95.19 and 93.55; the middle one waits a round.
    expected = 0.88 * np.hypot(0.88 * np.hypot(98.39, 93.55), 95.19)
    assert knudtson([70, 100, 20, 50, 90, 60, 80], 0.88) == pytest.approx(expected, abs=0.01)


def test_equivalents_of_a_drawn_eye(eye):
    found = measure_fundus(**eye, spacing=parse_spacing("6um")).values
    crae, crve = knudtson(ARTERIES, 0.88), knudtson(VEINS, 0.95)
    assert (found["crae_px"], found["crve_px"]) == pytest.approx((crae, crve), rel=0.01)
    assert found["avr"] == pytest.approx(crae / crve, abs=0.005)
    assert found["crae_um"] == pytest.approx(6 * found["crae_px"])
    assert found["curvature_tortuosity_per_mm"] == pytest.approx(
        found["curvature_tortuosity_per_px"] / 0.006
    )
    assert (found["crae_vessels"], found["crve_vessels"]) == (6, 6)


def test_zones_and_kinds_of_a_drawn_eye(eye):
    found = measure_fundus(**eye).values
    assert found["disc_radius_px"] == pytest.approx(RADIUS, abs=0.2)
    for zone, outer in (("zone_b_", 3), ("zone_c_", 5)):
        ring = circle(outer * RADIUS) & ~circle(2 * RADIUS)
        assert found[f"{zone}in_view"] == 1
        for part, name in (("", "vessels"), ("artery_", "arteries"), ("vein_", "veins")):
            assert found[f"{zone}{part}density"] == pytest.approx(eye[name][ring].mean(), rel=0.04)
        assert found[f"{zone}artery_calibre_px"] == pytest.approx(np.mean(ARTERIES), abs=0.1)
        assert found[f"{zone}vein_calibre_px"] == pytest.approx(np.mean(VEINS), abs=0.1)


def test_a_disc_at_the_fields_edge_keeps_its_centre_and_size(eye):
    field = np.ones((SIZE, SIZE), bool)
    field[:, :195] = False
    found = measure_fundus(field=field, **{name: mask & field for name, mask in eye.items()}).values
    assert (found["disc_x_px"], found["disc_radius_px"]) == pytest.approx((210, RADIUS), abs=1)
    assert found["zone_b_in_view"] == pytest.approx(0.555, abs=0.015)
    assert found["density"] == pytest.approx(eye["vessels"][field].mean())
    assert found["crae_vessels"] < 6


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"disc": None}, "no optic disc"),
        ({"disc": np.zeros((SIZE, SIZE), bool)}, "no optic disc"),
        ({"arteries": None, "veins": None}, "not told apart"),
        ({"arteries": spokes(ARTERIES[:2], 7)}, "fewer than 3 arteries"),
    ],
)
def test_avr_is_missing_for_a_reason(eye, changes, reason):
    found = measure_fundus(**eye | changes)
    assert found.values["avr"] is None
    assert reason in found.reasons["avr"]
    assert found.values["calibre_px"] > 3


def test_pixels_that_are_not_square_give_no_micrometres(eye):
    found = measure_fundus(**eye, spacing=Spacing(0.006, 0.008, "given"))
    assert found.values["crae_um"] is None
    assert "not square" in found.reasons["crae_um"]
    assert found.values["crae_px"] > 0


def test_a_swap_between_two_crossings_is_mended():
    artery = mask_of([(straight(230), 7)], degrees=10)
    veins = mask_of([(line(200, (x, -100), 88), 8) for x in (-18, 18)], degrees=10)
    swapped = artery & (abs(np.arange(256) - 131) < 16)
    small = [
        cv2.resize(mask.astype(np.float32), (128, 128), interpolation=cv2.INTER_AREA)
        for mask in (artery & ~swapped, veins | swapped)
    ]
    found = measure_fundus(artery | veins, arteries=small[0], veins=small[1])
    (whole,) = (row for row in found.segments if row["kind"] == "artery")
    assert whole["length_px"] == pytest.approx(230, abs=2)


def test_the_sample_is_plausible_and_steady_when_turned(model, photograph):
    before = model.measure(photograph).values
    assert 0.05 < before["density"] < 0.2
    assert 0.5 < before["avr"] < 1
    after = model.measure(rotated(photograph)).values
    for column, change in (("density", 0.05), ("tortuosity", 0.01), ("avr", 0.1)):
        assert after[column] == pytest.approx(before[column], rel=change), column


@pytest.mark.parametrize("modality", [None, "fundus", "xray"])
@pytest.mark.parametrize("background", ["black", "grey", "the mask"])
def test_a_given_mask_is_measured_whatever_the_image(model, background, modality):
    mask = mask_of([(wave(200, 50, 130), 15), (line(20, (-100, 100)), 3)])
    image = {"black": mask & False, "grey": np.full(mask.shape, 128, np.uint8), "the mask": mask}
    found = model.measure(image[background], mask=mask, modality=modality).values
    as_it_is = measure_fundus(mask).values
    for column in ("density", "calibre_px", "tortuosity", "segments", "bridges"):
        assert found[column] == pytest.approx(as_it_is[column]), column
    assert found["segments"] == 2
    if background != "the mask":
        assert found.get("artery_density") is found.get("avr") is None


def test_a_given_mask_of_a_photograph_gets_the_models_field_and_kinds(model, photograph, vessels):
    given, own = model.measure(photograph, mask=vessels).values, model.measure(photograph).values
    assert given["density"] == own["density"] > 1.2 * vessels.mean()
    assert given["avr"] == pytest.approx(own["avr"], abs=0.1)


def test_a_model_that_draws_only_vessels_still_measures(photograph):
    model = TubeMLLM.load()
    model.model.engine.config = replace(model.model.engine.config, structures=("vessels",))
    found = model.measure(photograph)
    assert found.values["density"] > 0.05
    assert found.reasons["avr"] == "no optic disc was found"
    assert "not told apart" in found.reasons["vein_calibre_px"]
