"""Time and memory against the context's size, from configs to result records."""

from pathlib import Path
from typing import Any

from np_lightning.data import GPDataModule
from np_lightning.errors import UsageError, require_positive
from np_lightning.evaluation.scaling import measure
from np_lightning.models import NeuralProcess
from np_lightning.records.identity import identify
from np_lightning.records.record import describe_model, write_record
from np_lightning.runtime.devices import choose_device
from np_lightning.runtime.progress import progress_bar
from np_lightning.settings import config_files
from np_lightning.settings.components import build
from np_lightning.settings.defaults import classes_in, with_defaults
from np_lightning.storage.ownership import require_own_records

TABLE_1_CONFIGS = [
    f"{name}_gp" for name in ("cnp", "canp", "np", "anp", "tnpd", "lbanp", "isanp", "isanp2", "local_isanp")
]
TIMED_SIZES = [128, 256, 512, 1024, 2048, 4096, 8192]


def scaling(
    out: str = "runs/scaling",
    configs: list[str] | None = None,
    context_sizes: list[int] | None = None,
    targets: int = 100,
    device: str = "auto",
    threads: int | None = None,
) -> list[Path]:
    """Measure the time and memory of a training step, conditioning and querying against the context's size.

    Args:
        out: The folder for the records, table and figures.
        configs: Configs whose models to measure, untrained. By default those of the paper's Table 1, and LocalISANP.
        context_sizes: By default the powers of two from 128 to 8,192.
        targets: Points in a query.
        device: Such as cpu or cuda:1. auto takes a GPU if there is one.
        threads: CPU threads. By default torch chooses.
    """
    sizes = sorted(set(context_sizes or TIMED_SIZES))
    require_positive(targets=targets, context_sizes=sizes[0])
    if len(sizes) < 2:
        raise UsageError("context_sizes needs at least two sizes, to show growth.")
    device = choose_device(device, threads)
    paths = [config_files.find(name) for name in configs or TABLE_1_CONFIGS]
    settings = [
        with_defaults(each, {"data": GPDataModule} | classes_in(each)) for each in map(config_files.load, paths)
    ]
    models = [_model(each).to(device) for each in settings]
    outputs = [Path(out, f"{config.stem}.json").expanduser() for config in paths]
    require_own_records(outputs, "scaling")
    with progress_bar("Measuring", len(models), "model") as bar:
        for config, model, path in zip(paths, models, outputs, strict=True):
            content: dict[str, Any] = {
                "model": describe_model(model),
                "run": {"name": config.stem},
                "context_sizes": sizes,
            }
            content |= {"targets": targets, "shortened_test": sizes[-1] < TIMED_SIZES[-1]}
            content["identity"] = identify(content | {"kind": "scaling"}, None, None)
            write_record(path, "scaling", content | {"results": measure(model, sizes, targets)}, model.device)
            bar.update()
    return outputs


def _model(settings: dict[str, Any]) -> NeuralProcess:
    if settings.get("init"):
        return NeuralProcess.load_from_checkpoint(settings["init"])
    return build("model", settings.get("model", {}))
