"""Attention weights, noted as a model runs. Fused and folded attention never form them, so this costs only while on."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor, nn


class Recorder:
    def __init__(self, model: nn.Module) -> None:
        self.names = {module: name.removesuffix(".attention") for name, module in model.named_modules()}
        self.running: list[nn.Module] = [model]
        self._noted: dict[str, list[Tensor]] = defaultdict(list)

    def note(self, weights: Tensor, block: nn.Module | None = None) -> None:
        """[B, H, readers, sources], in any scale. By default they are the innermost running module's."""
        self._noted[self.names[self.running[-1] if block is None else block]].append(weights)

    def take(self) -> dict[str, list[Tensor]]:
        """All that has been noted since the last call, by block and in order."""
        noted, self._noted = self._noted, defaultdict(list)
        return noted

    def enter(self, module: nn.Module, *args: Any) -> None:
        self.running.append(module)

    def leave(self, *args: Any) -> None:
        self.running.pop()


_BY_THREAD: dict[int, Recorder] = {}


def recorder() -> Recorder | None:
    """A compiled graph sees only that the table is empty."""
    return _BY_THREAD.get(threading.get_ident()) if _BY_THREAD else None


@contextmanager
def recording(model: nn.Module) -> Iterator[Recorder]:
    """The hooks tell whose weights are noted, and also make every block call its layers rather than fold them."""
    own = Recorder(model)
    with ExitStack() as undo:
        for module in model.modules():
            undo.enter_context(module.register_forward_pre_hook(own.enter))
            undo.enter_context(module.register_forward_hook(own.leave))
        _BY_THREAD[threading.get_ident()] = own
        undo.callback(_BY_THREAD.pop, threading.get_ident())
        yield own
