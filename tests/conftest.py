from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

from tubemllm import TubeMLLM
from tubemllm.datasets.drawn import draw_angiogram
from tubemllm.datasets.manifest import read_manifest
from tubemllm.datasets.tubemdata import Recipe, TubeMData, build
from tubemllm.imaging.read import read_image, sample_photograph
from tubemllm.imaging.resize import resize

settings.register_profile("quick", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The research data beside the repository, whose terms keep it out of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip(f"needs the research data in {folder}")
    return folder


@pytest.fixture(scope="session")
def model():
    return TubeMLLM.load()


@pytest.fixture(scope="session")
def photograph():
    """The sample, at half its size."""
    return resize(read_image(sample_photograph()), (704, 704))


@pytest.fixture(scope="session")
def vessels(model, photograph):
    return model.segment(photograph).mask


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """Ten drawn angiograms: six to train on, and two each for val and test."""
    folder = tmp_path_factory.mktemp("labelled")
    lines = ["dataset,modality,split,group,image,vessels"]
    for index, split in enumerate(["train"] * 6 + ["val", "test"] * 2):
        for name, pixels in zip(
            ("images", "masks"), draw_angiogram(np.random.default_rng(index)), strict=True
        ):
            (folder / name).mkdir(exist_ok=True)
            Image.fromarray(pixels).save(folder / name / f"{index}.png")
        lines.append(f"trees,xray,{split},p{index},images/{index}.png,masks/{index}.png")
    (folder / "manifest.csv").write_text("\n".join(lines) + "\n")
    return folder / "manifest.csv"


@pytest.fixture(scope="session")
def tubemdata(manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tubemdata")
    recipe = Recipe(samples=3000, network_steps=40, drawn_trees=0)
    build(read_manifest(manifest), folder, recipe)
    return TubeMData(folder)


@pytest.fixture
def without_bfloat16(monkeypatch):
    """A CPU without bfloat16. Inside this as a context, a product in that type fails the test."""
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            result = operation(*args, **(kwargs or {}))
            if operation.overloadpacket.__name__ in ("mm", "addmm", "bmm", "convolution"):
                assert result.dtype != torch.bfloat16, operation
            return result

    monkeypatch.setattr("torch.cpu.get_capabilities", dict)
    return Watch()
