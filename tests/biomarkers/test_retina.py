"""Trees, landmarks, regions and doubts, on drawn eyes whose true values are known."""

import cv2
import networkx as nx
import numpy as np
import pytest
from biomarkers.tubes import image_of, line, mask_of, placed, straight, tortuosity, wave
from hypothesis import given, settings
from hypothesis import strategies as st

from tubemllm import InputError
from tubemllm.benchmark import retinal
from tubemllm.benchmark.scores import Score
from tubemllm.biomarkers import doubts, measure_fundus
from tubemllm.biomarkers.disc import Disc
from tubemllm.biomarkers.division import divide
from tubemllm.biomarkers.equivalents import knudtson
from tubemllm.biomarkers.graph import skeleton_graph
from tubemllm.topology import count_components, dice

SIZE, RADIUS, DISC, FOVEA = 500, 30, (-80, 0), (80, 0)
# Each vessel's bearing from the fovea, and its width.
ARTERIES = {40: 7, -45: 6, 110: 4, -110: 4, 160: 5}
VEINS = {60: 9, -65: 10, 130: 5, -135: 6, 190: 5}


def circle(radius, centre):
    x, y = placed(centre, SIZE)
    return np.hypot(*np.ogrid[-y : SIZE - y, -x : SIZE - x]) < radius


def rays(widths):
    return [(line(165, DISC, degrees)[100:], width) for degrees, width in widths.items()]


def beliefs(arteries, veins):
    """The shares that a model would give, which blur the two masks."""
    artery, vein = (cv2.GaussianBlur(m.astype(np.float32), (0, 0), 1.5) for m in (arteries, veins))
    return artery / (artery + vein + 1e-3), vein / (artery + vein + 1e-3)


def divided(vessels, artery, vein, disc=None):
    graph = skeleton_graph(vessels, max(vessels.shape))
    return divide(graph, vessels.shape, artery, vein, disc, faintest=0)


@pytest.fixture(scope="module")
def eye():
    arteries, veins = mask_of(rays(ARTERIES), SIZE), mask_of(rays(VEINS), SIZE)
    parts = {"arteries": arteries, "veins": veins, "disc": circle(RADIUS, DISC)}
    return {"vessels": arteries | veins, "fovea": placed(FOVEA, SIZE), **parts}


@pytest.mark.parametrize("degrees", [25, 50, 90])
def test_both_kinds_run_through_a_crossing(degrees):
    artery, vein = (mask_of([(straight(220), w)], degrees=d) for w, d in ((6, 8), (8, 8 + degrees)))
    arteries, veins = divided(artery | vein, *beliefs(artery, vein)).masks(artery | vein)
    assert count_components(arteries) == count_components(veins) == 1
    assert min(dice(arteries, artery), dice(veins, vein)) > 95
    found = measure_fundus(artery | vein, arteries=arteries, veins=veins).values
    assert (found["crossings"], found["branching_points"], found["segments"]) == (1, 0, 2)


def test_a_vessel_that_the_model_cannot_tell_is_the_opposite_of_one_that_it_crosses():
    artery, vein = (mask_of([(straight(220), 7)], degrees=d) for d in (10, 80))
    sure = np.where(vein, np.float32(0.95), 0.5)
    arteries, _ = divided(artery | vein, 1 - sure, sure).masks(artery | vein)
    assert dice(arteries, artery) > 95


def test_an_artery_and_a_vein_that_run_together_are_parted():
    x = straight(230)[:, 0]
    apart = 0.4 * np.maximum(abs(x) - 50, 0)
    artery = mask_of([(np.column_stack([x, -3 - apart]), 6)], degrees=20)
    vein = mask_of([(np.column_stack([x, 4 + apart]), 9)], degrees=20)
    shares = beliefs(artery, vein)
    found = measure_fundus(artery | vein, arteries=shares[0], veins=shares[1]).values
    assert (found["artery_calibre_px"], found["vein_calibre_px"]) == pytest.approx((6, 9), abs=0.7)
    assert (found["segments"], found["branching_points"]) == (2, 0)


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.sampled_from([1, 2.5]))
def test_the_two_kinds_make_up_the_vessels_at_any_size(seed, scale):
    rng = np.random.default_rng(seed)
    noise = cv2.GaussianBlur(rng.normal(size=(90, 120)), (0, 0), 4)
    vessels, (artery, vein) = abs(noise) < noise.std() / 4, rng.random((2, 9, 12))
    larger = cv2.resize(vessels * np.uint8(255), None, fx=scale, fy=scale) > 127
    arteries, veins = divided(vessels, artery, vein, Disc(30, 40, 8)).masks(larger)
    assert np.array_equal(arteries | veins, larger)


