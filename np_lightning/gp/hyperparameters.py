"""Learned hyperparameter optimisation, and the gate over the experts. Untrained, both follow fixed rules."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from np_lightning.gp.algebra import PER_INPUT, SHARED, Fit, Points
from np_lightning.nn.folding import is_untouched
from np_lightning.nn.mlp import FullPrecisionMLP

#: Where each expert starts: smooth, rough and between. Weights, lines and bumps are then divided by d.
STARTS: dict[str, tuple[float, float, float]] = {
    "rbf": (0, -1.5, -0.5),
    "matern": (-1, 0, -0.5),
    "exponential": (-5, -2.5, -4),
    "noise": (-4, -3, -3.5),
    "constant": (0, 0, 0),
    "wave0": (-0.5, -0.5, -0.5),
    "drift": (-4, -4, -4),
    "weight": (-0.5, 1.2, 0),
    "line": (-1, -2, -1.5),
    "bumps": (-2, -2, -2),
}
HIGHER_WAVES = (-3, -3, -3)
GAIN, MAX_STEP, LIMITS = 0.8, 3.0, (-20.0, 9.0)


def silent(network: FullPrecisionMLP) -> FullPrecisionMLP:
    """With an output of zero until it is trained."""
    for part in network[-1].parameters():
        nn.init.zeros_(part)
    return network


class HyperparameterOptimiser(nn.Module):
    """θ ← θ + g log((fit + 0.1) / (dof + 0.1)) + b, a fixed-point rule in MacKay's manner.

    One recurrent network, shared by all parameters and so fit for any number of inputs, corrects g and b. What it
    reads is detached, so only the last factorisation needs gradients.
    """

    def __init__(self, width: int, rounds: int) -> None:
        super().__init__()
        self.rounds, kinds = rounds, (*SHARED, *PER_INPUT)
        self.starts = nn.Parameter(torch.tensor([STARTS.get(kind, HIGHER_WAVES) for kind in kinds]).T.contiguous())
        self.kinds = nn.Parameter(0.3 * torch.randn(len(self.starts), len(kinds), width))
        self.own = FullPrecisionMLP(width + 9, width, width, 2)
        self.shared_summary = nn.Linear(len(SHARED) * width, width)
        self.input_summary = nn.Linear(len(PER_INPUT) * width, width)
        self.update = FullPrecisionMLP(4 * width, 2 * width, width, 2)
        self.step = silent(FullPrecisionMLP(width, width, 2, 1))

    def forward(self, points: Points, y: Tensor, seen: Tensor, varying: Tensor, sizes: Tensor) -> Fit:
        """``varying`` [B, d] marks the inputs that are not constant, and ``sizes`` [B, 3] describes each task."""
        d, like = varying.shape[-1], self.kinds
        kind = [*range(len(SHARED)), *(len(SHARED) + each for each in range(len(PER_INPUT)) for _ in range(d))]
        count = varying.sum(dim=-1).clamp_min(1)[:, None, None]
        per_input = torch.arange(len(kind), device=y.device) >= len(SHARED)
        theta = self.starts[:, kind].to(y.device).to(y.dtype) - count.to(y.dtype).log() * per_input
        share = (varying[:, None] / count.to(y.dtype)).to(like.dtype).to(like.device)[..., None]
        state = self.kinds[:, kind].expand(len(y), -1, -1, -1)
        facts = sizes[:, None, None].expand(*theta.shape, -1)
        for number in range(self.rounds):
            with torch.no_grad():
                fit, dof = Fit(theta, points, y, seen).balance()
                ratio = ((fit + 0.1) / (dof + 0.1)).log()
                relative = theta - theta[..., :3].logsumexp(dim=-1, keepdim=True)
                own = [ratio, (fit - dof).asinh(), dof.asinh(), theta / 4, relative / 4, 0 * theta + number / 3 - 1]
                features = torch.cat([torch.stack(own, dim=-1), facts], dim=-1).to(like.dtype).to(like.device)
            state = self._next_state(state, features, share)
            gain, shift = self.step(state).to(y.device).to(y.dtype).unbind(dim=-1)
            step = GAIN * (1 + gain) * ratio + shift
            theta = (theta + MAX_STEP * (step / MAX_STEP).tanh()).clamp(*LIMITS)
        return Fit(theta, points, y, seen)

    def _next_state(self, state: Tensor, features: Tensor, share: Tensor) -> Tensor:
        """Each parameter sees itself, the shared ones, the inputs' mean, and the others of its own input."""
        own = self.own(torch.cat([state, features], dim=-1))
        shared, of_inputs = own.tensor_split([len(SHARED)], dim=2)
        inputs = self.input_summary(of_inputs.unflatten(2, (len(PER_INPUT), -1)).transpose(2, 3).flatten(3)).tanh()
        mean = (inputs * share).sum(dim=2, keepdim=True)
        summary = self.shared_summary(shared.flatten(2)).tanh()[:, :, None]
        if not self._update_folds():
            siblings = F.pad(inputs.repeat(1, 1, len(PER_INPUT), 1), (0, 0, len(SHARED), 0))
            return state + self.update(torch.cat([own, siblings, mean.expand_as(own), summary.expand_as(own)], dim=-1))
        # The same, with each part through its own columns before it is repeated.
        first, _, last = cast(list[nn.Linear], self.update)
        of_own, of_siblings, of_all = first.weight.tensor_split([own.shape[-1], 2 * own.shape[-1]], dim=1)
        hidden = F.linear(own, of_own) + F.linear(torch.cat([mean, summary], dim=-1), of_all, first.bias)
        hidden[:, :, len(SHARED) :] += F.linear(inputs, of_siblings).repeat(1, 1, len(PER_INPUT), 1)
        return state + last(hidden.relu_())

    def _update_folds(self) -> bool:
        if not is_untouched(self.update, FullPrecisionMLP) or len(self.update) != 3:
            return False
        return is_untouched(self.update[0], nn.Linear) and is_untouched(self.update[1], nn.ReLU)


class Gate(nn.Module):
    """Weighs the experts by their evidence and their leave-one-out scores, at learned temperatures."""

    def __init__(self, width: int, experts: int) -> None:
        super().__init__()
        self.network = silent(FullPrecisionMLP(2 * experts + 3, width, experts + 2, 3))

    def forward(self, evidence: Tensor, left_out: Tensor, sizes: Tensor) -> Tensor:
        """Both scores are [B, E], summed over points."""
        evidence, left_out = (each - each.amax(dim=-1, keepdim=True) for each in (evidence, left_out))
        like = next(self.parameters())
        features = torch.cat([evidence.asinh() / 2, left_out.asinh() / 2, sizes], dim=-1).to(like.dtype).to(like.device)
        learned = self.network(features).to(evidence.device).to(evidence.dtype)
        temperatures = 0.4 * learned[:, :2].clamp(max=3).exp()
        return (temperatures[:, :1] * evidence + temperatures[:, 1:] * left_out + 2 * learned[:, 2:]).softmax(dim=-1)
