import pytest
import torch

from np_lightning.data import wheel
from np_lightning.distributions import IndependentNormal
from np_lightning.evaluation import bandit
from np_lightning.models import NeuralProcess


@pytest.mark.slow
@pytest.mark.parametrize(
    ("delta", "learns_nothing", "knows_rules"),
    [(0.7, 0.49, 0.004), (0.9, 2.14, 0.011), (0.95, 4.55, 0.020), (0.99, 21.0, 0.087), (0.995, 36.3, 0.149)],
)
def test_reference_policies_reach_their_known_regrets(delta, learns_nothing, knows_rules):
    # The known figures leave out the random first action, which alone is about 0.05% of uniform's regret.
    quadrant, informed = (bandit.play(policy, delta, 50, 2000, seed=0) for policy in bandit.REFERENCE_POLICIES.values())

    def after_first_step(result):
        return 100 * (result["regret"] - result["curve"]["mean"][0]) / result["uniform_regret"]

    assert after_first_step(quadrant) == pytest.approx(learns_nothing, rel=0.06)
    assert after_first_step(informed) == pytest.approx(knows_rules, rel=0.2)
    assert quadrant["strategy_gain"] == 0
    assert quadrant["eventual"]["distance"] == pytest.approx(delta**2, abs=0.005)
    assert informed["eventual"]["distance"] < 0.01 < informed["strategy_gain"]


class Spy(NeuralProcess):
    """Arm 1 has the highest mean, and arm 3 the highest mean + std."""

    def __init__(self):
        super().__init__(2, 5)
        self.seen = []

    def encode(self, xc, yc, mask):
        self.seen.append(yc)

    def decode(self, state, xt, mask):
        mean, std = torch.tensor([[0, 2, 0, 1.5, 0], [1, 0.1, 1, 1, 1]]).expand(*xt.shape[:2], 2, 5).unbind(-2)
        return IndependentNormal(mean, std)


@pytest.mark.parametrize("accepts_missing", [False, True])
def test_a_policy_never_sees_an_unpulled_arms_reward(monkeypatch, accepts_missing):
    monkeypatch.setattr(wheel, "draw_rewards", lambda expected, rng: 1000 + torch.arange(5.0).expand_as(expected))
    monkeypatch.setattr(Spy, "accepts_missing", accepts_missing)
    spy = Spy()
    bandit.play(bandit.UpperBoundPolicy(spy, 4, 30, 0), 0.7, 4, 30, 0)
    assert [yc.shape[1] for yc in spy.seen[:29]] == list(range(1, 30))
    whole = spy.seen[-1]
    assert ((whole > 999).sum(dim=-1) == 1).all() and (whole[:, 1:, 3] == 1003).all()
    unpulled = whole[~(whole > 999)]
    assert unpulled.isnan().all() if accepts_missing else unpulled.std().item() == pytest.approx(1, abs=0.1)
    torch.testing.assert_close(spy.seen[9], whole[:, :10], equal_nan=True)  # the noise is drawn once


def test_a_uniform_policy_scores_a_hundred_percent():
    result = bandit.play(lambda history, x: torch.randint(5, x.shape[:2]), 0.7, 20, 500, seed=0)
    assert result["regret_percent"] == pytest.approx(100, abs=2)
