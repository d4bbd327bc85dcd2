"""A task's further inputs: named tensors that go to a model's ``encode`` beside the context."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from np_lightning.errors import UsageError


class ExtraInputs(NamedTuple):
    """Those that an ``encode`` names after ``xc``, ``yc`` and ``mask``."""

    owner: str = ""  # the model's class
    names: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    takes_any: bool = False

    @classmethod
    def of(cls, owner: str, encode: Callable[..., Any]) -> "ExtraInputs":
        parameters = list(inspect.signature(encode).parameters.values())
        further = [each for index, each in enumerate(parameters) if index > 3 or each.kind == each.KEYWORD_ONLY]
        named = [each for each in further if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        required = tuple(each.name for each in named if each.default is each.empty)
        takes_any = any(each.kind == each.VAR_KEYWORD for each in parameters)
        return cls(owner, tuple(each.name for each in named), required, takes_any)

    def among(self, extras: Mapping[str, Tensor] | None) -> dict[str, Tensor]:
        """What the model takes of a batch's. A baseline takes none, and so runs on any task."""
        taken = {name: part for name, part in (extras or {}).items() if self.takes_any or name in self.names}
        for name in self.required:
            if name not in taken:
                raise UsageError(
                    f"{self.owner}.encode needs the further input '{name}'. A task gives it by "
                    f"batch.with_extras({name}=...), and a caller by condition(xc, yc, {name}=...)."
                )
        return taken

    def checked(
        self, extras: Mapping[str, Tensor], num_tasks: int, device: torch.device, dtype: torch.dtype
    ) -> dict[str, Tensor]:
        """Of a caller, who means each one to be read. Real numbers get the model's precision."""
        check_extras(extras, num_tasks)
        if unknown := set(extras) - set(self.among(extras)):
            raise UsageError(f"{self.owner}.encode takes no further input '{min(unknown)}'.")
        return {
            name: (part.to(dtype) if part.is_floating_point() else part).to(device) for name, part in extras.items()
        }


def check_extras(extras: Mapping[str, Any] | None, num_tasks: int) -> None:
    """Devices and pictures take some of a batch's tasks, and so need one row for each."""
    for name, part in (extras or {}).items():
        if not isinstance(part, Tensor) or part.shape[:1] != (num_tasks,):
            got = list(part.shape) if isinstance(part, Tensor) else type(part).__name__
            raise UsageError(
                f"The further input '{name}' must be a tensor with the {num_tasks} tasks along its first axis, got "
                f"{got}. Expand one that all tasks share."
            )
