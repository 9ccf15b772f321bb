"""BAGEL's folder: its tensors at full size, and what is said of a faulty one."""

import json
import math
import shutil
from types import SimpleNamespace

import pytest
import torch
from bagel import tiny
from safetensors.torch import load_file, save_file

pytest.importorskip("transformers", reason="needs the bagel extra")

from tubemllm import InputError, TubeMLLM
from tubemllm.models.bagel.config import BagelConfig
from tubemllm.models.bagel.files import load_network
from tubemllm.models.bagel.names import stored_name, stored_shape
from tubemllm.models.bagel.network import BagelNetwork, Vae
from tubemllm.models.bagel.pictures import fitted
from tubemllm.models.families import export


class Listing(dict):
    """The released checkpoint's tensors, written out apart from the code that maps them."""

    def add(self, name, *shape, bias=True):
        self[f"{name}.weight"] = shape
        if bias:
            self[f"{name}.bias"] = shape[:1]

    def language_model(self):
        for name in ("model.embed_tokens", "lm_head"):
            self.add(f"language_model.{name}", 152064, 3584, bias=False)
        for twin in ("", "_moe_gen"):
            self.add(f"language_model.model.norm{twin}", 3584, bias=False)
            for layer in (f"language_model.model.layers.{n}" for n in range(28)):
                for name, width in (("q", 3584), ("k", 512), ("v", 512), ("o", 3584)):
                    self.add(f"{layer}.self_attn.{name}_proj{twin}", width, 3584, bias=name != "o")
                for name in "qk":
                    self.add(f"{layer}.self_attn.{name}_norm{twin}", 128, bias=False)
                for name in ("gate", "up"):
                    self.add(f"{layer}.mlp{twin}.{name}_proj", 18944, 3584, bias=False)
                self.add(f"{layer}.mlp{twin}.down_proj", 3584, 18944, bias=False)
                for name in ("input", "post_attention"):
                    self.add(f"{layer}.{name}_layernorm{twin}", 3584, bias=False)

    def vision_and_embeddings(self):
        vit = "vit_model.vision_model"
        self.add(f"{vit}.embeddings.patch_embedding", 1152, 588)
        self.add(f"{vit}.embeddings.position_embedding", 4900, 1152, bias=False)
        self.add(f"{vit}.post_layernorm", 1152)
        for layer in (f"{vit}.encoder.layers.{n}" for n in range(26)):
            for name in ("q", "k", "v", "out"):
                self.add(f"{layer}.self_attn.{name}_proj", 1152, 1152)
            self.add(f"{layer}.mlp.fc1", 4304, 1152)
            self.add(f"{layer}.mlp.fc2", 1152, 4304)
            self.add(f"{layer}.layer_norm1", 1152)
            self.add(f"{layer}.layer_norm2", 1152)
        self.add("connector.fc1", 3584, 1152)
        self.add("connector.fc2", 3584, 3584)
        self.add("time_embedder.mlp.0", 3584, 256)
        self.add("time_embedder.mlp.2", 3584, 3584)
        self.add("vae2llm", 3584, 64)
        self.add("llm2vae", 64, 3584)
        self["vit_pos_embed.pos_embed"] = 4900, 3584
        self["latent_pos_embed.pos_embed"] = 4096, 3584

    def residual(self, name, inputs, outputs):
        for number, width in ((1, inputs), (2, outputs)):
            self.add(f"{name}.norm{number}", width)
            self.add(f"{name}.conv{number}", outputs, width, 3, 3)
        if inputs != outputs:
            self.add(f"{name}.nin_shortcut", outputs, inputs, 1, 1)

    def vae_half(self, half, way, levels, blocks, inputs, outputs):
        widths = 128, 256, 512, 512
        width = widths[levels[0]]
        self.add(f"{half}.conv_in", width, inputs, 3, 3)
        for level in levels:
            for block in range(blocks):
                self.residual(f"{half}.{way}.{level}.block.{block}", width, widths[level])
                width = widths[level]
            if level != levels[-1]:
                self.add(f"{half}.{way}.{level}.{way}sample.conv", width, width, 3, 3)
        self.residual(f"{half}.mid.block_1", 512, 512)
        self.residual(f"{half}.mid.block_2", 512, 512)
        self.add(f"{half}.mid.attn_1.norm", 512)
        for name in ("q", "k", "v", "proj_out"):
            self.add(f"{half}.mid.attn_1.{name}", 512, 512, 1, 1)
        self.add(f"{half}.norm_out", width)
        self.add(f"{half}.conv_out", outputs, width, 3, 3)


