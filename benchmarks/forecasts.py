"""Forecasts of real series beside other forecasters: `python -m benchmarks.forecasts FOLDER`.

docs/benchmarks.md describes the files, the method and the results. Each method's deciles are kept under ``--cache``
and computed only if they are not there.
"""

import argparse
import functools
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import ablations
from np_lightning.tabular.options import predicting

DECILES = np.arange(1, 10) / 10
#: The steps in a year.
SHORT = {"m3_monthly": 12, "m3_quarterly": 4, "m3_yearly": 1, "tourism_monthly": 12, "tourism_quarterly": 4}
#: The output, and the steps in a day.
LONG = {"vic_elec_halfhourly": ("demand", 48), "bike_hourly": ("cnt", 24)}
DAILY = ["chicago_l_daily"]
ENDS, WEEKS_OF_CONTEXT, STATIONS = 8, 8, 6


class Series(NamedTuple):
    """On evenly spaced times, with NaN where the file has no row."""

    past: pd.Series
    future: pd.Series
    periods: list[int]
    holidays: pd.Series | None = None  # 1 on those of the United States

    @property
    def filled(self):
        return self.past.interpolate(limit_direction="both").to_numpy()


def short_series(folder, name, earlier):
    for _, rows in pd.read_csv(folder / f"{name}.csv.gz", parse_dates=["date"]).groupby("series", sort=False):
        y, horizon = rows.set_index("date").y, (rows.split == "test").sum()
        if earlier:
            y = y[:-horizon]
        yield Series(y[:-horizon], y[-horizon:], [SHORT[name]])


def long_series(folder, name, earlier):
    """A week ahead from evenly spaced ends in the second half, or else in the first."""
    output, day = LONG[name]
    y = pd.read_csv(folder / f"{name}.csv.gz", parse_dates=["time"], index_col="time")[output]
    y, week = y.asfreq(pd.Timedelta(days=1) / day), 7 * day
    context, half = WEEKS_OF_CONTEXT * week, len(y) // 2
    first, last = (context, half - week) if earlier else (half, len(y) - week)
    for end in np.linspace(first, last, ENDS).astype(int):
        yield Series(y[end - context : end], y[end : end + week], [day, week])


