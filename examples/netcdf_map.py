"""Fill the gaps of a NetCDF field and map it, with its uncertainty. It needs xarray.

A field becomes a table by ``to_dataframe``, and the predictions become a field again by ``to_xarray``.
"""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

import np_lightning

# A made-up sea surface temperature, with a front, of which a cloud and scattered gaps hide a part.
rng = np.random.default_rng(0)
lon = xr.DataArray(np.linspace(-30, -15, 21), dims="lon")
lat = xr.DataArray(np.linspace(40, 50, 15), dims="lat")
truth = 17 - 2 * np.tanh((lat - 45 - 1.5 * np.sin(lon / 2)) / 2)
is_clear = (np.hypot(lat - 45, lon + 21) > 2.5) & (rng.random(truth.shape) > 0.3)
seen = (truth + rng.normal(0, 0.1, truth.shape)).where(is_clear)
xr.Dataset({"sst": seen}, {"lat": lat, "lon": lon}).to_netcdf("sst.nc")

# With a time dimension, add task="time": each date is then filled from its own values.
field = xr.load_dataset("sst.nc")
table = np_lightning.predict(field.to_dataframe(), x="lon,lat", y="sst", fill=True)
filled = table.set_index(["lat", "lon"]).to_xarray()
filled.to_netcdf("sst_filled.nc")

rmse = float(np.sqrt(((filled.sst_mean - truth).where(~is_clear) ** 2).mean()))
print(f"RMSE in the gaps: {rmse:.2f} °C")

figure, axes = plt.subplots(1, 3, figsize=(13, 3.4), layout="constrained")
for panel, (name, title) in zip(axes, {"sst": "Seen", "sst_mean": "Filled", "sst_std": "Std"}.items(), strict=True):
    colours = {"cmap": "magma"} if name == "sst_std" else {"cmap": "RdYlBu_r", "vmin": 15, "vmax": 19}
    filled[name].plot(ax=panel, cbar_kwargs={"label": "°C"}, **colours)
    panel.set_title(title)
figure.savefig("sst.png")
