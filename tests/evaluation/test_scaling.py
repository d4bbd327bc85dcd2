import pytest
import torch

from np_lightning.evaluation import scaling
from np_lightning.evaluation.scaling import growth_exponent, measure
from np_lightning.models import CNP, ISANP, ConvCNP


def test_the_exponent_ignores_small_sizes():
    assert growth_exponent([1, 10, 20, 40], [50, 100, 400, 1600]) == pytest.approx(2)


@pytest.mark.slow
def test_isanp_queries_need_no_more_memory_for_a_larger_context():
    results = measure(ISANP(num_layers=2), [500, 1000], num_targets=10)
    small, large = results["condition"]["megabytes"]
    assert large / small == pytest.approx(2, rel=0.1) and small > 500 * 256 * 4 / 1e6
    assert results["query"]["megabytes"][0] == results["query"]["megabytes"][1]


def test_a_grids_memory_is_the_same_in_every_measurement(monkeypatch):
    monkeypatch.setattr(scaling, "MIN_SECONDS", 0)
    model, megabytes = ConvCNP(width=8), []
    for seed in (0, 4):
        torch.manual_seed(seed)
        megabytes.append(measure(model, [16, 32], num_targets=100)["query"]["megabytes"])
    assert megabytes[0] == megabytes[1]


def test_a_workspace_that_is_allocated_once_is_not_counted(monkeypatch):
    class WithWorkspace(CNP):
        workspace = None

        def loss(self, batch):
            self.workspace = torch.empty(10**7) if self.workspace is None else self.workspace
            return super().loss(batch)

    monkeypatch.setattr(scaling, "MIN_SECONDS", 0)
    assert max(measure(WithWorkspace(width=8), [4, 8], num_targets=2)["train"]["megabytes"]) < 1


def test_the_models_own_card_is_measured_and_awaited(monkeypatch):
    asked, card = [], torch.device("cuda:1")
    for name in ("reset_peak_memory_stats", "memory_allocated", "max_memory_allocated"):
        monkeypatch.setattr(torch.cuda, name, lambda device=None: asked.append(device) or 0)
    monkeypatch.setattr(torch.accelerator, "synchronize", lambda device=None: asked.append(device))
    monkeypatch.setattr(scaling, "MIN_SECONDS", 0)
    scaling._peak_bytes(list, card)
    scaling._least_seconds(list, card)
    assert asked == [card] * 6
