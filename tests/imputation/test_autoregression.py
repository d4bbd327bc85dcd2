import numpy as np
from pytest import approx

from np_lightning.imputation.autoregression import _smoothed
from np_lightning.imputation.holdout import MAX_SHARE, Gaussians, hidden_like


def test_the_two_passes_give_the_dense_gaussians_means_and_covariances():
    rng, times, size = np.random.default_rng(0), 6, 3
    transition, roots = 0.4 * rng.normal(size=(size, size)), rng.normal(size=(2, size, 2 * size))
    noise, start = roots @ roots.swapaxes(1, 2)
    unroll = np.linalg.inv(np.eye(times * size) - np.kron(np.eye(times, k=-1), transition))
    innovations = np.kron(np.eye(times), noise)
    innovations[:size, :size] = start
    joint, is_gap = unroll @ innovations @ unroll.T, rng.random((times, size)) < 0.4
    is_gap[2], is_gap[4] = True, False
    x, gap = rng.normal(size=is_gap.shape) * ~is_gap, is_gap.ravel()

    gain, covariance = joint[gap][:, ~gap] @ np.linalg.inv(joint[~gap][:, ~gap]), np.zeros_like(joint)
    covariance[np.ix_(gap, gap)] = joint[gap][:, gap] - gain @ joint[~gap][:, gap]
    blocks, found = covariance.reshape(times, size, times, size), _smoothed(x, is_gap, transition, noise, start)
    assert found.mean[is_gap] == approx(gain @ x[~is_gap]) and (found.mean[~is_gap] == x[~is_gap]).all()
    assert found.moments[0] == approx(sum(blocks[time, :, time] for time in range(times)))
    assert found.moments[1] == approx(sum(blocks[time, :, time - 1] for time in range(1, times)))


def test_hidden_values_lie_as_the_gaps_do_and_leave_most_of_the_table():
    is_gap = np.zeros((200, 5), dtype=bool)
    is_gap[20:30, 1] = is_gap[90] = True
    is_hidden = hidden_like(is_gap)
    assert not (is_hidden & is_gap).any() and is_hidden.all(axis=1).sum() > 3
    assert is_hidden[:, 1].sum() > 4 * is_hidden[:, 0].sum()
    is_gap = np.random.default_rng(0).random((50, 40)) < 0.5
    assert 0 < hidden_like(is_gap).sum() <= 1.2 * MAX_SHARE * (~is_gap).sum()


def test_the_crps_is_that_of_draws():
    a, b = np.random.default_rng(0).normal(1, 2, (2, 200_000))
    expected = np.abs(a - 2.5).mean() - np.abs(a - b).mean() / 2
    assert Gaussians(np.ones(1), np.full(1, 2.0)).crps(np.full(1, 2.5)) == approx(expected, rel=0.02)
