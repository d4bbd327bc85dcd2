"""Two real sensor networks: `python -m benchmarks.networks DIR [--out runs/networks]`.

DIR holds noaa_daily.csv.gz and german_pm10_2005.csv.gz. It needs `pip install pykrige`. Both models train with
`table.yaml`, and their best.ckpt is scored. On each of the test's dates, four fifths of the known stations are the
context. The other fifth are the gaps, and the stations that training never saw are the new places.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from pykrige.uk import UniversalKriging
from scipy import optimize, stats

import np_lightning as npl
from np_lightning.data import TableDataModule

NETWORKS = {"noaa_daily": ("lon,lat", "tmax"), "german_pm10_2005": ("x_km,y_km,elev", "pm10")}
#: A short test goes round its dates several times, with other gaps.
MIN_TASKS, CONTEXT_SHARE = 160, 0.8


def tasks_of(data):
    """Context, gaps and new places, each [points, inputs + 1]."""
    rng, dates = np.random.default_rng(0), list(zip(data.curves["new_places"], data.at_new_places, strict=True))
    for known, new in dates * -(-MIN_TASKS // len(dates)):
        yield *np.split(rng.permutation(known), [int(CONTEXT_SHARE * len(known))]), new


@torch.no_grad()
def by_model(model, context, x):
    context, x = torch.from_numpy(context)[None], torch.from_numpy(x)[None]
    prediction = model.condition(context[..., :-1], context[..., -1:])(x)
    return [part.flatten().numpy() for part in (prediction.mean, prediction.icdf(0.05), prediction.icdf(0.95))]


def by_kriging(variogram, context, x):
    """With a drift that is linear in all inputs. Without a variogram, PyKrige fits one to the date."""
    further = list(context[:, 2:-1].T)
    drift = {"drift_terms": ["regional_linear", "specified"] if further else ["regional_linear"]}
    kriging = UniversalKriging(*context.T[[0, 1, -1]], "exponential", variogram, specified_drift=further, **drift)
    mean, variance = map(np.asarray, kriging.execute("points", *x.T[:2], specified_drift_arrays=list(x[:, 2:].T)))
    return [mean, *stats.norm.interval(0.9, mean, np.sqrt(variance.clip(1e-12)))]


def pooled_variogram(dates):
    """By restricted maximum likelihood, on a hundred of the training dates."""
    dates = [rows for rows in dates[:: len(dates) // 100 + 1] if len(rows) > 10]
    distances = [np.linalg.norm(rows[:, None, :2] - rows[:, :2], axis=-1) for rows in dates]

    def cost(logs):
        (sill, reach, nugget), total = np.exp(logs), 0
        for rows, distance in zip(dates, distances, strict=True):
            cholesky = np.linalg.cholesky(sill * np.exp(-3 * distance / reach) + nugget * np.eye(len(rows)))
            upper = np.linalg.qr(np.linalg.solve(cholesky, np.c_[np.ones(len(rows)), rows]), mode="r").diagonal()
            total += np.log(cholesky.diagonal()).sum() + np.log(np.abs(upper[:-1])).sum() + upper[-1] ** 2 / 2
        return total / len(dates)

    variance = np.mean([rows[:, -1].var() for rows in dates])
    start = np.log([variance / 2, distances[0].max(), variance / 10])
    fitted = optimize.minimize(cost, start, method="L-BFGS-B", options={"ftol": 1e-5})
    return dict(zip(("psill", "range", "nugget"), np.exp(fitted.x), strict=True))


def kriging_of_anomalies(dates):
    """Each station's usual difference from its date's mean is taken out, and put back. For gaps only."""
    rows = pd.DataFrame(np.concatenate([np.c_[rows[:, :2], rows[:, -1] - rows[:, -1].mean()] for rows in dates]))
    usual = rows.groupby([0, 1])[2].mean().to_dict()

    def offsets(rows):
        return np.array([usual.get(tuple(place), 0) for place in rows[:, :2]])

    def anomalies(rows):
        return np.c_[rows[:, :-1], rows[:, -1] - offsets(rows)]

    variogram = pooled_variogram(list(map(anomalies, dates)))
    return lambda context, x: [part + offsets(x) for part in by_kriging(variogram, anomalies(context), x)]


def scores(predict, tasks):
    """RMSE, and the share of values in the 90% interval, over all targets of each kind."""
    parts = []
    for context, gaps, new in tasks:
        targets = np.r_[gaps, new]
        (mean, low, high), y = predict(context, targets[:, :-1]), targets[:, -1]
        kinds = ["gaps"] * len(gaps) + ["new places"] * len(new)
        parts.append(pd.DataFrame({"kind": kinds, "error": (mean - y) ** 2, "inside": (low <= y) & (y <= high)}))
    means = pd.concat(parts).groupby("kind").mean()
    return {kind: f"{row.error**0.5:.2f}, {row.inside:.0%}" for kind, row in means.iterrows()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/networks"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for name, (x, y) in NETWORKS.items():
        columns = {"path": str(options.folder / f"{name}.csv.gz"), "task": "date", "x": x, "y": y}
        methods = {}
        for model in ("PooledNP", "LocalISANP"):
            settings = {"model": model, "data": columns, "threads": 1}
            run = npl.fit("table", settings, run_dir=options.out / f"{name}_{model}")
            methods[model] = partial(by_model, npl.load(run.folder / "best.ckpt"))
        data = TableDataModule(**columns)
        data.setup()
        methods["kernel"] = partial(by_model, npl.load("kernel"))
        methods["PyKrige, each date's variogram"] = partial(by_kriging, None)
        methods["PyKrige, one variogram"] = partial(by_kriging, pooled_variogram(data.curves["train"]))
        methods["PyKrige, of anomalies"] = kriging_of_anomalies(data.curves["train"])
        table = pd.DataFrame({method: scores(predict, tasks_of(data)) for method, predict in methods.items()}).T
        table.loc["PyKrige, of anomalies", "new places"] = ""
        print(f"\n{name}: RMSE, and the share in the 90% interval\n{table}\n", flush=True)


if __name__ == "__main__":
    main()
