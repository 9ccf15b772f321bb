import csv
import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from scipy import ndimage
from scipy.sparse.csgraph import floyd_warshall
from scipy.spatial.distance import cdist
from skimage.measure import euler_number

from tubemllm.errors import InputError
from tubemllm.topology import (
    METRICS,
    Reference,
    betti0_matching,
    cldice,
    correct_paths,
    count_components,
    count_loops,
    dice,
    label_components,
    score,
)
from tubemllm.topology.betti import count_outlines
from tubemllm.topology.skeleton import SkeletonGraph, centreline

PERFECT = dict(zip(METRICS, (100, 100, 0, 0, 0, 100), strict=True))

shapes = st.tuples(st.integers(1, 12), st.integers(1, 12))
masks = arrays(bool, shapes, fill=st.nothing())
mask_pairs = shapes.flatmap(lambda shape: arrays(bool, (2, *shape), fill=st.nothing()))
connectivities = st.sampled_from([4, 8])


def drawn(text):
    return np.array([[pixel == "#" for pixel in row] for row in text.split()])


def painted(*regions):
    mask = np.zeros((120, 120), bool)
    for region in regions:
        mask[region] = True
    return mask


LINE = painted(np.s_[60, 10:110])
BROKEN_LINE = painted(np.s_[60, 10:59], np.s_[60, 61:110])


def test_a_diagonal_ring_is_closed_only_when_8_connected():
    ring = drawn(".#. #.# .#.")
    assert (count_components(ring), count_loops(ring)) == (1, 1)
    assert (count_components(ring, 4), count_loops(ring, 4)) == (4, 0)


def test_background_that_reaches_the_border_is_no_loop():
    assert count_loops(drawn("#.### #.#.# #####")) == 1


def test_labels_run_from_one_to_the_count():
    count, labels = label_components(drawn("##.#"))
    assert (count, labels.tolist()) == (2, [[1, 1, 0, 2]])


def test_matching_sees_misplaced_components_that_counting_misses():
    scores = score(drawn("#.#.."), drawn("#...#"))
    assert (scores["betti0_number"], scores["betti0_matching"]) == (0, 2)


def test_a_break_barely_moves_dice_but_loses_half_of_the_paths():
    scores = score(BROKEN_LINE, LINE)
    assert tuple(scores) == METRICS
    assert [type(value) for value in scores.values()] == [float, float, int, int, int, float]
    assert scores["dice"] == dice(BROKEN_LINE, LINE) == pytest.approx(200 * 98 / 198)
    assert scores["cldice"] == cldice(BROKEN_LINE, LINE) == pytest.approx(200 * 0.98 / 1.98)
    assert scores["betti0_number"] == scores["betti0_matching"] == 1
    kept = pytest.approx(100 * 2 * math.comb(49, 2) / math.comb(100, 2))
    assert scores["correct_paths"] == correct_paths(BROKEN_LINE, LINE) == kept


def test_a_false_bridge_shortens_routes_and_so_loses_paths():
    hairpin = painted(np.s_[40, 10:110], np.s_[60, 10:110], np.s_[40:60, 109])
    scores = score(hairpin | painted(np.s_[40:60, 20]), hairpin)
    assert (scores["betti0_matching"], scores["betti1_number"]) == (0, 1)
    assert 60 < scores["correct_paths"] < 90


def test_cldice_ignores_width():
    wide = painted(np.s_[58:63, 10:110])
    assert dice(wide, LINE) < 35
    assert cldice(wide, LINE) > 98


@pytest.mark.parametrize(
    "mask",
    [painted(), ~painted(), painted(np.s_[5, 5]), painted(np.s_[5:7, 5:7]), drawn("#"), drawn(".")],
    ids=["empty", "full", "pixel", "block", "1x1 full", "1x1 empty"],
)
def test_degenerate_masks_match_themselves(mask):
    assert score(mask, mask) == PERFECT


@pytest.mark.parametrize("mask", [LINE, ~painted(), painted(np.s_[5, 5])])
def test_one_empty_mask_scores_zero(mask):
    expected = dict(zip(METRICS, (0, 0, 1, 1, 0, 0), strict=True))
    assert score(painted(), mask) == score(mask, painted()) == expected


