"""How large a checkpoint may be once it is open: in proportion to its file, so that a small one fills no memory."""

import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from np_lightning.errors import UsageError

#: What is made of a file may be MAX_GROWTH times as much as the file holds, and these spare amounts.
MAX_GROWTH = 8
SPARE_BYTES, SPARE_TENSORS, SPARE_VALUES = 256 * 2**20, 2000, 100_000


def require_plain_archive(path: Path) -> None:
    """Before torch reads it. Torch writes archives without compression, but would unpack any."""
    with path.open("rb") as file:
        if file.read(2) != b"PK":  # or torch takes it for its oldest format, whatever follows
            raise zipfile.BadZipFile
        with zipfile.ZipFile(file) as archive:
            entries = archive.infolist()
            if sum(entry.file_size for entry in entries) > path.stat().st_size:
                raise UsageError(f"{path} is compressed, which a checkpoint never is. It may be huge once opened.")
            # Weights-only loading lets a pickle call bytearray(size).
            if any(b"\nbytearray\n" in archive.read(entry) for entry in entries if entry.filename.endswith(".pkl")):
                raise UsageError(f"{path} is not an np-lightning checkpoint: it holds a bytearray.")


def require_proportionate(content: Any, path: Path) -> None:
    """A pickle can repeat a list within itself, and a tensor one number, at no cost in the file."""
    size, tensors, count = path.stat().st_size, [], 0
    for value in values_in(content):
        count += 1 + (len(value) if isinstance(value, str) else 0) // 100
        if count > size + SPARE_VALUES:
            raise UsageError(f"{path} repeats its settings, and would be huge once opened.")
        if isinstance(value, Tensor):
            tensors.append(value)
    if (opened := bytes_of(tensors)) > MAX_GROWTH * size + SPARE_BYTES:
        raise UsageError(f"{path} has {size:,} bytes, and would be huge once opened: its tensors have {opened:,}.")


def values_in(content: Any) -> Iterator[Any]:
    """It, and all that its dicts and lists hold at any depth."""
    waiting = [iter([content])]
    while waiting:
        for value in waiting[-1]:
            yield value
            if isinstance(value, Mapping | list | tuple | set):
                waiting.append(iter(value.values() if isinstance(value, Mapping) else value))
                break
        else:
            waiting.pop()


def bytes_of(tensors: Iterable[Tensor]) -> int:
    """Tied weights count once."""
    sizes = {(each.data_ptr(), each.shape): each.numel() * each.element_size() for each in tensors}
    return sum(sizes.values())


class AllocationLimit(TorchFunctionMode):
    """Within it, torch makes tensors only in proportion to ``saved``, in bytes and in number.

    Each call is tried on the meta device first, so the one that would pass the limit allocates nothing.
    """

    def __init__(self, saved: Sequence[Tensor], refusal: str) -> None:
        super().__init__()
        self.bytes_left = MAX_GROWTH * bytes_of(saved) + SPARE_BYTES
        self.tensors_left = MAX_GROWTH * len(saved) + SPARE_TENSORS
        self.refusal = refusal

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not getattr(func, "__name__", "").endswith("_"):  # those work in place, or are Python's operators
            for size in _new_sizes(func, args, kwargs):
                self.bytes_left, self.tensors_left = self.bytes_left - size, self.tensors_left - 1
            if min(self.bytes_left, self.tensors_left) < 0:
                raise UsageError(self.refusal)
        return func(*args, **kwargs)


def _new_sizes(func: Callable, args: Sequence[Any], kwargs: dict[str, Any]) -> list[int]:
    """The bytes of each tensor that a call would allocate, as far as the meta device can tell."""
    with suppress(Exception), torch.device("meta"):  # the real call then says what is wrong
        args, kwargs = [_on_meta(each) for each in args], {name: _on_meta(each) for name, each in kwargs.items()}
        if "device" in kwargs:
            kwargs["device"] = "meta"
        given = [each.untyped_storage() for each in values_in([args, kwargs]) if isinstance(each, Tensor)]
        made = [each.untyped_storage() for each in values_in(func(*args, **kwargs)) if isinstance(each, Tensor)]
        return [storage.nbytes() for storage in made if not any(storage is other for other in given)]
    return []


def _on_meta(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_on_meta, value))
    return value.detach().to("meta") if isinstance(value, Tensor) else value
