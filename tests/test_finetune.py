import re

import numpy as np
import pytest
from PIL import Image

from tubemllm import DeclinedError, TubeMLLM
from tubemllm.cli import main
from tubemllm.datasets.drawn import draw_angiogram
from tubemllm.topology import dice


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("images", "masks"):
        (tmp_path / name).mkdir()


def save(index, image, mask):
    Image.fromarray(image).save(f"images/{index}_training.tif")
    Image.fromarray(mask).save(f"masks/{index}_manual1.gif")


def finetune(minutes="0.3"):
    return main(["finetune", "images", "masks", "-o", "model", "--minutes", minutes])


@pytest.mark.slow
def test_a_new_kind_of_image_is_learned(capsys):
    for index in range(6):
        image, mask = draw_angiogram(np.random.default_rng(index))
        save(index, 255 - image, mask)
    assert finetune() == 0
    before, after = map(float, re.findall(r"(?:before|after) +([\d.]+)", capsys.readouterr().out))
    assert after > max(75, before + 20)

    tuned = TubeMLLM.load("model")
    image, mask = draw_angiogram(np.random.default_rng(8))
    assert dice(tuned.segment(255 - image).mask, mask) > 75
    assert tuned.measure(255 - image).values["avr"] is None
    with pytest.raises(DeclinedError, match="vessels only"):
        tuned.segment(255 - image, "only the veins")


@pytest.mark.slow
def test_tuning_on_photographs_keeps_the_other_tasks(model, photograph, vessels):
    for turns in range(4):
        save(turns, np.rot90(photograph, turns), np.rot90(vessels, turns))
    assert finetune() == 0
    tuned = TubeMLLM.load("model")
    for prompt in ("only the veins", "the optic disc"):
        assert dice(*(each.segment(photograph, prompt).mask for each in (model, tuned))) > 75
    assert tuned.ask("Is this mask good?", photograph, vessels).value is True
    assert tuned.segment(photograph[::-1] // 200).status == "ungradable"


def test_too_few_pairs_and_a_folder_in_use_are_refused(tmp_path, photograph, vessels, capsys):
    save(0, photograph, vessels)
    save(1, photograph, vessels & False)
    assert finetune() == 2
    assert re.search("mask is empty.*at least 2 images", capsys.readouterr().err, re.DOTALL)
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text("mine")
    assert finetune() == 2
    assert "exists already" in capsys.readouterr().err
