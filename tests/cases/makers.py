"""What the cases are made from. Every table comes from a seed, so they run in any clone."""

from pathlib import Path

import numpy as np
import pandas as pd


def rng(seed=0):
    return np.random.default_rng(seed)


def noise(count, std=1.0, seed=0):
    return rng(seed).normal(0, std, count)


def dates(count, step="D", start="2024-01-01"):
    return pd.date_range(start, periods=count, freq=step)


def saved(table, name="data.csv"):
    """As a file, so that its cells are text."""
    table.to_csv(name, index=False)
    return Path(name)


def rmse(found, truth):
    return np.sqrt(np.mean(np.square(np.asarray(found) - np.asarray(truth))))


def said(result, topic):
    """The inferred assumptions on one topic."""
    found = [each for each in result.attrs["assumptions"] if each["topic"] == topic and not each["stated"]]
    return " ".join(f"{each['finding']} {each['override']}" for each in found)


def network(stations, days, west=6.0, seed=0):
    """Temperatures over 8 by 6 degrees: a smooth field that moves from day to day, with noise of 0.2."""
    east, north = rng(seed).random((2, stations))
    places = {"lon": (west + 8 * east).round(4), "lat": (48 + 6 * north).round(4)}
    places = pd.DataFrame({"station": [f"S{number:02}" for number in range(stations)]} | places)
    table = pd.DataFrame({"date": dates(days, start="2024-06-01").strftime("%Y-%m-%d")}).merge(places, how="cross")
    day, east, north = np.arange(days).repeat(stations), np.tile(east, days), np.tile(north, days)
    field = 20 + 3 * np.sin(2 * east + day) + 2 * np.cos(2 * north - day)
    return table.assign(tmax=(field + noise(len(table), 0.2, seed)).round(1))


def one_good_run():
    """Of 24 runs, one lies on a narrow peak, and one on its flank."""
    temp, ph = np.r_[rng().integers(20, 120, 22), 85, 96], np.r_[rng(1).uniform(3, 10, 22).round(1), 7.6, 8.4]
    peak = 65 * np.exp(-(((temp - 85) / 9) ** 2) - ((ph - 7.6) / 0.8) ** 2)
    return pd.DataFrame({"temp": temp, "ph": ph, "yield": (2.9 + peak + noise(24, 0.5)).round(1)})


def one_good_ligand():
    ligand, temp = np.r_[rng().choice(list("ABC"), 57), ["D"] * 3], np.r_[rng(1).integers(40, 100, 57), 63, 63, 47]
    return pd.DataFrame(
        {"ligand": ligand, "temp": temp, "yield": 3.5 + temp / 40 + 60 * (ligand == "D") + noise(60, 0.7)}
    )


def cracked_parts():
    """Three parts of each of 40 batches, of which 18 have cracked."""
    return pd.DataFrame({"batch": np.arange(1, 41).repeat(3), "cracked": 1 * (rng().permutation(120) < 18)})
