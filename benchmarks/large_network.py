"""`fit --config table` on a made-up network: `python -m benchmarks.large_network [--stations N] [--dates N]`.

It prints the command's own lines, and then its CPU time and peak memory. It needs Linux.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

WAVES = 100


def readings(stations, dates):
    """Each date has a level and a smooth field, each station an offset of std 1, and each reading noise of std 0.5."""
    rng = np.random.default_rng(0)
    places = rng.uniform((-100, 30), (-80, 45), (stations, 2)).round(3)
    waves = np.cos(places @ rng.normal(0, 0.4, (2, WAVES)) + rng.uniform(0, 2 * np.pi, WAVES))
    fields = rng.normal(15, 8, (dates, 1)) + rng.normal(0, 0.5, (dates, WAVES)) @ waves.T
    values = fields + rng.normal(0, 1, stations) + rng.normal(0, 0.5, fields.shape)
    days = pd.date_range("2015-01-01", periods=dates).strftime("%Y-%m-%d")
    lon, lat = np.tile(places, (dates, 1)).T
    return pd.DataFrame({"date": days.repeat(stations), "lon": lon, "lat": lat, "value": values.ravel().round(2)})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stations", type=int, default=1000)
    parser.add_argument("--dates", type=int, default=3000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "network.csv")
        readings(options.stations, options.dates).to_csv(path, index=False)
        print(f"{path.stat().st_size / 1e6:.0f} MB", flush=True)
        flags = [f"--data.path={path}", "--data.task=date", "--data.x=lon,lat", "--data.y=value", "--threads=1"]
        command = [sys.executable, "-m", "np_lightning", "fit", "--config=table", f"--run_dir={folder}/run", *flags]
        subprocess.run(command, check=False)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{used.ru_utime + used.ru_stime:.0f} CPU seconds, and {used.ru_maxrss / 2**20:.2f} GiB at the peak")


if __name__ == "__main__":
    main()
