"""Released pickles name modules and classes that have since moved. This table leads them to today's."""

import sys
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

PACKAGE = "np_lightning."
#: For each former module: today's, and the classes that have other names there.
MOVED: dict[str, tuple[str, dict[str, str]]] = {
    "marginals": ("distributions.marginals", {}),
    "value_distributions": ("distributions.values", {}),
    "recipe": ("optim.recipe", {}),
    "units": ("storage.units", {}),
    "kernel": ("gp", {}),
    "kernel.algebra": ("gp.algebra", {}),
    "kernel.cycles": ("gp.periodic", {"Cycle": "Periodicity"}),
    "kernel.detail": ("gp.local_kriging", {"Detail": "LocalKriging"}),
    "kernel.experts": ("gp.experts", {}),
    "kernel.extremes": ("gp.outliers", {"Extremes": "Outliers"}),
    "kernel.head": ("gp.head", {}),
    "kernel.known": ("gp.known", {}),
    "kernel.layer": ("gp.layer", {}),
    "kernel.process": ("gp.process", {}),
    "kernel.refinement": ("gp.hyperparameters", {"Refinement": "HyperparameterOptimiser"}),
    "kernel.unevenness": ("gp.heteroscedastic", {"Unevenness": "NoiseModel"}),
    "kernel.warps": ("gp.warps", {"Lift": "BiasCorrection"}),
    "models.compiled_step": ("loops.compiled_step", {}),
    "models.general": ("migrations.general_isanp", {}),
    "models.scoreboard": ("loops.scoreboard", {}),
    "integrations.encoding": ("tables.encoding", {}),
}
#: Models that only stored files need, by the name that those hold. Each is imported when it is first asked for.
RETIRED = {"np_lightning.models.GeneralISANP": "np_lightning.migrations.general_isanp"}


def retired_class(class_path: str) -> Any:
    """None for any other name, which imports nothing."""
    return getattr(import_module(RETIRED[class_path]), class_path.rpartition(".")[2]) if class_path in RETIRED else None


class FormerModules(MetaPathFinder, Loader):
    """Python asks it last, so it costs nothing until a pickle names a module that no longer exists."""

    def find_spec(self, fullname: str, path: Any, target: ModuleType | None = None) -> ModuleSpec | None:
        is_former = fullname.startswith(PACKAGE) and fullname.removeprefix(PACKAGE) in MOVED
        return ModuleSpec(fullname, self, is_package=True) if is_former else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_moved, *MOVED[module.__name__.removeprefix(PACKAGE)])


def _moved(module: str, renamed: dict[str, str], name: str) -> Any:
    if name.startswith("__"):  # inspect and pickle ask every loaded module for such names
        raise AttributeError(name)
    return getattr(import_module(PACKAGE + module), renamed.get(name, name))


def install() -> None:
    sys.meta_path.append(FormerModules())
