"""Muon (Jordan et al., 2024) on the hidden matrices and AdamW on the rest, as the one optimiser that Lightning wants.

torch.optim.Muon orthogonalises one matrix at a time in bfloat16, which many CPUs only emulate. Here matrices
of one shape go through the iteration together.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

ADAM_BETAS = (0.9, 0.99)
NEWTON_SCHULZ_STEPS, NEWTON_SCHULZ = 5, (3.4445, -4.7750, 2.0315)


def orthogonalised(matrices: Tensor) -> Tensor:
    """[K, rows, columns] with rows <= columns -> the same, with every singular value near 1."""
    a, b, c = NEWTON_SCHULZ
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    """Updates are scaled by 0.2 sqrt(larger side), which is about the size of Adam's. Only matrices decay."""

    def __init__(
        self,
        matrices: Iterable[nn.Parameter],
        others: Iterable[nn.Parameter],
        lr: float,
        weight_decay: float,
        momentum: float = 0.95,
        others_lr_factor: float = 1.0,
    ):
        self.momentum = momentum
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[tuple(sorted(matrix.shape))].append(matrix)
        groups = [{"params": params, "muon": True} for params in by_shape.values()]
        rest = {"params": list(others), "muon": False, "lr": lr * others_lr_factor}
        super().__init__([rest, *groups], {"lr": lr, "weight_decay": weight_decay})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                if weights := [weight for weight in group["params"] if weight.grad is not None]:
                    (self._muon if group["muon"] else self._adam)(weights, group)
        return loss

    def _muon(self, weights: list[Any], group: dict[str, Any]) -> None:
        def wide(matrix: Tensor) -> Tensor:
            return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix

        gradients = torch.stack([wide(weight.grad) for weight in weights])
        state = self.state[weights[0]]  # holds the momentum of the whole stack
        if not state:
            state["momentum"] = torch.zeros_like(gradients)
        state["momentum"].lerp_(gradients, 1 - self.momentum)
        updates = orthogonalised(gradients.lerp_(state["momentum"], self.momentum))  # Nesterov
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
        step_size = group["lr"] * 0.2 * updates.shape[-1] ** 0.5
        torch._foreach_add_([wide(weight) for weight in weights], updates.unbind(), alpha=-step_size)

    def _adam(self, weights: list[Any], group: dict[str, Any]) -> None:
        for weight in weights:
            if not self.state[weight]:
                zeros = torch.zeros_like(weight)
                self.state[weight].update(mean=zeros, square=zeros.clone(), count=weight.new_zeros(()))
        means, squares, counts = (
            [self.state[weight][key] for weight in weights] for key in ("mean", "square", "count")
        )
        options = {"beta1": ADAM_BETAS[0], "beta2": ADAM_BETAS[1], "lr": group["lr"], "weight_decay": 0.0, "eps": 1e-8}
        gradients = [weight.grad for weight in weights]
        adamw(weights, gradients, means, squares, [], counts, fused=True, amsgrad=False, maximize=False, **options)
