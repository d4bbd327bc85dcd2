"""Gaps in three real networks, beside simple tools: `python -m benchmarks.imputation DIR`.

A tenth of the values of the last 365 days is hidden, singly or as outages of ten days. docs/benchmarks.md lists the
files in DIR. The design was chosen with `--earlier`, which takes the year before, or of PM10 other gaps.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import np_lightning as npl

#: The inputs and the output.
NETWORKS = {
    "stations/noaa_daily": ("lon,lat", "tmax"),
    "stations/german_pm10_2005": ("x_km,y_km", "pm10"),
    "series/chicago_l_daily": ("station", "rides"),
}
DAYS, HIDDEN, OUTAGE = 365, 0.1, 10


def with_gaps(folder, name, length, earlier):
    """The table, its output as dates by stations, and which of those values are hidden."""
    table, y = pd.read_csv(folder / f"{name}.csv.gz"), NETWORKS[name][1]
    dates = np.unique(table.date)
    table = table[table.date.isin((dates[:-DAYS] if earlier and len(dates) > DAYS else dates)[-DAYS:])].dropna(subset=y)
    wide = table.pivot(index="date", columns="station", values=y)
    starts = np.random.default_rng(int(earlier)).random(wide.shape) < HIDDEN / length
    return table, wide, (pd.DataFrame(starts).rolling(length, min_periods=1).max().to_numpy() > 0) & wide.notna()


def ours(name, table, wide, is_hidden):
    x, y = NETWORKS[name]
    is_kept = ~is_hidden.stack().reindex(pd.MultiIndex.from_frame(table[["date", "station"]])).to_numpy()
    context = table[list(dict.fromkeys(["date", "station", *x.split(","), y]))].assign(**{y: table[y].where(is_kept)})
    found = npl.predict(context, task="date", x=x, y=y, fill=True, threads=1)
    parts = found.pivot(index="date", columns="station", values=[f"{y}_{part}" for part in ("mean", "lower", "upper")])
    return [parts[f"{y}_{part}"].reindex_like(wide).to_numpy(float) for part in ("mean", "lower", "upper")]


METHODS = {
    "--fill": ours,
    "IterativeImputer": lambda name, table, wide, is_hidden: [IterativeImputer().fit_transform(wide.mask(is_hidden))],
    "Interpolation": lambda name, table, wide, is_hidden: [wide.mask(is_hidden).interpolate(limit_direction="both")],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", nargs="+", choices=["ours", "peers"], default=["ours", "peers"])
    parser.add_argument("--earlier", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Network | Gaps | Method | RMSE | In the 90% interval | CPU seconds |\n" + "|---" * 6 + "|")
    for name in NETWORKS:
        for gaps, length in {"Scattered": 1, "Outages": OUTAGE}.items():
            table, wide, is_hidden = with_gaps(options.folder, name, length, options.earlier)
            for method, fill in METHODS.items():
                if ("ours" if fill is ours else "peers") in options.methods:
                    start, truth = time.process_time(), wide.to_numpy()[is_hidden]
                    mean, *ends = (np.asarray(part)[is_hidden] for part in fill(name, table, wide, is_hidden))
                    inside = f"{((ends[0] <= truth) & (truth <= ends[1])).mean():.0%}" if ends else ""
                    cells = [Path(name).name, gaps, method, f"{np.sqrt(np.nanmean((mean - truth) ** 2)):.3g}", inside]
                    print(f"| {' | '.join(cells)} | {time.process_time() - start:.1f} |", flush=True)
