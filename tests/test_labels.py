"""Partial labels, from a manifest to the arrays that the losses take."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tubemllm import InputError, TubeMLLM
from tubemllm.datasets import angiograms
from tubemllm.datasets.completion import complete
from tubemllm.datasets.crops import Window, make_crop
from tubemllm.datasets.labels import named_arteries
from tubemllm.datasets.manifest import read_manifest
from tubemllm.datasets.sources import Source
from tubemllm.models.nano.examples import make_example

seeds = settings(max_examples=25, derandomize=True, deadline=None)


def segments_of(*values):
    picture = np.zeros((128, 128), np.uint8)
    for index, value in enumerate(values):
        picture[20 + 24 * index : 28 + 24 * index, 10:118] = value
    return picture


def source_from(folder, columns, cells, modality="xray"):
    image = np.random.default_rng(0).integers(80, 180, (128, 128), np.uint8)
    Image.fromarray(image).save(folder / "a.png")
    (folder / "m.csv").write_text(
        f"dataset,modality,split,image,{columns}\nown,{modality},train,a.png,{cells}\n"
    )
    return Source.prepare("train-a", read_manifest(folder / "m.csv")[0])


def test_a_trunk_is_its_own_segments_without_side_branches():
    labels = named_arteries(segments_of(5, 6, 7, 9))
    assert [labels[name].mask.sum() // 864 for name in ("left_main", "lad", "lcx")] == [1, 2, 0]


def test_an_artery_that_is_not_drawn_is_absent_only_if_it_is_of_the_other_side():
    picture = segments_of(5, 6)
    labels = named_arteries(picture)
    assert labels["lad"].known is None and labels["rca"].known is None
    assert np.array_equal(labels["lcx"].known, picture > 0)


def test_a_partial_label_survives_the_folder_and_teaches_only_where_it_holds(tmp_path):
    Image.fromarray(segments_of(6, 9)).save(tmp_path / "s.png")
    source_from(tmp_path, "segments", "s.png").save(tmp_path)
    source = Source.load(tmp_path / "train-a.npz")
    crop = make_crop(source, "vessels", 192, 128, np.random.default_rng(0), is_plain=True)
    example = make_example(source, crop, "vessels", 192, ["vessels"], ["lad", "lcx", "stenoses"])
    lad, lcx, stenoses = example.map_known.mean((1, 2))
    assert (lad, stenoses) == (1, 0) and 0.02 < lcx < 0.08
    assert example.map_targets[0].max() > 0.99 and not example.map_targets[1].any()
    assert not example.is_taught and example.label_quality == -1


def test_a_point_and_an_eye_are_read(tmp_path):
    source = source_from(tmp_path, "fovea_x,fovea_y,eye", "90.2,40,Right", "fundus")
    assert np.argwhere(source.label("fovea")).mean(0) == pytest.approx([40, 90], abs=0.6)
    assert source.eye == "right"


@pytest.mark.parametrize(
    ("columns", "cells", "message"),
    [
        ("fovea_x,fovea_y", "90,", "fovea_x and fovea_y must be numbers"),
        ("Fovea X,Fovea Y", "NaN,3", "fovea_x and fovea_y must be numbers"),
        ("eye", "OD", "its eye is 'OD'"),
        ("segments", "a.png", "values from 0 to 25"),
        ("Patient ID", "7", "call it 'group'"),
        ("mask", "a.png", "call it 'vessels'"),
        ("stenosis", "a.png", "call it 'stenoses'"),
    ],
)
def test_a_label_that_cannot_be_read_is_named(tmp_path, columns, cells, message):
    with pytest.raises(InputError, match=message):
        source_from(tmp_path, columns, cells)


@seeds
@given(st.integers(0, 10**6))
def test_a_views_eye_follows_the_side_that_its_fovea_is_on(seed):
    blank = np.zeros((100, 100, 3), np.uint8)
    source = Source("a", "own", "fundus", "train", blank, blank[..., 0] == 0, {}, {})
    window = Window(source, "vessels", 128, 100, np.random.default_rng(seed))
    disc, fovea = (window.matrix @ [x, 50, 1] for x in (80, 40))  # of a right eye
    across, down = fovea - disc
    side = "right" if across < 0 else "left"
    assert window.eye("right") == (side if abs(across) > abs(down) else "")


@seeds
@given(st.integers(0, 10**6), st.floats(0, np.pi))
def test_a_drawn_narrowing_is_tight_in_the_label_and_in_the_image(seed, angle):
    along = np.array([np.cos(angle), np.sin(angle)])
    ends = [(64 + side * 90 * along).round().astype(int).tolist() for side in (-1, 1)]
    label = cv2.line(np.zeros((128, 128), np.float32), *ends, 1, 14)
    labels, site = {"vessels": label}, angiograms.Site(np.array([64, 64]), along, 7.5)
    before = np.dstack([0.8 - 0.5 * label] * 3)
    image, lesion = angiograms.narrow(before, labels, site, np.random.default_rng(seed))
    x, y = (64 + np.arange(-20, 21)[:, None] * along[::-1] * (1, -1)).round().astype(int).T
    assert 0.05 < labels["vessels"][y, x].sum() / label[y, x].sum() < 0.68
    assert (0.8 - image[y, x, 1]).sum() < 0.68 * (0.8 - before[y, x, 1]).sum()
    assert lesion[64, 64]


def test_completion_adds_what_is_lacking_and_keeps_what_is_there(photograph, vessels):
    image, label = cv2.resize(photograph, (512, 512)), cv2.resize(vessels.view("u1"), (512, 512))
    source = Source("a", "own", "fundus", "train", image, image.max(2) > 10, {}, {})
    source.add_label("vessels", label > 0)
    complete(source, TubeMLLM.load().model, flipped=False)
    assert np.array_equal(source.coverage["vessels"] > 0, label > 0)
    assert {"arteries", "veins", "disc"} <= source.model_labelled.keys()
    assert not {"vessels", "lad"} & source.model_labelled.keys()
    assert source.label("veins").sum() > 0.2 * label.sum()
    assert not (source.coverage["veins"] > 0)[label == 0].any()
