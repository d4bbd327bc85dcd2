"""A run that was trained on a table goes through the same predictor. Its few steps teach it next to nothing."""

import numpy as np
import pandas as pd
import pytest

import np_lightning as npl
from np_lightning.errors import OutsideTraining
from tests.cases.makers import noise, said
from tests.helpers import fit_args


def products(count, weeks, seed=0):
    table = pd.DataFrame({"product": np.arange(count).repeat(weeks), "week": np.tile(range(1, weeks + 1), count)})
    table["kind"] = np.where(table["product"] % 2, "tool", "toy")
    return table.assign(units=(30 * np.sin(table.week / 2) + noise(len(table), 10, seed)).clip(0))


def test_horizons_grids_new_tasks_and_limits(cli):
    products(12, 12).to_csv("data.csv", index=False)
    columns = ["--data.path=data.csv", "--data.task=product", "--data.x=week,kind", "--data.y=units", "--refit=false"]
    cli(*fit_args("table", 2, "run", *columns))
    started = products(2, 4, seed=1)

    found = npl.predict(started, model="run", horizon=8)
    assert found.week.tolist() == list(range(5, 13)) * 2 and found.kind.tolist() == ["toy"] * 8 + ["tool"] * 8
    assert "its own 'kind'" in said(found, "task inputs")
    found = npl.predict(started, model="run", grid=12)
    assert found.week.tolist() == pytest.approx(list(range(1, 13)) * 2) and "from 1 to 12" in said(found, "grid")

    planned = pd.DataFrame({"product": "planned", "kind": "tool", "week": [1, 3, 6]})
    with pytest.warns(OutsideTraining, match="as any task of the training"):
        found = npl.predict(started, model="run", targets=planned)
    assert (found.units_lower < found.units_mean).all() and (found.units_mean < found.units_upper).all()

    gaps = products(6, 12, seed=2).assign(units=lambda table: table.units.mask(table.index % 5 == 0))
    found = npl.predict(gaps, model="run", fill=True)
    assert found.units_lower.min() == 0 and "never negative" in said(found, "limits")
