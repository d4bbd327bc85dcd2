"""Forecast a seasonal time series with no training, and compare the forecast with the year that was held back."""

import numpy as np
import pandas as pd

import np_lightning

# Six years of made-up monthly sales, with a trend and a peak each summer.
months = pd.date_range("2020-01-01", periods=72, freq="MS")
usual = 200 + 1.5 * np.arange(72) - 40 * np.cos(2 * np.pi * months.month / 12)
sales = pd.DataFrame({"month": months, "sales": np.random.default_rng(0).normal(usual, 6)})
past, future = sales[:60], sales.sales[60:].to_numpy()

ahead = np_lightning.predict(past, x="month", y="sales", horizon=12, plot="forecast.png")

rmse = np.sqrt(np.mean((ahead.sales_mean - future) ** 2))
naive_rmse = np.sqrt(np.mean((past.sales[-12:] - future) ** 2))
inside = (ahead.sales_lower <= future) & (future <= ahead.sales_upper)
print(f"RMSE {rmse:.1f}, where repeating the last year has {naive_rmse:.1f}")
print(f"{inside.sum()} of 12 months are inside the 90% interval")
