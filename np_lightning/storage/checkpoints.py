"""Writing checkpoints so that a kill or a full disk leaves the previous one."""

import io
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO

from np_lightning.errors import UsageError
from np_lightning.storage import checkpoint_format
from np_lightning.storage.files import write_bytes


def write_checkpoint(checkpoint: dict[str, Any], path: Path) -> None:
    content = io.BytesIO()
    torch.save(checkpoint, content)  # torch's own file writer reports a full disk as a failed assertion
    write_bytes(path, content.getvalue())


def export_weights(
    source: str | Path, target: Path, weights: dict[str, torch.Tensor] | None = None, root: str | None = None
) -> None:
    """Copy a checkpoint without its optimiser and loop state, which leaves a third of its size."""
    checkpoint = checkpoint_format.read(checkpoint_format.locate_finished(source))
    if root is not None:
        arguments = (checkpoint[checkpoint_format.KEY].get("data") or {}).get("init_args", {})
        if "root" not in arguments:
            raise UsageError("--root is for a model that trained on a folder of images, and this one did not.")
        arguments["root"] = root
    packed = _sharing_storage(weights or checkpoint["state_dict"])
    write_checkpoint({checkpoint_format.KEY: checkpoint[checkpoint_format.KEY], "state_dict": packed}, target)


def _sharing_storage(weights: dict[str, Any]) -> dict[str, Any]:
    """As views of one storage for each dtype, the tensors need a few entries in the archive, not hundreds."""
    packed, tensors = dict(weights), {name: each for name, each in weights.items() if isinstance(each, torch.Tensor)}
    for dtype in {tensor.dtype for tensor in tensors.values()}:
        flat = {name: tensor.flatten() for name, tensor in tensors.items() if tensor.dtype == dtype}
        views = torch.cat(list(flat.values())).split([len(each) for each in flat.values()])
        packed |= {name: view.view_as(tensors[name]) for name, view in zip(flat, views, strict=True)}
    return packed


class AtomicCheckpointIO(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        write_checkpoint(checkpoint, Path(path))

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return checkpoint_format.read(path)
