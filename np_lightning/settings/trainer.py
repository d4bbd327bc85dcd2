"""The user's Trainer, built around our callbacks and logger."""

import math
import os
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar, Timer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from np_lightning.errors import UsageError
from np_lightning.runtime.devices import automatic_device, hide_unusable_gpu
from np_lightning.runtime.lightning_internals import trains_in_other_processes

PRECISIONS = ("32", "32-true", "bf16", "bf16-mixed", "16", "16-mixed")


def make_trainer(given: dict[str, Any], callbacks: list[Callback], logger: Logger | None = None) -> Trainer:
    """``given`` holds the Trainer's arguments. Its ``max_time`` is left to RunGuard."""
    _check_hardware(given)
    theirs, plugins = as_list(given["callbacks"]), as_list(given["plugins"])
    if given["enable_progress_bar"] is False or any(isinstance(callback, ProgressBar) for callback in theirs):
        callbacks = [callback for callback in callbacks if not isinstance(callback, ProgressBar)]
    options: dict[str, Any] = given | {
        "callbacks": [*callbacks, *theirs],
        "logger": [*as_list(logger), *as_list(given["logger"])] or False,
        "max_time": None,
        "enable_checkpointing": given["enable_checkpointing"] or any(isinstance(each, Checkpoint) for each in theirs),
        "accelerator": automatic_device() if given["accelerator"] == "auto" else given["accelerator"],
    }
    # Under Slurm, Lightning would load any such file in place of the weights that it was given.
    if any(Path(given["default_root_dir"] or ".").glob("hpc_ckpt_*")):
        options["default_root_dir"] = os.devnull
    try:
        if not any(isinstance(plugin, ClusterEnvironment) for plugin in plugins):
            options["plugins"] = [*plugins, *as_list(_cluster_environment(given))]
        trainer = Trainer(**options)
    except (MisconfigurationException, ValueError, RuntimeError) as error:
        raise UsageError(f"Lightning refused the --trainer settings: {error}") from error
    if isinstance(getattr(trainer.strategy, "cluster_environment", None), SLURMEnvironment):
        _check_slurm_tasks(trainer.num_devices, trainer.num_nodes)
    rank_zero_only.rank = trainer.global_rank  # type: ignore[attr-defined]
    if trains_in_other_processes(trainer):
        raise UsageError(
            "Several devices need the strategy ddp, from a script or the command. In a notebook, use one device."
        )
    return trainer


def max_seconds(given: dict[str, Any]) -> float:
    try:
        limit = Timer(given["max_time"]).time_remaining()
    except MisconfigurationException as error:
        raise UsageError(f"trainer.max_time must look like DD:HH:MM:SS, got {given['max_time']}.") from error
    return math.inf if limit is None else limit


def _cluster_environment(given: dict[str, Any]) -> ClusterEnvironment | None:
    """A run on one device ignores the cluster's variables. None is requeued by Lightning, since RunGuard saves it."""
    devices, one_node = given["devices"], given["num_nodes"] == 1
    one_device = len(devices) == 1 if isinstance(devices, list) else str(devices) == "1"
    if one_node and one_device:
        return LightningEnvironment()
    if "SLURM_NTASKS" not in os.environ or TorchElasticEnvironment.detect():
        return None
    if one_node and os.environ["SLURM_NTASKS"] == "1":  # so Lightning must start the other processes
        return LightningEnvironment()
    return SLURMEnvironment(auto_requeue=False) if SLURMEnvironment.detect() else None


def _check_slurm_tasks(devices: int, nodes: int) -> None:
    needed = {"SLURM_NTASKS": devices * nodes, "SLURM_NTASKS_PER_NODE": devices, "SLURM_NNODES": nodes}
    for name, count in needed.items():
        if os.environ.get(name, str(count)) != str(count):
            raise UsageError(
                f"--trainer.devices {devices} and --trainer.num_nodes {nodes} do not fit this Slurm job, which has "
                f"{name}={os.environ[name]}. Use srun with --nodes={nodes} --ntasks-per-node={devices}, or change them."
            )


def _check_hardware(given: dict[str, Any]) -> None:
    # Lightning touches CUDA even in a run on the CPU.
    reason = hide_unusable_gpu() or "torch finds none"
    if given["accelerator"] in ("gpu", "cuda") and not (torch.cuda.is_available() or torch.mps.is_available()):
        raise UsageError(
            f"--trainer.accelerator asks for a GPU, but {reason}. To do without, pass --trainer.accelerator cpu."
        )
    if given["precision"] is not None and str(given["precision"]) not in PRECISIONS:
        raise UsageError(f"--trainer.precision must be 32-true, bf16-mixed or 16-mixed, got {given['precision']}.")


def as_list(value: Any) -> list:
    if value is None or isinstance(value, bool):
        return []
    return list(value) if isinstance(value, list | tuple) else [value]
