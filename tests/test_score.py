import json
import tracemalloc

import numpy as np
import pytest
import tifffile
from PIL import Image

from tubemllm import InputError, topology
from tubemllm.cli import main
from tubemllm.datasets.drawn import draw_angiogram


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, mask = draw_angiogram(np.random.default_rng(0))
    Image.fromarray(mask).save("tree.png")
    return mask


def test_an_inverted_mask_scores_as_the_clean_one_and_says_so(tree, capsys):
    Image.fromarray(~tree).save("inverted.png")
    tifffile.imwrite("boolean.tif", tree)
    for files in (["inverted.png", "tree.png"], ["tree.png", "boolean.tif"]):
        assert main(["score", *files, "--json"]) == 0
        printed = capsys.readouterr()
        assert json.loads(printed.out) == topology.score(tree, tree) | {
            "warnings": ["mask_inverted"]
        }
        assert "mask_inverted" in printed.err
    assert topology.dice(~tree, tree) == 0


def test_noise_is_refused_past_the_limit(tree, capsys):
    noise = np.random.default_rng(0).random((2000, 2000), np.float32) < 0.5
    Image.fromarray(noise).save("noise.png")
    assert main(["score", "noise.png", "noise.png"]) == 2
    assert "the limit is 3,000,000" in capsys.readouterr().err
    with pytest.raises(InputError, match="looks like noise"):
        topology.score(noise, noise)


def test_routes_through_noise_are_searched_in_batches(monkeypatch):
    first, second = np.random.default_rng(0).random((2, 120, 120)) < 0.5

    def score_and_peak():
        tracemalloc.start()
        result = topology.correct_paths(first, second), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return result

    expected = topology.correct_paths(first, second)
    _, whole = score_and_peak()
    monkeypatch.setattr("tubemllm.topology.skeleton.MOST_LENGTHS", 50_000)
    found, batched = score_and_peak()
    assert found == expected
    assert batched < whole / 2
