"""Finding a model and choosing its engine, and what is kept between requests."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

from tubemllm import InputError, TubeMLLM
from tubemllm.core.torch_engine import TorchEngine
from tubemllm.models.locate import locate
from tubemllm.models.nano.config import PACKAGED_MODEL
from tubemllm.pipeline import steps
from tubemllm.topology import dice


@pytest.fixture
def downloads(monkeypatch, tmp_path):
    asked = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda name, **_: asked.append(name) or PACKAGED_MODEL
    )
    return asked


@pytest.mark.parametrize(
    "name", ["", "modle", "runs/modle", "./a/b", "../a", "/a/b", "a/b/c", "a b/c", Path("a/b")]
)
def test_a_mistyped_path_is_not_looked_for_online(downloads, name):
    Path("runs").mkdir()
    with pytest.raises(InputError, match="there is no model folder"):
        TubeMLLM.load(name)
    assert downloads == []


def test_a_folder_comes_before_a_repository_of_the_same_name(downloads):
    assert locate("someone/model") == locate("packaged") == PACKAGED_MODEL
    Path("someone/model").mkdir(parents=True)
    assert locate("someone/model") == Path("someone/model")
    assert downloads == ["someone/model"]


@pytest.mark.parametrize(
    ("device", "message"), [("cuda", "no CUDA device"), ("gpu", "cpu or cuda")]
)
def test_a_device_that_is_not_there_is_refused(monkeypatch, device, message):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(InputError, match=message):
        TubeMLLM.load(device=device)


def test_on_a_gpu_nano_runs_on_pytorch(photograph, vessels, monkeypatch):
    monkeypatch.setattr("tubemllm.core.devices.require_device", lambda _: torch.device("cpu"))
    model = TubeMLLM.load(device="cuda")
    assert isinstance(model.model.engine, TorchEngine)
    assert not any(weight.requires_grad for weight in model.model.engine.network.parameters())
    assert dice(model.segment(photograph).mask, vessels) > 97.5


def test_the_packaged_model_needs_no_pytorch():
    code = (
        "import sys, numpy, tubemllm\n"
        "tubemllm.TubeMLLM.load().ask('any loops?', numpy.eye(64), modality='xray')\n"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_prompted_refinement_encodes_the_mask_once(photograph, vessels, monkeypatch):
    model = TubeMLLM.load()
    run, parts = model.model.engine.run, Counter()
    monkeypatch.setattr(
        model.model.engine, "run", lambda p, *inputs: parts.update([p]) or run(p, *inputs)
    )
    model.refine(photograph, vessels, "mend this mask")
    assert parts["mask_encoder"] == 1


def test_a_mask_is_restored_once_and_editing_it_changes_no_later_answer(photograph, monkeypatch):
    restore, calls, model = steps.restore, [], TubeMLLM.load()
    monkeypatch.setattr(steps, "restore", lambda *a, **k: calls.append(a) or restore(*a, **k))
    first = model.segment(photograph)
    mask, loops, belief = first.mask.copy(), first.loops, first.probability.copy()
    for array in (first.mask, first.probability, *first.bridges):
        array[:] = 0

    assert model.ask("How many loops are there?", photograph).value == loops
    again = model.segment(photograph, "segment the vessels")
    assert np.array_equal(again.mask, mask)
    assert np.array_equal(again.probability, belief)
    assert all(bridge.any() for bridge in again.bridges)
    assert len(calls) == 1
