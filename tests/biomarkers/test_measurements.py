"""The outputs' form, on any input."""

import json
import math
import re
import subprocess
import sys
from pathlib import Path

import cv2
import networkx as nx
import numpy as np
import pytest
from biomarkers.tubes import fork, mask_of
from hypothesis import given
from hypothesis import strategies as st

from tubemllm import InputError, biomarkers
from tubemllm.benchmark import biomarkers as benchmark
from tubemllm.benchmark.scores import Case, Score
from tubemllm.biomarkers import COLUMNS, SEGMENT_COLUMNS, measure_fundus, measure_xray
from tubemllm.biomarkers.canvas import SKY, VERMILION
from tubemllm.datasets.manifest import read_manifest
from tubemllm.imaging.spacing import Spacing, parse_spacing

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SPACING = parse_spacing("0.2mm")
FORK = mask_of(fork(70, (10, 8, 8)), degrees=20)
REGION = r"(zone_._(?!in_view)|etdrs_\w+?_(temporal_|nasal_)?)?(superior_|inferior_)?"
SIZES = ("density", "calibre", "length", "diameter", "crae_px", "crve_px", "avr", "radius")


def blobs(rng, shape):
    noise = cv2.GaussianBlur(rng.normal(size=shape), (0, 0), rng.choice([0.3, 1, 2, 4]))
    band = rng.uniform(0, 2) * noise.std()
    return abs(noise) < band / 3 if rng.random() < 0.5 else noise > band - noise.std()


def require_well_formed(found):
    assert list(found.values) == [column for column in COLUMNS if column in found.values]
    assert {column for column, value in found.values.items() if value is None} == set(found.reasons)
    assert all(found.reasons.values())
    for row in (found.values, *found.segments):
        json.dumps(row, allow_nan=False)
        for column, value in row.items():
            if isinstance(value, float) and not re.search("[xy]_px", column):
                may_be_bare = re.search("etdrs|erior|tortuosity", column) and "density" in column
                is_size = any(size in column for size in SIZES) and not may_be_bare
                assert value > 0 if is_size else value >= 0, column
    json.dumps(found.lesions, allow_nan=False)
    assert all(set(row) <= set(SEGMENT_COLUMNS) for row in found.segments)
    assert nx.parse_graphml(found.graphml()).number_of_edges() == len(found.segments)


@given(st.integers(0, 2**32), st.integers(1, 70), st.integers(1, 70), st.booleans())
def test_any_mask_gives_well_formed_results(seed, height, width, from_image):
    rng, shape = np.random.default_rng(seed), (height, width)
    mask, image = blobs(rng, shape), rng.integers(0, rng.choice([1, 256]), (*shape, 3), np.uint8)
    points = rng.random((3, 2)) * (width, height)
    bridges = [rng.integers(0, shape, (rng.integers(1, 4), 2)) for _ in range(rng.integers(3))]
    common = {
        "image": image,
        "bridges": bridges,
        "spacing": SPACING,
        "widths_from_image": from_image,
    }
    disc = cv2.circle(np.zeros(shape, np.uint8), points[2].astype(int).tolist(), 6, 1, -1)
    fovea = (points[2, 0] + rng.choice([-25, 25]), points[2, 1]) if width > 50 else None
    kinds = {"arteries": blobs(rng, shape), "veins": rng.random((5, 7))}
    results = [
        measure_fundus(mask, disc=disc, fovea=fovea, **kinds, **common),
        measure_xray(mask, **common),
        measure_xray(mask, between=points[:2], **common),
    ]
    for found in results:
        require_well_formed(found)
    assert max(results[seed % 3].picture(image).shape) <= 1280


@pytest.mark.parametrize("measure_mask", [measure_fundus, measure_xray])
def test_an_empty_mask_gives_only_reasons(measure_mask):
    found = measure_mask(np.zeros((64, 64), bool), spacing=SPACING)
    require_well_formed(found)
    assert set(found.values.values()) == {None}
    assert found.reasons["density"] == "no vessel was found"


def test_the_two_modalities_together_fill_every_column():
    results = [
        measure_mask(FORK, spacing=SPACING) for measure_mask in (measure_fundus, measure_xray)
    ]
    assert {column for found in results for column in found.values} == set(COLUMNS)
    assert {column for found in results for column in found.segments[0]} == set(SEGMENT_COLUMNS)
    assert not any(column.endswith(("_um", "_mm")) for column in measure_fundus(FORK).values)


def test_the_docs_define_every_column():
    text = (Path(__file__).parents[2] / "docs" / "biomarkers.md").read_text("utf-8")
    text += (Path(__file__).parents[2] / "docs" / "coronary.md").read_text("utf-8")
    for column in (*COLUMNS, *SEGMENT_COLUMNS, *biomarkers.LESION_COLUMNS):
        plain = re.sub(f"^{REGION}(artery_|vein_)?", "", column)
        assert f"`{re.sub('_([um]m|df)$', '_px', plain)}`" in text