def test_a_reference_without_routes_counts_the_probes_found():
    assert correct_paths(drawn("#...."), drawn("#...#")) == 50


@pytest.mark.parametrize("measure", [score, dice, cldice, correct_paths, betti0_matching])
@pytest.mark.parametrize(
    ("prediction", "message"),
    [
        (LINE[:1], r"\(1, 120\).*\(120, 120\)"),
        (LINE[..., None], "2D"),
        (LINE[:0], "at least one pixel"),
        (LINE * np.nan, "NaN"),
        (LINE.astype(str), "numbers"),
    ],
)
def test_unusable_masks_are_refused(measure, prediction, message):
    with pytest.raises(InputError, match=message):
        measure(prediction, LINE)


@pytest.mark.parametrize("count", [count_components, count_loops])
def test_unknown_connectivity_is_refused(count):
    with pytest.raises(InputError, match="4 or 8, not 6"):
        count(LINE, 6)


@pytest.mark.parametrize(
    "encode",
    [
        lambda mask: mask.astype(int),
        lambda mask: mask.astype(np.uint8) * 255,
        lambda mask: np.asfortranarray(mask, float),
        lambda mask: np.asarray(Image.fromarray(mask)),
    ],
    ids=["0/1", "0/255", "column-major float", "Pillow 1-bit"],
)
def test_encodings_agree(encode):
    wide = painted(np.s_[58:63, 10:110])
    assert score(encode(BROKEN_LINE), encode(wide)) == score(BROKEN_LINE, wide)


def test_a_reference_can_be_reused():
    reference = Reference(LINE)
    for prediction in (BROKEN_LINE, painted(), LINE):
        assert reference.score(prediction) == score(prediction, LINE)


@given(masks, connectivities)
def test_every_mask_matches_itself(mask, connectivity):
    assert score(mask, mask, connectivity) == PERFECT


@given(masks, connectivities)
def test_counts_agree_with_scipy_and_the_euler_number(mask, connectivity):
    rank = connectivity // 4
    components = ndimage.label(mask, ndimage.generate_binary_structure(2, rank))[1]
    assert count_components(mask, connectivity) == components
    assert count_loops(mask, connectivity) == components - euler_number(mask, rank)


@given(mask_pairs, connectivities)
def test_matching_is_symmetric_and_at_least_the_number_error(pair, connectivity):
    scores = score(*pair, connectivity)
    assert scores["betti0_matching"] == betti0_matching(*pair[::-1], connectivity)
    assert scores["betti0_matching"] >= scores["betti0_number"]


@given(st.integers(0, 10_000))
def test_contracting_chains_keeps_route_lengths(seed):
    random = np.random.default_rng(seed)
    graph = SkeletonGraph(random.random((16, 16)) < 0.4)
    nodes = random.integers(len(graph.points), size=8)
    steps = cdist(graph.points, graph.points)
    expected = floyd_warshall(np.where(steps < 1.5, steps, 0))[np.ix_(nodes, nodes)]
    np.testing.assert_allclose(graph.route_lengths(nodes), expected)


def test_counting_loads_no_heavy_library():
    program = (
        "import sys, tubemllm.topology as topology; topology.count_loops([[1]]);"
        "print(*{'scipy', 'skimage', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


def test_scores_of_published_masks_are_reproduced(shared):
    data = shared / "data"
    rows = list(csv.DictReader((data / "expected_scores.csv").read_text().splitlines()))
    assert rows
    for row in rows:
        pair = [np.asarray(Image.open(data / row[key])) for key in ("prediction", "reference")]
        scores = score(*pair) | {"betti0_matching_4_connected": betti0_matching(*pair, 4)}
        expected = {key: float(row[key]) for key in scores}
        assert scores == pytest.approx(expected, abs=0.5), row["prediction"]


@given(arrays(bool, st.tuples(st.integers(1, 12), st.integers(1, 12)), fill=st.nothing()))
def test_outlines_give_the_same_counts_as_labels(mask):
    expected = count_components(mask), count_loops(mask)
    assert count_outlines(mask) == expected


def test_a_read_only_mask_has_a_centreline():
    mask = np.ones((3, 9), bool)
    mask.flags.writeable = False
    assert centreline(mask)[1, 2:-2].all()
