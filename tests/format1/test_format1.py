"""Model folders of format 1 open, and draw what they drew in release 0.1.0.

That release wrote the files here: `tiny.tar.xz` is a model folder that it trained for 250 steps on
drawn angiograms, each `.npz` holds what it drew, and `run.json` has every setting that it knew.
Never write them with later code.
The 8-bit vision encoder differs a little between processors, hence the tolerances.
"""

import io
import json
import shutil
import subprocess
import tarfile
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
import torch

from tubemllm import TubeMLLM
from tubemllm.models.families import parse_settings
from tubemllm.models.nano.learner import NanoLearner, plan
from tubemllm.models.nano.network import Network
from tubemllm.models.nano.settings import NanoSettings
from tubemllm.topology import dice
from tubemllm.training.loop import Trainer
from tubemllm.training.run_folder import RunFolder

HERE = Path(__file__).parent
RELEASED_WEIGHTS = "e6f7aa8bde2686728ffad12303cbfaee57815874:src/tubemllm/packaged"


@pytest.fixture
def tiny(tmp_path):
    with tarfile.open(HERE / "tiny.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture(scope="module")
def drew():
    return dict(np.load(HERE / "tiny.npz"))


def test_a_tiny_folder_draws_and_refines_as_it_did(tiny, drew):
    model = TubeMLLM.load(tiny)
    result = model.segment(drew["image"], modality="xray")
    assert dice(result.mask, drew["vessels"]) > 99
    assert np.abs(255 * result.probability - drew["probability"]).mean() < 0.5
    assert result.quality == pytest.approx(drew["quality"], abs=0.01)
    refined = model.refine(drew["image"], drew["given"], modality="xray")
    assert dice(refined.mask, drew["refined"]) > 99.5


def test_its_weights_load_into_pytorch_too(tiny, drew, monkeypatch):
    monkeypatch.setattr("tubemllm.core.devices.require_device", lambda _: torch.device("cpu"))
    result = TubeMLLM.load(tiny, device="cuda").segment(drew["image"], modality="xray")
    assert dice(result.mask, drew["vessels"]) > 95  # the stored mask is the 8-bit encoder's


def test_the_settings_of_a_stored_run_keep_their_values():
    stored = json.loads((HERE / "run.json").read_bytes())["settings"]
    now = asdict(parse_settings(stored))
    assert {name: now.get(name, value) for name, value in stored.items()} == stored


@pytest.mark.slow
def test_the_released_weights_draw_each_structure_as_they_did(photograph, tmp_path):
    command = ["git", "-C", HERE.parents[1], "archive", RELEASED_WEIGHTS]
    if not shutil.which("git") or (git := subprocess.run(command, capture_output=True)).returncode:
        pytest.skip("needs git, and a clone whose history reaches back to release 0.1.0")
    with tarfile.open(fileobj=io.BytesIO(git.stdout)) as archive:
        archive.extractall(tmp_path, filter="data")
    model = TubeMLLM.load(tmp_path)
    for prompt, mask in np.load(HERE / "packaged.npz").items():
        assert dice(model.segment(photograph, prompt).mask, mask) > 99, prompt


@pytest.mark.parametrize("conversations", [0, 4])
def test_a_run_goes_on_with_the_build_that_it_began_with(tiny, tubemdata, conversations):
    sizes = {"crop_sizes": [64], "batch_pixels": 2 * 64**2, "conversations": conversations}
    settings, folder = NanoSettings(preset="debug", steps=2, **sizes), RunFolder(tiny / "run")
    shutil.copytree(tiny, folder.model)
    cpu = torch.device("cpu")
    began = NanoLearner(replace(settings, conversations=0), tubemdata, tiny, cpu)
    log = [{"step": 1, "seconds": 1, "core_seconds": 1}]
    folder.save_checkpoint(began.state_dict() | {"log": log})

    learner = plan(settings, None, cpu).make_learner(tubemdata, folder.model)
    trainer = Trainer(settings, learner, folder)
    trainer.run()
    assert [entry["step"] for entry in trainer.log] == [1, 2]
    after = Network.load(folder.model)
    assert (after.config.vision_widths, after.config.maps) == (
        began.network.config.vision_widths,
        (),
    )
    assert torch.allclose(
        after.patch_decoder.write.weight, began.network.patch_decoder.write.weight, atol=0.01
    )
