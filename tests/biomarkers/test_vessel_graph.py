"""Widths, tortuosity, angles and junctions of drawn vessels."""

import numpy as np
import pytest
from biomarkers.tubes import arc, fork, image_of, line, mask_of, straight, tortuosity, wave
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from skimage import morphology

from tubemllm.biomarkers import measure_fundus, measure_xray
from tubemllm.topology import count_components, count_loops
from tubemllm.topology.skeleton import SkeletonGraph, thin

OBLIQUE = (2, 10, 22, 30, 60, 77, 118, 161)
ANGLES = (0, 45, 90, 135, *OBLIQUE[::2])
WIDTHS = (3, 4.4, 7, 12.5, 20, 30)
small_masks = arrays(bool, st.tuples(st.integers(1, 24), st.integers(1, 24)))


@pytest.mark.parametrize("width", WIDTHS)
def test_width_from_a_mask_at_an_oblique_angle(width):
    for degrees in OBLIQUE:
        found = measure_fundus(mask_of([(straight(170), width)], degrees=degrees)).values
        assert found["calibre_px"] == pytest.approx(width, abs=0.15), degrees


@pytest.mark.parametrize("width", [3, 4, 7, 12, 30])
def test_width_from_a_mask_along_an_axis(width):
    mask = np.zeros((200, 200), bool)
    mask[80 : 80 + width, 20:180] = True
    for turned in (mask, mask.T):
        assert measure_fundus(turned).values["calibre_px"] == pytest.approx(width, abs=0.1)


@pytest.mark.parametrize("width", range(3, 16))
def test_a_diagonal_mask_gives_the_width_of_its_own_pixels(width):
    """At 45° a mask holds whole diagonals, 0.71 px apart, whatever width was drawn."""
    mask = mask_of([(straight(140), width)], 200, 45)
    found = measure_fundus(mask).values
    assert found["calibre_px"] == pytest.approx(mask[100].sum() / np.sqrt(2), abs=0.1)
    assert found["vessel_length_px"] == pytest.approx(140, abs=2)


@pytest.mark.parametrize("measure", [measure_fundus, measure_xray])
@pytest.mark.parametrize("width", WIDTHS)
def test_width_from_the_image_at_any_angle(measure, width):
    tubes = [(straight(120), width)]
    for degrees in (0, 20, 45):
        image, mask = image_of(tubes, 160, degrees, noise=2), mask_of(tubes, 160, degrees)
        found = measure(mask, image=image, widths_from_image=True).values
        assert found["calibre_px"] == pytest.approx(width, abs=0.3), degrees


@pytest.mark.parametrize("measure", [measure_fundus, measure_xray])
@pytest.mark.parametrize("is_inverted", [False, True])
def test_the_image_corrects_a_mask_that_is_too_wide(measure, is_inverted):
    image = image_of([(straight(120), 9)], 160, 30, noise=2)
    mask = mask_of([(straight(120), 11)], 160, 30)
    found = measure(mask, image=~image if is_inverted else image, widths_from_image=True)
    assert found.values["calibre_px"] == pytest.approx(9, abs=0.3)


@pytest.mark.parametrize("width", [12.5, 20, 30])
def test_an_angiogram_gives_a_cylinders_whole_width(width):
    tubes = [(straight(120), width)]
    image = image_of(tubes, 160, 20, noise=3, cylinder=True)
    found = measure_xray(mask_of(tubes, 160, 20), image=image, widths_from_image=True)
    assert found.values["calibre_px"] == pytest.approx(width, abs=0.3)


@pytest.mark.parametrize("width", [3, 8, 16])
@pytest.mark.parametrize(
    "curve", [straight(170), wave(200, 15, 80), arc(70, 180), arc(100, 90)], ids=len
)
def test_tortuosity(curve, width):
    for degrees in ANGLES:
        found = measure_fundus(mask_of([(curve, width)], degrees=degrees)).values
        assert found["tortuosity"] == pytest.approx(tortuosity(curve), rel=0.01), degrees


def test_curvature_of_an_arc_is_one_over_its_radius():
    found = measure_fundus(mask_of([(arc(60, 200), 6)], degrees=20)).values
    assert found["curvature_tortuosity_per_px"] == pytest.approx(1 / 60, rel=0.06)


