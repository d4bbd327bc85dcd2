"""`np_lightning.fit`, as a script or a notebook calls it."""

import csv
import logging
import os
import pickle
import random
import signal
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback
from lightning.pytorch.loggers import CSVLogger

import np_lightning
from np_lightning.errors import RunStopped, UsageError
from np_lightning.models import CNP
from tests.fixtures.my_model import Lines, MeanPool
from tests.helpers import assert_same_weights, board_of, checkpoint_of, fit_args, record_of

pytestmark = pytest.mark.slow

BRIEF = {"trainer.max_steps": 4, "eval_batches": 3, "trainer.accelerator": "cpu"}
SMALL = BRIEF | {"model.width": 16}


def test_the_function_gives_the_commands_run(cli):
    run = np_lightning.fit("cnp_gp", SMALL | {"seed": np.int64(3)})
    cli(*fit_args("cnp_gp", 4, "typed", "--seed=3"))
    assert run.folder == Path("runs/cnp_gp/seed3") and run.record == record_of(run.folder)
    assert run.record["scores"] == record_of("typed")["scores"]
    assert_same_weights(run.folder, "typed")

    again = np_lightning.fit(Path("typed/config.yaml"))
    for model in (run.model, again.model, pickle.loads(pickle.dumps(run.model))):
        assert not model.training
        torch.testing.assert_close(model.state_dict(), checkpoint_of("typed")["state_dict"], atol=0, rtol=0)


def test_a_finished_run_gives_the_model_that_it_first_gave():
    first, again = (np_lightning.fit("cnp_gp", SMALL).model for _ in range(2))
    assert first.trained_on == again.trained_on == np_lightning.load("runs/cnp_gp/seed0").trained_on
    assert again.trained_on["class_path"] == "np_lightning.data.GPDataModule"


def test_instances_take_the_place_of_the_configs_own():
    class InANotebook(MeanPool):
        pass

    model = InANotebook(width=8).eval()
    run = np_lightning.fit("cnp_gp", BRIEF, model=model, data=Lines(batch_size=2))
    assert run.model is model and run.folder == Path("runs/cnp_gp_inanotebook_lines/seed0")
    assert (run.record["model"]["label"], run.record["source"]["name"]) == ("InANotebook", "Lines")
    assert run.record["settings"]["model.init_args.width"] == 8
    with pytest.raises(UsageError, match="width: 8 there, 9 here"):
        np_lightning.fit("cnp_gp", BRIEF, model=InANotebook(width=9), data=Lines(batch_size=2))


def test_a_configs_model_takes_its_sizes_from_a_data_instance():
    data = np_lightning.data.WheelDataModule(num_context=5)
    model = np_lightning.fit(["cnp_gp", {"model": {"width": 16}}], BRIEF, data=data, run_dir="here").model
    assert (model.dim_x, model.dim_y) == (2, 5) and Path("here/result.json").exists()


@pytest.mark.parametrize(
    ("overrides", "instances", "expected"),
    [
        ({"trainer.max_step": 3}, {}, "Did you mean 'trainer.max_steps'"),
        ({"model.width": 3}, {"model": CNP(width=16)}, "pass its settings to its constructor"),
        ({}, {"model": CNP}, "must be an instance"),
        ({}, {"model": CNP(dim_x=2, width=16)}, "the data has dim_x=1"),
        ({"trainer.max_time": "soon"}, {}, "DD:HH:MM:SS"),
        ({"trainer.devices": 2, "trainer.strategy": "ddp_notebook"}, {}, "In a notebook, use one device"),
        ({"compile": "steps"}, {}, "compile"),
    ],
)
def test_a_mistake_is_an_exception(overrides, instances, expected):
    with pytest.raises(UsageError, match=expected):
        np_lightning.fit("cnp_gp", BRIEF | overrides, **instances)


def process_state():
    return {
        "signals": {number: signal.getsignal(number) for number in signal.valid_signals()},
        "environment": dict(os.environ),
        "torch": [
            torch.get_num_threads(),
            torch.are_deterministic_algorithms_enabled(),
            torch.backends.cudnn.benchmark,
        ],
        "random": [random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()],
        "warnings": list(warnings.filters),
        "logging": logging.getLogger("lightning.pytorch").level,
    }


class Interrupts(Callback):
    def __init__(self, hook):
        setattr(self, hook, lambda *args, **kwargs: signal.raise_signal(signal.SIGINT))


@pytest.mark.parametrize(
    ("hook", "raised"), [("none", None), ("on_train_batch_start", RunStopped), ("on_fit_start", KeyboardInterrupt)]
)
def test_the_process_is_left_as_it_was(hook, raised):
    settings = {"threads": 2, "trainer.deterministic": True, "trainer.callbacks": [Interrupts(hook)]}
    before = process_state()
    if raised:
        with pytest.raises(raised):
            np_lightning.fit("cnp_gp", SMALL | settings)
    else:
        np_lightning.fit("cnp_gp", SMALL | settings)
    assert process_state() == before


def test_a_time_limit_saves_and_the_next_start_continues():
    stopped = [np_lightning.fit("cnp_gp", SMALL | {"trainer.max_time": "00:00:00:00"}) for _ in range(2)][-1]
    assert stopped.record is None and not (stopped.folder / "result.json").exists()
    assert checkpoint_of(stopped.folder)["global_step"] == 2
    assert np_lightning.fit("cnp_gp", SMALL).record["run"]["steps"] == 4


def test_every_logger_gets_the_loss_the_rate_the_scores_and_the_settings():
    logger = CSVLogger("csv", name="", version="")
    run = np_lightning.fit("cnp_gp", SMALL | {"trainer.logger": logger, "trainer.log_every_n_steps": 2})
    rows = list(csv.DictReader(Path("csv/metrics.csv").read_text().splitlines()))
    board = board_of(run.folder)
    for tag in ("train/loss", "train/learning_rate", "train/gradient_norm", "val/exact_gp", "test/rbf"):
        theirs = {int(row["step"]): float(row[tag]) for row in rows if row[tag]}
        assert theirs == pytest.approx({event.step: event.value for event in board.Scalars(tag)}) and 4 in theirs
    assert "model.width: 16" in Path("csv/hparams.yaml").read_text()
    assert sorted(board.Tags()["scalars"])[1:3] == ["overview/loss", "overview/validation_score"]
