"""A private name that Lightning renames would stop working in silence."""

import pytest
from lightning.pytorch import Trainer

from np_lightning.runtime.lightning_internals import skip_sigterm_broadcast, trains_in_other_processes
from tests.helpers import SILENT


@pytest.mark.parametrize(("strategy", "expected"), [("ddp", False), ("ddp_spawn", True), ("ddp_notebook", True)])
def test_strategies_that_end_in_another_process_are_told(strategy, expected):
    assert trains_in_other_processes(Trainer(accelerator="cpu", devices=2, strategy=strategy, **SILENT)) == expected


@pytest.mark.parametrize("skipped", [False, True])
def test_a_step_on_two_ranks_broadcasts_unless_that_is_skipped(monkeypatch, skipped):
    class Broadcast(BaseException):
        pass

    def broadcast(*args, **kwargs):
        raise Broadcast

    trainer = Trainer(accelerator="cpu", devices=2, strategy="ddp", **SILENT)
    monkeypatch.setattr("torch.distributed.is_initialized", lambda: True)
    monkeypatch.setattr("torch.distributed.broadcast", broadcast)
    if skipped:
        skip_sigterm_broadcast(trainer)
    with pytest.raises(StopIteration if skipped else Broadcast):  # the step goes on to fetch its batch
        trainer.fit_loop.epoch_loop.advance(iter([]))
