"""Transformer Neural Processes: TNP-D, TNP-ND and TNP-A.

The published form runs context and targets through one masked (N + M)² attention. No token there looks at a
target, so the context's keys and values can be computed alone and kept, which is the same function.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from np_lightning.batch import Batch, observed_mean, observed_values
from np_lightning.distributions import JointNormal, Prediction
from np_lightning.errors import UsageError, require_positive
from np_lightning.likelihoods import Gaussian, LikelihoodSpec
from np_lightning.models.autoregressive import AutoregressiveNormal
from np_lightning.models.base import NeuralProcess
from np_lightning.nn.attention import Memory
from np_lightning.nn.covariance_head import CovarianceForm, CovarianceHead
from np_lightning.nn.encoder_layer import EncoderLayer
from np_lightning.nn.mlp import FullPrecisionMLP, Head, PositiveStd, StdTransform
from np_lightning.nn.repeated import stack


class TransformerProcess(NeuralProcess):
    """One embedding for (x, y) and (x, 0), under a stack of encoder layers.

    Args:
        dim_x: Size of an input.
        dim_y: Size of an output.
        width: Size of a token.
        feedforward: Hidden size of the feed-forward networks and the head.
        num_heads: Attention heads.
        num_layers: Layers.
        embedding_depth: Linear layers in the embedding.
        std_floor: The std is floor + (1 - floor) transform(s).
        std_transform: Makes s positive.
        likelihood: Of each output, such as mixture, hurdle or categorical(5). By default gaussian.
        accepts_missing: Read NaN in ``yc`` as "not observed".
    """

    def __init__(
        self,
        dim_x: int = 1,
        dim_y: int = 1,
        width: int = 64,
        feedforward: int = 128,
        num_heads: int = 4,
        num_layers: int = 6,
        embedding_depth: int = 4,
        std_floor: float = 0.0,
        std_transform: StdTransform = "exp",
        likelihood: LikelihoodSpec = None,
        accepts_missing: bool = False,
    ) -> None:
        super().__init__(dim_x, dim_y)
        require_positive(width=width, num_layers=num_layers, embedding_depth=embedding_depth)
        self.set_outputs(likelihood, accepts_missing)
        if type(self).joint and not isinstance(self.output_likelihood, Gaussian):
            raise UsageError(
                f"{type(self).__name__} predicts its targets together, as Gaussians, so it cannot take the likelihood "
                f"{self.output_likelihood}. TNPD can."
            )
        self.embedding = FullPrecisionMLP(dim_x + self.dim_read, width, width, embedding_depth)
        self.layers = stack(EncoderLayer(width, num_heads, feedforward) for _ in range(num_layers))
        self.head: Any = self.make_head(width, feedforward, num_heads, PositiveStd(std_floor, std_transform))

    def make_head(self, width: int, feedforward: int, num_heads: int, std: PositiveStd) -> nn.Module:
        return Head(width, feedforward, self.dim_y, 2, std, self.output_likelihood, self.dim_x)

    def embed_points(self, x: Tensor, y: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor | None]:
        y, mask = self.read_outputs(y, mask)
        return self.embedding(torch.cat([x, y], dim=-1)), mask

    def encode(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> list[Memory]:
        c, mask = self.embed_points(xc, yc, mask)
        memories = []
        for layer in self.layers[:-1]:
            c, memory = layer.self_attend(c, mask)
            memories.append(memory)
        return [*memories, self.layers[-1].remember(c, mask)]

    def embed_queries(self, xt: Tensor) -> Tensor:
        return self.embedding(F.pad(xt, (0, self.dim_read)))

    def target_features(self, state: list[Memory], xt: Tensor) -> Tensor:
        q = self.embed_queries(xt)
        for layer, memory in zip(self.layers, state, strict=True):
            q = layer.read(q, memory)
        return q

    def context_features(self, batch: Batch) -> tuple[Tensor, list[Memory]]:
        """For a loss that asks for ``yc_clean``: the context's own tokens after the last layer, and the state."""
        c, mask = self.embed_points(batch.xc, batch.yc, batch.context_mask)
        memories = []
        for layer in self.layers:
            c, memory = layer.self_attend(c, mask)
            memories.append(memory)
        is_own_encode = type(self).encode is TransformerProcess.encode  # whose work is then done
        return c, memories if is_own_encode else self.encode_batch(batch)

    def _with_restored_context(self, batch: Batch, c: Tensor, targets: Tensor) -> Tensor:
        """The loss over targets, whose log-likelihoods are given, and over the context's clean values."""
        assert batch.yc_clean is not None
        restored = self.head.predict(self.head(c), batch.context_mask, batch.xc).log_prob(batch.yc_clean)
        count = batch._replace(yc=batch.yc_clean).with_context_as_targets().count_targets()
        return -((restored + targets) / count).mean()


