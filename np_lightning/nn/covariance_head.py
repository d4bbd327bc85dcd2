"""TNP-ND's head: a mean and a full covariance over the targets."""

from typing import Literal

import torch
from torch import Tensor, nn

from np_lightning.distributions.normal import isolate_padding
from np_lightning.nn.encoder_layer import EncoderLayer
from np_lightning.nn.mlp import FullPrecisionMLP
from np_lightning.nn.repeated import stack
from np_lightning.runtime.devices import float64_device

CovarianceForm = Literal["cholesky", "low_rank"]


class CovarianceHead(nn.Module):
    """Target features [B, M, D] -> mean [B, M, dy] and Cholesky factor [B, M dy, M dy]."""

    def __init__(
        self, width: int, feedforward: int, num_heads: int, dim_y: int, form: CovarianceForm, rank: int, floor: float
    ) -> None:
        super().__init__()
        self.rank, self.floor = rank, floor
        self.mean = FullPrecisionMLP(width, feedforward, dim_y, 2)
        self.layers = stack(EncoderLayer(width, num_heads, feedforward) for _ in range(2))
        self.projection = FullPrecisionMLP(width, feedforward, rank * dim_y, 4)
        self.log_diagonal = FullPrecisionMLP(width, feedforward, dim_y, 4) if form == "low_rank" else None

    def forward(self, features: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        tokens = features
        for layer in self.layers:
            tokens, _ = layer.self_attend(tokens, mask)
        h = self.projection(tokens).reshape(features.shape[0], -1, self.rank)  # [B, M dy, rank]

        with torch.autocast(h.device.type, enabled=False):
            if self.log_diagonal is not None:
                return self.mean(features), _factor_with_diagonal(h, self.log_diagonal(features).flatten(1), mask)
            factor = (h @ h.mT).tril()
        if self.floor:
            bounded = self.floor + (1 - self.floor) * factor.diagonal(dim1=-2, dim2=-1).tanh()
            factor = factor.diagonal_scatter(bounded, dim1=-2, dim2=-1)
        return self.mean(features), factor


def _factor_with_diagonal(h: Tensor, log_diagonal: Tensor, mask: Tensor | None) -> Tensor:
    """In float64: in float32 a small diagonal vanishes beside H Hᵀ, whose rank is too low to factor alone."""
    device = float64_device(h.device)
    wide, diagonal = h.to(device).double(), log_diagonal.to(device).double().exp()
    covariance = isolate_padding(wide @ wide.mT + diagonal.diag_embed(), None if mask is None else mask.to(device))
    return torch.linalg.cholesky_ex(covariance).L.to(h.dtype).to(h.device)
