"""The `general` weights beside a fitted scikit-learn GP: `python -m tests.benchmarks.general [--tables DIR]`.

DIR holds gapminder.tsv, weather.csv and co2-mm-mlo.csv. Without it only GP draws are scored.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from np_lightning.integrations.sklearn import NPRegressor

TASKS = 30


def gp_draws(kernel, dim, noise, num_context, rng):
    for _ in range(TASKS):
        x = rng.random((num_context + 50, dim))
        y = np.linalg.cholesky(kernel(x) + noise**2 * np.eye(len(x))) @ rng.standard_normal(len(x))
        yield x, y, num_context


def curves(table, task, x, y, num_context, rng):
    groups = [group for _, group in table.dropna(subset=[x, y]).groupby(task)]
    for index in np.resize(rng.permutation(len(groups)), TASKS):
        rows = groups[index].sample(frac=1, random_state=rng)
        yield rows[[x]].to_numpy(float), rows[y].to_numpy(float), num_context


def task_sets(tables, rng):
    """The rational quadratic kernel is not in the training prior."""
    quadratic = kernels.RationalQuadratic
    sets = {
        "Rational quadratic, 1-D, noise 0.1, 20 points": gp_draws(quadratic(0.15), 1, 0.1, 20, rng),
        "Rational quadratic, 1-D, noise 0.1, 200 points": gp_draws(quadratic(0.15), 1, 0.1, 200, rng),
        "Matérn 3/2, 1-D, noise 0.5, 50 points": gp_draws(kernels.Matern(0.2), 1, 0.5, 50, rng),
        "RBF, 1-D, noise 0.01, 50 points": gp_draws(kernels.RBF(0.1), 1, 0.01, 50, rng),
        "Rational quadratic, 2-D, noise 0.1, 50 points": gp_draws(quadratic(0.3), 2, 0.1, 50, rng),
        "Rational quadratic, 3-D, noise 0.1, 100 points": gp_draws(quadratic(0.5), 3, 0.1, 100, rng),
    }
    if tables:
        life = pd.read_csv(tables / "gapminder.tsv", sep="\t")
        weather, co2 = (pd.read_csv(tables / name) for name in ("weather.csv", "co2-mm-mlo.csv"))
        co2 = co2.assign(whole=0, block=np.arange(len(co2)) // 48)[: len(co2) // 48 * 48]
        sets |= {
            "Life expectancy, 8 of 12 years": curves(life, "country", "year", "lifeExp", 8, rng),
            "Temperature, 12 hours of a day": curves(weather, ["origin", "month", "day"], "hour", "temp", 12, rng),
            "CO₂, 30 months of 4 years": curves(co2, "block", "Decimal Date", "Interpolated", 30, rng),
            "CO₂, 200 months of 60 years": curves(co2, "whole", "Decimal Date", "Interpolated", 200, rng),
        }
    return sets


def scored(regressor, x, y, n):
    """Log-likelihood per point, coverage of the 90% interval, and milliseconds to fit and predict."""
    x = (x - x[:n].mean(axis=0)) / x[:n].std(axis=0)
    started = time.perf_counter()
    mean, std = regressor.fit(x[:n], y[:n]).predict(x[n:], return_std=True)
    seconds = time.perf_counter() - started
    return stats.norm.logpdf(y[n:], mean, std).mean(), (abs(y[n:] - mean) < 1.645 * std).mean(), 1e3 * seconds


def fitted_gp(dim):
    kernel = 1.0 * kernels.Matern(np.ones(dim), nu=2.5) + kernels.WhiteKernel(0.1)
    return GaussianProcessRegressor(kernel, normalize_y=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path)
    parser.add_argument("--model", default="general")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(
        "| Tasks | Ours | GP | Median difference | Ours in 90% | GP in 90% | Ours, ms | GP, ms |\n" + "|---" * 8 + "|"
    )
    for name, tasks in task_sets(options.tables, np.random.default_rng(0)).items():
        pairs = [
            [scored(each, *task) for each in (NPRegressor(options.model), fitted_gp(task[0].shape[1]))]
            for task in tasks
        ]
        log_likelihood, coverage, milliseconds = np.transpose(pairs)  # each [2, tasks]
        cells = [f"{value:.2f}" for value in (*log_likelihood.mean(axis=1), np.median(np.subtract(*log_likelihood)))]
        cells += [f"{share:.0%}" for share in coverage.mean(axis=1)] + [
            f"{ms:.0f}" for ms in np.median(milliseconds, axis=1)
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
