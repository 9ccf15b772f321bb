"""Cohorts through the command line, with real processes that are really killed."""

import csv
import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from dicom_files import PATIENT, dicom, encoded
from PIL import Image
from pydicom.uid import JPEGBaseline8Bit

from tubemllm.cli import main
from tubemllm.cohort.inputs import gather
from tubemllm.cohort.journal import Journal
from tubemllm.datasets.drawn import draw_angiogram
from tubemllm.models.nano.config import PACKAGED_MODEL

COMMAND = [sys.executable, "-m", "tubemllm", "segment", "photos", "-o", "out"]


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    for name in "ab":
        save(tmp_path / f"photos/{name}.bmp", seed=ord(name))
    return tmp_path / "photos"


@pytest.fixture
def many(photos):
    for index in range(22):
        shutil.copy(photos / "a.bmp", photos / f"c{index:02}.bmp")
    return sorted(str(path.relative_to(photos.parent)) for path in photos.iterdir())


def save(path, seed):
    Image.fromarray(draw_angiogram(np.random.default_rng(seed))[0]).resize((400, 400)).save(path)


def rows(out="out"):
    with open(f"{out}/results.csv", encoding="utf-8-sig", newline="") as file:  # noqa: PTH123
        return list(csv.DictReader(file))


def written(tmp_path):
    return {path.name: path.stat().st_mtime_ns for path in tmp_path.glob("out/masks/*.png")}


def wait_for_masks(tmp_path, count, process):
    while len(written(tmp_path)) < count:
        assert process.poll() is None
        time.sleep(0.005)


def test_only_what_changed_is_done_again(tmp_path, photos, monkeypatch):
    monkeypatch.setattr("tubemllm.cli.cohorts.is_large", lambda _: True)  # so no worker starts

    def redone(*options):
        before = written(tmp_path)
        assert main(["segment", "photos", "-o", "out", *options]) == 0
        return sorted(name for name, when in written(tmp_path).items() if before.get(name) != when)

    assert redone() == ["a.png", "b.png"]
    first = rows()
    (photos / "a.bmp").touch()
    assert redone() == []
    assert rows() == first

    old = (photos / "b.bmp").stat()
    save(photos / "b.bmp", seed=5)  # of the same size, and then of the same date
    os.utime(photos / "b.bmp", ns=(old.st_atime_ns, old.st_mtime_ns))
    assert redone() == ["b.png"]
    (tmp_path / "out/overlays/a.jpg").unlink()
    assert redone() == ["a.png"]

    assert redone("--no-reconnect") == ["a.png", "b.png"]
    model = shutil.copytree(PACKAGED_MODEL, tmp_path / "model")
    assert redone("--no-reconnect", "--model", "model") == []
    (model / "config.json").write_text((model / "config.json").read_text() + " ")
    assert redone("--no-reconnect", "--model", "model") == ["a.png", "b.png"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_goes_on(tmp_path, many, stop):
    def as_in_a_terminal():  # a background job inherits a deaf ear to Ctrl-C
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(COMMAND, start_new_session=True, preexec_fn=as_in_a_terminal) as process:
        wait_for_masks(tmp_path, 5, process)
        workers = psutil.Process(process.pid).children()
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)
    _, alive = psutil.wait_procs(workers, timeout=3)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)
    assert [row["input"] for row in rows()] == many
    assert "pending" in {row["status"] for row in rows()}
    before = written(tmp_path)

    assert main(COMMAND[3:]) == 0

    assert [(row["input"], row["status"]) for row in rows()] == [(name, "ok") for name in many]
    assert len(before.items() - written(tmp_path).items()) <= 1
    assert not list(tmp_path.glob("out/**/.*"))


def test_a_killed_worker_costs_nothing(tmp_path, many):
    with subprocess.Popen([*COMMAND, "--workers", "2"]) as process:
        wait_for_masks(tmp_path, 3, process)
        children = psutil.Process(process.pid).children()
        max(children, key=lambda child: child.memory_info().rss).kill()
    assert process.returncode == 0
    assert [(row["input"], row["status"]) for row in rows()] == [(name, "ok") for name in many]


def with_site(tmp_path, code):
    """An environment in which every Python process starts with this code."""
    (tmp_path / "sitecustomize.py").write_text(code)
    paths = filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")])
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


def test_a_worker_that_dies_while_it_sends_its_result_costs_nothing(tmp_path, photos):
    code = (
        "import os, pathlib, sys\n"
        "from multiprocessing.connection import Connection\n"
        "def cut_short(whole):\n"
        "    def send(self, data):\n"
        "        if len(data) > 2000 and not os.path.exists('died'):\n"
        "            open('died', 'w'), whole(self, data[:1000]), os._exit(9)\n"
        "        whole(self, data)\n"
        "    return send\n"
        "if '--process-name' in sys.orig_argv:\n"
        "    Connection._send = cut_short(Connection._send)\n"
        "    pathlib.Path.write_bytes = cut_short(pathlib.Path.write_bytes)\n"
    )
    subprocess.run(COMMAND, env=with_site(tmp_path, code), check=True, timeout=120)
    assert (tmp_path / "died").exists()
    assert [row["status"] for row in rows()] == ["ok", "ok"]


