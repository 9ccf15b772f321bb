import json
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from tubemllm import InputError, TubeMLLM
from tubemllm.cli import main
from tubemllm.datasets.drawn import draw_angiogram
from tubemllm.datasets.manifest import Row
from tubemllm.datasets.tubemdata import TubeMData
from tubemllm.models.families import load_settings
from tubemllm.models.nano.config import PACKAGED_MODEL
from tubemllm.models.nano.engine import PARTS
from tubemllm.models.nano.learner import NanoLearner
from tubemllm.models.nano.model import NanoModel
from tubemllm.models.nano.network import Network
from tubemllm.models.nano.settings import NanoSettings
from tubemllm.models.nano.text_batches import pack
from tubemllm.runs.train import claim, train
from tubemllm.topology import dice
from tubemllm.training.loop import Trainer
from tubemllm.training.run_folder import RunFolder

CONFIGS = Path(__file__).parents[1] / "configs"
TINY = NanoSettings(
    preset="debug",
    steps=6,
    vae_steps=10,
    warm_up_steps=2,
    checkpoint_every=3,
    crop_sizes=[64],
    batch_pixels=2 * 64**2,
    refinement_share=0.5,
    conversations=4,
)


def trainer(settings, data, path, start_from=None):
    folder = RunFolder(path)
    claim(folder, settings, data.folder, start_from)
    return Trainer(settings, NanoLearner(settings, data, start_from, torch.device("cpu")), folder)


def test_a_resumed_run_ends_with_the_same_weights(tubemdata, tmp_path):
    settings = replace(TINY, graded_masks=4)
    whole = trainer(settings, tubemdata, tmp_path / "whole")
    whole.run()
    trainer(settings, tubemdata, tmp_path / "parts").run(stop_at=4)
    resumed = trainer(settings, tubemdata, tmp_path / "parts")
    assert resumed.log[-1]["step"] == 3
    resumed.run()

    torch.testing.assert_close(
        resumed.learner.network.state_dict(), whole.learner.network.state_dict(), atol=0, rtol=0
    )
    assert "correct_paths" in resumed.log[-1]["validation"]["trees"]
    with pytest.raises(InputError, match="other settings"):
        trainer(replace(TINY, seed=1), tubemdata, tmp_path / "parts")


def test_tuning_on_prompts_changes_the_prompt_encoder_alone(tubemdata, tmp_path):
    trainer(replace(TINY, steps=1), tubemdata, tmp_path / "first").run()
    start = tmp_path / "first/model"
    trainer(replace(TINY, steps=2, prompts_only=True), tubemdata, tmp_path / "tuned", start).run()
    for name, is_kept in (("model.safetensors", True), ("prompt_encoder.safetensors", False)):
        tuned = (tmp_path / "tuned/model" / name).read_bytes()
        assert (tuned == (start / name).read_bytes()) == is_kept


def test_packed_prompts_are_read_as_each_is_alone(tubemdata):
    learner = NanoLearner(TINY, tubemdata, None, torch.device("cpu"))
    learner.network.eval()
    say, prompts = learner.tokenizer, ["How many loops do the veins have?", "help"]
    reply = say.reply(["<xray>", "<do:help>"])
    packed = learner.text.reading_logits(pack([(say.pieces(text), reply) for text in prompts]))
    for text, logits in zip(prompts, packed[::2].detach(), strict=True):
        alone = NanoModel(learner.engine, say).read_prompt(text, None).read_ids(reply[:2])
        np.testing.assert_allclose(logits, alone.logits(), atol=1e-4)


def test_a_run_is_not_resumed_with_other_content_of_the_same_name(tubemdata, manifest, tmp_path):
    labelled = shutil.copytree(manifest.parent, tmp_path / "labelled")
    built = shutil.copytree(tubemdata.folder, tmp_path / "built")
    start = shutil.copytree(PACKAGED_MODEL, tmp_path / "model")
    changes = [
        (labelled / "manifest.csv", labelled / "masks/0.png", "other data"),
        (built, next(built.glob("sources/train-*")), "other data"),
        (built, start / "model.safetensors", "another model"),
    ]
    for number, (data, file, message) in enumerate(changes):
        folder = RunFolder(tmp_path / f"run{number}")
        claim(folder, TINY, data, start)
        folder.save_checkpoint({"log": [{"step": 1}]})
        claim(folder, TINY, data, start)
        file.write_bytes(file.read_bytes()[::-1])
        with pytest.raises(InputError, match=message):
            claim(folder, TINY, data, start)


def test_the_hash_in_stored_runs_stays_the_same(tmp_path):
    (file := tmp_path / "any").write_bytes(b"pixels")
    assert (
        Row("set", "xray", "train", "", file, {"vessels": file}).fingerprint == "4816d7d80b5d1592"
    )


def test_a_corrected_manifest_is_built_again(manifest, tmp_path, monkeypatch):
    monkeypatch.setattr("tubemllm.models.nano.learner.export", lambda folder: None)
    own = shutil.copytree(manifest.parent, tmp_path / "labelled") / "manifest.csv"
    settings = replace(TINY, steps=1, conversations=0)
    own.write_text(manifest.read_text().replace(",train,", ",test,"))
    with pytest.raises(InputError, match="no image in the train split"):
        train(settings, own, tmp_path / "run")
    own.write_text(manifest.read_text())
    train(settings, own, tmp_path / "run")
    assert len(TubeMData(tmp_path / "run/data").sources("train")) == 6