@pytest.mark.parametrize("widths", [(4, 3, 3), (10, 8, 8), (24, 19, 19)], ids=str)
@pytest.mark.parametrize("angle", [30, 60, 90, 120])
def test_branching_angle(angle, widths):
    for degrees in ANGLES:
        found = measure_fundus(mask_of(fork(angle, widths, 110), degrees=degrees)).values
        assert found["branching_angle_deg"] == pytest.approx(angle, abs=3), degrees
        assert (found["branching_points"], found["end_points"], found["segments"]) == (1, 3, 3)
        assert found["tortuosity"] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("angle", [30, 60, 90])
def test_angle_of_a_side_branch(angle):
    for degrees in ANGLES:
        mask = mask_of(fork(angle, (12, 11, 5), 110, lean=0.15), degrees=degrees)
        assert measure_fundus(mask).values["branching_angle_deg"] == pytest.approx(angle, abs=3)


@pytest.mark.parametrize("angle", [25, 50, 90])
@pytest.mark.parametrize("widths", [(8, 8), (12, 4)], ids=str)
def test_a_crossing_is_no_branching_point(angle, widths):
    across = line(220, degrees=angle)
    tubes = [(straight(220), widths[0]), (across - across.mean(0), widths[1])]
    for degrees in ANGLES:
        found = measure_fundus(mask_of(tubes, degrees=degrees)).values
        assert (found["crossings"], found["branching_points"]) == (1, 0), degrees


def test_segment_length_is_the_median_between_junctions():
    twigs = [(line(50, (x, 0), 60), 4) for x in (-90, -50, 0, 70)]
    found = measure_fundus(mask_of([(straight(230), 7), *twigs], degrees=17)).values
    assert found["segment_length_px"] == pytest.approx(50, abs=1.5)
    assert found["branching_points"] == 4


def test_blunt_ends_bumps_and_pinholes_make_no_junction():
    mask = np.zeros((200, 200), bool)
    mask[90:106, 20:180] = mask[87:90, 60:64] = True
    mask[97, 120] = False
    found = measure_fundus(mask).values
    assert (found["segments"], found["branching_points"]) == (1, 0)
    assert found["calibre_px"] == pytest.approx(16, abs=0.1)


def test_a_vessel_that_leaves_the_frame_stays_straight():
    for degrees in ANGLES:
        found = measure_fundus(mask_of([(straight(400), 14)], degrees=degrees)).values
        assert found["tortuosity"] == pytest.approx(1, abs=0.01), degrees
        assert found["branching_points"] == 0


def test_a_ring_has_a_length_but_no_tortuosity():
    found = measure_fundus(mask_of([(arc(60, 360), 6)]))
    assert found.values["vessel_length_px"] == pytest.approx(2 * np.pi * 60, rel=0.01)
    assert found.values["tortuosity"] is None


def test_fractal_dimension_runs_from_a_line_to_a_filled_plane():
    mask = np.zeros((512, 512), bool)
    mask[100] = True
    assert measure_fundus(mask).values["fractal_dimension"] == pytest.approx(1, abs=0.03)
    mask[::4] = True
    assert measure_fundus(mask).values["fractal_dimension"] == pytest.approx(2, abs=0.03)


@given(small_masks)
def test_thinning_is_guo_and_halls_and_keeps_the_topology(mask):
    skeleton = thin(mask)
    assert np.array_equal(skeleton, morphology.thin(mask))
    assert count_components(skeleton) == count_components(mask)
    assert count_loops(skeleton) == count_loops(mask)


@given(small_masks)
def test_paths_step_between_neighbours_and_cover_the_skeleton(mask):
    skeleton = thin(mask)
    graph = SkeletonGraph(skeleton)
    covered = np.zeros_like(skeleton)
    for path in graph.paths():
        assert (abs(np.diff(graph.points[path], axis=0)).max(1) == 1).all()
        covered[tuple(graph.points[path].T)] = True
    lone = np.count_nonzero(skeleton & ~covered)
    assert count_components(covered) + lone == count_components(skeleton)
