"""Transformer Neural Processes: TNP-D, TNP-ND and TNP-A.

The published form runs context and targets through one masked (N + M)² attention. No token there looks at a
target, so the context's keys and values can be computed alone and kept, which is the same function.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from np_lightning.batch import Batch, masked_mean
from np_lightning.distributions import IndependentNormal, JointNormal, Prediction
from np_lightning.errors import UsageError, require_positive
from np_lightning.models.autoregressive import AutoregressiveNormal
from np_lightning.models.base import NeuralProcess
from np_lightning.nn.attention import Memory
from np_lightning.nn.covariance_head import CovarianceForm, CovarianceHead
from np_lightning.nn.encoder_layer import EncoderLayer
from np_lightning.nn.mlp import FullPrecisionMLP, GaussianHead, PositiveStd, StdTransform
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
    ) -> None:
        super().__init__(dim_x, dim_y)
        require_positive(width=width, num_layers=num_layers, embedding_depth=embedding_depth)
        self.embedding = FullPrecisionMLP(dim_x + dim_y, width, width, embedding_depth)
        self.layers = stack(EncoderLayer(width, num_heads, feedforward) for _ in range(num_layers))
        self.head = self.make_head(width, feedforward, num_heads, PositiveStd(std_floor, std_transform))

    def make_head(self, width: int, feedforward: int, num_heads: int, std: PositiveStd) -> nn.Module:
        return GaussianHead(width, feedforward, self.dim_y, 2, std)

    def encode(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> list[Memory]:
        c = self.embedding(torch.cat([xc, yc], dim=-1))
        memories = []
        for layer in self.layers[:-1]:
            c, memory = layer.self_attend(c, mask)
            memories.append(memory)
        return [*memories, self.layers[-1].remember(c, mask)]

    def embed_queries(self, xt: Tensor) -> Tensor:
        return self.embedding(F.pad(xt, (0, self.dim_y)))

    def target_features(self, state: list[Memory], xt: Tensor) -> Tensor:
        q = self.embed_queries(xt)
        for layer, memory in zip(self.layers, state, strict=True):
            q = layer.read(q, memory)
        return q

    def context_features(self, batch: Batch) -> tuple[Tensor, list[Memory]]:
        """For a loss that asks for ``yc_clean``: the context's own tokens after the last layer, and the state."""
        c, memories = self.embedding(torch.cat([batch.xc, batch.yc], dim=-1)), []
        for layer in self.layers:
            c, memory = layer.self_attend(c, batch.context_mask)
            memories.append(memory)
        return c, memories

    def _with_restored_context(self, batch: Batch, c: Tensor, targets: Tensor) -> Tensor:
        """The loss over targets, whose log-likelihoods are given, and over the context's clean values."""
        assert batch.yc_clean is not None
        mean, std = self.head(c)
        restored = IndependentNormal(mean, std, batch.context_mask).log_prob(batch.yc_clean)
        return -((restored + targets) / batch.with_context_as_targets().count_targets()).mean()


class TNPD(TransformerProcess):
    """TNP with an independent Gaussian at each target."""

    display_name = "TNP-D"

    def decode(self, state: list[Memory], xt: Tensor, mask: Tensor | None) -> Prediction:
        mean, std = self.head(self.target_features(state, xt))
        return IndependentNormal(mean, std, mask)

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
        bias = self.head.projection[-1].bias  # type: ignore[index, union-attr]
        bias.copy_(torch.randn_like(bias).sign() * self.hparams["rank"] ** -0.5)  # rows of H start at length 1

    def make_head(self, width: int, feedforward: int, num_heads: int, std: PositiveStd) -> nn.Module:
        form, rank = self.hparams["covariance"], self.hparams["rank"]
        return CovarianceHead(width, feedforward, num_heads, self.dim_y, form, rank, std.floor)

    def decode(self, state: list[Memory], xt: Tensor, mask: Tensor | None) -> Prediction:
        mean, factor = self.head(self.target_features(state, xt), mask)
        return JointNormal(mean, factor, mask)

    def loss(self, batch: Batch) -> Tensor:
        """Given ``yc_clean``, it adds the squared error of the means that the context's own tokens give."""
        if batch.yc_clean is None:
            return super().loss(batch) if self.loss_per_target else -self(batch).log_prob(batch.yt).mean()
        c, state = self.context_features(batch)
        log_prob = self.decode(state, batch.xt, batch.target_mask).log_prob(batch.yt)
        error = masked_mean((self.head.mean(c) - batch.yc_clean).square(), batch.context_mask)  # type: ignore[operator]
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
