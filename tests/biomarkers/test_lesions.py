"""Lesions, named arteries, routes, cines and catheters, on drawn angiograms."""

import cv2
import numpy as np
import pytest
from biomarkers.tubes import arc, healthy_tree, image_of, line, mask_of, narrowed, placed, wave
from hypothesis import given, settings
from hypothesis import strategies as st

from tubemllm import InputError
from tubemllm.benchmark import narrowings
from tubemllm.biomarkers import measure_xray
from tubemllm.biomarkers.catheter import as_catheter, pixel_size_from
from tubemllm.biomarkers.cine import Cine
from tubemllm.biomarkers.inputs import parse_points
from tubemllm.core.model import Prediction
from tubemllm.pipeline.trunks import take_trunks
from tubemllm.topology import count_components, dice

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
CURVE = wave(220, 10, 220)


def measured(tubes, size=256, degrees=0, **options):
    image = image_of(tubes, size, degrees, noise=2, cylinder=True, fine=2)
    mask = mask_of(tubes, size, degrees)
    return measure_xray(mask, image=image, widths_from_image=True, **options)


def mark_at(point, size):
    return cv2.circle(np.zeros((size, size)), np.round(point).astype(int).tolist(), 14, 0.9, -1)


def test_each_lesion_has_a_row_and_the_tightest_is_the_headline():
    (trunk, widths), (side, side_widths), *others = healthy_tree()
    tree = [(trunk, narrowed(trunk, widths, 45, 0.4, 36))]
    tree += [(side, narrowed(side, side_widths + 2, 65, 0.3, 24)), *others]
    found = measured(tree, 400, 20, arteries={"lad": mask_of([(trunk, 20)], 400, 20)})
    tight, mild = found.lesions
    assert (tight["artery"], mild["artery"]) == (None, "lad")
    assert (tight["stenosis_percent"], mild["stenosis_percent"]) == pytest.approx((65, 45), abs=7)
    assert mild["length_px"] == pytest.approx(25, abs=5)  # where it has lost over a tenth
    assert found.values["max_stenosis_percent"] == tight["stenosis_percent"]
    assert found.values["lesion_length_px"] == tight["length_px"]
    assert found.values["lesions"] == 2
    assert found.values["rca_measured_share"] is None


def test_a_trunk_has_its_diameter_through_side_branches_and_overlaps():
    (trunk, widths), *_ = tree = healthy_tree()
    found = measured(tree, 400, 35, arteries={"rca": mask_of([(trunk, 20)], 400, 35)})
    profile = found.profiles[0]
    assert (profile.artery, found.values["rca_measured_share"]) == ("rca", 1)
    drawn = np.interp(profile.distances, profile.distances[[0, -1]], widths[[0, -1]])
    assert np.percentile(abs(profile.diameters - drawn), 90) < 1
    assert found.lesions == []
    assert found.values["max_stenosis_percent"] < 15


def test_the_map_says_where_a_lesion_is_and_the_image_how_tight():
    rough = 14 + 1.2 * np.sin(np.arange(len(CURVE)) / 14)
    widths = narrowed(CURVE, narrowed(CURVE, rough, 45, 0.3), 60, 0.7)
    place = placed(CURVE[int(0.3 * len(CURVE))])
    (lesion,) = measured([(CURVE, widths)], stenoses=mark_at(place, 256)).lesions
    assert (lesion["x_px"], lesion["y_px"]) == pytest.approx(place, abs=5)
    assert lesion["stenosis_percent"] == pytest.approx(45, abs=8)


def test_nothing_is_reported_on_a_twig_or_without_a_named_artery():
    twig = line(90, CURVE[300], 70)
    tubes = [(CURVE, 16), (twig, narrowed(twig, 3.5, 60))]
    marks = mark_at(placed(twig[180]), 256)
    assert not measured(tubes, stenoses=marks, arteries={"lad": mask_of(tubes[:1])}).lesions
    found = measured(tubes, stenoses=marks * 0 + 0.9, arteries={"lad": marks * 0})
    assert (found.lesions, found.profiles) == ([], [])
    assert found.reasons["max_stenosis_percent"] == "no coronary artery was recognised"


def test_a_gap_in_a_side_branch_is_no_occlusion():
    side = [(line(40, CURVE[300], 80), 8), (line(50, line(60, CURVE[300], 80)[-1], 80), 8)]
    named = {"lad": mask_of([(CURVE, 18)])}
    assert not measured([(CURVE, 14), *side], arteries=named).occlusions
    broken = [(CURVE[:380], 14), (CURVE[490:], 14)]
    assert len(measured(broken, arteries=named).occlusions) == 1


def test_points_follow_the_artery_and_not_a_twig_that_cuts_across():
    bow = arc(90, 220)
    chord = np.linspace(bow[100], bow[-100], 600)
    tubes, ends = [(bow, 12), (chord, 4)], placed(bow[[40, -40]])
    found = measured(tubes, between=ends)
    assert found.profiles[0].distances[-1] == pytest.approx(326, abs=8)
    assert found.values["max_stenosis_percent"] < 15
    by_twig = measured(tubes, between=[ends[0], placed(chord[300]), ends[1]])
    assert by_twig.profiles[0].distances[-1] < 240


