"""Compilation and activation checkpointing for the layer that a model repeats.

Layers of one class share their compiled code, so a deep stack compiles as quickly as one layer.
"""

from collections.abc import Callable, Iterable
from functools import cache, wraps
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from np_lightning.runtime.precision import compile_for_training

Method = TypeVar("Method", bound=Callable[..., Any])
Layer = TypeVar("Layer", bound=nn.Module)


def stack(layers: Iterable[Layer]) -> list[Layer]:
    """An ``nn.ModuleList`` whose items keep their type."""
    return cast(list[Layer], nn.ModuleList(layers))


class RepeatedBlock(nn.Module):
    """A module whose ``@hot`` methods follow the ``compile`` and ``recompute`` settings while training."""

    compiled = False
    recomputed = False

    def configure(self, compile: bool, recompute: bool) -> None:
        self.compiled, self.recomputed = compile, recompute


def hot(method: Method) -> Method:
    """Mark a method of a RepeatedBlock. Its arguments are positional, and the first is a tensor."""

    @wraps(method)
    def run(block: RepeatedBlock, first: Tensor, *rest: Any) -> Any:
        # Evaluation stays eager: its shapes and grad mode would each cost another compilation.
        if not (block.training and torch.is_grad_enabled()):
            return method(block, first, *rest)
        function = _compiled(method, first.device.type) if block.compiled else method
        if block.recomputed:
            return checkpoint(function, block, first, *rest, use_reentrant=False)
        return function(block, first, *rest)

    return cast(Method, run)


@cache
def _compiled(method: Callable[..., Any], device_type: str) -> Callable[..., Any]:
    from torch.fx.experimental import _config as shape_config

    # On a CPU the kernels of a small batch take about as long as calling them from Python would.
    compiled = compile_for_training(method, dynamic=True, options={"cpp_wrapper": device_type == "cpu"})
    # With duck shapes, a first batch with N = B would be taken for a rule.
    compiled = shape_config.patch(use_duck_shape=False)(compiled)  # type: ignore[attr-defined]
    # First, middle and last layers differ, for a few ranges of size.
    return torch._dynamo.config.patch(recompile_limit=32)(compiled)
