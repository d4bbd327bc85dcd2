"""``np-lightning export``"""

from pathlib import Path
from typing import Literal

from np_lightning.cli.options import parse_options
from np_lightning.errors import UsageError
from np_lightning.storage import checkpoint_format
from np_lightning.storage.checkpoints import export_weights
from np_lightning.storage.ownership import output_file


def export(ckpt_path: str, out: str, root: str | None = None, format: Literal["ckpt", "onnx"] = "ckpt") -> None:
    """Copy a checkpoint without its training state, which leaves a third of its size, or write it as ONNX graphs.

    Args:
        ckpt_path: A checkpoint, a run folder or shipped weights.
        out: The file to write, or for onnx the folder.
        root: The folder of images for the copy to name, such as data. By default it keeps the run's absolute path.
        format: ckpt, or onnx for condition.onnx and query.onnx, which needs the onnx extra.
    """
    if Path(out).expanduser().is_file():
        raise UsageError(f"{out} exists already. Delete it, or choose another --out.")
    if format == "ckpt":
        export_weights(ckpt_path, output_file(out, "--out"), root=root)
        print(f"Wrote {out}")
    elif root is not None:
        raise UsageError("--root is for --format ckpt. An ONNX graph names no data.")
    else:
        _export_graphs(ckpt_path, Path(out).expanduser())


def _export_graphs(ckpt_path: str, folder: Path) -> None:
    try:
        from np_lightning.integrations.onnx import dtype_of, export_onnx
    except ModuleNotFoundError as error:
        raise UsageError(
            f"--format onnx needs {error.name}. Install it with: pip install 'np-lightning[onnx]'"
        ) from error
    from np_lightning.models import NeuralProcess

    model = NeuralProcess.load_from_checkpoint(checkpoint_format.locate_finished(ckpt_path))
    for path in export_onnx(model, folder):
        print(f"Wrote {path}")
    print(f"They agree with the model, and take {str(dtype_of(model)).removeprefix('torch.')}.")


def run(command: str, args: list[str]) -> None:
    export(**parse_options(command, export, args))
