import csv

import cv2
import numpy as np
import pytest
from skimage import data

from tubemllm import TubeMLLM
from tubemllm.benchmark.degradations import noise
from tubemllm.cli import main
from tubemllm.imaging.read import read_image
from tubemllm.topology import dice

GRAIN = np.random.default_rng(0).normal(0, 1, (512, 512, 1))
NO_VESSELS = {
    "black": lambda eye: eye * 0,
    "white": lambda eye: eye * 0 + 255,
    "nearly black": lambda eye: (cv2.resize(eye, (512, 512)) / 120 + GRAIN + 2).clip(0).astype("B"),
    "noise": lambda eye: (120 + 10 * GRAIN).astype(np.uint8),
    # None of these is among the pictures that teach the model what is no vessel.
    "coffee": lambda eye: data.coffee(),
    "coins": lambda eye: data.coins(),
    "page": lambda eye: data.page(),
    "horse": lambda eye: data.horse().astype(np.uint8) * 255,
}


@pytest.mark.parametrize("name", NO_VESSELS)
def test_a_picture_without_vessels_gets_no_invented_tree(model, photograph, name):
    image = NO_VESSELS[name](photograph)
    for result in (model.segment(image), model.segment(image, "segment the vessels")):
        assert (result.status, result.quality, result.mask.any()) == ("ungradable", 0, False)
        assert result.reason
        assert result.mask.shape == image.shape[:2]
    answer = model.ask("How many loops are there?", image)
    assert answer.value is None
    assert "ungradable" in answer.text


def test_a_given_mask_is_counted_whatever_the_picture(model, vessels):
    ring = cv2.circle(np.zeros(vessels.shape, np.uint8), (300, 300), 80, 255, 5)
    assert model.ask("How many loops are in this mask?", ring * 0, ring).value == 1


def test_what_was_drawn_can_be_kept(photograph, monkeypatch):
    monkeypatch.setattr("tubemllm.models.nano.judgement.LEAST_QUALITY", 1)
    assert not TubeMLLM.load().segment(photograph).mask.any()
    result = TubeMLLM.load(keep_ungradable=True).segment(photograph)
    assert (result.status, result.mask.any()) == ("ungradable", True)


def test_quality_falls_as_dice_does(model, photograph, vessels):
    results = [model.segment(cv2.GaussianBlur(photograph, (0, 0), blur)) for blur in (0.3, 3, 7)]
    overlaps = [dice(result.mask, vessels) for result in results]
    qualities = [result.quality for result in results]
    assert overlaps[0] > overlaps[1] > overlaps[2]
    assert 1 > qualities[0] > qualities[1] > qualities[2]
    assert model.segment(photograph, "only the veins").quality == model.segment(photograph).quality


def test_only_the_dark_one_of_the_awkward_photographs_is_ungradable(shared, model):
    paths = (shared / "data/awkward").iterdir()
    rejected = [path.stem for path in paths if model.segment(path).status == "ungradable"]
    assert rejected == ["very_dark_ungradable"]


def test_a_cines_frames(shared, tmp_path):
    def row(*options):
        cine = str(shared / "data/dicom/xa_cine_96_frames.dcm")
        out = tmp_path / "".join(("out", *options))
        code = main(["segment", cine, "-o", str(out), *options])
        with (out / "results.csv").open(encoding="utf-8-sig") as file:
            return code, next(csv.DictReader(file))

    code, best = row()
    assert (code, best["status"], best["modality"]) == (0, "ok", "xray")
    assert 40 <= int(best["frame"]) <= 70
    code, early = row("--frame", "5")
    assert (code, early["status"], early["frame"]) == (0, "ungradable", "5")
    code, missing = row("--frame", "97")
    assert (code, missing["status"]) == (1, "failed")
    assert "1 to 96" in missing["reason"]


def test_a_noisy_photograph_is_still_graded(shared, model):
    image = read_image(shared / "data/aria/images/508.jpg")
    assert model.segment(noise(image, np.random.default_rng(0))).status == "ok"
