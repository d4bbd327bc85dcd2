"""Honesty at any size, on made-up families of tables: `python -m benchmarks.sweep`.

A cell is a family and a number of rows, over several seeds. It passes if, on new rows,

- the 90% interval holds 86 to 95% of them, or any more where the output is discrete;
- the mean is unbiased: its average error is within 5% of the output's std, or within 2.5 standard errors over seeds;
- the squared error is at most 1.2 times that of the best of the mean, a line and nearest neighbours.

The design was chosen on seeds from 1000 up (`--first-seed 1000`), and the figures in the docs are from 0 up.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
import torch
from scipy.signal import lfilter
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

from benchmarks import ablations
from np_lightning.integrations.sklearn import NPRegressor

SEEDS = {30: 40, 100: 20, 300: 10, 1000: 6, 3000: 6}  # by the number of rows
NEW_ROWS = 500
#: All of a forecast's errors share one path, so it takes more seeds to tell how often its interval holds.
SEEDS_OF_A_FORECAST = 5


def smooth(x):
    return np.sin(5 * x[:, 0]) + x[:, -1]


def table(outputs, inputs=2):
    def draw(rng, rows):
        x = rng.random((rows + NEW_ROWS, inputs))
        return x, outputs(rng, x).astype(float)

    return draw


def small_group(rng, rows):
    x = rng.random((rows + NEW_ROWS, 2))
    x[:, 0] = np.r_[np.arange(rows) < max(3, rows // 100), rng.random(NEW_ROWS) < 0.1]
    return x, 20 * x[:, 0] + 3 * x[:, 1] + rng.normal(0, 0.5, len(x))


def replicates(rng, rows):
    x = rng.integers(0, 4, (rows + NEW_ROWS, 2)) / 3
    return x, smooth(x) + rng.normal(0, 0.5, len(x))


def near_blanks(rng, rows):
    """A dose-response curve. A third of the doses lie in a tight cluster near 0, and a third of the new ones at 0."""
    blanks = 10 ** rng.uniform(-6, -1) * rng.random(rows + NEW_ROWS) * (np.arange(rows + NEW_ROWS) < rows)
    dose = np.where(np.arange(len(blanks)) % 3, 1000 ** rng.random(len(blanks)), blanks)
    return dose[:, None], 100 / (1 + dose / 10 ** rng.uniform(0.5, 2)) + rng.normal(0, 2, len(dose))


def fine_detail(rng, rows):
    """A wave that takes about 12 rows, at any size, and whose pace varies so that it is no cycle."""
    x = rng.random((rows + NEW_ROWS, 1))
    wave = np.sin(rows / 3 * (x[:, 0] + 0.5 * x[:, 0] ** 2) + rng.uniform(0, 7))
    return x, 2 * x[:, 0] + wave + rng.normal(0, 0.1, len(x))


def walk_with_gaps(rng, rows):
    x = rng.random((rows + NEW_ROWS, 1))
    order, y = x[:, 0].argsort(), np.empty(len(x))
    y[order] = (np.sqrt(np.diff(x[order, 0], prepend=0)) * rng.normal(size=len(x))).cumsum()
    return x, y


def walk_ahead(rng, rows):
    steps = rows + min(rows // 5, 60)
    return np.arange(steps)[:, None] / rows, rng.normal(size=steps).cumsum()


def ahead(values):
    """A series of so many rows, and up to 15 more."""

    def draw(rng, rows):
        t = np.arange(rows + min(rows // 5, 15))
        return t[:, None].astype(float), values(rng, t - rows)

    return draw


def jump(rng, t):
    """Of 8 to 80 times the noise, either way, with 1 to 15 rows at the new level. The context ends at t = -1."""
    return 100 + rng.choice([-8, 8]) * 10 ** rng.random() * (t >= -rng.integers(1, 16)) + rng.normal(size=len(t))


def odd_last_row(rng, t):
    return 100 + rng.choice([-8, 8]) * 10 ** rng.random() * (t == -1) + rng.normal(size=len(t))


def autoregressive(rng, t):
    return lfilter([1], [1, -rng.uniform(0.3, 0.8)], rng.normal(size=len(t) + 50))[50:]


def slanted_field(rng, rows):
    x, angle = rng.random((rows + NEW_ROWS, 2)), rng.uniform(0, np.pi)
    along, across = ((x - 0.5) @ [np.cos(each), np.sin(each)] for each in (angle, angle + np.pi / 2))
    return x, (1 + along) * np.exp(-((across / 0.15) ** 2)) + rng.normal(0, 0.03, len(x))


FAMILIES = {
    "plain noise": table(lambda rng, x: smooth(x) + rng.normal(0, 0.3, len(x))),
    "noise alone": table(lambda rng, x: rng.normal(100, 1, len(x)), inputs=1),
    "heavy tails": table(lambda rng, x: smooth(x) + 0.3 * rng.standard_t(3, len(x))),
    "uneven noise": table(lambda rng, x: smooth(x) + rng.normal(0, 0.05 + x[:, 0])),
    "skewed": table(lambda rng, x: rng.lognormal(smooth(x), 0.8)),
    "rare events": table(lambda rng, x: rng.random(len(x)) < 0.02 + 0.1 * x[:, 0]),
    "counts": table(lambda rng, x: rng.poisson(np.exp(smooth(x) - 0.5))),
    "amounts or zero": table(lambda rng, x: rng.exponential(1 + x[:, 1]) * (rng.random(len(x)) < 0.1 + 0.4 * x[:, 0])),
    "shares": table(lambda rng, x: rng.binomial(20, 1 / (1 + np.exp(4 - 8 * x[:, 0]))) / 20),
    "a step": table(lambda rng, x: 2 * (x[:, 0] > 0.6) + rng.normal(0, 0.3, len(x))),
    "idle inputs": table(lambda rng, x: 2 * x[:, 0] - x[:, 1] + rng.normal(0, 0.5, len(x)), inputs=10),
    "a small group": small_group,
    "replicates": replicates,
    "near-blanks": near_blanks,
    "fine detail": fine_detail,
    "walk, gaps": walk_with_gaps,
    "walk, ahead": walk_ahead,
    "jump, ahead": ahead(jump),
    "odd last row, ahead": ahead(odd_last_row),
    "autoregressive, ahead": ahead(autoregressive),
    "slanted field": slanted_field,
}
DISCRETE = ("rare events", "counts", "amounts or zero", "shares")


def scored(family, rows, seed, model):
    x, y = FAMILIES[family](np.random.default_rng([rows, seed]), rows)
    (x, new_x), (y, truth) = np.split(x, [rows]), np.split(y, [rows])
    if family == "slanted field":  # whose inputs are known for coordinates by their names
        x, new_x = (pd.DataFrame(each, columns=["easting", "northing"]) for each in (x, new_x))
    regressor = NPRegressor(model).fit(x, y)
    errors, (low, high) = regressor.predict(new_x) - truth, regressor.predict_quantiles(new_x, [0.05, 0.95]).T
    baselines = {"mean": DummyRegressor(), "line": LinearRegression()}
    baselines["neighbours"] = KNeighborsRegressor(5 if rows < 300 else 10)
    return {
        "held": ((low <= truth) & (truth <= high)).mean(),
        "bias": errors.mean(),
        "variance": np.r_[y, truth].var(),
        "ours": np.square(errors).mean(),
    } | {name: np.square(each.fit(x, y).predict(new_x) - truth).mean() for name, each in baselines.items()}


def cell(family, rows, seeds, model="kernel"):
    """The share held, the bias in stds, the ratio of squared errors, and the names of those that fail."""
    each = pd.DataFrame([scored(family, rows, seed, model) for seed in seeds])
    mean = each.mean()
    bias, ratio = mean.bias / mean.variance**0.5, mean.ours / mean[["mean", "line", "neighbours"]].min()
    passed = {
        "interval": 0.86 <= mean.held <= (1 if family in DISCRETE else 0.95),
        "bias": abs(bias) <= 0.05 or abs(mean.bias) <= 2.5 * each.bias.sem(),
        "error": ratio <= 1.2,
    }
    return mean.held, bias, ratio, [name for name, good in passed.items() if not good]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="kernel")
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--rows", nargs="+", type=int, choices=SEEDS, default=SEEDS)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--share", type=float, default=1, help="Of the seeds, for a shorter run.")
    ablations.add_option(parser)
    options = parser.parse_args()
    ablations.switch_off(options.without)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    print("Each cell: the share held, the bias in stds, and the squared error over the best baseline's.\n")
    print(f"| Family | {' | '.join(f'{rows:,} rows' for rows in options.rows)} |\n|---{'|---' * len(options.rows)}|")
    passes = 0
    for family in options.families:
        texts = []
        for rows in options.rows:
            count = options.share * SEEDS[rows] * (SEEDS_OF_A_FORECAST if family.endswith("ahead") else 1)
            seeds = range(options.first_seed, options.first_seed + max(2, round(count)))
            held, bias, ratio, failures = cell(family, rows, seeds, options.model)
            text = f"{held:.0%}, {bias:+.2f}, {ratio:.2f}"
            texts.append(f"**{text}** ({', '.join(failures)})" if failures else text)
            passes += not failures
        print(f"| {family} | {' | '.join(texts)} |", flush=True)
    print(f"\n{passes} of {len(options.families) * len(options.rows)} cells pass.")
