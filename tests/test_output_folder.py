"""What a run does to a folder that has been used before."""

import csv
import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from dicom_files import dicom
from PIL import Image

from tubemllm.cli import main
from tubemllm.cohort import workers
from tubemllm.datasets.drawn import draw_angiogram

IMAGES = {seed: draw_angiogram(np.random.default_rng(seed)) for seed in (1, 2, 3)}


@pytest.fixture(autouse=True)
def visits(tmp_path, monkeypatch, model):
    """Two visits' images. They run in this process, on a model that is loaded once."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(workers, "in_processes", lambda s, i, _: workers.in_this_process(s, i))
    monkeypatch.setattr("tubemllm.cohort.work.load_model", lambda *_: model)
    for seed, name in enumerate(("visit1/left", "visit1/right", "visit2/left"), 1):
        Path(name).parent.mkdir(exist_ok=True)
        Image.fromarray(IMAGES[seed][0]).save(f"{name}.bmp")


def run(command, *more):
    return main([*command.split(), *more, "-o", "out"])


def table(name="results"):
    with Path(f"out/{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def cells(*columns):
    return [tuple(row[column] for column in columns) for row in table()]


def outputs():
    files = [*Path("out").glob("[mog]*/**/*.*"), *Path("out").glob("[sp][er]*.csv")]
    return {path.as_posix(): path.read_bytes() for path in files}


def test_a_drive_that_is_away_costs_no_result():
    Path("list.csv").write_text("id,path\n1,visit1/left.bmp\n2,visit1/right.bmp\n")
    assert run("measure list.csv") == 0
    files, first = outputs(), table()
    Path("visit1").rename("away")

    assert run("measure list.csv") == 1
    assert run("measure visit1") == 1
    assert outputs() == files
    kept = [(row["id"], "ok", row["density"], "rerun_failed") for row in first]
    assert cells("id", "status", "density", "warnings")[:2] == kept
    assert "does not exist" in table()[0]["reason"]

    Path("away").rename("visit1")
    assert run("measure list.csv") == 0
    assert table() == first


def test_an_image_that_became_unreadable_keeps_its_files_but_not_its_numbers():
    assert run("measure visit1/left.bmp") == 0
    mask, first = Path("out/masks/left.png").read_bytes(), table()
    shutil.copy("visit1/left.bmp", "copy.bmp")
    Path("visit1/left.bmp").write_text("damaged")
    assert run("measure visit1/left.bmp") == 1
    assert (cells("status", "density"), table("segments")) == ([("failed", "")], [])
    assert Path("out/masks/left.png").read_bytes() == mask
    shutil.copy("copy.bmp", "visit1/left.bmp")
    assert run("measure visit1/left.bmp") == 0
    assert table() == first


def test_another_command_or_prompt_takes_overwrite(capsys):
    assert run("measure visit1") == 0
    files, first = outputs(), table()
    assert run("segment visit1") == run("segment visit2") == 2
    assert "`measure`: choose another folder, or add --overwrite" in capsys.readouterr().err
    assert (outputs(), table()) == (files, first)

    assert run("segment visit1 --overwrite --prompt", "segment the liver") == 1
    assert outputs() == files
    assert cells("density", "warnings")[0] == (first[0]["density"], "earlier_settings rerun_failed")

    assert run("segment visit1 --overwrite") == 0
    assert {Path(name).parent.name for name in outputs()} == {"masks", "overlays"}
    assert "density" not in table()[0]
    assert run("segment visit1 --prompt", "segment the vessels") == 2


def test_other_inputs_are_added(monkeypatch):
    assert run("measure visit1") == 0
    files, first, segments = outputs(), table(), table("segments")
    shutil.copy("visit1/left.bmp", "visit2/right.bmp")
    assert run("measure visit2/left.bmp") == 0
    monkeypatch.chdir("visit2")
    assert main(["measure", "right.bmp", "-o", "../out"]) == 0
    monkeypatch.chdir("..")
    assert run("measure visit1/right.bmp") == 0

    assert [(Path(path).resolve(), mask) for path, mask in cells("input", "mask")] == [
        (Path("visit1/left.bmp").resolve(), "masks/left.png"),
        (Path("visit1/right.bmp").resolve(), "masks/right.png"),
        (Path("visit2/left.bmp").resolve(), "masks/visit2/left.png"),
        (Path("visit2/right.bmp").resolve(), "masks/visit2/right.png"),
    ]
    assert cells("density")[:2] == [(row["density"],) for row in first]
    assert len(table("segments")) > len(segments)
    assert all(outputs()[name] == files[name] for name in files if not name.endswith(".csv"))


def test_rows_of_other_settings_say_so():
    assert run("segment visit1/left.bmp") == run("segment visit1/right.bmp --no-reconnect") == 0
    assert cells("warnings") == [("earlier_settings",), ("",)]
    record = json.loads(Path("out/run.json").read_text())
    assert (record["reconnect"], record["earlier_settings"][0]["reconnect"]) == (False, True)


def test_inputs_that_were_moved_are_not_run_again(monkeypatch):
    assert run("segment visit1") == 0
    Path("visit1").rename("archive")
    monkeypatch.delattr("tubemllm.cohort.work.process")
    assert run("segment archive") == 0
    assert cells("input") == [("archive/left.bmp",), ("archive/right.bmp",)]


def test_a_mistyped_path_leaves_no_row_but_a_damaged_file_does():
    Path("damaged.png").write_text("no image")
    assert run("segment damaged.png lfet.bmp") == 1
    assert run("segment visit1/left.bmp") == 0
    assert cells("input", "status") == [("damaged.png", "failed"), ("visit1/left.bmp", "ok")]


def test_a_cine_that_was_away_leaves_no_failed_row_beside_its_frames():
    assert run("segment cine.dcm --frame all") == 1
    Path("cine.dcm").write_bytes(dicom([IMAGES[seed][0][..., 0] for seed in (1, 2)]))
    assert run("segment cine.dcm --frame all") == 0
    assert cells("frame", "status") == [("1", "ok"), ("2", "ok")]


def test_what_the_user_changed_is_kept(capsys):
    assert run("segment visit1/left.bmp") == 0
    mask, results = Path("out/masks/left.png"), Path("out/results.csv")
    Image.fromarray(IMAGES[1][1]).save(mask)
    corrected, annotated = mask.read_bytes(), results.read_bytes().replace(b"\r\n", b",mine\r\n")
    results.write_bytes(annotated)
    Path("out/segments.csv").write_text("mine")

    assert run("segment visit1/left.bmp") == 0
    assert "kept results.csv in out/set-aside" in capsys.readouterr().err
    assert (mask.read_bytes(), cells("warnings")) == (corrected, [("output_edited",)])

    results.write_text("mine again")
    assert run("segment visit1/left.bmp --no-reconnect") == 0
    assert cells("warnings") == [("",)]
    assert {path.name: path.read_bytes() for path in Path("out/set-aside").rglob("*.*")} == {
        "left.png": corrected,
        "results.csv": annotated,
        "results_2.csv": b"mine again",
    }
    assert Path("out/segments.csv").read_text() == "mine"


@pytest.mark.parametrize(("refusals", "code"), [(3, 0), (10**6, 2)])
def test_a_table_that_is_open_in_excel_stops_no_image(monkeypatch, capsys, refusals, code):
    replace, tries = Path.replace, iter(range(refusals, -(10**6), -1))

    def as_on_windows(source, target):
        if target.name == "results.csv" and next(tries) > 0:
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", as_on_windows)
        patch.setattr("tubemllm.cohort.run.PATIENCE_SECONDS", 1)
        assert run("segment visit1") == code
    assert len(outputs()) == 4
    if code:
        assert "results.csv is open in another program" in capsys.readouterr().err
        monkeypatch.delattr("tubemllm.cohort.work.process")
        assert run("segment visit1") == 0
    assert cells("status") == [("ok",), ("ok",)]


def test_a_lists_cells_reach_the_model_and_the_tables():
    Image.fromarray(IMAGES[1][1]).save("mask.png")
    Path("list.csv").write_text(
        "ID;Image Path;mask_path;Spacing (µm/px);status\n"
        "007;visit1\\left.bmp;mask.png;250;=cmd()\n008;visit1/left.bmp;;250;x\n",
        "utf-8",
    )
    assert run("measure list.csv") == 1
    assert cells("ID", "status", "spacing_row_mm", "listed_status") == [
        ("007", "ok", "0.25", "'=cmd()"),
        ("008", "failed", "", "x"),
    ]
    assert float(table()[0]["density"]) == pytest.approx((IMAGES[1][1] > 0).mean(), rel=1e-4)
    explained = {line["column"]: line["unit"] for line in table("dictionary")}
    assert (explained["calibre_mm"], explained["stenosis_x_px"]) == ("mm", "coordinate")
    assert main(["measure", "out/results.csv", "-o", "out"]) == 2


def write_format_1():
    """Rewrite `out`, which `segment` filled from a list with an `id`, as version 0.1.0 left it."""
    record = json.loads(Path("out/run.json").read_text())
    del record["threshold"], record["catheter"], record["format_version"]
    digest = hashlib.sha256(repr((record, ("", "", "", ""))).encode()).hexdigest()[:16]
    Path("out/run.json").write_text(json.dumps({"format_version": 1, **record}))
    rows = [{k: v for k, v in row.items() if k != "warnings"} for row in table()]
    with Path("out/results.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    with closing(sqlite3.connect("out/journal.sqlite")) as journal, journal:
        for name, entry in journal.execute("SELECT name, entry FROM items").fetchall():
            files, _, stamp, content, row, *_ = json.loads(entry)
            del row["warnings"]
            old = json.dumps([files, digest, stamp, content, row])
            journal.execute("UPDATE items SET entry = ? WHERE name = ?", (old, name))
        journal.execute("DROP TABLE notes")
        journal.execute("PRAGMA user_version = 1")


@pytest.mark.parametrize("has_results", [True, False])
def test_a_folder_of_format_1_resumes(monkeypatch, has_results):
    Path("list.csv").write_text("id,path\n1,visit1/left.bmp\n2,visit1/right.bmp\n")
    assert run("segment list.csv") == 0
    first = table()
    write_format_1()
    if not has_results:
        Path("out/results.csv").unlink()
    monkeypatch.delattr("tubemllm.cohort.work.process")
    assert run("measure list.csv") == 2
    assert run("segment list.csv") == 0
    assert table() == first


def test_a_folder_of_format_1_takes_other_inputs_and_loses_no_correction():
    Path("list.csv").write_text("id,path\n1,visit1/left.bmp\n")
    assert run("segment list.csv") == 0
    write_format_1()
    Path("out/masks/left.png").write_text("corrected")
    assert run("segment visit2") == 0
    assert cells("id", "mask") == [("1", "masks/left.png"), ("", "masks/visit2/left.png")]
    assert run("segment list.csv --no-reconnect") == 0
    assert Path("out/set-aside/masks/left.png").read_text() == "corrected"
