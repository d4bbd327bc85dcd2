"""``np-lightning export``"""

from pathlib import Path

from np_lightning.cli.options import parse_options
from np_lightning.errors import UsageError
from np_lightning.storage.checkpoints import export_weights
from np_lightning.storage.ownership import output_file


def export(ckpt_path: str, out: str, root: str | None = None) -> None:
    """Copy a checkpoint without its training state, which leaves a third of its size.

    Args:
        ckpt_path: A checkpoint or a run folder.
        out: The file to write.
        root: The folder of images for the copy to name, such as data. By default it keeps the run's absolute path.
    """
    if Path(out).expanduser().is_file():
        raise UsageError(f"{out} exists already. Delete it, or choose another --out.")
    export_weights(ckpt_path, output_file(out, "--out"), root=root)
    print(f"Wrote {out}")


def run(command: str, args: list[str]) -> None:
    export(**parse_options(command, export, args))