def test_segments_run_away_from_the_disc_and_know_their_vessel():
    trunk = line(260, (110, 0), 180)
    tree = mask_of([(trunk, 9), (line(90, trunk[400], 130), 4)], SIZE)
    found = measure_fundus(tree, disc=circle(RADIUS, (120, 0)))
    (root,) = (row for row in found.segments if row["parent_segment"] is None)
    twig, onward = sorted(
        (r for r in found.segments if r is not root), key=lambda r: r["calibre_px"]
    )
    assert twig["parent_segment"] == onward["parent_segment"] == root["segment"]
    assert twig["from_node"] == onward["from_node"] == root["to_node"]
    assert onward["vessel"] == root["vessel"] != twig["vessel"]
    assert nx.parse_graphml(found.graphml()).number_of_edges() == 3


@pytest.mark.parametrize("side", ["left", "right"])
def test_landmarks_and_temporal_values(eye, side):
    if side == "right":
        x, y = eye["fovea"]
        masks = {name: mask[:, ::-1] for name, mask in eye.items() if name != "fovea"}
        eye = masks | {"fovea": (SIZE - 1 - x, y)}
    found = measure_fundus(**eye).values
    assert found["detected_eye"] == side
    assert found["disc_fovea_distance_px"] == pytest.approx(160, abs=0.3)
    assert found["crae_df"] == pytest.approx(found["crae_px"] / 160, rel=0.003)
    angles = [found[f"{part}temporal_angle_deg"] for part in ("artery_", "vein_", "")]
    assert angles == pytest.approx([85, 125, 105], abs=0.5)
    assert found["temporal_crae_px"] == pytest.approx(knudtson([7, 6], 0.88), rel=0.03)
    assert found["temporal_crve_px"] == pytest.approx(knudtson([9, 10], 0.95), rel=0.03)
    assert found["superior_vein_calibre_px"] == pytest.approx(7, abs=0.2)
    assert found["inferior_artery_calibre_px"] == pytest.approx(16 / 3, abs=0.2)


@pytest.mark.parametrize(
    ("fovea", "right_eye", "expected"),
    [(None, 0.9, "right"), (None, 0.1, "left"), (None, 0.5, None), (FOVEA, 0.9, "left")],
)
def test_the_foveas_side_outweighs_the_models_word(eye, fovea, right_eye, expected):
    changes = {"fovea": fovea and placed(fovea, SIZE), "right_eye": right_eye}
    assert measure_fundus(**eye | changes).values["detected_eye"] == expected


@pytest.mark.parametrize(
    ("disc", "fovea", "expected"),
    [
        ((0, 0), (160, 0), "disc"),
        ((-160, 0), (0, 0), "macula"),
        ((-80, 160), (80, 160), "periphery"),
    ],
)
def test_what_a_photograph_is_centred_on(eye, disc, fovea, expected):
    found = measure_fundus(eye["vessels"], disc=circle(RADIUS, disc), fovea=placed(fovea, SIZE))
    assert found.values["centred_on"] == expected