def test_the_dictionary_says_which_modality_has_each_column():
    for measure_mask in (measure_fundus, measure_xray):
        found, known = measure_mask(FORK, spacing=SPACING), biomarkers.DICTIONARY
        assert [*found.values] == [
            name for name in known if found.modality in known[name].modalities
        ]


def test_graphml_holds_the_graph():
    graph = nx.parse_graphml(measure_fundus(FORK).graphml())
    (centre,) = (node for node, degree in graph.degree if degree == 3)
    assert graph.nodes[centre]["type"] == "branching"
    assert graph.nodes[centre]["branching_angle_deg"] == pytest.approx(70, abs=3)
    edges = [edge for *_, edge in graph.edges(data=True)]
    assert sorted(edge["calibre_px"] for edge in edges) == pytest.approx([8, 8, 10], abs=0.2)
    for edge in edges:
        x, y = (np.array(edge[f"centreline_{axis}_px"].split(), float) for axis in "xy")
        assert np.hypot(np.diff(x), np.diff(y)).sum() == pytest.approx(edge["length_px"], abs=0.1)
        assert len(edge["widths_px"].split()) == len(x)
        assert edge["has_bridge"] is False


def test_the_picture_colours_each_vessel_where_it_is():
    arteries, veins = np.zeros((2, 1500, 2200), bool)
    arteries[295:305, 100:2100] = veins[1195:1205, 100:2100] = True
    found = measure_fundus(arteries | veins, arteries=arteries, veins=veins)
    picture = found.picture(np.full((1500, 2200, 3), 100, np.uint8))
    assert picture.shape[1:] == (1100, 3)
    assert (tuple(picture[150, 500]), tuple(picture[600, 500])) == (VERMILION, SKY)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: measure_fundus(np.zeros((8, 8, 3), bool)), "2D"),
        (lambda: measure_fundus(np.ones((500, 500), bool)), "no vessel"),
        (lambda: measure_fundus(np.zeros((2, 40_000), bool)), "40000 pixels"),
        (lambda: measure_fundus(FORK, disc=FORK[1:]), "same size"),
        (lambda: measure_fundus(FORK, field=FORK & False), "field is empty"),
        (lambda: measure_fundus(FORK, arteries=FORK), "both"),
        (lambda: measure_fundus(FORK, arteries=FORK * 255.0, veins=FORK), "from 0 to 1"),
        (lambda: measure_fundus(FORK, spacing=6), "must be a Spacing"),
        (lambda: measure_fundus(FORK, spacing=Spacing(0, math.nan, "given")), "cannot measure"),
        (lambda: measure_xray(FORK, widths_from_image=True), "needs the image"),
        (lambda: measure_xray(FORK, image=FORK[1:]), "same size"),
        (lambda: measure_xray(FORK, bridges=[np.arange(3)]), "bridge"),
        (lambda: measure_xray(FORK, between=(3, 4)), "two points"),
        (lambda: measure_xray(FORK, between=((3, 4), (300, 4))), "outside"),
        (lambda: measure_xray(FORK).picture(FORK[1:]), "what was measured"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_two_points_need_an_angiogram(model, photograph):
    with pytest.raises(InputError, match="angiogram"):
        model.measure(photograph, between=((10, 10), (90, 90)))


def test_importing_loads_nothing_heavy():
    code = "import sys, tubemllm.biomarkers; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"scipy", "skimage", "torch", "matplotlib", "networkx"} & set(loaded.stdout.split())


def test_intraclass_correlation_of_shrout_and_fleiss_example():
    ratings = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    assert benchmark.intraclass_correlation(np.array(ratings)) == pytest.approx(0.29, abs=0.005)


def test_the_report_gives_medians_and_agreement():
    changes = [Score(benchmark.INVARIANCE, "eyes", "", {"avr": change}) for change in (1, 2, 9)]
    pairs = [{"avr": 0.7, "manual avr": 0.6}, {"avr": 0.8, "manual avr": 0.85}, {}]
    agreed = [Score(benchmark.AGREEMENT, "eyes", "", pair) for pair in pairs]
    text = benchmark.report([*changes, *agreed, Score("vessels", "eyes", "", {"dice": 80})])
    assert "median 2.00% (3 of 3)" in text
    assert re.search(r"eyes \(2\).*bias \+0.025  error 0.075", text)
    assert "dice" not in text


def test_a_real_photograph_agrees_with_its_manual_masks(model, shared):
    rows = read_manifest(shared / "data" / "manifest.csv")
    row = next(row for row in rows if row.split == "val" and row.image.stem == "40")
    case = Case(row, row, np.random.default_rng(0))
    ((_, _, values),) = benchmark.agreement(model, case)
    for column, share in (("density", 0.2), ("tortuosity", 0.02), ("avr", 0.15)):
        assert values[column] == pytest.approx(values[f"manual {column}"], rel=share)
    for _, _, changes in benchmark.invariance(model, case):
        assert max(changes.values()) < 8
