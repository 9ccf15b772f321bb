"""The whole network. Each part that inference runs is exported as one ONNX graph."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from tubemllm.core.transformer import Transformer
from tubemllm.errors import InputError
from tubemllm.models.nano.config import CELL, ModelConfig
from tubemllm.models.nano.engine import PROMPT_ENCODER
from tubemllm.models.nano.patches import PatchDecoder, PatchEncoder
from tubemllm.models.nano.prompt_encoder import PromptEncoder
from tubemllm.models.nano.vae import MaskDecoder, MaskEncoder
from tubemllm.models.nano.vision import ResNetEncoder, UNetEncoder

WEIGHTS, PROMPT_WEIGHTS = "model.safetensors", f"{PROMPT_ENCODER}.safetensors"


class TextEmbedding(nn.Module):
    """Learned vectors for the reply vocabulary. In format 1, frozen ones for word pieces follow."""

    word_table: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.replies = nn.Embedding(config.reply_slots, config.transformer.width)
        nn.init.normal_(self.replies.weight, std=0.5)
        self.words = None
        if config.word_pieces:
            table = torch.zeros(config.word_pieces, config.word_width, dtype=torch.float16)
            self.register_buffer("word_table", table)
            self.words = nn.Linear(config.word_width, config.transformer.width)

    def forward(self, ids: Tensor) -> Tensor:
        slots = self.replies.num_embeddings
        replies = self.replies(ids.clamp(0, slots - 1))
        if self.words is None:
            return replies
        words = self.words(self.word_table[(ids - slots).clamp(min=0)].float())
        return torch.where(ids[..., None] < slots, replies, words)


class Network(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.vision = (ResNetEncoder if config.backbone_widths else UNetEncoder)(config)
        self.text_embedding = TextEmbedding(config)
        if config.prompt_encoder:
            self.prompt_encoder = PromptEncoder(config.prompt_encoder, config.transformer.width)
        self.patch_encoder = PatchEncoder(config)
        self.transformer = Transformer(config.transformer)
        self.text_head = nn.Linear(config.transformer.width, config.reply_slots, bias=False)
        self.patch_decoder = PatchDecoder(config)
        self.mask_encoder = MaskEncoder(config.latent_channels, len(config.maps)).requires_grad_(
            False
        )
        self.mask_decoder = MaskDecoder(config.latent_channels).requires_grad_(False)
        # Only training uses this: it teaches the encoder all of a crop's labels at once.
        self.label_probe = nn.Sequential(
            nn.Conv2d(config.latent_widths[0], len(config.labels) * (CELL // 2) ** 2, 1),
            nn.PixelShuffle(CELL // 2),
        )

    def save(self, folder: Path) -> None:
        """Write the config, and the weights as float16."""
        self.config.save(folder)
        tensors = {
            name: (tensor.half() if tensor.is_floating_point() else tensor).cpu().contiguous()
            for name, tensor in self.state_dict().items()
        }
        if names := [name for name in tensors if name.startswith(PROMPT_ENCODER)]:
            (folder / PROMPT_WEIGHTS).write_bytes(save({name: tensors.pop(name) for name in names}))
        (folder / WEIGHTS).write_bytes(save(tensors))

    @classmethod
    def load(cls, folder: Path) -> "Network":
        network = cls(ModelConfig.load(folder))
        try:
            apart = load_file(folder / PROMPT_WEIGHTS) if network.config.prompt_encoder else {}
            network.load_state_dict(load_file(folder / WEIGHTS) | apart)
        except (OSError, RuntimeError, SafetensorError) as error:
            raise InputError(f"cannot load {folder / WEIGHTS}: {error}") from error
        return network.eval()
