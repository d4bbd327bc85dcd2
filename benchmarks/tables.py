"""The `kernel` weights beside their peers on real tables: `python -m benchmarks.tables DIR`.

DIR holds CSV files whose last column is the target. Every other file, in the order of their names, serves for choosing
designs, and the rest is held out. All methods get the same splits and the same one-hot columns.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from botorch import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.models.transforms import Normalize
from gpytorch.mlls import ExactMarginalLogLikelihood
from scipy import stats
from sklearn.ensemble import RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.preprocessing import StandardScaler

from np_lightning.integrations.sklearn import NPRegressor
from np_lightning.models import KernelNP
from np_lightning.tables.encoding import Encoding

SPLITS = {15: 8, 50: 4, 200: 2}  # by the context's size
MAX_TEST_ROWS, MIN_TEST_ROWS, LOWEST_SCORE = 200, 30, -20
OURS, RIVAL, UNTRAINED = "kernel", "SingleTaskGP", KernelNP()


def neural_process(weights):
    def predict(x, y, xt):
        regressor = NPRegressor(weights).fit(x, y)
        return *regressor.predict(xt, return_std=True), lambda: regressor.predict_quantiles(xt, [0.05, 0.95]).T

    return predict


def fitted_gp(x, y):
    model = SingleTaskGP(x, y, input_transform=Normalize(x.shape[1]))
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return model


def single_task_gp(x, y, xt):
    model = fitted_gp(torch.tensor(x), torch.tensor(y)[:, None])
    with torch.no_grad():
        posterior = model.posterior(torch.tensor(xt), observation_noise=True)
        return posterior.mean[:, 0].numpy(), posterior.variance[:, 0].sqrt().numpy(), None


def scikit_learn_gp(x, y, xt):
    scaler = StandardScaler().fit(x)
    matern = kernels.Matern(np.full(x.shape[1], x.shape[1] ** 0.5), (0.05, 1e3), nu=2.5)
    kernel = kernels.ConstantKernel(1, (1e-2, 1e3)) * matern + kernels.WhiteKernel(0.1, (1e-6, 2))
    model = GaussianProcessRegressor(kernel, normalize_y=True, n_restarts_optimizer=2, random_state=0)
    return *model.fit(scaler.transform(x), y).predict(scaler.transform(xt), return_std=True), None


def random_forest(x, y, xt):
    return RandomForestRegressor(random_state=0).fit(x, y).predict(xt), np.nan, None


def scored(method, x, y, n):
    started = time.process_time()
    mean, std, interval = method(x[:n], y[:n], x[n:])
    seconds, truth = time.process_time() - started, y[n:]
    low, high = interval() if interval else (mean - 1.645 * std, mean + 1.645 * std)
    return {
        "score": np.maximum(stats.norm.logpdf(truth, mean, std), LOWEST_SCORE).mean(),
        "squared_error": np.square(truth - mean).mean(),
        "coverage": ((low <= truth) & (truth <= high)).mean(),
        "seconds": seconds,
    }


def measure(files, methods):
    for half, file in files:
        table = pd.read_csv(file)
        x, y = Encoding(table.iloc[:, :-1])(table.iloc[:, :-1]), stats.zscore(table.iloc[:, -1].to_numpy(float))
        for size, splits in SPLITS.items():
            for seed in range(splits if len(y) >= size + MIN_TEST_ROWS else 0):
                rows = np.random.default_rng([size, seed]).permutation(len(y))[: size + MAX_TEST_ROWS]
                for name, method in methods.items():
                    facts = {"half": half, "table": file.stem, "rows": size, "method": name}
                    yield facts | scored(method, x[rows], y[rows], size)


def summary(results):
    """Each line compares ours with one method: medians over tables, of means over splits."""
    means = results.groupby(["half", "rows", "method", "table"]).mean()
    lines = [
        "| Half | Rows | Beside | Won on score | Score gained | Won on RMSE | RMSE ratio | Times as fast | In 90% |"
    ]
    lines.append("|---" * 9 + "|")
    for (half, rows, method), theirs in means.groupby(level=[0, 1, 2]):
        theirs, ours = theirs.droplevel([0, 1, 2]), means.loc[half, rows, OURS]
        gain, ratio = ours.score - theirs.score, np.sqrt(ours.squared_error / theirs.squared_error)
        cells = [f"{(gain > 0).sum()} of {len(gain)}", f"{gain.median():.2f}", f"{(ratio < 1).sum()} of {len(ratio)}"]
        cells += [f"{ratio.median():.2f}", f"{(theirs.seconds / ours.seconds).median():.1f}"]
        cells = [""] * 4 + [f"{1e3 * ours.seconds.median():.0f} ms"] if method == OURS else cells
        cells = ["", "", *cells[2:], ""] if gain.isna().all() else [*cells, f"{theirs.coverage.mean():.0%}"]
        lines.append(f"| {half} | {rows} | {method} | {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="kernel")
    parser.add_argument("--half", choices=["design", "held-out"], help="By default both.")
    parser.add_argument("--beside", nargs="+", help="By default every peer.")
    parser.add_argument("--out", type=Path, help="A CSV file for each table's results.")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    peers = {RIVAL: single_task_gp, "scikit-learn GP": scikit_learn_gp, "random forest": random_forest}
    peers["untrained"] = neural_process(UNTRAINED)
    methods = {OURS: neural_process(options.model)} | {name: peers[name] for name in options.beside or peers}
    files = [(("design", "held-out")[i % 2], file) for i, file in enumerate(sorted(options.folder.glob("*.csv")))]
    results = pd.DataFrame(measure([each for each in files if options.half in (None, each[0])], methods))
    print(summary(results))
    if options.out:
        results.groupby(["half", "table", "rows", "method"]).mean().to_csv(options.out, float_format="%.4g")
