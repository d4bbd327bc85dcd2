"""CNP, CANP and IPNP: two deterministic paths from the context into an MLP decoder."""

from typing import Any, ClassVar

from torch import Tensor

from np_lightning.batch import Batch
from np_lightning.distributions import Prediction
from np_lightning.errors import require_positive
from np_lightning.likelihoods import LikelihoodSpec
from np_lightning.models.base import NeuralProcess
from np_lightning.nn.decoder import Decoder
from np_lightning.nn.mlp import PositiveStd
from np_lightning.nn.repeated import stack
from np_lightning.nn.set_encoders import ContextAttention, Cross, Path, Pool


class ConditionalProcess(NeuralProcess):
    """The base of the pooling and attentive models, which train on context and target points alike.

    Args:
        dim_x: Size of an input.
        dim_y: Size of an output.
        width: Size of every hidden layer.
        pre_depth: Layers before pooling.
        post_depth: Layers after pooling.
        value_depth: Layers that make cross-attention's values, in the attentive models.
        key_depth: Layers that make its queries and keys, in the attentive models.
        decoder_depth: Layers of the decoder.
        num_heads: Attention heads, in the attentive models.
        std_floor: The std is floor + (1 - floor) softplus(s). The default caps the score at 1.38 per output.
        likelihood: Of each output, such as mixture, hurdle or categorical(5). By default gaussian.
        accepts_missing: Read NaN in ``yc`` as "not observed".
    """

    attentive: ClassVar[bool] = False
    #: Outputs of the second path, in widths.
    pooled_outputs: ClassVar[int] = 1

    def __init__(
        self,
        dim_x: int = 1,
        dim_y: int = 1,
        width: int = 128,
        pre_depth: int = 4,
        post_depth: int = 2,
        value_depth: int = 4,
        key_depth: int = 2,
        decoder_depth: int = 3,
        num_heads: int = 8,
        std_floor: float = 0.1,
        likelihood: LikelihoodSpec = None,
        accepts_missing: bool = False,
    ) -> None:
        super().__init__(dim_x, dim_y)
        require_positive(width=width, pre_depth=pre_depth, post_depth=post_depth, key_depth=key_depth)
        self.set_outputs(likelihood, accepts_missing)
        self.width, dim_read = width, self.dim_read

        def attention() -> ContextAttention:
            return ContextAttention(width, num_heads, self.hparams.get("num_latents"))  # only IPNP has any

        def pool(dim_out: int) -> Pool:
            return Pool(
                dim_x + dim_read, width, dim_out, pre_depth, post_depth, attention() if self.attentive else None
            )

        first = Cross(dim_x, dim_read, width, key_depth, value_depth, attention()) if self.attentive else pool(width)
        self.paths: list[Path] = stack([first, pool(self.pooled_outputs * width)])
        std = PositiveStd(std_floor, "softplus")
        self.decoder = Decoder(dim_x, dim_y, width, decoder_depth, std, self.output_likelihood)

    def encode(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> Any:
        y, mask = self.read_outputs(yc, mask)
        return [path(xc, y, mask) for path in self.paths]

    def decode(self, state: Any, xt: Tensor, mask: Tensor | None) -> Prediction:
        parameters = self.decoder(self.decoder.preactivation(self.features(state, xt), xt))
        return self.decoder.rest.predict(parameters, mask, xt)

    def features(self, state: list[Any], xt: Tensor) -> list[Tensor]:
        return [path.query(path_state, xt) for path, path_state in zip(self.paths, state, strict=True)]

    def loss(self, batch: Batch) -> Tensor:
        return super().loss(batch.with_context_as_targets())


class MixtureProcess(ConditionalProcess):
    """The base of the latent and bootstrap models, whose prediction is a mixture over random draws.

    Args:
        num_samples: Draws that ``condition`` makes.
        train_samples: Draws in the training loss.
    """

    _draws_in_encode = True

    def __init__(
        self, dim_x: int = 1, dim_y: int = 1, num_samples: int = 50, train_samples: int = 4, **kwargs: Any
    ) -> None:
        require_positive(num_samples=num_samples, train_samples=train_samples)
        super().__init__(dim_x=dim_x, dim_y=dim_y, **kwargs)
        self.num_samples, self.train_samples = num_samples, train_samples


class CNP(ConditionalProcess):
    """Conditional NP: the context is averaged."""


class CANP(ConditionalProcess):
    """Conditional Attentive NP: each target attends to the context."""

    attentive = True


class IPNP(ConditionalProcess):
    """Inducing Point NP: CANP with learned points in place of self-attention over the context.

    Args:
        num_latents: Inducing points in each path.
    """

    attentive = True
    token_roles = "context_attention", "target_attention"

    def __init__(self, dim_x: int = 1, dim_y: int = 1, num_latents: int = 8, **kwargs: Any) -> None:
        require_positive(num_latents=num_latents)
        super().__init__(dim_x=dim_x, dim_y=dim_y, **kwargs)
