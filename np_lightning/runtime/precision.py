"""What mixed precision needs beyond what Lightning and torch do."""

from collections.abc import Callable
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from torch import Tensor
from torch.nn.utils import clip_grad_norm_, clip_grad_value_


def compile_for_training(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """``torch.compile``, told that the backward pass runs outside autocast, as it does under Lightning.

    Torch would trace it under the caller's autocast, and so take the gradients of float32 regions in half precision.
    """
    compiled = torch.compile(function, **options)
    return torch._functorch.config.patch(backward_pass_autocast="off")(compiled)  # type: ignore[attr-defined]


def full_precision_product(a: Tensor, b: Tensor) -> Tensor:
    """a @ b, for products whose large terms cancel. TF32, which Lightning advises, would keep only three digits."""
    if a.dtype == torch.float32 and _products_are_rounded(a.device.type):
        return (a.double() @ b.double()).float()
    return a @ b


@torch.compiler.assume_constant_result
def _products_are_rounded(device_type: str) -> bool:
    backend = {"cuda": torch.backends.cuda, "cpu": torch.backends.mkldnn}.get(device_type)
    return backend is not None and backend.matmul.fp32_precision not in ("ieee", "none")


def scaler_still_applied(trainer: Trainer, optimizer: Any) -> Any:
    """The gradient scaler, if there is one and Lightning has left it for a fused optimiser to undo."""
    fused = getattr(optimizer, "_step_supports_amp_scaling", False)
    return getattr(trainer.precision_plugin, "scaler", None) if fused else None


def clip_gradients(model: LightningModule, optimizer: Any, limit: float, algorithm: str | None) -> None:
    """Lightning refuses to clip for a fused optimiser under mixed precision, so unscale and clip here."""
    if scaler := scaler_still_applied(model.trainer, optimizer):
        scaler.unscale_(optimizer)
    clip = clip_grad_value_ if algorithm == "value" else clip_grad_norm_
    clip(model.parameters(), limit)
