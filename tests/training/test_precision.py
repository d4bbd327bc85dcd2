import pytest
import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins import MixedPrecision

from np_lightning.data import GPDataModule
from np_lightning.models import CNP
from np_lightning.optim.recipe import Recipe
from tests.helpers import fit_args, record_of

norms = []


class GradientNorms(Callback):
    def on_train_batch_end(self, trainer, pl_module, *args):
        norms.append(torch.nn.utils.get_total_norm([weight.grad for weight in pl_module.parameters()]).item())


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
def test_gradients_are_clipped_in_every_precision(cli, precision):
    norms.clear()
    watch = f"--trainer.callbacks+={__name__}.GradientNorms"
    cli(*fit_args("isanp_gp", 4, "run", f"--trainer.precision={precision}", "--trainer.gradient_clip_val=0.01", watch))
    assert norms == pytest.approx([0.01] * 4, rel=1e-3)
    assert record_of("run")["precision"] in (precision, "bf16-mixed")  # on a CPU, Lightning uses bf16 for 16


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_a_gradient_scaler_is_undone_before_clipping(optimizer):
    """A GPU's 16-mixed path, which Lightning never takes on a CPU by itself."""
    norms.clear()
    plugin = MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu", init_scale=256))
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "limit_val_batches": 0}
    trainer = Trainer(
        accelerator="cpu", max_steps=3, plugins=plugin, gradient_clip_val=0.01, callbacks=GradientNorms(), **quiet
    )
    model = CNP(width=16)
    model.recipe = Recipe(optimizer)
    trainer.fit(model, GPDataModule())
    assert norms == pytest.approx([0.01] * 3, rel=1e-3)
