"""The cross-entropy on `nano`'s replies (equation 4), with one pass for each batch."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tubemllm.core.cache import cached
from tubemllm.core.context import Context
from tubemllm.core.sequence import HIDDEN, PADDING, Kind, Layout, Segment
from tubemllm.core.torch_engine import TorchEngine
from tubemllm.models.nano.encoded_image import EncodedImage
from tubemllm.models.nano.text_batches import MASKS_PER_PICTURE, GradedMasks, PackedPrompts


class TextObjective:
    def __init__(self, engine: TorchEngine) -> None:
        self.engine = engine

    def reading_loss(self, batch: PackedPrompts) -> Tensor:
        """Return the mean, over the conversations, of the whole reply's cross-entropy."""
        logits = self.reading_logits(batch)
        total = functional.cross_entropy(logits, self.engine.array(batch.targets), reduction="sum")
        return total / batch.conversations

    def reading_logits(self, batch: PackedPrompts) -> Tensor:
        engine = self.engine
        pieces, ids, positions, owners, places = map(engine.array, batch[:5])
        is_prompt = ids == PADDING
        # A prompt's pieces must not see the reply.
        encoded = engine.prompt_encoder(pieces, positions, torch.where(is_prompt, owners, -owners))
        tokens = torch.where(is_prompt[..., None], encoded.float(), engine.text_embedding(ids))
        layout = self._layout((0, 0), ids.shape[1])
        is_apart = owners[:, None, :, None] != owners[:, None, None, :]
        bias = engine.array(layout.bias)[:, :1].masked_fill(is_apart, HIDDEN)
        hidden = self._read(tokens, (positions.float(), bias, *layout[2:]))
        return engine.text_head(hidden.flatten(0, 1)[places]).float()

    def grading_loss(self, batch: GradedMasks) -> Tensor:
        """Return the mean, over the masks, of the answers' cross-entropy."""
        engine = self.engine
        images, masks, fragments, ids, places, targets = map(engine.array, batch)
        with torch.no_grad():  # what the vision encoder learns is left to the masks
            image = EncodedImage(engine, images.float()).repeated(MASKS_PER_PICTURE)
        mask, _ = image.encode_marked(masks[:, None].float(), fragments)
        tokens = torch.cat([image.piece.tokens, mask.tokens, engine.text_embedding(ids)], 1)
        hidden = self._read(tokens, self._layout(image.grid, ids.shape[1]))[:, -ids.shape[1] :]
        logits = engine.text_head(hidden.take_along_dim(places[..., None], 1)).float()
        return -(targets * logits.log_softmax(-1)).sum() / len(masks)

    @cached(4)
    def _layout(self, grid: tuple[int, int], length: int) -> Layout:
        """Lay out a text, behind an image and a mask if there is a grid. It fits every row."""
        kinds = (Kind.VISION, Kind.CLEAN_LATENT) if any(grid) else ()
        pictures = [Segment.picture(kind, grid) for kind in kinds]
        return Context.start(self.engine).lay_out(*pictures, Segment.text(np.zeros((1, length))))

    def _read(self, tokens: Tensor, layout: tuple) -> Tensor:
        return self.engine.transformer(
            tokens, Context.start(self.engine, len(tokens)).cache, *layout
        )[0]
