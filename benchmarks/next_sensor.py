"""Five sensors placed by `suggest --explore` beside five at random: `python -m benchmarks.next_sensor DIR`.

DIR holds the two networks' files. Each trial deals the stations at random: 20 start the network, half of the others are
the candidates, and the rest remain to be predicted, so that every method is scored on the same readings. The choice
sees only the first 20 stations, on the first three quarters of the dates. The score is on 24 of the later dates.
"""

import argparse
import io
import tempfile
import warnings
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

import np_lightning as npl
from np_lightning.tables.coordinates import coordinates_in

NETWORKS = {"noaa_daily": (["lon", "lat"], "tmax"), "german_pm10_2005": (["x_km", "y_km", "elev"], "pm10")}
AT_FIRST, ADDED, TEST_DATES, RANDOM_DRAWS = 20, 5, 24, 3
SHORTENED = {"trainer.max_steps": 300, "data.batch_size": 8, "eval_batches": 2, "threads": 1}


def farthest(start, candidates):
    """Each in turn is the candidate that is farthest from any station."""
    east, north, aspect = coordinates_in(start)
    known, open_ = (each[[east, north]].to_numpy() * [1, aspect] for each in (start, candidates))
    chosen = []
    for _ in range(ADDED):
        chosen.append(cdist(open_, np.r_[known, open_[chosen]]).min(axis=1).argmax())
    return candidates.station.iloc[chosen]


def trained(readings, x, y):
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        readings.to_csv(path := Path(folder, "readings.csv"), index=False)
        settings = {"data.path": str(path), "data.task": "date", "data.x": x, "data.y": y}
        npl.fit("table", settings | SHORTENED, run_dir=Path(folder, "run"))
        return npl.load(Path(folder, "run"))


def trial(readings, x, y, rng, train):
    """The RMSE at the remaining stations, for each way of adding sensors."""
    dates = np.sort(readings.date.unique())
    earlier, later = np.split(dates, [3 * len(dates) // 4])
    test = readings[readings.date.isin(later[np.linspace(0, len(later) - 1, TEST_DATES).astype(int)])]
    stations = readings.drop_duplicates("station")[["station", *x]].sample(frac=1, random_state=rng)
    start, others = stations[:AT_FIRST], stations[AT_FIRST:]
    candidates, remaining = others[: len(others) // 2], others[len(others) // 2 :]
    history = readings[readings.date.isin(earlier) & readings.station.isin(start.station)]
    options = {"task": "date", "x": x, "y": y, "threads": 1, "model": trained(history, x, y) if train else "kernel"}

    def rmse(added):
        context = test[test.station.isin([*start.station, *added])]
        found = npl.predict(context, targets=test[test.station.isin(remaining.station)], **options)
        return np.sqrt(np.square(found[y] - found[f"{y}_mean"]).mean())

    return {
        "none": rmse([]),
        "random": np.mean([rmse(candidates.station.sample(ADDED, random_state=rng)) for _ in range(RANDOM_DRAWS)]),
        "farthest": rmse(farthest(start, candidates)),
        "explore": rmse(npl.suggest(history, explore=True, count=ADDED, candidates=candidates, **options).station),
    }


def row(name, scores):
    """Means over the trials with their standard errors. The differences are taken trial by trial."""
    columns = [
        *(scores[method] for method in scores),
        *(scores.explore - scores[each] for each in ("random", "farthest")),
    ]
    cells = [f"{column.mean():.3f} ± {column.sem():.3f}" for column in columns]
    return f"| {name} | {' | '.join(cells)} | {(scores.explore < scores.random).sum()} of {len(scores)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument(
        "--train", action="store_true", help="Train table.yaml, shortened, on each trial's first stations."
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Network | None | Random | Farthest | Explore | Less random | Less farthest | Beat random |")
    print("|---" * 8 + "|")
    for name, (x, y) in NETWORKS.items():
        readings = pd.read_csv(options.folder / f"{name}.csv.gz").dropna(subset=y).astype(dict.fromkeys(x, float))
        trials = [trial(readings, x, y, np.random.default_rng(seed), options.train) for seed in range(options.trials)]
        print(row(name, pd.DataFrame(trials)), flush=True)