def test_the_full_size_maps_one_to_one_onto_the_checkpoint(full_size_folder):
    ema, ae = Listing(), Listing()
    ema.language_model()
    ema.vision_and_embeddings()
    ae.vae_half("encoder", "down", (0, 1, 2, 3), 2, 3, 32)
    ae.vae_half("decoder", "up", (3, 2, 1, 0), 3, 16, 3)
    config = BagelConfig.load(full_size_folder)

    for kind, listing, count, values in (
        (BagelNetwork, ema, 1223, 14_607_260_128),
        (Vae, ae, 244, 83_819_683),
    ):
        with torch.device("meta"):
            ours = kind(config).state_dict()
        assert {stored_name(n): stored_shape(n, each) for n, each in ours.items()} == listing
        assert len(ours) == len(listing) == count
        assert sum(map(math.prod, listing.values())) == values


def test_too_little_memory_is_reported_before_any_weights_are_read(full_size_folder, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=2e9))
    with pytest.raises(InputError, match=r"needs about \d+\.\d GB of memory, and 2\.0 GB is free"):
        TubeMLLM.load(full_size_folder)  # its weights files are empty


@pytest.mark.parametrize(
    ("file", "name", "tensor", "message"),
    [
        ("ema", "language_model.model.layers.1.mlp_moe_gen.up_proj.weight", None, "is missing"),
        ("ema", "llm2vae.bias", torch.zeros(3), r"has the shape \(3,\), not \(64,\)"),
        ("ema", "language_model.model.layers.2.norm.weight", torch.zeros(3), "has no place"),
        ("ae", "decoder.up.3.block.0.conv1.weight", None, "is missing"),
    ],
)
def test_a_faulty_tensor_is_named(own_folder, file, name, tensor, message):
    path = own_folder / f"{file}.safetensors"
    tensors = load_file(path) | {name: tensor}
    save_file({n: each.clone() for n, each in tensors.items() if each is not None}, path)
    with pytest.raises(InputError, match=f"{file}.safetensors.*{name} {message}"):
        TubeMLLM.load(own_folder)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("ema.safetensors", None, "has no ema.safetensors"),
        ("ema.safetensors", "a pickle, perhaps", "cannot load .*ema.safetensors"),
        ("tokenizer.json", None, "cannot load .*tokenizer.json"),
        ("llm_config.json", "{}", "lacks the key 'hidden_size'"),
        ("tubemllm.json", '{"format_version": 2}', "upgrade"),
        ("tubemllm.json", json.dumps(tiny.OWN | {"latent_sides": [48, 112]}), "up to 96"),
        ("tubemllm.json", json.dumps(tiny.OWN | {"guidance": {"renorm": "x"}}), "renorm is 'x'"),
    ],
)
def test_a_faulty_file_is_named(own_folder, name, content, message):
    (own_folder / name).unlink()
    if content:
        (own_folder / name).write_text(content)
    with pytest.raises(InputError, match=message):
        TubeMLLM.load(own_folder)


def test_a_repository_id_is_found_in_the_hugging_face_cache(tiny_folder, tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--someone--tiny-bagel", "0" * 40
    shutil.copytree(tiny_folder, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("it left this computer"))
    monkeypatch.setattr("socket.getaddrinfo", lambda *_: pytest.fail("it left this computer"))

    assert TubeMLLM.load("someone/tiny-bagel").model.engine.config.vocabulary == 96
    with pytest.raises(InputError, match="no Hugging Face repository"):
        TubeMLLM.load("someone/another")


def test_weights_for_another_device_all_arrive_there(tiny_folder):
    network = load_network(tiny_folder, BagelConfig.load(tiny_folder), torch.device("meta"))
    assert {(w.device.type, w.dtype) for w in network.parameters()} == {("meta", torch.bfloat16)}
    assert [(b.device.type, b.dtype) for b in network.buffers()] == [("meta", torch.float32)]


def test_there_are_no_graphs_to_export(tiny_folder):
    with pytest.raises(InputError, match="needs no export"):
        export(tiny_folder)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((584, 565), (576, 560)), ((2336, 3504), (688, 1024)), ((300, 300), (512, 512)),
     ((40, 2000), (16, 1024))],
)  # fmt: skip
def test_pictures_are_resized_by_bagels_rule(shape, expected):
    assert fitted(shape, (512, 1024), 16) == expected