def test_the_reference_may_come_from_beyond_the_points():
    tubes = [(CURVE, narrowed(CURVE, 14, 50, length=50))]
    found = measured(tubes, between=placed(CURVE[[400, 480]]))
    assert found.values["max_stenosis_percent"] == pytest.approx(50, abs=3)
    assert found.profiles[0].distances[-1] == pytest.approx(21, abs=2)


def test_a_narrowing_that_cannot_be_graded_is_said():
    step = np.interp(np.arange(len(CURVE)), [420, 460], [16, 6])
    found = measured([(CURVE, step)], between=placed(CURVE[[200, 700]]))
    assert found.warnings == ["lesion_not_graded"]
    assert "not seen to widen again" in found.lesions[0]["reason"]
    found = measured([(CURVE[:380], 14), (CURVE[490:], 14)], between=placed(CURVE[[200, 700]]))
    assert "may be occluded" in found.reasons["max_stenosis_percent"]


@settings(max_examples=4)
@given(st.integers(0, 2**32), st.floats(40, 75))
def test_a_warped_narrowing_has_its_percentage_at_any_site(seed, percent):
    rng, tubes = np.random.default_rng(seed), [(CURVE, 14), (line(90, CURVE[440], 60), 6)]
    mask, image = mask_of(tubes), image_of(tubes, noise=2, fine=2)
    for site in narrowings.sites_in(mask, rng):
        warped = narrowings.narrowed(image, site, percent, rng)
        found = measure_xray(mask, image=warped, widths_from_image=True, between=site.ends)
        assert found.values["max_stenosis_percent"] == pytest.approx(percent, abs=12), site.kind


def test_a_lesion_is_followed_while_its_artery_moves_and_stays_filled():
    def tubes(frame):
        curve = wave(200, 10 + 2 * frame, 220) + np.array([3, 6]) * (frame - 5)
        return [(curve, narrowed(curve, 14, 40 + 2 * frame, length=36))]

    def read(frame):
        if not 1 <= frame <= 7:
            raise InputError("there is no such frame")
        image = image_of(tubes(frame), noise=2, cylinder=True, fine=2)
        return image // 3 + 120 if frame < 3 else image

    (lesion,) = measured(tubes(5), cine=Cine(5, read)).lesions
    assert lesion["stenosis_frames"] == "3 4 5 6 7"
    assert lesion["median_stenosis_percent"] == pytest.approx(50, abs=2)
    assert lesion["stenosis_spread_percent"] == pytest.approx(3.2, abs=1)


def test_the_picture_leaves_a_lesion_in_sight():
    tubes = [(CURVE, narrowed(CURVE, 16, 60, length=40))]
    picture = measured(tubes).picture(np.full((256, 256), 100, np.uint8))
    assert (picture[355:386, 355:386] == 85).all()
    assert (picture[320:420, 355:386].min(2) > 200).sum() > 80  # the bars beside it


def test_a_trunk_is_one_piece_without_its_side_branches():
    (trunk, widths), *_ = tree = healthy_tree()
    vessels, wanted = mask_of(tree, 400), mask_of([(trunk, widths)], 400)
    share = cv2.dilate(wanted.view(np.uint8), np.ones((15, 15))) * np.float32(0.9)
    share[:, 100:115], share[330:] = 0.2, 0.7  # a doubt on the trunk, and a mistake far from it
    whole = Prediction("vessels", "xray", vessels * 0.9, 0.5, vessels, [], vessels & False)
    masks = take_trunks(whole, {"lad": share, "rca": share * 0})
    assert count_components(masks["lad"].mask) == 1
    assert dice(masks["lad"].mask, wanted) > 93
    assert not masks["rca"].mask.any()


@pytest.mark.parametrize(("width", "cylinder"), [(6.5, False), (8, True), (14, True)])
def test_a_bent_catheter_gives_the_pixels_size(width, cylinder):
    bow = arc(80, 100)
    grey = image_of([(bow, width)], degrees=20, noise=3, cylinder=cylinder, fine=2)[..., 0].copy()
    catheter = as_catheter((6, *(placed(bow[[60, -60]], degrees=20) + 2)))
    assert pixel_size_from(catheter, grey) == pytest.approx(2 / width, rel=0.05)


@pytest.mark.parametrize(
    ("catheter", "message"),
    [
        ("6F 128,121 128,135", "not across it"),
        ("6 Fr (20, 20), (90, 30)", "no dark tube"),
        ("6F 20,20 900,30", "outside"),
        ("2mm 60,128 120,128", "French size and two points"),
        ("6F 60,128", "French size and two points"),
        ((60, (60, 128), (120, 128)), "3 to 9 French"),
        (6, "French size and two points"),
    ],
)
def test_a_catheter_that_cannot_be_measured_is_refused(catheter, message):
    grey = image_of([(line(200, (-100, 0)), 12)], noise=3, fine=1)[..., 0].copy()
    with pytest.raises(InputError, match=message):
        pixel_size_from(as_catheter(catheter), grey)


def test_points_are_read_as_people_write_them():
    for text in ("12,8.5 30,21", "12,8.5;30,21", " (12, 8.5), (30, 21)", "[[12, 8.5], [30, 21]]"):
        assert parse_points(text) == [(12, 8.5), (30, 21)]
    for text in ("12,8", "12,8,30,21", "12,5;8 30;21", "12 8 30 21", "-1,2 3,4", "1," * 50_000):
        with pytest.raises(InputError, match="two or more points"):
            parse_points(text)
