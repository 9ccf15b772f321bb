"""The review of a finished cohort, through its API and in its tables."""

import json
import shutil
from argparse import Namespace
from base64 import b64encode
from pathlib import Path

import numpy as np
import pytest
from browsing import rows_of
from dicom_files import encoded
from PIL import Image

from tubemllm.cli import main
from tubemllm.cli.finetune import _labelled_pairs
from tubemllm.cohort.listing import Brief, _mark_outliers
from tubemllm.imaging.picture import open_picture
from tubemllm.imaging.read import read_image, read_mask


def get(client, path):
    return client.send("GET", f"/secret/api/review{path}")


def post(client, name, route, **fields):
    (row,) = get(client, f"/rows?text={name}").json
    path, headers = (
        f"/secret/api/review/rows/{row['number']}/{route}",
        {"Content-Type": "application/json"},
    )
    return client.send("POST", path, json.dumps(fields), **headers)


def results(name="results"):
    return {row["input"]: row for row in rows_of(Path(f"out/{name}.csv"))}


def cut_in_two():
    mask = read_mask("out/masks/run.png").copy()
    mask[:, 76:84] = False
    return mask, b64encode(encoded(mask, "PNG")).decode()


def test_nothing_is_served_without_the_token_or_outside_the_run(cohort, reviewing):
    cohort("segment")
    Path("private.jpg").write_text("private")
    Path("out/overlays/a.jpg").unlink()
    Path("out/overlays/a.jpg").symlink_to(Path("private.jpg").resolve())
    shutil.copy("a.png", "b.png")
    with reviewing() as client:
        for path in ("/", "/api/review", "/?token=wrong", "/wrong/api/review", "/secret", "/é"):
            assert client.send("GET", path.replace("é", "%C3%A9")).status == 403
        assert client.send("POST", "/api/images", b"").status == 403
        assert client.send("GET", "/?token=secret").headers["Location"] == "/secret/"
        assert client.send("GET", "/api/review?token=secret").json["rows"] == 5
        assert client.send("GET", "/secret/results.csv").status == 404
        assert {get(client, f"/rows/{n}/overlay.jpeg").status for n in (-1, 4, 5)} == {404}
        (linked,) = get(client, "/rows?text=a.png").json
        assert get(client, f"/rows/{linked['number']}/overlay.jpeg").status == 422
        assert "has moved or changed" in post(client, "b.png", "open").json["message"]
        assert post(client, "run.dcm", "open").json["row"]["frame"] == 3


def test_rows_come_most_doubtful_first_and_are_filtered(cohort, reviewing, capsys):
    cohort("segment")
    with reviewing() as client:
        rows = get(client, "/rows").json
        assert [row["status"] for row in rows] == ["ungradable", "ok", "ok", "ok", "failed"]
        qualities = [row["values"]["quality"] for row in rows[:4]]
        assert qualities == sorted(qualities)
        assert post(client, "a.png", "verdict", verdict="excluded").status == 422
        assert post(client, "no.png", "verdict", verdict="accepted").status == 422
        post(client, "a.png", "verdict", verdict="accepted")
        queries = "status=ok", "status=ok&review=undecided", "after=3", "text=p2", "warning=any"
        assert [len(get(client, f"/rows?{query}").json) for query in queries] == [3, 2, 1, 1, 0]
        assert cohort("segment") == 2 and "being reviewed" in capsys.readouterr().err


def test_a_value_is_outlying_among_those_of_its_kind():
    def brief(modality, value):
        cells = {"status": "ok", "modality": modality}
        return Brief._make([""] * len(Brief._fields))._replace(
            cells=cells, values={"avr": value}, outlying=[]
        )

    briefs = [brief("fundus", value) for value in [*np.linspace(0.6, 0.8, 20), 1.4]]
    _mark_outliers(briefs := [*briefs, brief("xray", 9)])
    assert [each.values["avr"] for each in briefs if each.outlying] == [1.4]


def test_a_correction_stands_beside_the_model_and_through_a_rerun(
    cohort, reviewing, served_model, tmp_path
):
    cohort("measure")
    before, files = results(), {p: p.read_bytes() for p in Path("out").glob("[mog]*/*")}
    mask, text = cut_in_two()
    with reviewing() as client:
        post(client, "a.png", "verdict", verdict="accepted")
        post(client, "b.png", "verdict", verdict="excluded", reason="motion")
        assert post(client, "a.png", "correction", mask=text).status == 422
        assert post(client, "run.dcm", "correction", mask=text).json["review"] == "corrected"
    rows = results()
    assert [row["review"] for row in rows.values()] == ["accepted", "excluded", "corrected", "", ""]
    expected = served_model.measure("run.dcm", mask, is_edit=True).values
    assert float(rows["run.dcm"]["calibre_mm"]) == pytest.approx(expected["calibre_mm"], rel=1e-4)
    assert np.array_equal(read_mask(Path("out", rows["run.dcm"]["mask"])), mask)
    segments = [row for row in rows_of(Path("out/segments.csv")) if row["review"] == "corrected"]
    assert len(segments) == int(rows["run.dcm"]["segments"]) == 2
    assert [bool(row["quality"]) for row in results("summary").values()][:2] == [True, False]
    assert results("review/uncorrected") == {"run.dcm": before["run.dcm"]}
    assert files == {path: path.read_bytes() for path in files}

    cohort("measure")
    assert results() == rows
    Image.open("b.png").rotate(180).save("b.png")
    cohort("measure", "--spacing", "0.5mm")
    again = results()
    assert [row["review"] for row in again.values()] == ["accepted", "", "corrected", "", ""]
    assert ["review_outdated" in row["warnings"] for row in again.values()][:3] == [
        True,
        True,
        False,
    ]
    assert float(again["run.dcm"]["calibre_mm"]) == pytest.approx(
        2 * expected["calibre_mm"], rel=0.01
    )

    options = Namespace(images=Path("out"), masks=None, threshold=None)
    ((image, label),) = _labelled_pairs(options, tmp_path / "scratch")
    assert np.array_equal(read_image(image), read_image(open_picture("run.dcm")))
    assert np.array_equal(read_mask(label), mask)
    with reviewing() as client:
        assert post(client, "run.dcm", "correction").json["review"] == ""
    assert results()["run.dcm"]["segments"] == before["run.dcm"]["segments"]


def test_decisions_outlast_a_crash_and_a_move(cohort, reviewing, monkeypatch, tmp_path):
    cohort("segment")
    with reviewing() as client:
        post(client, "a.png", "verdict", verdict="accepted")
    with Path("out/review/decisions.jsonl").open("a") as log:
        log.write('{"format_version": 1, "na')
    names = [*Path().iterdir()]
    Path("moved").mkdir()
    for name in names:
        name.rename("moved" / name)
    monkeypatch.chdir("moved")
    with reviewing() as client:
        post(client, "run.dcm", "correction", mask=cut_in_two()[1])
    rows = results()
    assert (rows["a.png"]["review"], rows["run.dcm"]["components"]) == ("accepted", "2")


def test_another_folder_is_no_cohort(tmp_path, capsys):
    assert main(["serve", str(tmp_path), "--port", "0", "--no-browser"]) == 2
    assert "is not an output folder" in capsys.readouterr().err and not any(tmp_path.iterdir())
