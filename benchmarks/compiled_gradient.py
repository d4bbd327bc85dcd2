"""The gradient's relative error against float32 under mixed precision, uncompiled and compiled.

The backend aot_eager traces the backward pass as the real compiler does, and needs no C++ compiler.
"""

from unittest.mock import patch

import torch
from lightning.pytorch import Trainer

import np_lightning
from np_lightning.data import GPDataModule
from tests.helpers import SILENT

CASES = {"gp-1d-lattice": "true", "gp-1d": "step"}


def traced(function, options=None, compile=torch.compile, **arguments):
    return compile(function, backend="aot_eager", **arguments)


def gradient(weights, dtype=None, compile="false"):
    model, data = np_lightning.load(weights).train(), GPDataModule()
    model.trainer = Trainer(accelerator="cpu", **SILENT)
    model.trainer.datamodule = data
    model.configure_blocks(compile == "true")
    model.compile_step(compile == "step")
    torch.compiler.reset()
    with torch.autocast("cpu", dtype, enabled=dtype is not None):
        loss = model.training_step(data.batch("train", 0), 0)
    return torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(model.parameters()))])


if __name__ == "__main__":
    with patch("torch.compile", traced):
        for weights, compiled in CASES.items():
            exact = gradient(weights)
            for dtype in (torch.bfloat16, torch.float16):
                for compile in ("false", compiled):
                    error = (gradient(weights, dtype, compile) - exact).norm() / exact.norm()
                    print(f"{weights}, {dtype}, --compile {compile}: {error:.4f}", flush=True)
