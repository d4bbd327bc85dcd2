"""How often each inference fires on real data, and whether it was right: `python -m benchmarks.inferences DIR`.

docs/benchmarks.md lists the files in DIR. No model runs. An inference sees one part of the data, and is judged by the
rest, or by what the publisher says.
"""

import argparse
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from np_lightning.errors import UsageError
from np_lightning.tables.limits import inferred_limits
from np_lightning.tables.reading import Dialect, read_table
from np_lightning.tables.stated import Stated
from np_lightning.tables.typed_table import Columns, read_columns
from np_lightning.tables.understanding import describe
from np_lightning.timeseries.decomposition import decompose

SHORT = ("m3_monthly", "m3_quarterly", "m3_yearly", "tourism_monthly", "tourism_quarterly")
LONG = {"vic_elec_halfhourly": "time", "bike_hourly": "time", "chicago_l_daily": "date"}
NETWORKS = {"noaa_daily": ["lon", "lat"], "german_pm10_2005": ["x_km", "y_km"]}
#: What the publishers say.
TRUE = {("Average", "missing values"), ("wind_dir", "angles")}

# Each trial yields its inference, its data, whether it fired, and whether that was right.


def described(frame, x, y, task=()):
    columns = Columns(list(task), list(x), list(y))
    return describe(read_columns(read_table(frame, sum(columns, []), Dialect(), "context"), columns), Stated())


def limits_hold(seen, others):
    limits, _ = inferred_limits("y", seen.to_numpy(float))
    return limits.bind, others.between(limits.low, limits.high).all()


def limits(folder):
    for file in sorted((folder / "regression").rglob("*.csv")):
        y = pd.read_csv(file).iloc[:, -1].dropna()
        for rows, seed in ((rows, seed) for rows in (15, 50, 200) for seed in range(4) if rows < len(y)):
            yield "Limits", "Samples of 15 to 200 rows of a table", *limits_hold(y.sample(rows, random_state=seed), y)
    noaa = pd.read_csv(folder / "stations/noaa_daily.csv.gz")
    for _, station in noaa.groupby("station"):
        minima = ((station.tmin.dropna() - 32) / 1.8).round()
        for year in (1990, 1991, 1992):
            autumn = minima[station.date.between(f"{year}-09-01", f"{year}-10-31")]
            yield "Limits", "A station's autumn minima, in whole °C", *limits_hold(autumn, minima)
        rain = station.precip.dropna()
        yield "Limits", "A station's first 60 days of rain", *limits_hold(rain[:60], rain)


def columns(folder):
    files = [*folder.glob("s*/*.csv*"), *folder.glob("regression/**/*.csv"), folder / "tables/gapminder.tsv"]
    for file in [*files, folder / "tables/weather.csv", folder / "tables/co2-mm-mlo.csv"]:
        table = pd.read_csv(file, sep="\t" if file.suffix == ".tsv" else ",").select_dtypes("number")
        for name, column in table.dropna(axis=1, how="all").items():
            found = described(pd.DataFrame({"row": range(len(column)), name: column}), ["row"], [name]).assumptions
            for topic, title in {"missing values": "Codes of nines", "angles": "Directions"}.items():
                fired = any(each.topic == topic and "is a value" not in each.finding for each in found)
                yield title, "Every column of numbers", fired, (name, topic) in TRUE


def series(folder):
    for name in SHORT:
        table = pd.read_csv(folder / f"series/{name}.csv.gz", parse_dates=["date"])
        found, data = described(table[table.split == "train"], ["date"], ["y"], ["series"]), name.replace("_", ", ")
        for (label,), rows in found.tasks.items():
            future = table[(table.series.astype(str) == label) & (table.split == "test")]
            times = found.schedule(found.inputs.date.iloc[rows]).ahead(len(future))
            yield "The step", "Short series", True, times.tolist() == future.date.tolist()
            (x, y), ahead, truth = found.points((label,)), found.encode(future[["date"]]), future.y.to_numpy()
            seasonality = decompose(x, y[:, 0], found.time)
            is_smoother = seasonality and np.diff(seasonality.removed(ahead, truth)).std() < np.diff(truth).std()
            yield "Seasonality", data, bool(seasonality and seasonality.seasons), is_smoother
    for name, time in LONG.items():
        times = pd.read_csv(folder / f"series/{name}.csv.gz", parse_dates=[time])[time].drop_duplicates().sort_values()
        step = times.diff().min()
        for end in np.linspace(200, len(times), 20).astype(int):
            found = described(pd.DataFrame({"time": times[:end], "y": np.arange(end) + 0.5}), ["time"], ["y"])
            ahead = found.schedule(found.inputs.time).ahead(200)
            yield "The step", "Long series, at 20 ends", True, (ahead.diff()[1:] == step).all()


def absent_rows(folder):
    """Bike rentals have no row for an hour without any. The networks' absent rows were not measured."""
    cases = {"series/bike_hourly": ("time", "cnt", []), "stations/german_pm10_2005": ("date", "pm10", ["station"])}
    for name, (x, y, task) in cases.items():
        try:
            asks = not described(pd.read_csv(folder / f"{name}.csv.gz"), [x], [y], task)
        except UsageError:
            asks = True
        yield "The question about zeros", "Series with absent rows", asks, y == "cnt"


def stations(folder):
    for name, place in NETWORKS.items():
        table = pd.read_csv(folder / f"stations/{name}.csv.gz")
        for part in (table, table.drop(columns="station")):
            found = described(part, place, [table.columns[-1]], ["date"])
            count = found.stations.numbers.max() + 1 if found.stations else 0
            yield "Stations", "Networks, with and without names", count > 0, count == table.station.nunique()
            yield "The 180th meridian", "The same", found.longitude is not None, False


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, trials = parser.parse_args().folder, defaultdict(list)
    warnings.simplefilter("ignore")
    for each in (limits, columns, series, absent_rows, stations):
        for inference, data, fired, right in each(folder):
            trials[inference, data].append((bool(fired), bool(fired and right)))
    print("| Inference | Data | Trials | Fired | Right |\n|---|---|---|---|---|")
    for (inference, data), found in trials.items():
        print(f"| {inference} | {data} | {len(found)} | {' | '.join(map(str, np.sum(found, axis=0)))} |")
