"""Tables, with a model of counts, amounts or classes."""

import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx

import np_lightning as npl
from np_lightning.errors import UsageError
from np_lightning.models import CNP
from np_lightning.storage.units import Units

TABLE = pd.DataFrame({"x": np.linspace(-1, 1, 6), "y": [0, 1, 1, None, 0, 1]})
XY = {"x": "x", "y": "y"}


def model_and_prediction(likelihood):
    """At the table's gap."""
    model = CNP(likelihood=likelihood).requires_grad_(False).eval()
    model.units = Units([0.0], [0.5], [0.0], [1.0])
    known = torch.tensor(TABLE.dropna().to_numpy())[None]
    return model, model.condition(known[..., :1], known[..., 1:])(torch.tensor([[[TABLE.x[3]]]]))


@pytest.mark.parametrize("likelihood", ["bernoulli", "negative_binomial", "hurdle"])
def test_counts_and_amounts_have_their_own_quantiles_and_a_wrong_value_is_named(likelihood):
    model, expected = model_and_prediction(likelihood)
    found = npl.predict(TABLE, model=model, fill=True, check=True, **XY)
    parts = [expected.mean, expected.stddev, expected.icdf(0.05), expected.icdf(0.95)]
    assert found.iloc[3, 2:].tolist() == approx([part.item() for part in parts]) and found.y_lower[3] == 0
    assert "5 held-out values" in found.attrs["summary"]
    with pytest.raises(UsageError, match=f"row 3: the column 'y' holds -2, but the likelihood {likelihood}"):
        npl.predict(TABLE.fillna(-2), model=model, grid=2, **XY)


def test_a_model_that_reads_gaps_gets_the_rest_of_a_row():
    model, table = CNP(dim_y=2, accepts_missing=True).eval(), TABLE.assign(z=0.0)
    found = [npl.predict(each, x="x", y="y,z", model=model, grid=2) for each in (table, table.dropna())]
    assert not found[0].equals(found[1])


def test_classes_get_probabilities_and_no_mean():
    model, expected = model_and_prediction("categorical(3)")
    shares, found = expected.standard.each.probs.flatten(), npl.predict(TABLE, model=model, fill=True, **XY)
    assert list(found)[2:] == ["y_class", "y_probability_0", "y_probability_1", "y_probability_2"]
    assert found.iloc[3, 2:].tolist() == approx([shares.argmax().item(), *shares.tolist()], abs=1e-6)
    assert found.iloc[1, 2:].tolist() == [1, 0, 1, 0]
    for function, options in [
        (npl.predict, {"grid": 2, "plot": "a.png"}),
        (npl.check, {}),
        (npl.suggest, {"maximize": True}),
    ]:
        with pytest.raises(UsageError, match="predicts classes"):
            function(TABLE, model=model, **XY, **options)