def test_etdrs_regions_and_sparsity():
    stripes = np.zeros((SIZE, SIZE), bool)
    for row in range(4):
        stripes[8 + row :: 20] = True
    landmarks = {"disc": circle(RADIUS, DISC), "fovea": placed(FOVEA, SIZE)}
    assert measure_fundus(stripes, **landmarks).values["sparsity"] == pytest.approx(
        5 / 160, rel=0.1
    )
    stripes[SIZE // 2 :] = False
    found = measure_fundus(stripes, **landmarks).values
    assert found["etdrs_outer_superior_density"] == pytest.approx(0.2, abs=0.02)
    assert found["etdrs_outer_density"] == pytest.approx(0.1, abs=0.01)
    assert found["etdrs_outer_inferior_density"] == found["inferior_density"] == 0
    field = np.ones_like(stripes)
    field[:, 360:] = False
    cut = measure_fundus(stripes & field, field=field, **landmarks)
    assert "under half" in cut.reasons["etdrs_outer_temporal_density"]
    assert cut.values["etdrs_outer_nasal_density"] == found["etdrs_outer_nasal_density"]


def test_inflections_and_tortuosity_density_of_a_wave():
    curve = wave(400, 14, 100)  # eight turns
    found = measure_fundus(mask_of([(curve, 5)], SIZE), disc=circle(RADIUS, (0, 150))).values
    assert found["inflections"] == 7
    excess, length = tortuosity(curve) - 1, 400 * tortuosity(curve)
    assert found["tortuosity_density"] == pytest.approx(7 * excess / length * 2 * RADIUS, rel=0.08)


def test_one_hairpin_does_not_decide_the_tortuosity():
    waves = [(wave(440, 3, 50) - (0, -y), 6) for y in range(-200, 100, 40)]
    turn = np.linspace(0, np.pi, 100)[:, None]
    bend = (0, 180) + 10 * np.hstack([np.sin(turn), np.cos(turn)])
    hairpin = np.vstack([line(80, (-80, 190)), bend, line(80, (0, 170), 180)])
    plain, with_it = (
        measure_fundus(mask_of(tubes, SIZE)).values["tortuosity"] - 1
        for tubes in (waves, [*waves, (hairpin, 5)])
    )
    assert plain == pytest.approx(tortuosity(waves[0][0]) - 1, rel=0.1)
    assert with_it == pytest.approx(plain, rel=0.15)


def test_a_disc_that_the_vessels_do_not_spread_from_is_doubted(eye):
    graph, field = skeleton_graph(eye["vessels"], SIZE), np.ones((SIZE, SIZE), bool)
    assert doubts.credible_disc(eye["disc"], field, graph)[0].radius == pytest.approx(RADIUS, abs=1)
    for place in (FOVEA, (0, 100)):
        disc, doubt = doubts.credible_disc(circle(RADIUS, place), field, graph)
        assert disc is None
        assert "do not spread" in doubt


def test_a_fovea_is_checked_against_the_disc_the_arcades_and_the_picture(eye):
    graph, disc = skeleton_graph(eye["vessels"], SIZE), Disc(*placed(DISC, SIZE), RADIUS)
    assert not doubts.doubt_fovea(eye["fovea"], disc, graph)
    assert "too near" in doubts.doubt_fovea(placed((-20, 0), SIZE), disc, graph)
    assert "bend away" in doubts.doubt_fovea(placed((-240, 0), SIZE), disc, graph)
    green = np.where(circle(15, FOVEA), 70, 100)
    assert doubts.is_dark_spot(green, eye["fovea"], 160)
    assert not doubts.is_dark_spot(green, placed((80, 90), SIZE), 160)


def test_kinds_are_doubted_if_the_model_hesitates_or_sees_only_one(eye):
    artery, vein = beliefs(eye["arteries"], eye["veins"])
    assert not doubts.doubt_kinds(divided(eye["vessels"], artery, vein))
    faint = divided(eye["vessels"], 0.5 + artery / 50, 0.5 + vein / 50)
    assert "cannot tell" in doubts.doubt_kinds(faint)
    assert "one kind" in doubts.doubt_kinds(divided(eye["vessels"], artery + vein, 0 * vein))


def test_a_wide_view_keeps_its_landmarks_and_has_no_equivalents(eye):
    wide = {name: np.pad(mask, (0, 700)) for name, mask in eye.items() if name != "fovea"}
    found = measure_fundus(**wide, fovea=eye["fovea"], is_whole_view=True)
    assert found.warnings == ["wide_field"]
    assert all("wide-field" in found.reasons[name] for name in ("avr", "sparsity", "calibre_df"))
    assert (found.values["detected_eye"], round(found.disc.radius)) == ("left", RADIUS)
    assert not measure_fundus(**eye, is_whole_view=True).warnings


@pytest.mark.parametrize(("blur", "codes"), [(1, []), (3.5, ["blurred"])])
def test_a_blurred_photograph_has_no_calibres(eye, blur, codes):
    image = image_of([*rays(ARTERIES), *rays(VEINS)], SIZE, blur=blur, fine=1)
    found = measure_fundus(**eye, image=image, widths_from_image=True)
    assert found.warnings == codes
    assert (found.values["crae_px"] is None) == (found.values["density"] is None) == bool(codes)
    assert found.values["detected_eye"] == "left"


def test_too_few_vessels_are_a_warning(eye):
    found = measure_fundus(**eye | {"arteries": mask_of(rays({40: 7}), SIZE)})
    assert (found.warnings, found.values["avr"]) == (["too_few_vessels"], None)
    assert found.values["crve_px"] > 10


@pytest.mark.parametrize(
    ("fovea", "message"),
    [((1, 2, 3), "must be a point"), ((5000, 9), "far outside"), ((170, 250), "on the optic disc")],
)
def test_an_impossible_fovea_is_refused(eye, fovea, message):
    with pytest.raises(InputError, match=message):
        measure_fundus(**eye | {"fovea": fovea})


def test_the_picture_is_in_colour_and_outlines_the_vessels_behind_the_equivalents(eye):
    picture = measure_fundus(**eye).picture(np.full((SIZE, SIZE, 3), (165, 80, 30), np.uint8))
    assert tuple(picture[20, 20]) == (165, 80, 30)
    for radii, is_outlined in ((2.5, True), (4.7, False)):
        x, y = (placed(line(radii * RADIUS, DISC, 40)[-1], SIZE) * 1100 / SIZE).astype(int)
        assert (picture[y - 6 : y + 6, x - 6 : x + 6].min(2) > 230).any() == is_outlined


def test_retest_correlation_of_shrout_and_fleiss_example():
    ratings = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    assert retinal.one_way_correlation(np.array(ratings)) == pytest.approx(0.17, abs=0.005)


def test_retest_pairs_photographs_by_name_and_counts_those_without_a_value():
    scores = [
        Score(retinal.RETEST, "eyes", f"{eye}{take}", {"avr": 0.6 + eye / 50} if eye else {})
        for take in retinal.TAKES
        for eye in range(7)
    ]
    assert "ICC(1,1) 1.00 (6 of 7 pairs)" in retinal.report(scores)
