"""What the program leaves alone, and the limits that it keeps to."""

import io
import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tubemllm.cli import main
from tubemllm.datasets.drawn import draw_angiogram
from tubemllm.models.locate import locate

COMMAND = [sys.executable, "-m", "tubemllm", "segment", "-o", "out"]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(draw_angiogram(np.random.default_rng(0))[0]).save("a.png")
    shutil.copy("a.png", "b.png")


@pytest.mark.parametrize("inputs", [["a.png"], ["a.png", "b.png"]])
def test_a_run_leaves_no_trace_of_telemetry(tmp_path, inputs):
    home = tmp_path / "home"
    home.mkdir()
    env = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    subprocess.run([*COMMAND, *inputs], env=env | {"HOME": home, "TMPDIR": home}, check=True)
    assert not list(home.rglob("*"))


@on_linux
def test_a_lists_accents_need_no_locale():
    Path("b.png").rename("é.png")
    Path("list.csv").write_text("é.png\ngonë.png\n", "utf-8")
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run([*COMMAND, "list.csv", "--workers=1"], env=env, capture_output=True)
    assert done.stdout.startswith(b"1 ok, 0 ungradable, 1 failed")


@on_linux
def test_threads_keep_to_the_allowed_cores():
    core = min(os.sched_getaffinity(0))
    code = (
        f"import os; os.sched_setaffinity(0, [{core}])\n"
        "import tubemllm; model = tubemllm.TubeMLLM.load(); model.segment('a.png')\n"
        "print({c for t in os.listdir('/proc/self/task') for c in os.sched_getaffinity(int(t))})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"{{{core}}}\n"


@on_linux
def test_workers_keep_to_a_containers_quota(monkeypatch):
    quota, exists, counts = "/sys/fs/cgroup/cpu.max", os.path.exists, []
    monkeypatch.setattr("os.path.exists", lambda path: path == quota or exists(path))
    monkeypatch.setattr("loky.backend.context.open", lambda _: io.StringIO("5 10"), raising=False)
    monkeypatch.setattr(
        "tubemllm.cohort.pool.run_in_processes",
        lambda _, tasks, count, *more: counts.append(count) or ((task, None) for task in tasks),
    )
    main([*COMMAND[3:], "a.png", "b.png"])
    assert counts == [1]


@on_linux
def test_too_little_memory_is_a_message():
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (650_000 * 1024,) * 2)

    command = [*COMMAND, "a.png", "b.png"]
    stopped = subprocess.run(command, preexec_fn=limit, capture_output=True, text=True, timeout=60)
    assert (stopped.returncode, stopped.stderr.count("\n")) == (2, 1)
    assert "ulimit -v" in stopped.stderr


def test_a_thread_that_cannot_start_is_a_message(monkeypatch, capsys):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr("threading.Thread.start", refuse)
    assert main([*COMMAND[3:], "a.png", "b.png"]) == 2
    assert "out of memory or threads" in capsys.readouterr().err


def test_a_model_of_the_hub_is_resolved_once_and_recorded(tmp_path, monkeypatch, capsys):
    commit, asked = "0123456789" * 4, []
    snapshot = shutil.copytree(locate(None), tmp_path / f"models--someone--eyes/snapshots/{commit}")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # a worker that asked for itself would fail
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download",
        lambda name, revision, **_: asked.append((name, revision)) or snapshot,
    )
    assert main([*COMMAND[3:], "a.png", "b.png", "--model", "someone/eyes"]) == 0
    pinned = json.loads(Path("out/run.json").read_text())["model"]
    assert pinned == f"someone/eyes@{commit}"
    assert pinned in capsys.readouterr().err
    assert main([*COMMAND[3:], "a.png", "b.png", "--model", pinned]) == 0
    assert asked == [("someone/eyes", None), ("someone/eyes", commit)]
