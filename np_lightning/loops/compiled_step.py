"""The whole training loss as one compiled graph, for each of a few padded shapes.

An eager step is some thousand small operations, and a GPU spends most of it waiting for the next. A CUDA graph
launches them all at once, but needs fixed shapes.
"""

import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch import Tensor

from np_lightning.batch import Batch
from np_lightning.errors import UsageError
from np_lightning.runtime.precision import compile_for_training


class CompiledStep:
    """Pads a batch to the smallest of the data's shapes (N, M) that holds it. One that fits none stays eager."""

    def __init__(self) -> None:
        self.shapes: list[tuple[int, int]] = []
        self._data: Any = None  # whose shapes those are
        self._compiled: dict[bool, Callable[..., Tensor]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_data": None, "_compiled": {}}

    def loss(self, model: Any, batch: Batch) -> Tensor:
        self._take_shapes(getattr(model.trainer, "datamodule", None))
        fitting = [(n, m) for n, m in self.shapes if batch.xc.shape[1] <= n and batch.xt.shape[1] <= m]
        if not fitting:
            warnings.warn("Batches that are larger than the data's padded_shapes() are not compiled.", stacklevel=1)
            return model.loss(batch)
        # A replay overwrites the gradients of the one before, which accumulation still needs.
        cuda_graphs = batch.xc.is_cuda and model.trainer.accumulate_grad_batches == 1
        if cuda_graphs not in self._compiled:
            # Torch limits the compilations of each code object, so every model gets a copy of its own.
            own = FunctionType(_loss.__code__.replace(), _loss.__globals__)
            mode = "reduce-overhead" if cuda_graphs else None
            self._compiled[cuda_graphs] = compile_for_training(own, fullgraph=True, dynamic=False, mode=mode)
        if cuda_graphs:
            torch.compiler.cudagraph_mark_step_begin()
        return self._compiled[cuda_graphs](model, batch.padded_to(*fitting[0]))

    def _take_shapes(self, data: Any) -> None:
        if not hasattr(data, "padded_shapes"):
            raise UsageError("A compiled step takes its shapes from a TaskDataModule. Pass one to Trainer.fit.")
        if data is not self._data:
            self.shapes, self._data, self._compiled = sorted(set(data.padded_shapes()), key=sum), data, {}


def _loss(model: Any, batch: Batch) -> Tensor:
    return model.loss(batch)
