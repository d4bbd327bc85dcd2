"""How a model is optimised, apart from what it is."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import nn
from torch.optim.lr_scheduler import LambdaLR

from np_lightning.errors import UsageError, require_positive


@dataclass
class Recipe:
    """Adam with cosine decay to zero. The defaults are the paper's.

    Args:
        lr: Peak learning rate.
        weight_decay: L2 penalty added to the gradient.
    """

    lr: float = 5e-4
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        require_positive(lr=self.lr)
        if self.weight_decay < 0:
            raise UsageError(f"weight_decay must not be negative, got {self.weight_decay}.")

    def build(self, parameters: Iterable[nn.Parameter], total_steps: int) -> tuple[torch.optim.Optimizer, LambdaLR]:
        optimizer = torch.optim.Adam(parameters, self.lr, weight_decay=self.weight_decay, fused=True)
        return optimizer, LambdaLR(optimizer, lambda step: 0.5 * (1 + math.cos(math.pi * step / total_steps)))