def test_workers_that_cannot_start_stop_the_run(tmp_path, many):
    code = "import os, sys\nif '--process-name' in sys.orig_argv:\n    os._exit(9)\n"
    env = with_site(tmp_path, code)
    stopped = subprocess.run(COMMAND, env=env, capture_output=True, text=True, timeout=120)
    assert (stopped.returncode, "died as it started" in stopped.stderr) == (2, True)
    assert {row["status"] for row in rows()} == {"pending"}


def test_an_image_that_kills_every_worker_costs_only_itself(tmp_path, photos):
    code = (
        "import os, sys\n"
        "sys.addaudithook(lambda event, given: event == 'open' and 'a.bmp' in str(given[0]) "
        "and os._exit(9))\n"
    )
    finished = subprocess.run(COMMAND, env=with_site(tmp_path, code))
    assert finished.returncode == 1
    assert [row["status"] for row in rows()] == ["failed", "ok"]
    assert "died" in rows()[0]["reason"]


def test_a_run_stops_when_it_cannot_write_and_goes_on_later(tmp_path, many):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    stopped = subprocess.run(COMMAND, preexec_fn=small_disk, capture_output=True, text=True)
    assert stopped.returncode == 2
    assert "the same command goes on" in stopped.stderr
    assert "Traceback" not in stopped.stderr
    assert 0 < len(written(tmp_path)) < len(many)
    assert main(COMMAND[3:]) == 0
    assert [(row["input"], row["status"]) for row in rows()] == [(name, "ok") for name in many]


def test_a_second_run_into_a_busy_folder_is_refused(tmp_path, capsys):
    (tmp_path / "out").mkdir()
    journal = Journal(tmp_path / "out")
    assert main(COMMAND[3:]) == 2
    journal.close()
    assert "another run" in capsys.readouterr().err


def test_a_file_that_no_run_wrote_is_never_replaced(tmp_path):
    assert main(["segment", "photos/a.bmp", "-o", "out"]) == 0
    (tmp_path / "out/masks/b.png").write_text("mine")
    assert main(COMMAND[3:]) == 2
    assert (tmp_path / "out/masks/b.png").read_text() == "mine"


def test_another_runs_pictures_are_no_inputs(photos):
    assert main(["segment", "photos/a.bmp", "-o", "photos/first"]) == 0
    assert [item.name for item in gather([photos], None, photos / "second", "segment")[0]] == [
        "a",
        "b",
    ]


def test_the_report_keeps_names_as_text_and_the_doubtful_first(tmp_path, photos):
    blurred = Image.open(photos / "b.bmp").resize((60, 60)).resize((400, 400))
    blurred.save(photos / "<img src=x onerror=alert(1)>#.png")
    Image.new("RGB", (300, 300)).save(photos / "blank.png")
    assert main(COMMAND[3:]) == 0
    page = (tmp_path / "out/report.html").read_text()
    assert "<img src=x" not in page
    assert "%3Cimg%20src%3Dx%20onerror%3Dalert%281%29%3E%23.jpg" in page
    graded = sorted((r for r in rows() if r["status"] == "ok"), key=lambda r: float(r["quality"]))
    places = [page.index(f"quality {float(row['quality']):.2f}") for row in graded]
    assert len(places) > 1
    assert places == sorted(places)
    assert "<b>1</b> ungradable" in page
    assert json.loads((tmp_path / "out/run.json").read_text())["model_hash"] in page


@contextmanager
def running(*command):
    with subprocess.Popen([sys.executable, "-m", *command]) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_local_results(tmp_path, many):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    address, local = f"tcp://127.0.0.1:{port}", ["--host=127.0.0.1", "--no-dashboard"]
    local.append("--dashboard-address=127.0.0.1:0")
    worker = ["dask", "worker", address, "--no-nanny", "--nthreads=1", *local]
    with (
        running("dask", "scheduler", f"--port={port}", *local),
        running(*worker) as doomed,
        running(*worker),
    ):
        from distributed import Client

        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        with subprocess.Popen([*COMMAND, "--scheduler", address]) as process:
            wait_for_masks(tmp_path, 6, process)
            doomed.kill()
    assert process.returncode == 0
    assert main(["segment", "photos", "-o", "local"]) == 0
    assert rows() == rows("local")
    for row in rows():
        masks = [(tmp_path / out / row["mask"]).read_bytes() for out in ("out", "local")]
        assert masks[0] == masks[1]


def test_every_frame_gets_a_row_and_a_corrupt_one_stops_no_other(tmp_path):
    frame = draw_angiogram(np.random.default_rng(0))[0][..., 0]
    streams = [encoded(frame, "JPEG", quality=95)] * 3
    streams[1] = streams[1][:40]
    cine = dicom([frame] * 3, JPEGBaseline8Bit, streams, ImagerPixelSpacing=[0.3, 0.3])
    (tmp_path / "photos/IM0001").write_bytes(cine)

    assert main([*COMMAND[3:], "--frame", "all"]) == 1

    found = [(row["frame"], row["status"], row["mask"]) for row in rows()]
    assert found == [
        ("1", "ok", "masks/IM0001_frame0001.png"),
        ("2", "failed", ""),
        ("3", "ok", "masks/IM0001_frame0003.png"),
        ("", "ok", "masks/a.png"),
        ("", "ok", "masks/b.png"),
    ]
    assert rows()[0]["spacing_source"] == "ImagerPixelSpacing, at the detector"
    outputs = (path.read_bytes() for path in tmp_path.glob("out/**/*.*"))
    assert not any(PATIENT.encode() in content for content in outputs)
