import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from tubemllm import InputError, topology
from tubemllm.cli import main
from tubemllm.datasets import damage
from tubemllm.domain.warnings import WARNINGS


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, photograph, vessels):
    monkeypatch.chdir(tmp_path)
    broken = damage.cut(vessels, 40, np.random.default_rng(0))
    for name, pixels in (("photos", photograph), ("labels", vessels), ("theirs", broken)):
        (tmp_path / name).mkdir()
        Image.fromarray(pixels).save(tmp_path / name / "eye.png")


def rows(out):
    with (out / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_segment_writes_a_row_for_every_input(tmp_path, vessels):
    (tmp_path / "photos/broken.jpg").write_bytes(b"\xff\xd8 not a photograph")

    assert main(["segment", "photos", "missing.png", "-o", "out"]) == 1

    broken, good, missing = rows(tmp_path / "out")
    assert [row["status"] for row in (broken, good, missing)] == ["failed", "ok", "failed"]
    assert "broken.jpg" in broken["reason"]
    written = np.array(Image.open(tmp_path / "out" / good["mask"]))
    assert np.unique(written).tolist() == [0, 255]
    assert topology.dice(written, vessels) > 99.9
    assert int(good["components"]) == topology.count_components(written)
    assert int(good["loops"]) == topology.count_loops(written)
    assert Image.open(tmp_path / "out" / good["overlay"]).size == (704, 704)


@pytest.mark.parametrize("out", ["photos", "photos/out"])
def test_outputs_among_the_inputs_are_not_read_again(tmp_path, out):
    original = (tmp_path / "photos/eye.png").read_bytes()
    for _ in range(2):
        assert main(["segment", "photos", "-o", out]) == 0
        assert len(rows(tmp_path / out)) == 1
    assert (tmp_path / "photos/eye.png").read_bytes() == original


def test_no_input_or_foreign_file_is_overwritten(tmp_path, capsys):
    labels = (tmp_path / "labels").rename(tmp_path / "masks") / "eye.png"
    original = labels.read_bytes()
    assert main(["segment", "photos", "-o", "."]) == 2
    assert main(["segment", "photos", "-o", "out"]) == 0
    assert main(["refine", "photos", "out/masks", "-o", "out"]) == 2
    assert capsys.readouterr().err.count("would be overwritten") == 2
    assert labels.read_bytes() == original


def test_a_name_stays_text_in_a_spreadsheet(tmp_path):
    (tmp_path / "photos/eye.png").rename(tmp_path / "=1+é.png")
    assert main(["segment", "=1+é.png", "-o", "out"]) == 0
    (row,) = rows(tmp_path / "out")
    assert (row["input"], row["mask"]) == ("'=1+é.png", "masks/=1+é.png")


def test_a_declined_prompt_gives_no_mask(tmp_path):
    assert main(["segment", "photos", "-o", "out", "--prompt", "segment the liver"]) == 1
    assert "declined" in rows(tmp_path / "out")[0]["reason"]
    assert not list(tmp_path.glob("out/masks/*"))


def test_refine_and_score_take_folders(capsys):
    def scored(*paths):
        capsys.readouterr()
        assert main(["score", *paths, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    assert main(["refine", "photos", "theirs", "-o", "out"]) == 0
    before, after = scored("theirs/eye.png", "labels/eye.png"), scored("out", "labels")
    assert tuple(before) == (*topology.METRICS, "warnings")
    assert after["correct_paths"] == after["images"]["eye"]["correct_paths"]
    assert after["correct_paths"] > before["correct_paths"] + 20


def test_score_reports_a_mask_without_a_partner(tmp_path, capsys):
    Image.new("L", (5, 5)).save(tmp_path / "theirs/other.png")
    assert main(["score", "theirs", "labels"]) == 1
    printed = capsys.readouterr()
    assert "other.png" in printed.err
    assert "mean of 1" in printed.out


def test_ask_prints_json_and_saves_the_mask_it_counted(capsys):
    assert main(["ask", "how many loops?", "photos/eye.png", "--json", "--save-mask", "m.png"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert answer["value"] == topology.count_loops(np.array(Image.open("m.png")))
    assert answer["modality"] == "fundus"


def test_evaluate_scores_held_out_images(manifest, capsys):
    assert main(["evaluate", str(manifest), "--tasks", "vessels", "modality"]) == 0
    lines = capsys.readouterr().out.splitlines()
    name, count, metric, value, *_ = lines[lines.index("xray vessels") + 1].split()
    assert (name, count, metric) == ("trees", "(2)", "dice")
    assert float(value) > 80


def test_inference_does_not_import_pytorch():
    script = (
        "import sys; from tubemllm.cli import main; "
        "main(['ask', 'is it good?', 'photos/eye.png', 'labels/eye.png']); "
        "main(['segment', 'photos', '-o', 'out']); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_map_is_cut_at_the_threshold_by_every_command(tmp_path, vessels, capsys, monkeypatch):
    soft = ndimage.gaussian_filter(vessels * 0.45, 0.7)
    Image.fromarray(np.round(soft * 255).astype(np.uint8)).save("theirs/eye.png")
    cut, option = np.array(Image.open("theirs/eye.png")) >= 0.25 * 255, ["--threshold", "0.25"]

    assert main(["measure", "photos", "--mask", "theirs", "-o", "out", *option]) == 0
    assert np.array_equal(np.array(Image.open("out/masks/eye.png")) > 0, cut)
    assert main(["refine", "photos", "theirs", "-o", "mended", *option]) == 0
    for out in ("out", "mended"):
        assert rows(tmp_path / out)[0]["warnings"] == "mask_thresholded"
    assert main(["measure", "photos", "-o", "own", *option]) == 2

    capsys.readouterr()
    question = "how many loops are there?"
    assert main(["ask", question, "photos/eye.png", "theirs/eye.png", "--json", *option]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert answer["value"] == topology.count_loops(cut)
    assert answer["warnings"] == ["mask_thresholded"]
    assert main(["score", "theirs/eye.png", "out/masks/eye.png", "--json", *option]) == 0
    assert json.loads(capsys.readouterr().out)["dice"] == 100

    def tune(pairs, *_):
        raise InputError(f"{np.count_nonzero(Image.open(pairs[0][1]))} pixels")

    monkeypatch.setattr("tubemllm.cli.finetune.tuning.finetune", tune)
    main(["finetune", "photos", "theirs", "-o", "model", *option])
    assert f"{cut.sum()} pixels" in capsys.readouterr().err


def test_the_docs_explain_every_warning():
    text = (Path(__file__).parents[1] / "docs/cohorts.md").read_text("utf-8")
    assert [code for code in WARNINGS if f"`{code}`" not in text] == []
