"""The PyTorch engine with BAGEL's VAE beside it, and the pieces of BAGEL's sequences."""

from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from tubemllm.core.context import Piece, picture_piece
from tubemllm.core.flow import Array
from tubemllm.core.sequence import Kind
from tubemllm.core.torch_engine import TorchEngine
from tubemllm.models.bagel.config import BagelConfig
from tubemllm.models.bagel.network import BagelNetwork, Vae
from tubemllm.models.bagel.pictures import ResizedPicture


class BagelEngine(TorchEngine[BagelNetwork]):
    config: BagelConfig

    def __init__(
        self, network: BagelNetwork, vae: Vae, markers: list[int], dtype: torch.dtype
    ) -> None:
        """Multiply in `dtype`. Norms and the residual stream are always float32."""
        super().__init__(network)
        self.vae, self.markers, self.dtype = vae, np.array([markers]), dtype

    def run(self, part: str, *inputs: Array) -> Any:
        with self._precision():
            return super().run(part, *inputs)

    def encode(self, pixels: np.ndarray, rng: Generator | None = None) -> Tensor:
        with self._precision():
            return self.vae.encode(self.array(pixels), rng)

    def decode(self, latent: Array) -> Tensor:
        """Decode a latent to RGB from 0 to 1 (equation 2)."""
        with self._precision():
            return (self.vae.decode(self.array(latent)) / 2 + 0.5).clamp(0, 1)

    def vision_piece(self, pixels: np.ndarray) -> Piece:
        rows, columns = (side // self.config.vision.patch for side in pixels.shape[2:])
        return self._piece(Kind.VISION, (rows, columns), self.vision(pixels))

    def latent_piece(self, kind: Kind, latent: Array, time: np.ndarray) -> Piece:
        return self._piece(kind, tuple(latent.shape[2:]), self.patch_encoder(latent, time))

    def _piece(self, kind: Kind, grid: tuple[int, int], patches: Tensor) -> Piece:
        return picture_piece(self, kind, grid, patches, self.text_embedding(self.markers))

    def _precision(self) -> torch.autocast:
        device = next(self.vae.parameters()).device.type
        is_half = self.dtype == torch.bfloat16
        # The cache would hold a second copy of all float32 weights.
        return torch.autocast(device, torch.bfloat16, enabled=is_half, cache_enabled=False)


class EncodedPicture:
    """A picture as vision tokens, for questions, and as a latent too, for drawing."""

    def __init__(self, engine: BagelEngine, picture: ResizedPicture) -> None:
        self.engine, self.pixels = engine, picture.for_vae
        self.piece = engine.vision_piece(picture.for_vision)

    def for_drawing(self, rng: Generator | None = None) -> list[Piece]:
        latent, time = self.engine.encode(self.pixels, rng), np.zeros(1, np.float32)
        return [self.engine.latent_piece(Kind.CLEAN_LATENT, latent, time), self.piece]
