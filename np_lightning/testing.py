"""The contract that every Neural Process keeps, as checks that you can run on your own."""

import copy
import tempfile
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Distribution
from torch.distributions.constraints import Constraint

from np_lightning.batch import Batch
from np_lightning.checks.extras import check_extras
from np_lightning.distributions.marginals import as_prediction
from np_lightning.distributions.supports import moved_inside
from np_lightning.errors import UsageError
from np_lightning.models import NeuralProcess
from np_lightning.models.conditioned import Conditioned
from np_lightning.runtime.devices import float64_device
from np_lightning.storage.checkpoints import write_checkpoint
from np_lightning.storage.restoring import checkpoint_of

TASKS, CONTEXT, TARGETS, PADDING = 3, 7, 5, 4


def check_model(
    model: NeuralProcess | type[NeuralProcess],
    *,
    on_device: str | torch.device = "cpu",
    skip: Collection[str] = (),
    extras: Mapping[str, Tensor] | None = None,
    **init_args: Any,
) -> None:
    """Raise an AssertionError that names the first rule that a model breaks.

    Args:
        model: A model, which is left unchanged, or a class, which is built with ``init_args``.
        on_device: Where the checks run, such as "cuda".
        skip: Rules that the model breaks on purpose, such as "context_order".
        extras: The further inputs that its ``encode`` names, for three tasks or more, as a batch of your task has them.
    """
    checks = {check.__name__.removeprefix("check_"): check for check in CHECKS}
    if unknown := set(skip) - set(checks):
        raise UsageError(f"There is no rule '{min(unknown)}' to skip. The rules are {', '.join(checks)}.")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        subject = model(**{"dim_x": 2, "dim_y": 3, **init_args}) if isinstance(model, type) else model
        sizes = (subject.dim_x, subject.dim_y)
        xc, yc, xt, yt = [
            (torch.rand(TASKS, count, size) * 2 - 1).to(on_device) for count in (CONTEXT, TARGETS) for size in sizes
        ]
        further = {name: part[:TASKS].to(on_device) for name, part in subject.extra_inputs.among(extras).items()}
        check_extras(further, TASKS)
        for name, check in checks.items():
            if name in skip:
                continue
            try:
                fresh = copy.deepcopy(subject).cpu().float().to(on_device).eval()
                check(fresh, _with_valid_outputs(fresh, Batch(xc, yc, xt, yt).with_extras(**further)))
            except AssertionError as error:
                rule = f"{type(subject).__name__} breaks the rule '{name}': {check.__doc__}"
                raise AssertionError(f"{rule}\n{error}") from error


def check_shapes(model: NeuralProcess, batch: Batch) -> None:
    """mean, stddev and a sample are [B, M, dy], log_prob is [B], all are finite, and stddev is positive."""
    prediction = _predict(model, batch)
    for name, value, shape in [
        ("mean", prediction.mean, batch.yt.shape),
        ("stddev", prediction.stddev, batch.yt.shape),
        ("sample", prediction.sample(torch.Size([2])), (2, *batch.yt.shape)),
        ("log_prob", prediction.log_prob(batch.yt), (TASKS,)),
    ]:
        assert value.shape == shape, f"{name} has shape {list(value.shape)}, not {list(shape)}"
        assert value.isfinite().all(), f"{name} is not finite"
    assert (prediction.stddev > 0).all()


def check_one_context_point(model: NeuralProcess, batch: Batch) -> None:
    """One context point is enough."""
    check_shapes(model, batch._replace(xc=batch.xc[:, :1], yc=batch.yc[:, :1]))


def check_context_order(model: NeuralProcess, batch: Batch) -> None:
    """The order of the context's points changes nothing."""
    model, batch = _in_float64(model, batch)
    reversed_context = batch._replace(xc=batch.xc.flip(1), yc=batch.yc.flip(1))
    torch.testing.assert_close(_outputs(model, reversed_context), _outputs(model, batch))


def check_padding(model: NeuralProcess, batch: Batch) -> None:
    """Masked points change nothing, wherever they stand and whatever they hold."""
    model, batch = _in_float64(model, batch)

    def padded(points: Tensor, filler: Any) -> Tensor:
        padding = points.new_full((TASKS, PADDING, *points.shape[2:]), filler)
        return torch.cat([points[:, :1], padding, points[:, 1:]], dim=1)

    masks = [padded(batch.xc.new_ones(TASKS, count, dtype=torch.bool), False) for count in (CONTEXT, TARGETS)]
    xc, yc, xt, yt = (padded(part, torch.nan) for part in (batch.xc, batch.yc, batch.xt, batch.yt))
    mean, std, log_prob = _outputs(model, Batch(xc, yc, xt, yt, masks[0], masks[1], extras=batch.extras))
    real = masks[1][0]
    torch.testing.assert_close((mean[:, real], std[:, real], log_prob), _outputs(model, batch))