class TNPD(TransformerProcess):
    """TNP that predicts each target by itself."""

    display_name = "TNP-D"

    def decode(self, state: list[Memory], xt: Tensor, mask: Tensor | None) -> Prediction:
        return self.head.predict(self.head(self.target_features(state, xt)), mask, xt)

    def loss(self, batch: Batch) -> Tensor:
        """Given ``yc_clean``, the context's own tokens predict it, and count as targets."""
        if batch.yc_clean is None:
            return super().loss(batch)
        c, state = self.context_features(batch)
        return self._with_restored_context(batch, c, self.decode(state, batch.xt, batch.target_mask).log_prob(batch.yt))


class TNPND(TransformerProcess):
    """TNP with one Gaussian over all targets.

    With ``std_floor`` above zero, the Cholesky factor's diagonal d becomes floor + (1 - floor) tanh(d).

    Args:
        covariance: "cholesky" takes the lower triangle of H Hᵀ as the factor; "low_rank" adds a diagonal to H Hᵀ.
        rank: Columns of H.
        loss_per_target: Divide the training loss by the number of targets.
    """

    display_name = "TNP-ND"
    joint = True
    independent_targets = False

    _complete = False  # True during a training step whose targets have no gaps

    def __init__(
        self,
        dim_x: int = 1,
        dim_y: int = 1,
        covariance: CovarianceForm = "cholesky",
        rank: int = 20,
        loss_per_target: bool = False,
        **kwargs: Any,
    ) -> None:
        require_positive(rank=rank)
        super().__init__(dim_x=dim_x, dim_y=dim_y, **kwargs)
        self.loss_per_target = loss_per_target
        if covariance == "cholesky":
            self._start_with_distinct_targets()

    @torch.no_grad()
    def _start_with_distinct_targets(self) -> None:
        """Under torch's own starting weights all targets are nearly one token, and all rows of H one short vector.

        The factor is then a random walk with tiny steps. Its first gradients, hundreds of times the later ones, keep
        Adam's steps small for long, and the layers may merge the tokens for good before they learn to use them.
        """
        for layer in self.embedding:
            if isinstance(layer, nn.Linear):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")  # which keeps the points' differences
        bias = self.head.projection[-1].bias
        bias.copy_(torch.randn_like(bias).sign() * self.hparams["rank"] ** -0.5)  # rows of H start at length 1

    def make_head(self, width: int, feedforward: int, num_heads: int, std: PositiveStd) -> nn.Module:
        form, rank = self.hparams["covariance"], self.hparams["rank"]
        return CovarianceHead(width, feedforward, num_heads, self.dim_y, form, rank, std.floor)

    def decode(self, state: list[Memory], xt: Tensor, mask: Tensor | None) -> Prediction:
        mean, factor = self.head(self.target_features(state, xt), mask)
        return JointNormal(mean, factor, mask, self._complete)

    def inspect_on_cpu(self, batch: Batch) -> None:
        super().inspect_on_cpu(batch)
        self._complete = self.trainer.training and not batch.yt.isnan().any()

    def on_train_batch_end(self, *args: Any) -> None:  # type: ignore[override]
        self._complete = False

    def loss(self, batch: Batch) -> Tensor:
        """Given ``yc_clean``, it adds the squared error of the means that the context's own tokens give."""
        if batch.yc_clean is None:
            return super().loss(batch) if self.loss_per_target else -self(batch).log_prob(batch.yt).mean()
        c, state = self.context_features(batch)
        log_prob = self.decode(state, batch.xt, batch.target_mask).log_prob(batch.yt)
        seen = observed_values(batch.yc_clean, batch.context_mask)
        error = observed_mean((self.head.mean(c) - batch.yc_clean.where(seen, 0)).square(), seen)
        return error.mean() - (log_prob / (batch.count_targets() if self.loss_per_target else 1)).mean()


class TNPA(TransformerProcess):
    """TNP that predicts each target from the context and the targets before it.

    Args:
        teacher_noise: Std of the noise that training adds to the earlier targets' values.
    """

    display_name = "TNP-A"
    joint = True

    def __init__(self, dim_x: int = 1, dim_y: int = 1, teacher_noise: float = 0.0, **kwargs: Any) -> None:
        if teacher_noise < 0:
            raise UsageError(f"teacher_noise must not be negative, got {teacher_noise}.")
        super().__init__(dim_x=dim_x, dim_y=dim_y, **kwargs)
        self.teacher_noise = teacher_noise

    def decode(self, state: list[Memory], xt: Tensor, mask: Tensor | None) -> AutoregressiveNormal:
        return AutoregressiveNormal(self, state, xt, mask)

    def loss(self, batch: Batch) -> Tensor:
        shown = batch.yt + self.teacher_noise * torch.randn_like(batch.yt)
        if batch.yc_clean is None:
            return -(self(batch).teacher_forced(shown).log_prob(batch.yt) / batch.count_targets()).mean()
        c, state = self.context_features(batch)
        prediction = self.decode(state, batch.xt, batch.target_mask).teacher_forced(shown)
        return self._with_restored_context(batch, c, prediction.log_prob(batch.yt))
