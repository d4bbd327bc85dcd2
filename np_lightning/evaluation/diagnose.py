"""A model's diagnostics, from a checkpoint to a result record."""

import math
from pathlib import Path
from typing import Any

import torch

from np_lightning.errors import UsageError, require_positive
from np_lightning.evaluation.diagnostics import CONTEXT_SIZES, SHIFTS, WIDTHS, Diagnostics
from np_lightning.models import NeuralProcess
from np_lightning.records.identity import identify
from np_lightning.records.record import describe_model, write_record
from np_lightning.runtime.devices import choose_device
from np_lightning.runtime.progress import progress_bar
from np_lightning.runtime.seeding import seed_torch
from np_lightning.settings import config_files
from np_lightning.settings.components import data_for
from np_lightning.storage import checkpoint_format
from np_lightning.storage.ownership import require_free
from np_lightning.storage.restoring import restore
from np_lightning.training.run_checks import require_same_split
from np_lightning.training.token_maps import token_maps

FULL_BATCHES = 50


def diagnose(
    model: str,
    out: str = "runs/diagnose",
    config: str | None = None,
    batches: int = FULL_BATCHES,
    shifts: list[float] | None = None,
    widths: list[float] | None = None,
    context_sizes: list[int] | None = None,
    device: str = "auto",
    threads: int | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Score a model on shifted inputs, wider ranges and larger contexts, its calibration, and its joint score.

    It also maps the attention of a model that has pseudo-tokens.

    Args:
        model: A checkpoint, a run folder or shipped weights.
        out: The folder for the record, tables and figures.
        config: A config whose data to use, such as tasks/gp.yaml. By default the data that the model trained on.
        batches: Batches of 16 tasks for each score.
        shifts: What to add to every input, by default 0 0.5 1 2 4 10 100.
        widths: Multiples of the inputs' range, by default 1 2 4 8. For GP draws.
        context_sizes: By default 3 10 30 100 300 1000. For GP draws and images.
        device: Such as cpu or cuda:1. auto takes a GPU if there is one.
        threads: CPU threads. By default torch chooses.
        overwrite: Replace a record that is in the folder.
    """
    values = {"shift": shifts or SHIFTS, "width": widths or WIDTHS, "context": context_sizes or CONTEXT_SIZES}
    require_positive(batches=batches, widths=min(values["width"]), context_sizes=min(values["context"]))
    if not all(math.isfinite(value) for each in values.values() for value in each):
        raise UsageError("shifts and widths must be finite.")
    path = Path(out, "diagnose.json").expanduser()
    require_free([path], overwrite)
    weights = checkpoint_format.locate(model, tested=True)
    checkpoint = checkpoint_format.read(weights)
    saved = checkpoint[checkpoint_format.KEY]
    network = restore(checkpoint, NeuralProcess).to(choose_device(device, threads))
    settings = config_files.load(config_files.find(config)) if config else {}
    data = data_for(network, settings)
    data.units = network.units
    require_same_split(weights, saved, data)
    data.prepare_data()
    data.setup("test")
    network.check_sizes(first := data.batch(data.test_splits[0], 0))
    network.input_rules.check_batch(first)

    tests = Diagnostics(network, data, batches)
    measures: dict[str, Any] = {"shift": tests.shifted, "width": tests.widened, "context": tests.with_context}
    work: list[tuple[str, str, Any, Any]]
    work = [(part, f"{value:g}", measures[part], value) for part in values for value in sorted(set(values[part]))]
    work += [("joint", split, tests.joint, split) for split in data.test_splits]
    results: dict[str, Any] = {part: {} for part in (*values, "joint")}
    seed_torch(0, "diagnose", 0, network.device)
    with torch.no_grad(), progress_bar("Diagnosing", len(work) + 1, "test") as bar:
        for part, key, measure, value in work:
            if found := measure(value):
                results[part][key] = found
            bar.update()
        results["calibration"] = tests.calibration()
        if network.token_roles:
            data.setup("validate")
            results["tokens"] = token_maps(network, data)
        bar.update()

    record = {"model": describe_model(network), "run": saved.get("run", {}), "source": data.source()}
    record |= {"rollout": {"batches": batches}, "shortened_test": batches < FULL_BATCHES, "results": results}
    identity = identify(record, checkpoint_format.spec_of(data), saved.get("training"), data.digest(data.test_splits))
    write_record(path, "diagnose", record | {"identity": identity}, network.device)
    return [path]
