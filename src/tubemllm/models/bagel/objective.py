"""The paper's two losses for one example, in one pass through the transformer."""

from torch import Tensor, nn

from tubemllm.core.context import Context, Piece, text_piece
from tubemllm.models.bagel.config import TOKEN_SIDE
from tubemllm.models.bagel.engine import BagelEngine, EncodedPicture
from tubemllm.models.bagel.examples import Example, Target
from tubemllm.models.bagel.sampling import BagelDenoiser
from tubemllm.models.transcripts import reply_loss
from tubemllm.training.flow_matching import add_noise, flow_loss, token_weights


class Objective(nn.Module):
    """Computes the losses of an example.

    A module, because FSDP gathers the weights outside the layers when its root is called.
    """

    def __init__(self, engine: BagelEngine, adaptive_lambda: float) -> None:
        super().__init__()
        self.engine, self.network, self.adaptive_lambda = engine, engine.network, adaptive_lambda

    def forward(self, example: Example) -> dict[str, Tensor]:
        """Return each loss as a mean over its tokens."""
        engine, target, talk = self.engine, example.target, example.talk
        pictures = [EncodedPicture(engine, picture) for picture in example.pictures]
        pieces = [picture.piece for picture in pictures]
        if target:
            denoiser = BagelDenoiser(engine, target.pixels)
            noisy = add_noise(engine.encode(target.pixels, target.rng), target.noise, target.time)
            drawn, _ = denoiser.embed(noisy.latent, noisy.time)
            pieces = [*self._conditions(pictures, target), drawn]
        if talk:
            pieces.append(text_piece(engine, [talk.ids]))
        context = Context.start(engine).read(*pieces)

        losses = {}
        if target:
            estimate = denoiser.predict(context.at(drawn), None, noisy.latent, noisy.time)
            decoded, truth = engine.decode(estimate.clean), engine.array(target.pixels) / 2 + 0.5
            weights = token_weights(decoded, truth, TOKEN_SIDE, self.adaptive_lambda)
            losses["mask"] = flow_loss(estimate.velocity, noisy.velocity, weights)
        if talk:
            losses["text"] = reply_loss(engine, context.at(pieces[-1]), [talk], "mean")
        return losses

    def _conditions(self, pictures: list[EncodedPicture], target: Target) -> list[Piece]:
        """Encode the pictures and the prompt, and empty those that are dropped.

        A dropped piece is still computed: FSDP needs the same gradients in every process.
        """
        pieces = [piece for picture in pictures for piece in picture.for_drawing(target.rng)]
        pieces.append(text_piece(self.engine, [target.prompt]))
        return [
            Piece(piece.segment.dropped(), piece.tokens[:, :0]) if is_dropped else piece
            for piece, is_dropped in zip(pieces, target.is_dropped, strict=True)
        ]
