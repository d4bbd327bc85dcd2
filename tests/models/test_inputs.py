import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer

from np_lightning.data import GPDataModule
from np_lightning.errors import UsageError
from np_lightning.models import CNP
from tests.helpers import SILENT

GOOD = torch.zeros(2, 3, 1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"xc": torch.zeros(3, 1)}, "xc must have shape"),
        ({"xc": np.zeros((2, 3, 1))}, "xc must be a torch tensor"),
        ({"yc": torch.zeros(2, 3, 2)}, "yc must have shape"),
        ({"yc": torch.zeros(2, 4, 1)}, "yc must hold the tasks and points of xc"),
        ({"xc": torch.zeros(2, 0, 1), "yc": torch.zeros(2, 0, 1)}, "xc is empty"),
        ({"xc": GOOD + torch.inf}, "xc holds NaN or infinite"),
        ({"yc": GOOD + torch.nan}, "yc holds NaN, which this"),
        ({"mask": torch.ones(2, 3)}, "mask must be a bool tensor"),
        ({"mask": torch.tensor([[True] * 3, [False] * 3])}, "empty context"),
        ({"xt": torch.zeros(1, 3, 1)}, "xt must hold the context's 2 tasks"),
        ({"xt": GOOD + torch.nan}, "xt holds NaN"),
        ({"yt": torch.zeros(2, 3)}, "yt must have shape"),
        ({"yt": GOOD + torch.inf}, "yt holds infinite"),
    ],
)
def test_a_bad_argument_is_named(changes, message):
    given = {"xc": GOOD, "yc": GOOD, "mask": None, "xt": GOOD, "yt": GOOD} | changes
    with pytest.raises(ValueError, match=message):
        CNP().condition(given["xc"], given["yc"], given["mask"])(given["xt"]).log_prob(given["yt"])


def test_float64_tensors_give_the_float32_result():
    model, x, y = CNP(), torch.randn(2, 3, 1), torch.randn(2, 3, 1)
    wide = model.condition(x.double(), y.double())(x.double()).log_prob(y.double())
    assert torch.equal(wide, model.condition(x, y)(x).log_prob(y))


def test_lightning_still_calls_the_private_hook_that_checks_a_batch():
    class Spoiled(GPDataModule):
        def on_before_batch_transfer(self, batch, dataloader_idx):
            return batch._replace(xt=batch.xt * torch.nan)

    with pytest.raises(UsageError, match="xt holds NaN"):
        Trainer(accelerator="cpu", **SILENT).validate(CNP(width=4), Spoiled(val_batches=1, batch_size=1))