@pytest.mark.parametrize(
    ("limit", "clock"), [("minutes", "seconds"), ("core_minutes", "core_seconds")]
)
def test_a_run_ends_when_its_time_is_spent_and_stays_ended(tubemdata, tmp_path, limit, clock):
    settings = replace(TINY, steps=0, conversations=0, **{limit: 0.01})
    timed = trainer(settings, tubemdata, tmp_path)
    timed.run()
    assert sum(entry[clock] for entry in timed.log) >= 0.6
    assert "validation" in timed.log[-1]
    again = trainer(settings, tubemdata, tmp_path)
    again.run()
    assert again.log == timed.log


def test_a_run_whose_time_is_spent_before_its_first_step_leaves_a_model(tubemdata, tmp_path):
    trainer(replace(TINY, steps=0, conversations=0, minutes=1e-9), tubemdata, tmp_path).run()
    assert Network.load(tmp_path / "model").config.times


def test_a_finished_run_is_exported_again_only_if_a_graph_is_missing(
    tubemdata, tmp_path, monkeypatch
):
    exports = []

    def export(folder):
        exports.append(folder)
        for part in PARTS:
            (folder / f"{part}.onnx").touch()

    monkeypatch.setattr("tubemllm.models.nano.learner.export", export)
    settings = replace(TINY, steps=1, conversations=0)
    for _ in range(2):
        train(settings, tubemdata.folder, tmp_path)
    assert exports == [tmp_path / "model"]
    (tmp_path / "model/text_head.onnx").unlink()
    train(settings, tubemdata.folder, tmp_path)
    assert len(exports) == 2


@pytest.mark.parametrize("objective", ["trajectory", "paper"])
def test_training_from_the_packaged_weights_leaves_the_vae_frozen(tubemdata, tmp_path, objective):
    settings = replace(TINY, objective=objective, conversations=0)
    tuned = trainer(settings, tubemdata, tmp_path, PACKAGED_MODEL)
    tuned.run(stop_at=2)
    before, after = Network.load(PACKAGED_MODEL).state_dict(), tuned.learner.network.state_dict()
    changed = {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])}
    assert {"vision", "transformer", "patch_encoder", "patch_decoder"} <= changed
    assert not {"mask_encoder", "mask_decoder"} & changed


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.toml")), ids=lambda path: path.name)
def test_the_committed_configs_load(path):
    assert load_settings(path).adaptive_lambda == 10


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps = 5\nlr = 1", "no setting 'lr'"),
        ("steps = '5'", "steps is '5'"),
        ("steps = 5\nwarm_up_steps = 0", "warm_up_steps is 0. Expected `int` >= 1"),
        ("steps = 5\nlora_rank = 8", "no setting 'lora_rank' for the preset 'nano'"),
        ("steps = 5\npreset = 'bagel-7b'\ncleaning = true", "no setting 'cleaning'"),
        ("steps = 5\npreset = 'bagel-7b'\ntext_dropout = 1", "dropout is 1. Expected `float` < 1"),
        ("steps = 5\npreset = 'bagel'", "or bagel-7b"),
        ("steps = 5\nobjective = 'flow'", "objective is 'flow'. Expected trajectory or paper"),
        ("steps = 5\n[model]\nstart_from_noise = 'no'", "start_from_noise is 'no'"),
        ("steps = 5\n[model.threshold]\nxray = 0.4", "given for fundus and xray"),
        ("seed = 1", "must set `steps`"),
        ("steps = 5\ncrop_sizes = [100]", "multiples of 32"),
        ("steps = 5\n[model]\ntimes = [0.5, 1.0]", "times"),
    ],
)
def test_a_faulty_config_names_the_cause(tmp_path, text, message):
    (tmp_path / "run.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_settings(tmp_path / "run.toml")


@pytest.mark.slow
def test_a_model_trained_from_a_manifest_segments_an_unseen_angiogram(manifest, tmp_path):
    config = tmp_path / "run.toml"
    config.write_text(
        'preset = "debug"\nsteps = 300\nvae_steps = 400\nwarm_up_steps = 20\n'
        "learning_rate = 0.01\ncrop_sizes = [64]\nbatch_pixels = 32768\ncheckpoint_every = 50\n"
    )
    assert main(["train", str(config), str(manifest), "-o", str(tmp_path / "run")]) == 0

    log = [json.loads(line) for line in (tmp_path / "run/log.jsonl").read_text().splitlines()]
    assert log[-1]["loss"]["mask"] < 0.7 * log[0]["loss"]["mask"]
    image, truth = draw_angiogram(np.random.default_rng(101))
    result = TubeMLLM.load(tmp_path / "run/model").segment(image, modality="xray")
    assert dice(result.mask, truth) > 60


@pytest.mark.slow
def test_two_processes_learn_masks_and_replies(tubemdata, tmp_path):
    config = tmp_path / "run.toml"
    config.write_text(
        'preset = "debug"\nsteps = 90\nvae_steps = 200\nwarm_up_steps = 10\nconversations = 8\n'
        "learning_rate = 0.01\ncrop_sizes = [64]\nbatch_pixels = 16384\ncheckpoint_every = 30\n"
    )
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    command = ["-m", "tubemllm", "train", config, tubemdata.folder, "-o", tmp_path / "run"]
    subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *launch, *command],
        check=True,
        env=os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)},
    )
    first, _, last = map(json.loads, (tmp_path / "run/log.jsonl").read_text().splitlines())
    assert last["loss"]["mask"] < first["loss"]["mask"]
    assert last["loss"]["reading"] < 0.6 * first["loss"]["reading"]
