"""Fine-tuning a tiny BAGEL through the one training loop."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from safetensors.torch import load_file

pytest.importorskip("transformers", reason="needs the bagel extra")

from tubemllm import InputError, TubeMLLM, topology
from tubemllm.cli import main
from tubemllm.core.config import changed
from tubemllm.datasets.manifest import read_manifest
from tubemllm.datasets.tubemdata import SAMPLES, Recipe, TubeMData, build
from tubemllm.dialogue import actions as do
from tubemllm.dialogue.actions import spell
from tubemllm.models.bagel import weights
from tubemllm.models.bagel.config import BagelConfig
from tubemllm.models.bagel.learner import plan
from tubemllm.models.bagel.network import BagelNetwork
from tubemllm.models.bagel.settings import BagelSettings
from tubemllm.models.families import load_settings
from tubemllm.models.nano.settings import NanoSettings
from tubemllm.runs.train import claim, train
from tubemllm.training.loop import Trainer
from tubemllm.training.run_folder import RunFolder

CONFIGS = Path(__file__).parents[2] / "configs"
CPU = torch.device("cpu")
SMALL = {"latent_sides": [32, 32], "vision_sides": [28, 28]}
TINY = BagelSettings(
    steps=3,
    masks=1,
    conversations=1,
    learning_rate=3e-3,
    warm_up_steps=1,
    checkpoint_every=1,
    model=SMALL,
)


def trainer(settings, data, origin, path):
    folder = RunFolder(path)
    claim(folder, settings, data.folder, origin)
    return Trainer(settings, plan(settings, origin, CPU).make_learner(data, None), folder)


def command(settings, data, origin, out):
    """The arguments of `tubemllm train`."""
    given = asdict(settings)
    lines = [f"{name} = {json.dumps(v)}" for name, v in given.items() if not isinstance(v, dict)]
    lines += [f"model.{name} = {value}" for name, value in settings.model.items()]
    out.with_suffix(".toml").write_text("\n".join(lines))
    arguments = out.with_suffix(".toml"), data.folder, "-o", out, "--start-from", origin
    return ["train", *map(str, arguments)]


def logged(out):
    return [json.loads(line) for line in (out / "log.jsonl").read_text().splitlines()]


def losses(out):
    """Those of each step, and then those of the validation."""
    log = logged(out)
    rows = [*(entry["loss"] for entry in log), log[-1]["validation"]["losses"]]
    return np.array([[row["mask"], row["text"]] for row in rows])


@pytest.mark.parametrize("lora_rank", [0, 4])
def test_a_resumed_run_ends_in_the_same_model_in_bagels_layout(
    tubemdata, tiny_folder, tmp_path, lora_rank
):
    settings = replace(TINY, lora_rank=lora_rank, steps=2)
    train(settings, tubemdata.folder, tmp_path / "whole", str(tiny_folder))
    trainer(settings, tubemdata, tiny_folder, tmp_path / "parts").run(stop_at=1)
    train(settings, tubemdata.folder, tmp_path / "parts", tiny_folder)

    folders = tiny_folder, tmp_path / "whole/model", tmp_path / "parts/model"
    start, whole, parts = (load_file(folder / "ema.safetensors") for folder in folders)
    torch.testing.assert_close(parts, whole, atol=0, rtol=0)
    assert {n: (w.shape, w.dtype) for n, w in whole.items()} == {
        n: (w.shape, w.dtype) for n, w in start.items()
    }
    changed = {name for name in start if not torch.equal(start[name], whole[name])}
    for part in ("q_proj.weight", "q_proj_moe_gen.weight", "vit_model", "llm2vae", "lm_head"):
        assert any(part in name for name in changed)
    assert not any("pos_embed" in name for name in changed)
    assert ("llm2vae.bias" in changed) == (not lora_rank)
    assert len({(folder / "ae.safetensors").read_bytes() for folder in folders}) == 1
    assert [path.name for path in (tmp_path / "parts/shards").iterdir()] == ["2"]


def test_the_saved_model_is_the_average_with_its_adapters_merged(
    tubemdata, golden_folder, tmp_path
):
    settings = replace(TINY, lora_rank=4, ema_decay=0.1, precision="float32")
    run = trainer(settings, tubemdata, golden_folder, tmp_path)
    names = [f"patch_decoder.lora_{side}.lora.weight" for side in "BA"]
    trained = [run.learner.trained[name] for name in names]
    expected = [weight.detach().clone() for weight in trained]
    for step in (1, 2):
        run.run(stop_at=step)
        expected = [0.1 * old + 0.9 * new for old, new in zip(expected, trained, strict=True)]

    start, saved = (load_file(f / "ema.safetensors") for f in (golden_folder, tmp_path / "model"))
    change = saved["llm2vae.weight"] - start["llm2vae.weight"]
    assert change.abs().max() > 1e-4
    torch.testing.assert_close(change, expected[0] @ expected[1], atol=1e-6, rtol=0)


def test_recomputing_activations_keeps_less_and_changes_no_gradient(
    tubemdata, tiny_folder, tmp_path
):
    def gradients(recomputes):
        settings = replace(TINY, activation_checkpointing=recomputes)
        learner = trainer(settings, tubemdata, tiny_folder, tmp_path).learner
        kept = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t):
            learner.losses(0, 0, np.random.default_rng(0), None)
        return len(kept), {name: weight.grad for name, weight in learner.trained.items()}

    (few, recomputed), (many, plain) = gradients(True), gradients(False)
    assert few < many / 2
    torch.testing.assert_close(recomputed, plain)


def test_conditions_are_dropped_at_their_rates_and_only_for_masks(tubemdata, tiny_folder, tmp_path):
    odds = {"latent_dropout": 0.9, "vision_dropout": 0.5, "text_dropout": 0}
    settings = replace(TINY, masks=40, **odds)
    *masks, talk = trainer(settings, tubemdata, tiny_folder, tmp_path).learner.examples.step(0)
    assert talk.talk and not talk.target
    assert {len(example.pictures) for example in masks} == {1, 2}
    rates = np.mean([example.target.is_dropped[-3:] for example in masks], 0)
    assert rates == pytest.approx(list(odds.values()), abs=0.15)


@pytest.mark.parametrize(("name", "gpus"), [("bagel-7b", 8), ("bagel-7b-lora", 1)])
def test_the_committed_configs_fit_their_gpus_by_calculation(full_size_folder, name, gpus):
    settings = load_settings(CONFIGS / f"{name}.toml")
    with torch.device("meta"):
        network = BagelNetwork(changed(BagelConfig.load(full_size_folder), settings.model))
        if settings.lora_rank:
            weights.add_adapters(network, settings.lora_rank)
    assert 30e9 < weights.memory_needed(network, gpus) < 80e9


def test_a_processor_without_bfloat16_trains_in_float32(
    tubemdata, tiny_folder, tmp_path, without_bfloat16
):
    learner = trainer(replace(TINY, lora_rank=2), tubemdata, tiny_folder, tmp_path).learner
    rng = np.random.default_rng(0)
    with without_bfloat16:
        assert all(loss.isfinite() for loss in learner.losses(0, 0.0, rng, rng).values())


def test_a_run_that_cannot_work_is_refused_before_it_starts(
    manifest, tiny_folder, full_size_folder, tmp_path, monkeypatch
):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=80e9))
    for settings, origin, message in (
        (replace(TINY, model={}), full_size_folder, r"needs about 3\d\d\.\d GB.*lora_rank"),
        (replace(TINY, model={"latent_sides": [64, 128]}), tiny_folder, "up to 96"),
        (replace(TINY, model={"guidance": {"txt": 3}}), tiny_folder, "txt"),
        (TINY, "packaged", "not in BAGEL's layout"),
        (NanoSettings(steps=1), tiny_folder, 'preset = "bagel-7b"'),
    ):
        with pytest.raises(InputError, match=message):
            train(settings, manifest, tmp_path / "run", origin)
    monkeypatch.setattr("tubemllm.training.processes.count", lambda: 2)
    with pytest.raises(InputError, match="multiple of the 2 processes"):
        train(TINY, manifest, tmp_path / "run", tiny_folder)
    assert not (tmp_path / "run").exists()


PROMPTS = "Segment the vessels.", "How many loops are in this mask?"


@pytest.fixture(scope="module")
def drive(shared, tmp_path_factory):
    """TubeMData of six real photographs, cut to the two prompts that a tiny model can hold."""
    rows = [row for row in read_manifest(shared / "data/manifest.csv") if row.dataset == "drive"]
    train, val = ([row for row in rows if row.split == split] for split in ("train", "val"))
    folder = tmp_path_factory.mktemp("drive")
    build(train[:4] + val[:2], folder, Recipe(samples=6000, network_steps=10, drawn_trees=0))
    samples = map(json.loads, (folder / SAMPLES).read_text().splitlines())
    wanted = (
        (0, spell([do.Draw(structure="vessels")])),
        (1, spell([do.Count(quantity="loops", subject="mask")])),
    )
    kept = [s for s in samples if (len(s["masks"]), s["reply"]) in wanted]
    kept += [s for s in kept if s["masks"]] * 8  # counts are the rarer by that much
    kept = [s | {"prompt": PROMPTS[len(s["masks"])], "grades": []} for s in kept]
    (folder / SAMPLES).write_text("".join(f"{json.dumps(sample)}\n" for sample in kept))
    return TubeMData(folder)


@pytest.mark.slow
@pytest.mark.parametrize("lora_rank", [0, 16])
def test_real_samples_lower_both_losses_and_the_result_answers(
    drive, golden_folder, tmp_path, lora_rank
):
    settings = replace(TINY, steps=240, conversations=3, learning_rate=0.006, warm_up_steps=5)
    settings = replace(settings, lora_rank=lora_rank, checkpoint_every=240)
    settings = replace(settings, activation_checkpointing=False, precision="float32")
    with torch.no_grad():
        before = trainer(settings, drive, golden_folder, tmp_path / "run").learner.validate()

    assert main(command(settings, drive, golden_folder, tmp_path / "run")) == 0

    after = logged(tmp_path / "run")[-1]["validation"]
    assert after["losses"]["mask"] < 0.85 * before["losses"]["mask"]
    assert after["losses"]["text"] < 0.2 * before["losses"]["text"]
    model, source = TubeMLLM.load(tmp_path / "run/model"), drive.sources("val")[0]
    label = source.label("vessels")
    drawn = model(PROMPTS[0], source.image, modality="fundus")
    assert (drawn.declined, drawn.mask.shape) == (False, label.shape)
    reply = model.ask(PROMPTS[1], source.image, label, modality="fundus")
    assert reply.value == topology.count_loops(label) > 0


def torchrun(arguments):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    return subprocess.Popen(
        [sys.executable, "-m", "torch.distributed.run", *launch, "-m", "tubemllm", *arguments],
        env=os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "OMP_NUM_THREADS": "1"},
    )


@pytest.mark.slow
def test_two_processes_equal_one_and_either_resumes_a_killed_run(tubemdata, tiny_folder, tmp_path):
    settings = replace(TINY, steps=8, masks=2, conversations=2, precision="float32")
    one, two, moved = (tmp_path / name for name in ("one", "two", "moved"))
    assert main(command(settings, tubemdata, tiny_folder, one)) == 0

    launcher = torchrun(command(settings, tubemdata, tiny_folder, two))
    while launcher.poll() is None and not (two / "shards/3").exists():
        time.sleep(0.01)
    for worker in psutil.Process(launcher.pid).children():
        worker.send_signal(signal.SIGKILL)
    assert launcher.wait() != 0
    step = RunFolder(two).load_checkpoint()["log"][-1]["step"]
    assert 2 <= step < settings.steps
    assert len(list((two / f"shards/{step}").glob("*.distcp"))) == 2
    shutil.copytree(two, moved)

    assert torchrun(command(settings, tubemdata, tiny_folder, two)).wait() == 0
    assert main(command(settings, tubemdata, tiny_folder, moved)) == 0

    np.testing.assert_allclose(losses(two), losses(one), rtol=1e-4)
    np.testing.assert_allclose(losses(moved), losses(one), rtol=1e-4)
    saved = [load_file(out / "model/ema.safetensors")["llm2vae.weight"] for out in (one, two)]
    torch.testing.assert_close(*saved)


@pytest.mark.slow
def test_two_processes_share_lora_in_bfloat16(tubemdata, tiny_folder, tmp_path):
    settings = replace(TINY, masks=2, conversations=2, lora_rank=4)
    assert main(command(settings, tubemdata, tiny_folder, tmp_path / "one")) == 0
    assert torchrun(command(settings, tubemdata, tiny_folder, tmp_path / "two")).wait() == 0
    np.testing.assert_allclose(losses(tmp_path / "two"), losses(tmp_path / "one"), rtol=0.01)