def check_gaps(model: NeuralProcess, batch: Batch) -> None:
    """NaN in yt is not scored, and neither that nor NaN in a yc that may hold it reaches a gradient."""
    model, batch = _in_float64(model, batch)
    yc, yt = batch.yc.clone(), batch.yt.clone()
    yt[:, -1] = torch.nan
    if model.independent_targets:
        only_observed = batch._replace(xt=batch.xt[:, :-1], yt=yt[:, :-1])
        torch.testing.assert_close(_outputs(model, batch._replace(yt=yt))[2], _outputs(model, only_observed)[2])
    if model.accepts_missing:
        yc[:, 0] = yc[0, 1, 0] = torch.nan
    check_gradients(model, batch._replace(yc=yc, yt=yt))


def check_accepts_missing(model: NeuralProcess, batch: Batch) -> None:
    """With ``accepts_missing``, a gap in yc is no zero and a point's other outputs are read. Without, it is refused."""
    model, batch = _in_float64(model, batch)
    gappy = batch.yc.clone()
    gappy[:, 0, 0] = torch.nan
    if not model.accepts_missing:
        with suppress(UsageError):
            _condition(model, batch._replace(yc=gappy))
            raise AssertionError("it takes NaN in yc, and does not say so")
        return
    check_shapes(model, batch._replace(yc=gappy))

    def answer(yc: Tensor) -> Tensor:
        return torch.stack(_outputs(model, batch._replace(yc=yc))[:2])

    zero = moved_inside(model.output_likelihood.support, torch.zeros_like(gappy))
    filled, emptied = gappy.where(~gappy.isnan(), zero), gappy.where(~gappy.isnan().any(-1, keepdim=True), torch.nan)
    assert not torch.equal(answer(gappy), answer(filled)), "a gap is read as a zero"
    assert model.dim_y == 1 or not torch.equal(answer(gappy), answer(emptied)), "a partly observed point is dropped"


def check_train_mode(model: NeuralProcess, batch: Batch) -> None:
    """It predicts the same in train mode as in eval mode, also beyond the context."""
    model, batch = _in_float64(model, batch)
    batch = batch._replace(xt=torch.cat([batch.xc[:, :2], 1.5 * batch.xt[:, 2:]], dim=1))
    expected = _outputs(model.eval(), batch)
    torch.testing.assert_close(_outputs(model.train(), batch), expected)
    assert model.training, "predicting has changed its mode"


def check_queries(model: NeuralProcess, batch: Batch) -> None:
    """Queries can be repeated after another conditioning and, where targets are independent, split into chunks."""
    model, batch = _in_float64(model, batch)
    predict = _condition(model, batch)
    first = predict(batch.xt)
    expected = first.mean, first.stddev
    _condition(model, batch._replace(xc=-batch.xc, yc=batch.yc.flip(0)))
    parts = [predict(chunk) for chunk in batch.xt.split(2 if model.independent_targets else TARGETS, dim=1)]
    joined = torch.cat([part.mean for part in parts], dim=1), torch.cat([part.stddev for part in parts], dim=1)
    torch.testing.assert_close(joined, expected)


def check_update(model: NeuralProcess, batch: Batch) -> None:
    """An update predicts as conditioning on all points does, and leaves the earlier conditioning as it was."""
    model, batch = _in_float64(model, batch)
    with torch.no_grad():
        earlier = _condition(model, batch._replace(xc=batch.xc[:, :-2], yc=batch.yc[:, :-2]))
        before = earlier(batch.xt).log_prob(batch.yt)
        torch.manual_seed(1)
        after = earlier.update(batch.xc[:, -2:], batch.yc[:, -2:])(batch.xt).log_prob(batch.yt)
        torch.testing.assert_close(after, _predict(model, batch).log_prob(batch.yt))
        torch.testing.assert_close(earlier(batch.xt).log_prob(batch.yt), before)


def check_tasks_apart(model: NeuralProcess, batch: Batch) -> None:
    """A task's prediction is the same whichever tasks share its batch, and alone."""
    model, batch = _in_float64(model, batch)
    first = slice(0, 1)
    expected = tuple(part[first] for part in _outputs(model, batch))
    xc, yc, xt, yt = (torch.cat([part[first], 0.5 - part[1:].flip(0) / 2]) for part in batch[:4])
    valid = _with_valid_outputs(model, Batch(xc, yc, xt, yt, extras=batch.extras))
    others_changed = valid._replace(yc=torch.cat([batch.yc[first], valid.yc[1:]]), yt=batch.yt)
    torch.testing.assert_close(tuple(part[first] for part in _outputs(model, others_changed)), expected)
    torch.manual_seed(2)
    under_another_seed = _condition(model, batch)(batch.xt).mean[first]
    if torch.equal(under_another_seed, expected[0]):  # it draws nothing at random
        torch.testing.assert_close(_outputs(model, batch.select(first)), expected)


