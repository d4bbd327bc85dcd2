import copy

import pytest
import torch

from np_lightning.data import GPDataModule, WheelHistoryDataModule
from np_lightning.distributions import IndependentNormal
from np_lightning.optim.recipe import Recipe


def test_muon_follows_torchs_own_muon_and_adam():
    ours = torch.nn.Sequential(*(torch.nn.Linear(*sizes) for sizes in [(2, 32), (32, 16), (16, 32)]))
    theirs, start = copy.deepcopy(ours), copy.deepcopy(ours)
    hidden = [theirs[1].weight, theirs[2].weight]
    optimizers = [
        Recipe("muon", lr=0.01, weight_decay=0.5, muon_momentum=0.6, others_lr_factor=3).build(ours, 10)[0],
        torch.optim.Muon(hidden, 0.01, weight_decay=0.5, momentum=0.6, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam([w for w in theirs.parameters() if all(w is not h for h in hidden)], 0.03, (0.9, 0.99)),
    ]
    for _ in range(3):
        for first, second in zip(ours.parameters(), theirs.parameters(), strict=True):
            first.grad = torch.randn_like(first)
            second.grad = first.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for first, second, before in zip(ours.parameters(), theirs.parameters(), start.parameters(), strict=True):
        assert (first - second).norm() < 0.03 * (second - before).norm()  # torch's iteration is in bfloat16


def test_the_fast_schedule_rises_then_falls_linearly():
    _, schedule = Recipe(schedule="linear", warmup_steps=3).build(torch.nn.Linear(1, 1), 10)
    assert [schedule.lr_lambdas[0](step) for step in (0, 1, 3, 5, 10)] == pytest.approx([0.25, 0.45, 0.7, 0.5, 0])


@pytest.mark.slow
def test_the_exact_loss_is_the_mean_of_the_sampled_one():
    data = GPDataModule(train_targets=24, exact_targets=True, batch_size=4000)
    batch = data.batch("train", 0)
    prediction = IndependentNormal(0.9 * batch.yt_mean, 1.3 * batch.yt_std + 0.02)
    exact, sampled = prediction.expected_log_prob(batch.yt_mean, batch.yt_std), prediction.log_prob(batch.yt)
    assert (exact - sampled).mean().abs() < 3 * (exact - sampled).std() / 4000**0.5
    assert batch.xt.shape[1] == 24 and data.batch("rbf", 0).yt_mean is None
    assert torch.equal(data.batch("rbf", 0).yt, GPDataModule().batch("rbf", 0).yt)


def test_a_wheel_history_shows_one_reward_a_point():
    batches = [WheelHistoryDataModule().batch("train", index) for index in range(40)]
    assert all((batch.yc.isfinite().sum(dim=-1) == 1).all() and batch.yt.isfinite().all() for batch in batches)
    lengths = [batch.xc.shape[1] for batch in batches]
    assert min(lengths) < 5 and 500 < max(lengths) <= 2000


def test_adamw_decays_a_weight_apart_from_its_gradient():
    layer = torch.nn.Linear(2, 2)
    before = layer.weight.detach().clone()
    optimizer, _ = Recipe("adamw", lr=0.1, weight_decay=0.5).build(layer, 10)
    (0 * layer(torch.ones(2))).sum().backward()
    optimizer.step()
    torch.testing.assert_close(layer.weight.detach(), 0.95 * before)
