"""Coronary measurements from files to tables, and on real angiograms."""

import csv

import cv2
import numpy as np
import pytest
from biomarkers.tubes import image_of, line, mask_of, narrowed, wave
from dicom_files import dataset, dicom
from PIL import Image

from tubemllm import InputError
from tubemllm.cli import main
from tubemllm.imaging.picture import open_picture
from tubemllm.imaging.read import read_image

CURVE = wave(220, 10, 220)
ARTERY = [(CURVE, narrowed(CURVE, 14, 60, length=40))]
CATHETER = [(line(160, (-80, -90)), 8)]
FRAME = image_of(ARTERY + CATHETER, noise=2, fine=2)[..., 0].copy()


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(FRAME).save("frame.png")
    Image.fromarray(mask_of(ARTERY)).save("mask.png")


def table(name):
    with open(f"out/{name}.csv", encoding="utf-8-sig", newline="") as file:  # noqa: PTH123
        return list(csv.DictReader(file))


def test_the_command_takes_points_and_a_catheter(files):
    command = "measure frame.png --mask mask.png --modality xray -o out"
    options = "--between 60,120 128,128 200,137 --catheter 6F 70,38 180,38"
    assert main(f"{command} {options}".split()) == 0
    (row,), (lesion,) = table("results"), table("lesions")
    assert (row["between"], row["spacing_source"]) == ("60,120 128,128 200,137", "catheter")
    assert float(row["spacing_row_mm"]) == pytest.approx(0.25, rel=0.03)
    assert lesion["stenosis_percent"] == row["max_stenosis_percent"]
    assert float(lesion["reference_diameter_mm"]) == pytest.approx(3.5, abs=0.2)
    for wrong in ("--between 60,120", "--catheter 6F 70,38 180,38 --spacing 0.2mm"):
        assert main(f"{command} {wrong}".split()) == 2


def test_a_list_gives_each_image_its_points_and_catheter(files, tmp_path):
    def run(header, *rows):
        lines = [f"path;mask;{header}", *(f"frame.png;mask.png;{row}" for row in rows)]
        (tmp_path / "list.csv").write_text("\n".join(lines))
        return main(
            [
                "measure",
                "list.csv",
                "--modality",
                "xray",
                "--spacing",
                "0.3mm",
                "--workers",
                "1",
                "-o",
                "out",
            ]
        )

    rows = "60,120 200,137;6F 70,38 180,38", "(30, 124), (90, 119);", "60;"
    assert run("between;Catheter calibration", *rows) == 1
    across, beside, broken = table("results")
    assert (across["spacing_source"], beside["spacing_source"]) == ("catheter", "given")
    assert float(across["max_stenosis_percent"]) == pytest.approx(60, abs=4)
    assert (beside["between"], beside["lesions"]) == ("30,124 90,119", "0")
    assert "two or more points" in broken["reason"]
    assert run("between;Catheter calibration", rows[1]) == 0  # other points, so it is run again
    assert table("results")[0]["between"] == "30,124 90,119"
    assert run("points", "60,120 200,137") == run("x1;y1;x2;y2", "60;120;200;137") == 2


def test_a_catheter_needs_an_angiogram(model, photograph):
    with pytest.raises(InputError, match="angiogram"):
        model.measure(photograph, catheter="6F 70,38 180,38")


def position(primary, secondary):
    angles = dataset(PositionerPrimaryAngle=primary, PositionerSecondaryAngle=secondary)
    return dataset(PositionerPositionSequence=[angles])


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ({}, (-30, 20)),
        ({"PositionerPrimaryAngleIncrement": 2}, (-26, 20)),
        ({"PositionerSecondaryAngleIncrement": [0, -1, -5]}, (-30, 15)),
        ({"PerFrameFunctionalGroupsSequence": [position(n, -n) for n in (1, 2, 3)]}, (3, -3)),
        ({"SharedFunctionalGroupsSequence": [position(7, 8)]}, (7, 8)),
        ({"PositionerSecondaryAngle": None}, None),
    ],
)
def test_each_frame_has_its_projection_angles(header, expected):
    header = {"PositionerPrimaryAngle": -30, "PositionerSecondaryAngle": 20} | header
    assert open_picture(dicom([FRAME] * 3, **header)).angles(3) == expected


def test_the_sample_cines_lesion_is_its_headline_over_several_frames(shared, model):
    cine = open_picture(shared / "data/dicom/xa_cine_96_frames.dcm")
    values = model.measure(cine).values
    assert (values["primary_angle_deg"], values["secondary_angle_deg"]) == (-32, 2)
    assert values["stenosis_artery"] == "rca"
    assert (values["stenosis_x_px"], values["stenosis_y_px"]) == pytest.approx((105, 262), abs=15)
    assert len(values["stenosis_frames"].split()) >= 7
    assert values["stenosis_spread_percent"] < 6
    assert values["possible_occlusions"] == 0
    assert not model.measure(cine, frame=5).lesions  # the catheter alone


def test_text_and_faint_noise_do_not_move_the_lesions(shared, model):
    clean = read_image(min((shared / "data/icanj/images").iterdir())).astype(np.float32)
    noisy = clean + np.random.default_rng(0).uniform(-0.5, 0.5, clean.shape[:2])[..., None]
    marked = cv2.putText(clean.astype(np.uint8), "LAO 30", (10, 500), 0, 0.6, (255,) * 3)
    first, *others = (
        model.measure(each).values["max_stenosis_percent"]
        for each in (clean.astype(np.uint8), (noisy.clip(0, 255) * 257).astype(np.uint16), marked)
    )
    assert others == pytest.approx([first] * 2, abs=3)


def test_two_points_on_real_arteries(shared, model):
    folder = shared / "data/icanj/images"
    around = model.measure(folder / "35_RCA_LAO.jpg", between=[(179, 119), (354, 322)])
    assert np.nanmedian(around.profiles[0].diameters) > 8  # not along the twig that cuts across
    assert around.values["max_stenosis_percent"] < 50
    short = model.measure(folder / "110_1_LCA_LAO.jpg", between=[(304, 273), (315, 313)])
    assert short.values["max_stenosis_percent"] == pytest.approx(44, abs=12)
