"""The bandit and Bayesian optimisation, from a checkpoint to a result record."""

import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from joblib import Memory

from np_lightning import __version__
from np_lightning.errors import UsageError
from np_lightning.evaluation import bandit, function_search
from np_lightning.evaluation.bandit import DELTAS
from np_lightning.evaluation.bayesopt import Surrogate, minimise, model_surrogate, simple_regret
from np_lightning.evaluation.fitted_gp import FittedGP
from np_lightning.evaluation.grid_search import GRID, GridSearches
from np_lightning.evaluation.rollouts import Rollouts
from np_lightning.models import NeuralProcess
from np_lightning.priors.gp import KERNELS, KernelName
from np_lightning.runtime.devices import choose_device
from np_lightning.storage.ownership import require_free

FULL_BANDIT, FULL_BO = {"runs": 50, "steps": 2000}, {"functions": 100, "steps": 100}
FULL_FUNCTION_SEARCH = {"runs": 30, "steps": 100}
WALKTHROUGH_STEPS = (1, 3, 6, 10)
NO_REPEATS = "bo_no_repeats.json"
RANDOM_SEARCH, FITTED_GP, KERNEL_NP = "Random search", "Fitted GP", "Shipped KernelNP"
#: The options of ``optimise`` that only one of its two benchmarks has, and their defaults.
OF_GP_DRAWS = {"functions": FULL_BO["functions"], "kernels": None, "repeats": None}
OF_TEST_FUNCTIONS = {"runs": FULL_FUNCTION_SEARCH["runs"], "kernel_np": True, "cache": None}


def play_bandit(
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
) -> list[Path]:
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
    """
    if not all(0 < delta < 1 for delta in deltas or DELTAS):
        raise UsageError(f"deltas must lie between 0 and 1, got {deltas}.")
    path, deltas = Path(out, "bandit.json").expanduser(), deltas or list(DELTAS)
    require_free([path], overwrite)
    rollouts = Rollouts(model, path, choose_device(device, threads), samples)
    protocol = rollouts.plan(seed, runs=runs, steps=steps)
    policy = bandit.UpperBoundPolicy(rollouts.model, **protocol)
    results = {str(d): rollouts.part(str(d), partial(bandit.play, policy, d, **protocol, show=True)) for d in deltas}
    references = {
        name: {str(delta): bandit.play(reference, delta, **protocol) for delta in deltas}
        for name, reference in bandit.REFERENCE_POLICIES.items()
    }
    content = {"results": results, "references": references, "own_protocol": rollouts.model.accepts_missing}
    return rollouts.finish("bandit", FULL_BANDIT, {path: content})


def optimise(
    model: str,
    out: str = "runs/bo",
    dim: int | None = None,
    functions: int = FULL_BO["functions"],
    runs: int = FULL_FUNCTION_SEARCH["runs"],
    steps: int = 100,
    kernels: list[KernelName] | None = None,
    fitted_gp: bool = True,
    kernel_np: bool = True,
    repeats: bool | None = None,
    samples: int | None = None,
    seed: int = 0,
    cache: str | None = None,
    device: str = "auto",
    threads: int | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Minimise GP draws in 1-D, or BoTorch's test functions in 2-D and 3-D, beside random search and a fitted GP.

    Args:
        model: A checkpoint, a run folder or shipped weights, trained on GP draws with as many inputs.
        out: The folder for the record, tables and figures.
        dim: The objectives' number of inputs: 1, 2 or 3. By default the fewest that the model takes.
        functions: In 1-D, objectives for each kernel.
        runs: In 2-D and 3-D, searches of each function, each from random points of its own.
        steps: Evaluations by expected improvement, after the random first ones.
        kernels: In 1-D, the objectives' kernels, by default all three.
        fitted_gp: Also run the GP with fitted hyperparameters.
        kernel_np: In 2-D and 3-D, also run the shipped weights `kernel`.
        repeats: In 1-D, whether the model may evaluate a point again. The paper's may, and random search and the
            fitted GP may not, so by default it searches both ways.
        samples: Draws of a latent or bootstrap model, by default the checkpoint's.
        seed: Seed of the objectives and starting points.
        cache: In 2-D and 3-D, a folder that keeps the reference methods' results for the next model's search.
        device: Such as cpu or cuda:1. auto takes a GPU if there is one.
        threads: CPU threads. By default torch chooses.
        overwrite: Replace a record that is in the folder.
    """
    path = Path(out, "bo.json").expanduser()
    require_free([path, path.with_name(NO_REPEATS)], overwrite)
    rollouts = Rollouts(model, path, choose_device(device, threads), samples)
    dim = _dimension(rollouts.model, dim)
    if dim == 1:
        _require_defaults(OF_TEST_FUNCTIONS, dim, runs=runs, kernel_np=kernel_np, cache=cache)
        return _search_gp_draws(
            rollouts, kernels, fitted_gp, repeats, rollouts.plan(seed, functions=functions, steps=steps)
        )
    _require_defaults(OF_GP_DRAWS, dim, functions=functions, kernels=kernels, repeats=repeats)
    wanted = {RANDOM_SEARCH: True, FITTED_GP: fitted_gp, KERNEL_NP: kernel_np}
    references = [name for name in wanted if wanted[name]]
    return _search_test_functions(rollouts, dim, references, cache, rollouts.plan(seed, runs=runs, steps=steps))