def daily_series(folder, name, earlier):
    """Four weeks ahead from three years, at six stations, from 10 November and 10 May."""
    table = pd.read_csv(folder / f"{name}.csv.gz", parse_dates=["date"]).pivot(index="date", columns="station")
    for station in table.rides.columns[:: len(table.rides.columns) // STATIONS][:STATIONS]:
        y = table.rides[station].asfreq("D")
        for end in y.index.get_indexer(["2011-11-10", "2012-05-10"] if earlier else ["2015-11-10", "2016-05-10"]):
            yield Series(y[end - 3 * 365 : end], y[end : end + 28], [7], table.holiday[station])


def kernel(series, holidays=None):
    """It is told the dates, and no period."""
    past, future = series.past.dropna().rename_axis("t").reset_index(name="y"), series.future.index.to_frame(False, "t")
    options = {"x": "t", "y": "y", "model": "kernel", "device": "cpu", "threads": 1, "holidays": holidays}
    with predicting(options | {"context": past}) as predictor:
        predictive = predictor.predict(future, shares=DECILES.tolist())
        return np.hstack([predictive.icdf(share) for share in DECILES])


def with_holidays(method, series):
    return method(series) if series.holidays is not None else np.full((len(series.future), len(DECILES)), np.nan)


def last_cycle(series):
    """Plus the deciles of its own past errors, times the root of the cycles ahead."""
    y, period, steps = series.filled, series.periods[-1], np.arange(len(series.future))
    errors = np.abs(y[period:] - y[:-period])
    spread = np.quantile(np.r_[-errors, errors], DECILES) * np.sqrt(1 + steps // period)[:, None]
    return y[-period:][steps % period, None] + spread


def statsforecast(name, series):
    from statsforecast import models

    if name == "MSTL" and series.periods == [1] or name != "MSTL" and len(series.periods) > 1:
        return np.full((len(series.future), len(DECILES)), np.nan)  # it is not made for so few cycles, or so many
    model = getattr(models, name)(season_length=series.periods if name == "MSTL" else series.periods[0])
    found = model.forecast(series.filled, len(series.future), level=[20, 40, 60, 80])
    parts = ["lo-80", "lo-60", "lo-40", "lo-20", "mean", "hi-20", "hi-40", "hi-60", "hi-80"]
    return np.stack([found[part] for part in parts], axis=1)


@functools.cache
def chronos_pipeline():
    from chronos import Chronos2Pipeline

    return Chronos2Pipeline.from_pretrained("amazon/chronos-2", use_kernels=False)


def chronos(series, holidays=False):
    given = {"target": series.past.to_numpy("float32")}
    if holidays:
        for name, part in {"past_covariates": series.past, "future_covariates": series.future}.items():
            given[name] = {"holiday": series.holidays.reindex(part.index).to_numpy("float32")}
    return chronos_pipeline().predict_quantiles([given], len(series.future), DECILES.tolist())[0][0][0].numpy()


METHODS = {
    "kernel": kernel,
    **{name: functools.partial(statsforecast, name) for name in ("AutoETS", "AutoTheta", "MSTL")},
    "chronos-2": chronos,
    "kernel-holidays": functools.partial(with_holidays, functools.partial(kernel, holidays="US")),
    "chronos-2-holidays": functools.partial(with_holidays, functools.partial(chronos, holidays=True)),
    "last-cycle": last_cycle,
}


def forecasts(method, every_series, file):
    """The deciles [series, steps, 9], and the CPU seconds that a series took."""
    if not file.exists():
        METHODS[method](every_series[0])  # which imports and loads
        start = time.process_time()
        deciles = np.stack([METHODS[method](series) for series in every_series])
        file.parent.mkdir(parents=True, exist_ok=True)
        np.savez(file, deciles=deciles, seconds=(time.process_time() - start) / len(every_series))
    with np.load(file) as stored:
        return stored["deciles"], float(stored["seconds"])


def scores(series, deciles):
    """The scaled quantile loss, the median's absolute error, and the share inside the 80% interval."""
    seen, period = series.future.notna().to_numpy(), series.periods[-1]
    errors = series.future.to_numpy()[seen, None] - deciles[seen]
    pinball = np.maximum(DECILES * errors, (DECILES - 1) * errors).mean()
    inside = (errors[:, 0] >= 0) & (errors[:, -1] <= 0)
    return 2 * pinball / series.past.diff(period).abs().mean(), np.abs(errors[:, 4]).mean(), inside.mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache", type=Path, default=Path("runs/forecasts"))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--sets", nargs="+", choices=[*SHORT, *LONG, *DAILY], default=[*SHORT, *LONG, *DAILY])
    parser.add_argument("--earlier", action="store_true", help="for choosing designs: reads no reported future")
    parser.add_argument("--most", type=int, default=100, help="series of each set")
    ablations.add_option(parser)
    options = parser.parse_args()
    ablations.switch_off(options.without)
    warnings.simplefilter("ignore")
    print("| Set | Method | Loss | Minus the first's | Median's error | In the 80% interval | CPU seconds a series |")
    print("|---" * 7 + "|")
    for name in options.sets:
        read = short_series if name in SHORT else long_series if name in LONG else daily_series
        every_series = list(read(options.folder, name, options.earlier))[: options.most]
        part, losses = f"{name}-{len(every_series)}-{'earlier' if options.earlier else 'reported'}.npz", []
        for method in options.methods:
            deciles, seconds = forecasts(
                method, every_series, options.cache / "-".join([method, *options.without]) / part
            )
            if np.isnan(deciles).all():
                continue
            loss, error, inside = np.transpose([scores(*pair) for pair in zip(every_series, deciles, strict=True)])
            losses.append(loss)
            gaps = loss - losses[0]
            gap = f"{gaps.mean():+.3f} ± {gaps.std(ddof=1) / np.sqrt(len(gaps)):.3f}"
            cells = [name, method, f"{loss.mean():.3f}", gap, f"{error.mean():.4g}", f"{inside.mean():.0%}"]
            print(f"| {' | '.join(cells)} | {seconds:.3f} |", flush=True)


if __name__ == "__main__":
    main()
