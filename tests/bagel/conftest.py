import shutil

import pytest
import torch
from bagel import tiny
from safetensors.torch import save_file

from tubemllm.models.bagel.config import BagelConfig
from tubemllm.models.bagel.names import stored_name, stored_shape


@pytest.fixture(scope="session")
def golden_folder(shared, tmp_path_factory):
    """The random weights that BAGEL's own code was run on."""
    folder = tmp_path_factory.mktemp("golden")
    for name in ("ema.safetensors", "ae.safetensors", "llm_config.json", "vit_config.json"):
        shutil.copyfile(shared / "bagel-golden" / name, folder / name)
    tiny.write_json(folder, tubemllm=tiny.OWN)
    tiny.write_tokenizer(folder)
    return folder


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    """A model of the same sizes that needs no research data, in bfloat16 like the real one."""
    from tubemllm.models.bagel.network import BagelNetwork, Vae

    folder = tmp_path_factory.mktemp("tiny")
    tiny.write_json(folder, llm_config=tiny.LLM, vit_config=tiny.VIT, tubemllm=tiny.OWN)
    tiny.write_tokenizer(folder)
    torch.manual_seed(0)
    config = BagelConfig.load(folder)
    for file, module in (("ema", BagelNetwork(config).bfloat16()), ("ae", Vae(config))):
        tensors = module.state_dict().items()
        stored = {stored_name(name): each.view(stored_shape(name, each)) for name, each in tensors}
        save_file(stored, folder / f"{file}.safetensors")
    return folder


@pytest.fixture
def own_folder(tiny_folder, tmp_path):
    """A copy that a test may change."""
    return shutil.copytree(tiny_folder, tmp_path / "bagel")


@pytest.fixture
def full_size_folder(tmp_path):
    """BAGEL-7B-MoT's configs, with empty files for its weights."""
    llm = {"hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28}
    llm |= {"num_attention_heads": 28, "num_key_value_heads": 4, "vocab_size": 152064}
    vit = {"hidden_size": 1152, "intermediate_size": 4304, "num_hidden_layers": 27}
    vit |= {"num_attention_heads": 16, "image_size": 980}
    folder = tmp_path / "full-size"
    folder.mkdir()
    tiny.write_json(folder, llm_config=tiny.LLM | llm, vit_config=tiny.VIT | vit)
    for name in ("ema", "ae"):
        (folder / f"{name}.safetensors").touch()
    return folder
