"""The whole network. Each part that inference runs is exported as one ONNX graph."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from tubemllm.core.transformer import Transformer
from tubemllm.errors import InputError
from tubemllm.models.nano.config import CELL, ModelConfig
from tubemllm.models.nano.patches import PatchDecoder, PatchEncoder
from tubemllm.models.nano.vae import MaskDecoder, MaskEncoder
from tubemllm.models.nano.vision import ResNetEncoder, UNetEncoder

WEIGHTS = "model.safetensors"


class TextEmbedding(nn.Module):
    """Learned vectors for the reply vocabulary; behind them, frozen ones for word pieces."""

    word_table: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.replies = nn.Embedding(config.reply_slots, config.transformer.width)
        nn.init.normal_(self.replies.weight, std=0.5)
        table = torch.zeros(config.word_pieces, config.word_width, dtype=torch.float16)
        self.register_buffer("word_table", table)
        self.blur = nn.Dropout(0.1)  # so that a word near a known one is read alike
        self.words = nn.Linear(config.word_width, config.transformer.width)

    def forward(self, ids: Tensor) -> Tensor:
        slots = self.replies.num_embeddings
        words = self.words(self.blur(self.word_table[(ids - slots).clamp(min=0)].float()))
        return torch.where(ids[..., None] < slots, self.replies(ids.clamp(0, slots - 1)), words)


class Network(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.vision = (ResNetEncoder if config.backbone_widths else UNetEncoder)(config)
        self.text_embedding = TextEmbedding(config)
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
        (folder / WEIGHTS).write_bytes(save(tensors))

    @classmethod
    def load(cls, folder: Path) -> "Network":
        network = cls(ModelConfig.load(folder))
        try:
            network.load_state_dict(load_file(folder / WEIGHTS))
        except (OSError, RuntimeError, SafetensorError) as error:
            raise InputError(f"cannot load {folder / WEIGHTS}: {error}") from error
        return network.eval()
