"""``np-lightning bandit`` and ``np-lightning bo``"""

from pathlib import Path
from typing import Any

from np_lightning.cli.options import parse_options
from np_lightning.data.gp_prior import KERNELS, KernelName
from np_lightning.errors import UsageError, require_positive
from np_lightning.evaluation.bandit import DELTAS
from np_lightning.report import write_report
from np_lightning.runtime.devices import choose_device
from np_lightning.storage.ownership import require_own_records
from np_lightning.training.decisions import Record, Rollouts, run_bandit, run_bo


def bandit(
    model: str,
    out: str = "runs/bandit",
    runs: int = 50,
    steps: int = 2000,
    deltas: list[float] | None = None,
    samples: int | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    overwrite: bool = False,
    report: bool = True,
) -> None:
    """Play the wheel bandit by the highest mean + std, beside two reference policies.

    Args:
        model: A checkpoint or run folder, trained on the wheel.
        out: The folder for the record, tables and figures.
        runs: Independent runs for each δ.
        steps: Points in a run.
        deltas: Radii of the low-reward disk, by default 0.7 0.9 0.95 0.99 0.995.
        samples: Draws of a latent or bootstrap model, by default the checkpoint's.
        seed: Seed of the points and the noise.
        device: Such as cpu or cuda:1. auto takes a GPU if there is one.
        threads: CPU threads. By default torch chooses.
        overwrite: Replace a record that is in the folder.
        report: Also make the tables and figures.
    """
    if not all(0 < delta < 1 for delta in deltas or DELTAS):
        raise UsageError(f"deltas must lie between 0 and 1, got {deltas}.")
    path, sizes = Path(out, "bandit.json").expanduser(), {"runs": runs, "steps": steps}
    check_records([path], overwrite, samples, seed, sizes)
    rollouts = Rollouts(model, path, choose_device(device, threads), samples, sizes, seed)
    show(run_bandit(rollouts, deltas or DELTAS), path.parent, report)


def bo(
    model: str,
    out: str = "runs/bo",
    functions: int = 100,
    steps: int = 100,
    kernels: list[KernelName] | None = None,
    fitted_gp: bool = True,
    repeats: bool | None = None,
    samples: int | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    overwrite: bool = False,
    report: bool = True,
) -> None:
    """Minimise GP draws by expected improvement, beside random search and a fitted GP.

    Args:
        model: A checkpoint, a run folder or shipped weights, trained on 1-D GP draws.
        out: The folder for the record, tables and figures.
        functions: Objectives for each kernel.
        steps: Evaluations after the random first one.
        kernels: The objectives' kernels, by default all three.
        fitted_gp: Also run the GP with fitted hyperparameters.
        repeats: Whether the model may evaluate a point again. The paper's may, and random search and the fitted GP
            may not, so by default it searches both ways.
        samples: Draws of a latent or bootstrap model, by default the checkpoint's.
        seed: Seed of the objectives and starting points.
        device: Such as cpu or cuda:1. auto takes a GPU if there is one.
        threads: CPU threads. By default torch chooses.
        overwrite: Replace a record that is in the folder.
        report: Also make the tables and figures.
    """
    if steps >= 1000:
        raise UsageError(f"steps must be fewer than the grid's 1,000 points, got {steps}.")
    path, sizes = Path(out, "bo.json").expanduser(), {"functions": functions, "steps": steps}
    second = path.with_name("bo_no_repeats.json")
    rules = {path: True, second: False} if repeats is None else {path: repeats}
    check_records([path, second], overwrite, samples, seed, sizes)
    rollouts = Rollouts(model, path, choose_device(device, threads), samples, sizes, seed)
    records = run_bo(rollouts, kernels or KERNELS, fitted_gp, rules)
    if second not in records:  # an earlier search's, which a report would mix with this one
        second.unlink(missing_ok=True)
    show(records, path.parent, report)


def check_records(records: list[Path], overwrite: bool, samples: int | None, seed: int, sizes: dict[str, int]) -> None:
    require_positive(**sizes, samples=1 if samples is None else samples)
    if seed < 0:
        raise UsageError(f"seed must not be negative, got {seed}.")
    require_own_records(records, kind=records[0].stem)
    for record in records:
        if record.exists() and not overwrite:
            raise UsageError(f"{record} exists already. Choose another --out, or pass --overwrite.")


def show(records: dict[Path, Record], folder: Path, report: bool) -> None:
    if report:
        print(write_report(list(records.values()), folder).as_text())
        print(f"Tables and figures: {folder / 'report.md'}")
    for path in records:
        print(f"Record: {path}")


def run(command: str, args: list[str]) -> None:
    function: Any = {"bandit": bandit, "bo": bo}[command]
    function(**parse_options(command, function, args))
