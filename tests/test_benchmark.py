import json
import shutil
import signal
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tubemllm import topology
from tubemllm.benchmark import degradations
from tubemllm.benchmark.records import BenchmarkFolder, Record
from tubemllm.benchmark.rows import trained_rows
from tubemllm.benchmark.run import make_bench, plan
from tubemllm.benchmark.scores import Score, interval, pooled
from tubemllm.benchmark.tables import make_tables, markdown
from tubemllm.cli import main
from tubemllm.datasets import damage
from tubemllm.datasets.manifest import read_manifest
from tubemllm.topology.faults import find_breaks, find_false_bridges


@pytest.fixture
def labelled(tmp_path, manifest, photograph, vessels):
    """The drawn angiograms, and turns of the sample with the model's mask as their label."""
    folder = shutil.copytree(manifest.parent, tmp_path / "data")
    lines = []
    for turns, split in enumerate(["train", "train", "val", "test", "test"]):
        broken = damage.cut(vessels, 40, np.random.default_rng(turns))
        for name, pixels in (("photos", photograph), ("labels", vessels), ("theirs", broken)):
            (folder / name).mkdir(exist_ok=True)
            turned = np.rot90(pixels if turns < 4 else pixels[::-1], turns)
            Image.fromarray(turned).save(folder / name / f"eye{turns}.png")
        lines.append(f"eyes,fundus,{split},,photos/eye{turns}.png,labels/eye{turns}.png\n")
    with (folder / "manifest.csv").open("a") as file:
        file.writelines(lines)
    return folder


def tables(folder):
    return json.loads((folder / "tables.json").read_text())["tables"]


def test_someones_masks_become_a_row_that_is_scored_again_only_if_they_change(labelled, tmp_path):
    def run():
        command = ["benchmark", str(labelled / "manifest.csv"), "-o", str(tmp_path / "out")]
        assert main([*command, "--predictions", f"A|B={labelled / 'theirs'}", "--rows"]) == 0
        rows = {row["Mask"]: row for row in tables(tmp_path / "out")["Fundus, pooled"]}
        return rows, (tmp_path / "out/scores/given_a_b.json").stat().st_mtime_ns

    rows, written = run()
    pairs = [
        [np.array(Image.open(labelled / kind / f"eye{n}.png")) for kind in ("theirs", "labels")]
        for n in (3, 4)
    ]
    expected = np.mean([topology.correct_paths(*pair) for pair in pairs])
    assert rows["raw"]["Correct paths"]["mean"] == pytest.approx(expected, abs=1e-3)
    assert rows["fragments deleted"]["β0 number"]["mean"] < rows["raw"]["β0 number"]["mean"]
    assert rows["fragments deleted"]["Correct paths"]["mean"] <= expected + 1
    assert rows["reconnected"]["Correct paths"]["mean"] > expected + 5
    assert "| A\\|B | raw |" in (tmp_path / "out/tables.md").read_text()
    assert Image.open(tmp_path / "out/figures/faults-eyes.png").width > 500
    assert run()[1] == written

    shutil.copytree(labelled / "labels", labelled / "theirs", dirs_exist_ok=True)
    assert run()[0]["raw"]["Dice"]["mean"] == 100


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("X=empty", "no mask that is named like a test image"),
        ("X=small", "must be the same size"),
        ("nnU-Net=theirs", "the tables use the name 'nnU-Net'"),
    ],
)
def test_faulty_predictions_are_refused_before_any_training(
    labelled, monkeypatch, capsys, given, message
):
    monkeypatch.chdir(labelled)
    for name in ("empty", "small"):
        Path(name).mkdir()
    Image.open("theirs/eye3.png").resize((99, 99)).save("small/eye3.png")
    assert main(["benchmark", "manifest.csv", "-o", "out", "--predictions", given]) == 2
    assert message in capsys.readouterr().err
    assert not Path("out/data").exists()


def test_patients_images_of_one_name_keep_their_own_masks(labelled, monkeypatch):
    monkeypatch.chdir(labelled)
    lines = ["dataset,modality,split,image,vessels"]
    for patient in (3, 4):
        for kind in ("photos", "labels"):
            Path(f"study/{kind}/p{patient}").mkdir(parents=True)
            shutil.copy(f"{kind}/eye{patient}.png", f"study/{kind}/p{patient}/left.png")
        files = ",".join(f"study/{kind}/p{patient}/left.png" for kind in ("photos", "labels"))
        lines.append(f"../<b>fundus,fundus,test,{files}")
    Path("study.csv").write_text("\n".join(lines))
    command = ["benchmark", "study.csv", "-o", "out", "--predictions", "X=study/labels", "--rows"]
    assert main(command) == 0
    assert tables(Path("out"))["Fundus, pooled"][0]["Dice"] == {
        "mean": 100,
        "low": 100,
        "high": 100,
    }
    assert len(list(Path("out/masks/given_x").iterdir())) == 2
    assert len(list(Path("out/figures").iterdir())) == 2
    assert "## Fundus: ../\\<b\\>fundus" in Path("out/tables.md").read_text()


def test_earlier_predictions_stay_only_beside_the_same_test_images(labelled, monkeypatch):
    monkeypatch.chdir(labelled)
    command = ["benchmark", "manifest.csv", "-o", "out", "--rows"]
    assert main([*command, "--predictions", "X=theirs"]) == main(command) == 0
    assert tables(Path("out"))["Fundus, pooled"][0]["Method"] == "X"
    shutil.copy("theirs/eye3.png", "labels/eye3.png")
    assert main(command) == 0
    assert "Fundus, pooled" not in tables(Path("out"))