def _dimension(model: NeuralProcess, asked: int | None) -> int:
    known = [1, *function_search.FUNCTIONS]
    if asked is not None and asked not in known:
        raise UsageError(f"dim must be 1, 2 or 3, got {asked}.")
    for dim in [asked] if asked else known:
        if model.takes_inputs(dim) and model.dim_y == 1:
            return dim
    config = f"isanp_gp{asked}d" if asked in function_search.FUNCTIONS else "isanp_gp"
    raise UsageError(
        f"These objectives need a model with dim_x={asked or '1, 2 or 3'} and dim_y=1, and this one has "
        f"dim_x={model.dim_x} and dim_y={model.dim_y}. Train one with a config such as {config}."
    )


def _require_defaults(defaults: dict[str, Any], dim: int, **given: Any) -> None:
    for name, value in given.items():
        if value != defaults[name]:
            raise UsageError(f"--{name} does not apply to a search in {dim}-D. `np-lightning bo --help` says which do.")


def _search_test_functions(
    rollouts: Rollouts, dim: int, references: list[str], cache: str | None, protocol: dict[str, int]
) -> list[Path]:
    function_search.require_botorch()
    by_reference = Memory(Path(cache, __version__).expanduser() if cache else None, verbose=0).cache(_function_regret)
    content: dict[str, Any] = {"results": {}, "references": {name: {} for name in references}}
    for function in function_search.FUNCTIONS[dim]:
        for name, found in {"model": content["results"], **content["references"]}.items():
            search = partial(_function_regret, model=rollouts.model) if name == "model" else by_reference
            found[function] = rollouts.part(
                f"{function} {dim}-D, {name}", partial(search, name, function, dim, **protocol)
            )
    return rollouts.finish(f"bo{dim}d", FULL_FUNCTION_SEARCH, {rollouts.path: content})


def _function_regret(
    name: str, function: str, dim: int, runs: int, steps: int, seed: int, model: NeuralProcess | None = None
) -> dict[str, Any]:
    if name == KERNEL_NP:
        model = NeuralProcess.load_from_checkpoint("kernel")
    surrogate: Surrogate | None = function_search.fitted_gp if name == FITTED_GP else None
    if model is not None:
        surrogate = model_surrogate(model, function_search.UNIFORM_CANDIDATES)
    searches = function_search.FunctionSearches(function_search.Objective(function, dim), runs, seed)
    started = time.monotonic()  # a result from the cache keeps its own time
    regret = simple_regret(searches, minimise(surrogate, searches, steps, f"{function} {dim}-D, {name}"))
    return regret | {"seconds": time.monotonic() - started}


def _search_gp_draws(
    rollouts: Rollouts,
    kernels: list[KernelName] | None,
    fitted_gp: bool,
    repeats: bool | None,
    protocol: dict[str, int],
) -> list[Path]:
    steps, seed, second = protocol["steps"], protocol["seed"], rollouts.path.with_name(NO_REPEATS)
    if steps >= len(GRID):
        raise UsageError(f"steps must be fewer than the grid's {len(GRID):,} points, got {steps}.")
    network, references = model_surrogate(rollouts.model, len(GRID)), defaultdict[str, dict](dict)
    rules = {rollouts.path: True, second: False} if repeats is None else {rollouts.path: repeats}
    contents: dict[Path, dict[str, Any]] = {
        record: {"repeats": rule, "results": {}, "references": references} for record, rule in rules.items()
    }

    def search(surrogate: Surrogate, rule: bool, title: str) -> dict[str, Any]:
        searches.repeats = rule
        result: dict[str, Any] = simple_regret(searches, x := minimise(surrogate, searches, steps, title))
        if surrogate is network:
            result["example"] = searches.walkthrough(network, x, [step for step in WALKTHROUGH_STEPS if step <= steps])
        return result

    for kernel in kernels or KERNELS:
        searches = GridSearches.drawn(kernel, protocol["functions"], seed)
        references[RANDOM_SEARCH][kernel] = simple_regret(searches, minimise(None, searches, steps))
        for record, rule in rules.items():
            title = f"{kernel}, model" if rule else f"{kernel}, model, no repeats"
            contents[record]["results"][kernel] = rollouts.part(title, partial(search, network, rule, title))
        if fitted_gp:
            title = f"{kernel}, fitted GP"
            references[FITTED_GP][kernel] = rollouts.part(title, partial(search, FittedGP(kernel, seed), False, title))
    written = rollouts.finish("bo", FULL_BO, contents)
    if second not in written:  # an earlier search's, which a report would mix with this one
        second.unlink(missing_ok=True)
    return written
