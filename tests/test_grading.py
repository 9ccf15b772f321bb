"""What a grader and a statistician get from `measure` of photographs, and give back to it."""

import csv
from pathlib import Path

import numpy as np
import pytest
from dicom_files import dicom
from PIL import Image

from tubemllm import InputError
from tubemllm.cli import main
from tubemllm.dialogue.quantities import BIOMARKERS
from tubemllm.imaging.read import read_mask


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, photograph):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    Image.fromarray(photograph).save("photos/eye.png")


@pytest.fixture(scope="module")
def own(model, photograph):
    return model.measure(photograph)


@pytest.fixture(scope="module")
def fovea(own):
    """To the right of the disc, as in a left eye."""
    return own.disc.x + 5 * own.disc.radius, own.disc.y


def table(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_measured_arteries_and_veins_are_those_that_segment_draws(model, photograph, own):
    assert np.array_equal(own.masks["arteries"] | own.masks["veins"], own.mask)
    pipeline, *_ = model.look(photograph)
    for name, mask in own.masks.items():
        assert np.array_equal(pipeline.segment(name).mask, mask), name


def test_the_sample_is_a_left_eye_centred_on_its_macula(model, own):
    assert (own.values["detected_eye"], own.values["centred_on"]) == ("left", "macula")
    assert own.fovea == pytest.approx((350, 350), abs=25)
    assert not own.warnings


def test_every_retinal_value_that_a_prompt_can_ask_for_is_measured(own):
    for each in BIOMARKERS.values():
        for part in ("", "artery_", "vein_") if each.is_of_any_tree else ("",):
            assert part + each.column in own.values or "fundus" not in each.modalities


def test_saved_masks_give_the_same_values_and_corrected_ones_count(own):
    assert main(["measure", "photos", "-o", "out"]) == 0
    (first,) = table("out/results.csv")
    assert np.array_equal(read_mask(Path("out", first["artery_mask"])), own.masks["arteries"])
    saved = ["--arteries", "out/arteries", "--veins", "out/veins", "--disc", "out/disc"]
    assert main(["measure", "photos", "-o", "again", *saved]) == 0
    assert table("again/results.csv") == [first | {"given": "arteries veins disc"}]

    assert (
        main(
            [
                "measure",
                "photos",
                "-o",
                "again",
                "--arteries",
                "out/veins",
                "--veins",
                "out/arteries",
            ]
        )
        == 0
    )
    (swapped,) = table("again/results.csv")
    assert float(swapped["vein_calibre_px"]) == pytest.approx(
        float(first["artery_calibre_px"]), rel=0.04
    )
    assert "the arteries in 1 image" in Path("again/methods.txt").read_text("utf-8")
    assert main(["measure", "photos", "-o", "out", *saved]) == 2  # it would overwrite them


def test_one_corrected_kind_takes_its_gains_from_the_other(model, photograph, own):
    arteries = own.masks["arteries"].copy()
    arteries[:200] = own.mask[:200]
    found = model.measure(photograph, arteries=arteries)
    assert np.array_equal(found.mask, own.mask)
    assert not (found.masks["veins"] & ~own.masks["arteries"])[:200].any()
    assert np.array_equal(found.masks["veins"][200:], own.masks["veins"][200:])


def test_a_list_gives_corrections_and_its_summary_starts_with_its_ids(own, fovea):
    Image.fromarray(np.zeros_like(own.mask)).save("none.png")
    x, y = (f"{each:.1f}".replace(".", ",") for each in fovea)
    Path("list.csv").write_text(
        "ID;path;Eye;Disc mask;disc;fovea_x;fovea_y\n"
        f"007;photos/eye.png;OD;;pale;{x};{y}\n008;photos/eye.png;OS;;normal;{x};{y}\n"
        f"009;photos/eye.png;1;none.png;;;\n010;photos/eye.png;;;;{x};\n"
    )
    assert main(["measure", "list.csv", "-o", "out", "--workers", "1"]) == 1
    other, same, without_disc, failed = table("out/summary.csv")
    assert [*other][:2] == ["ID", "Eye"]
    assert (other["ID"], other["detected_eye"]) == ("007", "left")
    assert ["other_eye" in row["warnings"] for row in (other, same)] == [True, False]
    assert float(same["disc_fovea_distance_px"]) == pytest.approx(5 * own.disc.radius, abs=0.2)
    assert (without_disc["status"], without_disc["avr"], failed["status"]) == ("ok", "", "failed")
    assert len(other) < 40
    assert not {"max_stenosis_percent", "crae_um"} & set(other)
    described = {
        row["column"]: row for row in table("out/dictionary.csv") if row["in_summary"] == "True"
    }
    assert set([*other][[*other].index("quality") + 1 :]) <= set(described)
    assert 0 < float(described["avr"]["retest_icc"]) <= 1
    assert "Of 4 images, 3 fundus photographs" in Path("out/methods.txt").read_text("utf-8")


def test_a_dicom_file_that_names_the_other_eye_is_warned_of(model, photograph, fovea):
    for side, codes in (("R", True), ("L", False)):
        file = dicom([photograph], ImageLaterality=side)
        assert ("other_eye" in model.measure(file, fovea=fovea).warnings) == codes


def test_a_misplaced_disc_leaves_its_values_empty(model, photograph, monkeypatch):
    image = photograph[:, ::-1]  # which no other test has left in the model's memory
    pipeline, *_ = model.look(image)
    sample = pipeline.encoding.sample

    def astray(name, *options):
        return np.roll(sample(name, *options), (150, -200) if name == "disc" else 0, (0, 1))

    monkeypatch.setattr(pipeline.encoding, "sample", astray)
    found = model.measure(image)
    assert "disc_doubtful" in found.warnings
    assert (found.disc, found.values["avr"], found.masks["disc"].any()) == (None, None, False)
    assert "do not spread" in found.reasons["zone_b_density"]
    assert found.values["density"] > 0.05


def test_corrections_that_cannot_be_meant_are_refused(model, photograph, own, capsys):
    for options, message in (
        ({"disc": own.mask}, "one filled region"),
        ({"arteries": own.mask, "veins": own.mask}, "mostly the same"),
        ({"veins": own.mask[1:]}, "same size"),
        ({"eye": "2"}, "left or right"),
        ({"fovea": (9, 9), "modality": "xray"}, "need a photograph"),
    ):
        with pytest.raises(InputError, match=message):
            model.measure(photograph, **options)
    Path("empty").mkdir()
    assert main(["measure", "photos", "-o", "out", "--disc", "empty"]) == 2
    Path("list.csv").write_text("path,graded_arteries\nphotos/eye.png,a.png\n")
    assert main(["measure", "list.csv", "-o", "out"]) == 2
    assert "call it `arteries`" in capsys.readouterr().err
