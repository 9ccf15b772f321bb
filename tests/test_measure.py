"""`tubemllm measure`, from files to tables. The biomarkers themselves are tested beside it."""

import csv

import networkx
import numpy as np
import pytest
from PIL import Image

from tubemllm import InputError
from tubemllm.cli import main
from tubemllm.datasets.drawn import draw_angiogram


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, photograph):
    monkeypatch.chdir(tmp_path)
    bar = np.zeros((200, 300), bool)
    bar[95:104, 20:280] = True
    for name, pixels in (("eye", photograph), ("bar", bar), ("blank", bar & False)):
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_command_writes_what_python_returns(tmp_path, model):
    assert main(["measure", "eye.png", "blank.png", "-o", "out", "--spacing", "12um"]) == 0
    eye, blank = table(tmp_path / "out/results.csv")
    found = model.measure("eye.png", spacing="12 µm")
    for column in ("calibre_px", "calibre_um", "tortuosity", "crae_px", "crve_px", "avr"):
        assert float(eye[column]) == pytest.approx(found.values[column], rel=1e-3)
    assert float(eye["calibre_um"]) == pytest.approx(12 * float(eye["calibre_px"]), rel=1e-4)
    segments = table(tmp_path / "out/segments.csv")
    graph = networkx.read_graphml(tmp_path / "out" / eye["graph"], force_multigraph=True)
    assert len(segments) == graph.number_of_edges() == int(eye["segments"])

    assert (blank["status"], blank["density"], blank["branching_points"]) == ("ungradable", "", "")
    assert "no vessels" in blank["reason"]


def test_a_list_gives_each_image_its_mask_and_spacing(tmp_path):
    (tmp_path / "list.csv").write_text(
        "id,path,mask,spacing,modality\n"
        "1,blank.png,bar.png,5um,fundus\n2,blank.png,bar.png,0.2mm,X-ray\n3,blank.png,bar.png,5,\n"
    )
    assert main(["measure", "list.csv", "-o", "out"]) == 1
    fundus, xray, unitless = table(tmp_path / "out/results.csv")
    assert float(fundus["calibre_um"]) == pytest.approx(45, abs=1)
    assert (fundus["status"], fundus["avr"]) == ("ok", "")
    assert "avr" in fundus["reason"]
    assert float(xray["calibre_mm"]) == pytest.approx(1.8, abs=0.04)
    assert "no unit" in unitless["reason"]
    profile = table(tmp_path / "out/profiles.csv")
    assert {line["id"] for line in profile} == {"2"}
    assert float(profile[len(profile) // 2]["diameter_mm"]) == pytest.approx(1.8, abs=0.04)


def test_a_spacing_without_a_unit_is_refused_before_any_work(tmp_path, model, capsys):
    assert main(["measure", "eye.png", "-o", "out", "--spacing", "6"]) == 2
    assert "no unit" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
    with pytest.raises(InputError, match="no unit"):
        model.measure("eye.png", spacing=6)


def test_an_edit_changes_no_width_elsewhere(model):
    image = draw_angiogram(np.random.default_rng(6))[0]
    own = model.measure(image)
    edited = own.mask.copy()
    edited[2:4, 2:4] = True
    again = model.measure(image, edited, is_edit=True)
    for column in ("calibre_px", "max_stenosis_percent", "bridges"):
        assert again.values[column] == pytest.approx(own.values[column], rel=1e-3)
