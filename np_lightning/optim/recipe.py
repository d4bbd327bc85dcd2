"""How a model is optimised, apart from what it is."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import nn
from torch.optim.lr_scheduler import LambdaLR

from np_lightning.errors import UsageError, require_positive
from np_lightning.optim.muon import Muon

#: A linear layer with a side shorter than this reads the inputs or writes the outputs.
SMALLEST_HIDDEN_SIDE = 16


@dataclass
class Recipe:
    """The optimiser and its schedule, which ends at zero. The defaults are the paper's.

    Args:
        optimizer: adam, adamw, or muon for Muon on the hidden matrices and Adam on the rest.
        lr: Peak learning rate.
        weight_decay: For adam an L2 penalty on all weights, for adamw a decoupled decay of all, and for muon one of
            the hidden matrices.
        schedule: How the learning rate falls.
        warmup_steps: Steps over which it first rises.
        muon_momentum: For muon, the momentum of the hidden matrices.
        others_lr_factor: For muon, the learning rate of all other weights as a multiple of lr.
    """

    optimizer: Literal["adam", "adamw", "muon"] = "adam"
    lr: float = 5e-4
    weight_decay: float = 0.0
    schedule: Literal["cosine", "linear"] = "cosine"
    warmup_steps: int = 0
    muon_momentum: float = 0.95
    others_lr_factor: float = 1.0

    def __post_init__(self) -> None:
        require_positive(lr=self.lr, others_lr_factor=self.others_lr_factor)
        if not 0 <= self.muon_momentum < 1:
            raise UsageError(f"muon_momentum must lie in [0, 1), got {self.muon_momentum}.")
        for name in ("weight_decay", "warmup_steps"):
            if getattr(self, name) < 0:
                raise UsageError(f"{name} must not be negative, got {getattr(self, name)}.")

    def build(self, model: nn.Module, total_steps: int) -> tuple[torch.optim.Optimizer, LambdaLR]:
        optimizer: torch.optim.Optimizer
        if self.optimizer != "muon":
            adam = torch.optim.AdamW if self.optimizer == "adamw" else torch.optim.Adam
            optimizer = adam(model.parameters(), self.lr, weight_decay=self.weight_decay, fused=True)
        else:
            linear = [layer.weight for layer in model.modules() if isinstance(layer, nn.Linear)]
            hidden = dict.fromkeys(weight for weight in linear if min(weight.shape) >= SMALLEST_HIDDEN_SIDE)
            others = [weight for weight in model.parameters() if weight not in hidden]
            settings = (self.lr, self.weight_decay, self.muon_momentum, self.others_lr_factor)
            optimizer = Muon(hidden, others, *settings)  # type: ignore[arg-type]

        def share_of_peak(step: int) -> float:
            done = step / total_steps
            decay = 0.5 * (1 + math.cos(math.pi * done)) if self.schedule == "cosine" else 1 - done
            return decay * min(1, (step + 1) / (self.warmup_steps + 1))

        return optimizer, LambdaLR(optimizer, share_of_peak)
