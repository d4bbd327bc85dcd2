"""Lightning advises TF32 products, whose factors keep ten bits. They are emulated here."""

from contextlib import contextmanager

import pytest
import torch
from torch.overrides import TorchFunctionMode

import np_lightning
from np_lightning.data import GPDataModule


class RoundedProducts(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func.__name__ in ("matmul", "__matmul__", "linear"):
            args = (*map(rounded, args[:2]), *args[2:])
        return func(*args, **kwargs or {})


def rounded(values):
    if values.dtype != torch.float32:
        return values
    return ((values.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


@contextmanager
def tf32():
    products = torch.backends.mkldnn.matmul
    usual, products.fp32_precision = products.fp32_precision, "tf32"
    try:
        with RoundedProducts():
            yield
    finally:
        products.fp32_precision = usual


@pytest.mark.slow
@pytest.mark.parametrize("weights", ["gp-1d", "gp-1d-stream", "gp-1d-lattice"])
@torch.no_grad()
def test_shipped_weights_score_the_same(weights):
    model, batch = np_lightning.load(weights), GPDataModule(batch_size=32).batch("val", 0)
    expected = model.loss(batch).item()
    with tf32():
        found = model.loss(batch).item()
    assert found != expected and found == pytest.approx(expected, abs=2e-3)
