import pytest
import torch

from np_lightning.errors import OutsideTraining
from np_lightning.models import GeneralISANP, LocalISANP, local


def moments(model, xc, yc, xt, mask=None):
    prediction = model.condition(xc, yc, mask)(xt)
    return prediction.mean, prediction.stddev


def points(*shape):
    return torch.randn(shape, dtype=torch.float64)


@pytest.mark.parametrize("settings", [{}, {"num_components": 3, "query_layers": 1}])
def test_chunks_change_nothing_even_when_one_is_all_padding(monkeypatch, settings):
    model, task = LocalISANP(2, 2, **settings).double(), (points(2, 11, 2), points(2, 11, 2), points(2, 7, 2))
    mask = torch.arange(11).expand(2, -1) >= torch.tensor([[0], [5]])
    whole = moments(model, *task, mask)
    monkeypatch.setattr(local, "CHUNK", 3)
    torch.testing.assert_close(moments(model, *task, mask), whole)


@pytest.mark.parametrize("cls", [LocalISANP, GeneralISANP])
def test_a_point_with_no_observed_output_is_left_out(cls):
    model, (xc, yc, xt) = cls(dim_x=1).double(), (points(1, 6, 1) for _ in range(3))
    yc[:, 0], xc[:, 0], xt = torch.nan, 9, 0.1 * xt
    torch.testing.assert_close(moments(model, xc, yc, xt), moments(model, xc[:, 1:], yc[:, 1:], xt))


def test_the_std_floor_bounds_a_mixtures_density():
    model, x = LocalISANP(num_components=3, std_floor=0.05), torch.zeros(1, 1, 1)
    model.head.raw_std_offsets.data.fill_(-50)
    torch.testing.assert_close(model.condition(x, x)(x).scale, torch.full((3, 1, 1, 1), 0.05))


def test_a_missing_output_is_not_a_zero():
    model, x = LocalISANP(1, 2), torch.zeros(1, 1, 1)
    missing, zero = (moments(model, x, torch.tensor([[[1.0, y]]]), x)[0] for y in (torch.nan, 0))
    assert missing.isfinite().all() and not torch.equal(missing, zero)


@pytest.mark.parametrize(("shift", "scale"), [(1.7e9, 60.0), (0.0, 1e-40), (-5e50, 1e50)])
def test_general_predictions_follow_the_units(shift, scale):
    model, xc, yc = GeneralISANP(), points(1, 9, 2), points(1, 9, 1)
    mean, std = moments(model, xc, yc, xc)
    moved_mean, moved_std = moments(model, *(shift + scale * part for part in (xc, yc, xc)))
    torch.testing.assert_close(((moved_mean - shift) / scale, moved_std / scale), (mean, std), atol=1e-5, rtol=1e-5)


def test_a_constant_input_is_as_good_as_absent():
    model, x, y = GeneralISANP(), points(1, 9, 1), points(1, 9, 1)
    wider = torch.cat([torch.full_like(x, 0.1), x], dim=-1)
    torch.testing.assert_close(moments(model, wider, y, wider), moments(model, x, y, x))


def test_general_warns_outside_its_training_and_refuses_more_inputs():
    model, x = GeneralISANP(max_context=10), torch.linspace(0, 1, 31).view(1, 31, 1)
    with pytest.warns(OutsideTraining, match="far larger"):
        model.condition(x, x)
    with pytest.warns(OutsideTraining, match="outside the context's range"):
        model.condition(x[:, :5], x[:, :5])(x)
    with pytest.warns(OutsideTraining, match="do not vary"):
        assert (moments(model, x[:, :1], x[:, :1] + 7, x)[0] == 7).all()
    with pytest.raises(ValueError, match="at most 3.*np-lightning fit"):
        model.condition(points(1, 5, 4), points(1, 5, 1))