def check_forward(model: NeuralProcess, batch: Batch) -> None:
    """``forward``, by which it is scored, predicts as ``condition`` does, whatever the targets' values are."""
    model, batch = _in_float64(model, batch)
    model.units = None  # in which only ``condition`` works
    expected = _outputs(model, batch)
    for values in (batch.yt, _with_valid_outputs(model, batch._replace(yt=1 - 2 * batch.yt)).yt):
        torch.manual_seed(1)
        with torch.no_grad():
            prediction = as_prediction(model(batch._replace(yt=values)))
            torch.testing.assert_close((prediction.mean, prediction.stddev, prediction.log_prob(batch.yt)), expected)


def check_no_peeking(model: NeuralProcess, batch: Batch) -> None:
    """A teacher-forced target sees the values of earlier targets, and neither its own nor later ones."""
    teacher_forced = getattr(_predict(model, batch), "teacher_forced", None)
    if teacher_forced is None:
        return
    changed = torch.cat([batch.yt[:, :2], batch.yt[:, 2:] + 1], dim=1)
    before, after = teacher_forced(batch.yt), teacher_forced(changed)
    torch.testing.assert_close((after.mean[:, :3], after.stddev[:, :3]), (before.mean[:, :3], before.stddev[:, :3]))
    assert not torch.equal(after.mean[:, 3], before.mean[:, 3]), "earlier targets are ignored"


def check_gradients(model: NeuralProcess, batch: Batch) -> None:
    """The loss gives every parameter a finite gradient. DDP refuses unused ones."""
    model.zero_grad()
    model.train().loss(batch).backward()
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            assert weight.grad is not None, f"{name} gets no gradient"
            assert weight.grad.isfinite().all(), f"the gradient of {name} is not finite"


def check_checkpoint(model: NeuralProcess, batch: Batch) -> None:
    """A checkpoint restores the same class and the same predictions."""
    with tempfile.TemporaryDirectory() as folder:
        write_checkpoint(checkpoint_of(model), Path(folder, "model.ckpt"))
        restored = NeuralProcess.load_from_checkpoint(Path(folder, "model.ckpt")).to(batch.xc.device)
    assert type(restored).__qualname__ == type(model).__qualname__
    torch.testing.assert_close(_outputs(restored, batch), _outputs(model, batch))


def check_bfloat16(model: NeuralProcess, batch: Batch) -> None:
    """Under bfloat16 autocast it trains, and its predictions stay in float32 and near the float32 ones."""
    with torch.autocast(batch.xc.device.type, torch.bfloat16):
        mixed = _outputs(model, batch)
    assert all(part.dtype == torch.float32 for part in mixed), "the head or the likelihood left float32"
    torch.testing.assert_close(mixed[:2], _outputs(model, batch)[:2], atol=0.1, rtol=0.1)
    with torch.autocast(batch.xc.device.type, torch.bfloat16):
        check_gradients(model, batch)


CHECKS: tuple[Callable[[NeuralProcess, Batch], None], ...] = (
    check_shapes,
    check_one_context_point,
    check_context_order,
    check_padding,
    check_queries,
    check_update,
    check_tasks_apart,
    check_forward,
    check_no_peeking,
    check_gradients,
    check_gaps,
    check_accepts_missing,
    check_train_mode,
    check_checkpoint,
    check_bfloat16,
)


def _with_valid_outputs(model: NeuralProcess, batch: Batch) -> Batch:
    """Counts for a model of counts, and so on."""
    support = _support_of(model, batch)
    return batch._replace(yc=moved_inside(support, batch.yc), yt=moved_inside(support, batch.yt))


@torch.no_grad()
def _support_of(model: NeuralProcess, batch: Batch) -> Constraint:
    yc = moved_inside(model.output_likelihood.support, batch.yc.abs())
    decoded = model.decode(model.encode_batch(batch._replace(yc=yc)), batch.xt, None)
    assert isinstance(decoded, Distribution), f"decode returned a {type(decoded).__name__}"
    return as_prediction(decoded).support


def _in_float64(model: NeuralProcess, batch: Batch) -> tuple[NeuralProcess, Batch]:
    """An untrained model reacts so little to its context that float32's rounding would hide a fault."""
    device = float64_device(batch.xc.device)
    xc, yc, xt, yt = (part.to(device).double() for part in (batch.xc, batch.yc, batch.xt, batch.yt))
    extras = {name: part.to(device) for name, part in (batch.extras or {}).items()}
    extras = {name: part.double() if part.is_floating_point() else part for name, part in extras.items()}
    return model.to(device).double(), Batch(xc, yc, xt, yt, extras=extras)


def _condition(model: NeuralProcess, batch: Batch) -> Conditioned:
    return model.condition(batch.xc, batch.yc, batch.context_mask, **batch.extras or {})


def _predict(model: NeuralProcess, batch: Batch) -> Distribution:
    torch.manual_seed(1)  # the same latent or bootstrap draws each time
    return _condition(model, batch)(batch.xt, batch.target_mask)


@torch.no_grad()
def _outputs(model: NeuralProcess, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    prediction = _predict(model, batch)
    return prediction.mean, prediction.stddev, prediction.log_prob(batch.yt)
