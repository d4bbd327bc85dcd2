"""Playing the wheel bandit, many runs at once."""

from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from np_lightning.data import wheel
from np_lightning.errors import UsageError
from np_lightning.models import NeuralProcess
from np_lightning.runtime.devices import CPU
from np_lightning.runtime.progress import progress_bar
from np_lightning.runtime.seeding import seed_torch, stream_rng

DELTAS = (0.7, 0.9, 0.95, 0.99, 0.995)
#: Runs times history length in one conditioning, which bounds its memory.
POINTS_AT_ONCE, POINTS_AT_ONCE_ON_A_GPU = 8_000, 200_000
PROBE_RINGS, PROBES_PER_RING, CURVE_POINTS = 20, 20, 100


class History(NamedTuple):
    """All that a policy is told about B runs after T steps. The rewards of unpulled arms are not in it."""

    x: Tensor  # [B, T, 2]
    arms: Tensor  # [B, T]
    rewards: Tensor  # [B, T]


class Policy(Protocol):
    def __call__(self, history: History, x: Tensor) -> Tensor:
        """The arm to pull at each of the points x [B, M, 2]: [B, M]."""


def always_quadrant(history: History, x: Tensor) -> Tensor:
    """Learns nothing."""
    return wheel.quadrant_arm(x)


def knows_rules(history: History, x: Tensor) -> Tensor:
    """Knows all but δ: the quadrant's arm beyond the largest radius at which it paid little."""
    paid_little = (history.arms == wheel.quadrant_arm(history.x)) & (history.rewards < wheel.HIGH_REWARD / 2)
    safe_radius = (history.x.norm(dim=-1) * paid_little).amax(dim=1, keepdim=True)
    return wheel.quadrant_arm(x) * (x.norm(dim=-1) > safe_radius)


REFERENCE_POLICIES: dict[str, Policy] = {"Always the quadrant's arm": always_quadrant, "Knows the rules": knows_rules}


class UpperBoundPolicy:
    """The arm with the highest mean + std. Unpulled arms hold N(0, 1) noise, or NaN for a model that reads it."""

    def __init__(self, model: NeuralProcess, runs: int, steps: int, seed: int) -> None:
        if (model.dim_x, model.dim_y) != (2, wheel.NUM_ARMS):
            raise UsageError(
                f"The wheel needs a model with dim_x=2 and dim_y={wheel.NUM_ARMS}, and this one has "
                f"dim_x={model.dim_x} and dim_y={model.dim_y}. Train one with a config such as isanp_wheel."
            )
        self.model, self.device = model, model.device
        self.points_at_once = POINTS_AT_ONCE if model.device.type == "cpu" else POINTS_AT_ONCE_ON_A_GPU
        blank = torch.full((steps, wheel.NUM_ARMS), torch.nan)
        noise = (wheel.draw_noise(blank, stream_rng(seed, "unpulled arms", run)) for run in range(runs))
        self.filler = blank.expand(runs, -1, -1) if model.accepts_missing else torch.stack(list(noise))

    @torch.inference_mode()
    def __call__(self, history: History, x: Tensor) -> Tensor:
        length = history.arms.shape[1]
        yc = self.filler[:, :length].scatter(-1, history.arms[..., None], history.rewards[..., None])
        draws = getattr(self.model, "num_samples", 1)
        groups = (part.split(max(1, self.points_at_once // (length * draws))) for part in (history.x, yc, x))
        predictions = (self.model.condition(xc, y)(xt) for xc, y, xt in zip(*groups, strict=True))
        return torch.cat([(each.mean + each.stddev).argmax(dim=-1).cpu() for each in predictions])


def play(policy: Policy, delta: float, runs: int, steps: int, seed: int, show: bool = False) -> dict[str, Any]:
    """Regret, and the policy's strategy after its first step and after its last."""
    # A stream for each run, so that the first ten runs of fifty are those of a rollout of ten.
    rngs = [stream_rng(seed, f"wheel {delta}", run) for run in range(runs)]
    x = torch.stack([wheel.draw_points((steps,), rng) for rng in rngs])
    expected = wheel.expected_rewards(x, delta)
    rewards = torch.stack([wheel.draw_rewards(run, rng) for run, rng in zip(expected, rngs, strict=True)])
    arms = torch.tensor([int(rng.integers(wheel.NUM_ARMS)) for rng in rngs])[:, None].repeat(1, steps)
    paid = torch.zeros(runs, steps)

    def history(length: int) -> History:
        return History(x[:, :length], arms[:, :length], paid[:, :length])

    seed_torch(seed, f"policy on wheel {delta}", 0, getattr(policy, "device", CPU))
    with progress_bar(f"Wheel, δ = {delta}", steps, "step", enabled=show) as bar:
        for step in range(steps):
            if step:  # the first action is random
                arms[:, step, None] = policy(history(step), x[:, step, None])
            paid[:, step, None] = rewards[:, step].gather(-1, arms[:, step, None])
            bar.update()

    best = expected.amax(dim=-1).double()
    regret = (best - expected.gather(-1, arms[..., None])[..., 0]).cumsum(dim=1).numpy()
    uniform = (best - expected.mean(dim=-1)).sum(dim=1).mean().item()
    shown = np.unique(np.linspace(0, steps - 1, CURVE_POINTS).round().astype(int))
    initial, eventual = (strategy(policy, history(length), delta) for length in (1, steps))
    return {
        "regret": regret[:, -1].mean(),
        "regret_std": regret[:, -1].std(),
        "regret_percent": 100 * regret[:, -1].mean() / uniform,
        "regret_percent_std": 100 * regret[:, -1].std() / uniform,
        "uniform_regret": uniform,
        "curve": {"step": shown + 1, "mean": regret[:, shown].mean(axis=0), "std": regret[:, shown].std(axis=0)},
        "initial": initial,
        "eventual": eventual,
        "strategy_gain": initial["distance"] - eventual["distance"],
    }


def strategy(policy: Policy, history: History, delta: float) -> dict[str, Any]:
    """What a policy would do across the disk: how often it gambles in each ring of equal width, and its
    distance from the optimal strategy, which is the share of the disk's area on which it picks another arm."""
    count = PROBE_RINGS * PROBES_PER_RING
    radius = (torch.arange(count) + 0.5) / count
    golden_angle = torch.pi * (3 - 5**0.5)
    spiral = torch.view_as_real(torch.polar(radius, 1 + golden_angle * torch.arange(count)))
    probes = spiral.repeat(len(history.x), 1, 1)
    arms = policy(history, probes)
    wrong = arms != wheel.expected_rewards(probes, delta).argmax(dim=-1)
    return {
        "gambles": (arms > 0).unflatten(1, (PROBE_RINGS, -1)).double().mean(dim=(0, 2)).numpy(),
        "distance": ((wrong * radius).sum(dim=1) / radius.sum()).mean().item(),  # a probe's area grows with its radius
    }
