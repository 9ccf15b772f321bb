import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map

from tubemllm import InputError, TubeMLLM
from tubemllm.core.torch_engine import TorchEngine
from tubemllm.imaging.read import read_mask
from tubemllm.models.families import without_transformer
from tubemllm.models.nano.config import PACKAGED_MODEL
from tubemllm.models.nano.engine import PARTS
from tubemllm.models.nano.model import NanoModel
from tubemllm.models.nano.network import Network
from tubemllm.topology import dice

REPOSITORY = Path(__file__).parents[1]


@torch.no_grad()
def test_the_onnx_graphs_match_the_weights(model, photograph, vessels):
    reference = TubeMLLM(NanoModel(TorchEngine(Network.load(PACKAGED_MODEL)), model.tokenizer))
    image, mask = photograph[:500], vessels[:500]
    for prompt, masks in (("only the veins", []), ("mend this mask", [mask])):
        ours, theirs = (each(prompt, image, *masks) for each in (model, reference))
        assert ours.text == theirs.text
        assert dice(ours.mask, theirs.mask) > 94  # the vision encoder is 8-bit


@torch.no_grad()
def test_the_float_graphs_match_the_weights_closely(model, photograph, vessels, monkeypatch):
    reference, run, checked = (
        TorchEngine(Network.load(PACKAGED_MODEL)),
        model.model.engine.run,
        set(),
    )

    def both(part, *inputs):
        ours = run(part, *inputs)
        if part not in ("vision", "prompt_encoder"):  # those are 8-bit
            theirs = tree_map(torch.Tensor.numpy, reference.run(part, *map(np.array, inputs)))
            torch.testing.assert_close(ours, theirs, atol=2e-3, rtol=1e-3)
        checked.add(part)
        return ours

    monkeypatch.setattr(model.model.engine, "run", both)
    model("mend this mask", photograph[:300], vessels[:300])
    assert checked >= set(PARTS)


def test_the_folder_is_small_and_names_no_local_path():
    files = list(PACKAGED_MODEL.iterdir())
    assert sum(file.stat().st_size for file in files) <= 90e6
    assert max(file.stat().st_size for file in files) <= 50e6
    assert not [file for file in files if b"site-packages" in file.read_bytes()]


def test_a_broken_or_later_model_folder_names_the_cause(tmp_path):
    with pytest.raises(InputError, match=r"no config\.json"):
        TubeMLLM.load(tmp_path)
    shutil.copy(PACKAGED_MODEL / "config.json", tmp_path)
    with pytest.raises(InputError, match=r"vision\.onnx"):
        TubeMLLM.load(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="upgrade"):
        TubeMLLM.load(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_a_base_install_elsewhere_segments_the_sample(tmp_path, origin):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True)

    if origin == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "-o", tmp_path, REPOSITORY)
        (package,) = tmp_path.glob("*.whl")
        with zipfile.ZipFile(package) as wheel:
            (metadata,) = (name for name in wheel.namelist() if name.endswith("/METADATA"))
            assert b"research only" in wheel.read(metadata)
            assert any(name.endswith("LICENSE-WEIGHTS") for name in wheel.namelist())
            assert "tubemllm/web/page/scripts/main.js" in wheel.namelist()
    elif (REPOSITORY / ".git").exists():
        package = f"git+{REPOSITORY.as_uri()}"
    else:
        pytest.skip("this copy is not a git checkout")
    run(sys.executable, "-m", "venv", "env")
    run(tmp_path / "env/bin/pip", "install", package)

    run(tmp_path / "env/bin/tubemllm", "segment", "--sample", "-o", "out")

    assert "torch" not in run(tmp_path / "env/bin/pip", "list").stdout
    assert 0.04 < read_mask(tmp_path / "out/masks/retina.png").mean() < 0.15


def test_a_constant_in_place_of_the_transformer_changes_the_mask(model, photograph, vessels):
    ablated = TubeMLLM(without_transformer(model.model, [photograph[::-1].copy()]))
    assert 60 < dice(ablated.segment(photograph).mask, vessels) < 100
