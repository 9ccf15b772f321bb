"""A structure needs its record and labelled images, and no other code."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from tubemllm import DeclinedError, TubeMLLM
from tubemllm.core.torch_engine import TorchEngine
from tubemllm.domain import FUNDUS, STRUCTURES, Structure
from tubemllm.imaging.write import draw_overlay
from tubemllm.models.nano.config import PACKAGED_MODEL
from tubemllm.models.nano.model import NanoModel
from tubemllm.models.nano.network import Network
from tubemllm.models.nano.settings import NanoSettings
from tubemllm.models.nano.tokenizer import Tokenizer
from tubemllm.pipeline.segmentation import take_last_step
from tubemllm.runs.train import train
from tubemllm.topology import count_components, dice

BEADS = Structure(
    name="beads",
    words=("beads",),
    is_plural=True,
    modalities=(FUNDUS.name,),
    geometry="region",
    last_step="pieces",
    smallest_area=30,
    colour=(255, 0, 255),
)


@pytest.fixture(autouse=True)
def declared(monkeypatch):
    monkeypatch.setitem(STRUCTURES, BEADS.name, BEADS)


def draw_beads(seed):
    rng, mask = np.random.default_rng(seed), np.zeros((192, 192), np.uint8)
    for centre in rng.integers(20, 172, (12, 2)).tolist():
        cv2.circle(mask, centre, 10, 1, cv2.FILLED)
    return rng.normal(170 - 100.0 * mask, 6).astype(np.uint8), mask > 0


def test_a_made_up_structure_is_trained_and_drawn(tmp_path, monkeypatch):
    lines = ["dataset,modality,split,image,beads"]
    for seed in range(3):
        for name, pixels in zip(("image", "mask"), draw_beads(seed), strict=True):
            Image.fromarray(pixels).save(tmp_path / f"{name}{seed}.png")
        lines.append(f"made up,fundus,train,image{seed}.png,mask{seed}.png")
    (tmp_path / "manifest.csv").write_text("\n".join(lines))
    monkeypatch.setattr("tubemllm.models.nano.learner.export", lambda _: None)  # it is slow
    settings = NanoSettings(
        preset="debug",
        steps=40,
        vae_steps=100,
        warm_up_steps=5,
        learning_rate=0.01,
        crop_sizes=[64],
        batch_pixels=4 * 64**2,
        plain_share=1.0,
    )
    train(settings, tmp_path / "manifest.csv", tmp_path / "run")

    network = Network.load(tmp_path / "run/model")
    tokenizer = Tokenizer.load(tmp_path / "run/model", network.config.reply_slots)
    model = TubeMLLM(NanoModel(TorchEngine(network), tokenizer), keep_ungradable=True)
    image, truth = draw_beads(99)
    with torch.no_grad():
        drawn = model.look(image, modality="fundus")[0].segment("beads")
    assert "beads" in network.config.structures
    assert dice(drawn.mask, truth) > 70
    overlay = draw_overlay(np.zeros((192, 192, 3), np.uint8), drawn.mask, drawn.structure, [])
    assert (overlay[drawn.mask] > 0).all(0).tolist() == [True, False, True]


def test_stored_weights_still_load_and_decline_the_new_structure(photograph, vessels):
    Network.load(PACKAGED_MODEL)
    pipeline, *_ = TubeMLLM.load().look(photograph)
    assert np.array_equal(pipeline.segment("vessels").mask, vessels)
    with pytest.raises(DeclinedError, match="draw vessels"):
        pipeline.segment("beads")


@pytest.mark.parametrize(
    ("last_step", "pieces", "area"),
    [("pieces", 2, 300 + 400), ("likeliest", 1, 300), ("hull", 1, 400)],
)
def test_each_last_step_keeps_what_it_says(monkeypatch, last_step, pieces, area):
    monkeypatch.setitem(STRUCTURES, "beads", replace(BEADS, last_step=last_step))
    probability = np.zeros((64, 64), np.float32)
    probability[2:22, 2:22], probability[7:17, 7:17] = 0.99, 0  # a ring
    probability[30:50, 30:50], probability[60:63, 60:63] = 0.6, 0.99  # a doubtful square; a speck
    mask = take_last_step(probability, "beads", "fundus", 0.5, True).mask
    assert (count_components(mask), mask.sum()) == (pieces, area)
