import pytest
import torch

from np_lightning import models
from np_lightning.batch import Batch, Survey
from np_lightning.data import GPDataModule
from np_lightning.distributions import IndependentNormal
from np_lightning.testing import check_model
from tests.fixtures.my_model import MeanPool
from tests.helpers import small

PARAMETERS = {
    "CNP": 215_682,
    "CANP": 331_906,
    "NP": 232_194,
    "ANP": 348_418,
    "BNP": 248_450,
    "BANP": 364_674,
    "IPNP": 333_954,
    "TNPD": 222_082,
    "TNPA": 222_082,
    "TNPND": 332_821,
    "EQTNP": 492_354,
    "LBANP": 784_834,
    "ISANP": 743_874,
    "ISANP2": 785_602,
}


@pytest.mark.slow
@pytest.mark.parametrize("cls", models.MODELS)
def test_every_model_keeps_the_contract(cls):
    is_small = cls.static_shapes or cls is models.PooledNP
    check_model(small(cls, dim_x=2, dim_y=3) if is_small else cls(dim_x=2, dim_y=3, width=16))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cls", "settings"),
    [
        (models.TNPND, {"covariance": "low_rank"}),
        (models.TNPND, {"std_floor": 0.05}),
        (models.ISANP, {"num_latents": 32}),
        (models.NP, {"train_samples": 1}),
        (models.LocalISANP, {"dim_y": 2, "num_components": 3, "query_layers": 2, "gated": True}),
        (models.LocalISANP, {"compress_outputs": True, "query_layers": 9}),
        (models.GeneralISANP, {"num_components": 2}),
    ],
)
def test_variants_keep_the_contract(cls, settings):
    check_model(small(cls, **settings))


@pytest.mark.parametrize(("name", "count"), PARAMETERS.items())
def test_parameter_counts_are_those_of_the_originals(name, count):
    assert sum(weight.numel() for weight in getattr(models, name)().parameters()) == count


class ReadsOrder(models.CNP):
    def encode(self, xc, yc, mask):
        return super().encode(xc, yc + yc[:, :1], mask)


def test_a_rule_can_be_skipped():
    check_model(ReadsOrder(width=8), skip=["context_order"])
    with pytest.raises(ValueError, match="no rule 'order'"):
        check_model(ReadsOrder, skip=["order"])


class IgnoresMask(models.CNP):
    def encode(self, xc, yc, mask):
        return super().encode(xc, yc, None)


class CachesOnItself(models.CNP):
    def encode(self, xc, yc, mask):
        self.kept = super().encode(xc, yc, mask)

    def decode(self, state, xt, mask):
        return super().decode(self.kept, xt, mask)


class HasSpareWeights(models.CNP):
    def __init__(self, dim_x, dim_y):
        super().__init__(dim_x, dim_y)
        self.spare = torch.nn.Linear(1, 1)


class HalvesItsHead(models.CNP):
    def decode(self, state, xt, mask):
        full = super().decode(state, xt, mask)
        return IndependentNormal(full.mean @ torch.eye(self.dim_y, dtype=self.dtype), full.stddev, mask)


class AddsTheBatchsMean(MeanPool):
    def encode(self, xc, yc, mask):
        state = super().encode(xc, yc, mask)
        return state + state.mean(dim=0)


class CountsTasks(models.CNP):
    def encode(self, xc, yc, mask):
        return super().encode(xc, yc / len(yc), mask)


class ReadsTheAnswers(models.CNP):
    def forward(self, batch):
        honest = super().forward(batch)
        return IndependentNormal(honest.mean + batch.yt, honest.stddev, batch.target_mask)


class FillsGapsWithZeros(models.CNP):
    accepts_missing = True

    def encode(self, xc, yc, mask):
        return super().encode(xc, yc.nan_to_num(), mask)


class DropsPartlyObservedPoints(models.LocalISANP):
    def encode(self, xc, yc, mask):
        return super().encode(xc, yc.where(~yc.isnan().any(dim=-1, keepdim=True), torch.nan), mask)


class ConditionsByItsMode(models.CNP):
    def condition(self, xc, yc, mask=None):
        return super().condition(xc, 2 * yc if self.training else yc, mask)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cls", "rule"),
    [
        (ReadsOrder, "order of the context"),
        (IgnoresMask, "Masked points"),
        (CachesOnItself, "repeated after another conditioning"),
        (HasSpareWeights, "spare.weight gets no gradient"),
        (HalvesItsHead, "left float32"),
        (AddsTheBatchsMean, "whichever tasks share its batch"),
        (CountsTasks, "and alone"),
        (ReadsTheAnswers, "whatever the targets' values are"),
        (FillsGapsWithZeros, "a gap is read as a zero"),
        (DropsPartlyObservedPoints, "a partly observed point is dropped"),
        (ConditionsByItsMode, "the same in train mode"),
    ],
)
def test_the_checks_catch_faulty_models(cls, rule):
    with pytest.raises(AssertionError, match=rule):
        check_model(cls)


class HasDropout(MeanPool):
    def encode(self, xc, yc, mask):
        return torch.nn.functional.dropout(super().encode(xc, yc, mask), 0.5, self.training)

    def loss(self, batch):
        return -self.condition(batch.xc, batch.yc)(batch.xt).log_prob(batch.yt).mean()


def test_a_users_dropout_acts_in_training_and_in_no_prediction():
    model, batch = HasDropout(), GPDataModule().batch("train", 0)
    assert torch.equal(*(model.condition(batch.xc, batch.yc)(batch.xt).mean for _ in range(2)))
    assert model.training and not torch.equal(*(model.training_step(batch, 0) for _ in range(2)))


@pytest.mark.parametrize("cls", [models.KernelNP, models.PooledNP])
def test_forward_too_is_the_same_in_train_mode(cls):
    model, x = small(cls), torch.linspace(-1, 1, 60)[None, :, None]
    if cls is models.PooledNP:
        model.adapt(Survey(x[0], x[0], torch.ones(1), 60, 600))
    batch = Batch(x, x.sin() + 0.1 * torch.randn_like(x), 3 * x, x)
    in_training, expected = model.train()(batch), model.eval()(batch)
    torch.testing.assert_close(in_training.stddev, expected.stddev, atol=0, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("cls", [models.ISANP, models.TNPA, models.CANP])
def test_recomputation_gives_the_same_gradients(cls):
    model, batch = cls(), GPDataModule().batch("train", 0)
    gradients = []
    for recompute in (False, True):
        model.configure_blocks(recompute=recompute)
        gradients.append(torch.autograd.grad(model.loss(batch), list(model.parameters())))
    torch.testing.assert_close(*gradients)