def test_a_row_is_trained_again_only_if_what_it_learns_from_changes(labelled):
    def state(device="cpu"):
        bench = make_bench(read_manifest(labelled / "manifest.csv"), labelled, "budget", device)
        job = plan(bench, None, {})["nnunet"]
        return np.array([job.data.name, job.run_folder.name, job.fingerprint()])

    first = state()
    assert list(state("cuda") != first) == [False, True, True]
    shutil.copy(labelled / "theirs/eye3.png", labelled / "labels")  # a test image
    assert list((second := state()) != first) == [False, False, True]
    shutil.copy(labelled / "theirs/eye0.png", labelled / "labels")  # a training image
    assert list(state() != second) == [True, True, True]


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=lambda stop: stop.name)
def test_stopping_the_command_stops_its_training(labelled, stop):
    command = ["benchmark", "manifest.csv", "-o", "out", "--rows", "nnunet_xray"]
    process = psutil.Popen([sys.executable, "-m", "tubemllm", *command], cwd=labelled)
    while not any(labelled.glob("out/runs/*/run.json")):
        assert process.poll() is None
        time.sleep(0.2)
    started = [process, *process.children()]
    process.send_signal(stop)
    _, alive = psutil.wait_procs(started, timeout=30)
    for each in alive:
        each.kill()
    assert not alive


@pytest.mark.slow
def test_a_quick_run_fills_every_table(labelled, tmp_path):
    assert main(["benchmark", str(labelled / "manifest.csv"), "-o", str(tmp_path), "--quick"]) == 0
    records = BenchmarkFolder(tmp_path / "quick").records()
    assert set(records) == {*trained_rows(), "model", "refined", "understanding"}
    found = tables(tmp_path / "quick")
    assert len(found["Fundus, pooled"]) == 9 * 3
    assert len(found["Ablations"]) == 7 * 2
    assert len(found["Refinement, X-ray and poor input"]) == (3 * 2 + 3 * 3) * 2
    counted = next(row for row in found["Understanding"] if "Count loops (a given" in row["Task"])
    assert counted["Measured"]["mean"] == 0
    # Each ablation must really change the training.
    weights = [path.read_bytes() for path in tmp_path.glob("quick/runs/*/model/model.safetensors")]
    assert len(set(weights)) == 7


@pytest.mark.parametrize(
    ("modality", "table"),
    [("fundus", "Fundus, pooled"), ("xray", "Refinement, X-ray and poor input")],
)
def test_a_row_that_lacks_images_says_so(modality, table):
    scores = [Score(f"{modality}, raw", "set", name, {"dice": 50}) for name in "abc"]
    records = {"given_a": Record("A", "", {}, scores), "given_b": Record("B", "", {}, scores[1:])}
    assert [row["Method"] for row in make_tables(records)[table]] == ["A", "B (2 images only)"]


def test_datasets_count_alike_whatever_their_size():
    assert pooled([np.full(9, 10.0), np.array([20.0])]) == 15


def test_the_interval_is_that_of_a_mean():
    values = np.random.default_rng(0).normal(50, 10, 400)
    low, high = interval([values])
    assert (high - low) / 2 == pytest.approx(1.96 * values.std() / 20, rel=0.1)


@given(st.lists(st.lists(st.floats(0, 100), min_size=1, max_size=8), min_size=1, max_size=3))
def test_the_interval_holds_the_mean(datasets):
    arrays = [np.array(values) for values in datasets]
    low, high = interval(arrays)
    assert low - 1e-9 <= pooled(arrays) <= high + 1e-9


def test_noise_has_the_stated_strength():
    grey = np.full((200, 200, 3), 120, np.uint8)
    assert degradations.noise(grey, np.random.default_rng(0)).std() == pytest.approx(10, abs=0.2)


def test_breaks_and_false_bridges_are_found_where_they_are():
    label = np.zeros((60, 100), bool)
    label[10:15, 5:95] = label[40:45, 5:95] = True
    mask = label.copy()
    mask[10:15, 30:38] = False  # a break
    mask[40:45, 80:] = False  # a shortened tip is none
    mask[15:40, 60:63] = True
    np.testing.assert_allclose(find_breaks(mask, label), [[12, 34]], atol=1)
    np.testing.assert_allclose(find_false_bridges(mask, label), [[27, 61]], atol=1)
    assert len(find_breaks(label, label)) == 0


@pytest.mark.slow
def test_the_speed_benchmark_reaches_every_interface(labelled, capsys):
    assert main(["speed", str(labelled / "photos"), "--count", "2"]) == 0
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[4:]]
    for interface in ("| Command", "| Python", "| HTTP"):
        assert {"`segment`", "`refine`", "`measure`"} <= {r[1] for r in rows if r[0] == interface}
    assert rows[-1][0] == "| nnU-Net"


def test_the_docs_hold_the_tables_of_the_committed_scores():
    repository = Path(__file__).parents[1]
    page = (repository / "docs/benchmarks.md").read_text("utf-8")
    records = BenchmarkFolder(repository / "benchmarks").records()
    assert "nnunet" in records
    assert [title for title, t in make_tables(records).items() if markdown(t) not in page] == []
