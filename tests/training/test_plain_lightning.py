"""The models and DataModules under a Trainer of the user's own."""

import csv
import pickle
from pathlib import Path

import pytest
import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torchmetrics import MeanAbsoluteError

from np_lightning.data import DigitsDataModule, GPDataModule, stream
from np_lightning.models import CNP
from tests.helpers import SILENT

pytestmark = pytest.mark.filterwarnings("ignore")


class Seen(Callback):
    def __init__(self):
        self.batches, self.validated = [], []

    def on_train_batch_start(self, trainer, pl_module, batch, batch_idx):
        self.batches.append(batch.yc.sum().item())

    def on_validation_end(self, trainer, pl_module):
        self.validated += [] if trainer.sanity_checking else [trainer.global_step]


def train(ckpt_path=None, callbacks=(), model=None, **options):
    seen = Seen()
    trainer = Trainer(accelerator="cpu", callbacks=[seen, *callbacks], **SILENT | options)
    trainer.fit(model or CNP(width=16), GPDataModule(val_batches=1, batch_size=2), ckpt_path=ckpt_path)
    return seen, trainer


def stream_of(indices):
    return [GPDataModule(batch_size=2).batch("train", index).yc.sum().item() for index in indices]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "batches", "validated"),
    [
        ({"max_steps": 5}, 5, [4, 5]),
        ({"max_steps": 5, "max_epochs": 1}, 5, [5]),
        ({"max_steps": 5, "val_check_interval": 2}, 5, [2, 4, 5]),
        ({"max_steps": 5, "val_check_interval": 100}, 5, [5]),
        ({"max_steps": 5, "accumulate_grad_batches": 2}, 10, [4, 5]),
        ({"max_epochs": 2, "limit_train_batches": 3}, 6, [3, 6]),
        ({"fast_dev_run": True}, 1, [1]),
    ],
)
def test_epochs_end_draw_new_batches_and_finish_the_schedule(monkeypatch, options, batches, validated):
    monkeypatch.setattr(stream, "STEPS_PER_EPOCH", 4)
    seen, trainer = train(**options)
    assert (seen.batches, seen.validated) == (stream_of(range(batches)), validated)
    assert trainer.optimizers[0].param_groups[0]["lr"] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("options", [{}, {"max_epochs": 2}, {"max_epochs": -1}])
def test_a_run_of_unknown_length_is_refused(options):
    with pytest.raises(ValueError, match="max_steps"):
        train(**options)


@pytest.mark.slow
@pytest.mark.parametrize("length", [{"max_steps": 9}, {"max_epochs": 3}])
@pytest.mark.parametrize("saving", [{"every_n_train_steps": 2}, {"every_n_train_steps": 3}, {"every_n_epochs": 1}])
def test_a_resumed_run_goes_on_with_the_next_batch(saving, length):
    options = {"limit_train_batches": 3, "enable_checkpointing": True, **length}
    train(callbacks=[ModelCheckpoint("saved", "{step}", save_top_k=-1, **saving)], **options)
    step = 4 if saving.get("every_n_train_steps") == 2 else 3
    assert train(f"saved/step={step}.ckpt", **options)[0].batches == stream_of(range(step, 9))


def test_the_trainers_logger_gets_the_loss_and_the_learning_rate():
    torch.manual_seed(0)
    first_loss = CNP(width=16).loss(GPDataModule(batch_size=2).batch("train", 0)).item()
    torch.manual_seed(0)
    _, trainer = train(max_steps=4, log_every_n_steps=1, logger=CSVLogger("csv", name="", version=""))
    rows = [row for row in csv.DictReader(Path("csv/metrics.csv").read_text().splitlines()) if row["train/loss"]]
    assert [float(row["train/learning_rate"]) for row in rows] == pytest.approx(
        [4.268e-4, 2.5e-4, 7.32e-5, 0], abs=1e-7
    )
    assert float(rows[0]["train/loss"]) == pytest.approx(first_loss)
    assert {"train/loss", "val/log_likelihood"} <= set(trainer.callback_metrics)


@pytest.mark.slow
@pytest.mark.parametrize("score", ["rmse", "coverage_90", "mae"])
def test_a_callback_can_monitor_any_logged_score(score):
    model, stopper = CNP(width=16), EarlyStopping(f"val/{score}", min_delta=10, patience=1)
    model.extra_metrics = {"mae": MeanAbsoluteError()}
    seen, trainer = train(model=model, callbacks=[stopper], max_steps=9, val_check_interval=2)
    assert seen.validated == [2, 4]
    assert trainer.callback_metrics[f"val/{score}"].item() == pytest.approx(model.scores["val"][score])


def test_accumulation_does_not_scale_the_logged_loss():
    losses = []
    for steps, accumulated in [(2, 1), (1, 2)]:
        torch.manual_seed(0)
        losses.append(
            train(max_steps=steps, accumulate_grad_batches=accumulated)[1].callback_metrics["train/loss"].item()
        )
    assert losses[0] == pytest.approx(losses[1], rel=0.01)


def test_a_loaders_data_set_can_go_to_a_spawned_worker():
    _, trainer = train(max_steps=1, callbacks=[type("Unpicklable", (Callback,), {})()])
    copy = pickle.loads(pickle.dumps(trainer.datamodule.train_dataloader().dataset))
    assert [copy[3].yc.sum().item()] == stream_of([3])


class Doubled(GPDataModule):
    def make_batch(self, stream, index, rng):
        batch = super().make_batch(stream, index, rng)
        return batch._replace(yc=2 * batch.yc)


@pytest.mark.parametrize("data", [GPDataModule(exact_targets=True), DigitsDataModule(batch_size=8), Doubled()])
def test_a_rank_makes_exactly_its_share_of_the_batch(monkeypatch, data):
    data.setup("fit")
    monkeypatch.setattr(data, "_ranks", lambda: (1, 4))
    share = next(iter(data.train_dataloader()))
    torch.testing.assert_close(share, data.batch("train", 0).select(slice(1, None, 4)), atol=0, rtol=0)
