"""Finding config files and merging what they include."""

from functools import cache
from pathlib import Path
from typing import Any

from np_lightning.errors import UsageError, suggestion
from np_lightning.storage.yaml_files import DEEPEST, read_yaml

_HERE = Path(__file__).parent.parent
#: Inside the package in a wheel, and beside it in a checkout.
PACKAGED = _HERE / "configs" if (_HERE / "configs").is_dir() else _HERE.parent / "configs"
#: Under this key, settings by class: a task's for each kind of model, and a model's for each kind of data.
DEFAULTS_FOR = "defaults_for"


def packaged_names(folder: str = "") -> list[str]:
    files = {path.stem for path in (PACKAGED / folder).glob("*.yaml")}
    return sorted(files if folder else files | set(_pairs()))


@cache
def _pairs() -> dict[str, list[str]]:
    """Without a file of its own, MODEL_TASK stands for the two that it would include."""
    return {
        f"{model}_{task}": [f"tasks/{task}.yaml", f"models/{model}.yaml"]
        for model in packaged_names("models")
        for task in packaged_names("tasks")
    }


def _is_pair(path: Path) -> bool:
    return path.stem in _pairs() and path.resolve() == (PACKAGED / f"{path.stem}.yaml").resolve() and not path.exists()


def find(name: str | Path, beside: Path = Path(), folder: str = "") -> Path:
    """Look on disk, then in the package, where ``configs/NAME.yaml`` and ``NAME`` mean the same."""
    path = Path(name).expanduser()
    inside = Path(*path.parts[1:]) if path.parts[:1] == ("configs",) else path
    for candidate in (beside / path, PACKAGED / inside, PACKAGED / folder / f"{inside}.yaml"):
        if candidate.is_file() or _is_pair(candidate):
            return candidate
    namesakes = sorted(f"{each.name}/{path.name}" for each in PACKAGED.iterdir() if (each / path.name).is_file())
    if namesakes and len(path.parts) == 1:  # as in a copy of a packaged file that includes its neighbour
        raise UsageError(f"There is no config '{name}'. The package has {' and '.join(namesakes)}.")
    nearby = [
        file.stem
        for place in ((beside / path).parent, (PACKAGED / folder / inside).parent)
        for file in place.glob("*.yaml")
    ]
    if not folder and len(inside.parts) == 1:
        nearby += packaged_names()
    raise UsageError(
        f"There is no config '{name}'.{suggestion(path.stem, nearby)} `np-lightning list` shows the packaged ones."
    )


def load(path: Path, including: tuple[Path, ...] = ()) -> dict[str, Any]:
    """Read a config, laid over the files that its ``include`` key lists, in order."""
    path = path.resolve()
    if path in including:
        raise UsageError(f"These configs include each other: {' -> '.join(file.name for file in (*including, path))}.")
    if len(including) > DEEPEST:
        raise UsageError(f"The includes of {including[0]} are nested more than {DEEPEST} levels deep.")
    own = {"include": _pairs()[path.stem]} if _is_pair(path) else normalised(read_yaml(path))
    if "config" in own:
        raise UsageError(f"{path} has a 'config' key. Use 'include' to build on another file.")
    return over_includes(own, path.parent, (*including, path))


def over_includes(own: dict[str, Any], beside: Path, including: tuple[Path, ...] = ()) -> dict[str, Any]:
    includes = own.get("include") or []
    merged: dict[str, Any] = {}
    for name in includes if isinstance(includes, list) else [includes]:
        merged = merge(merged, load(find(str(name), beside), including))
    own = {key: value for key, value in own.items() if key != "include"}
    if entries := own.get(DEFAULTS_FOR):
        if not isinstance(entries, dict) or not all(isinstance(entry, dict) for entry in entries.values()):
            raise UsageError(f"{DEFAULTS_FOR} must map the names of classes to settings.")
        own[DEFAULTS_FOR] = {
            name: over_includes(normalised(entry), beside, including) for name, entry in entries.items()
        }
    return merge(merged, own)


def merge(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        below = merged.get(key)
        merged[key] = merge(below, value) if isinstance(below, dict) and isinstance(value, dict) else value
    return merged


def normalised(config: dict[str, Any]) -> dict[str, Any]:
    """Spell out the short forms, so that files that use different ones merge: dotted keys, ``model: NAME``,
    and arguments written beside ``class_path`` instead of under ``init_args``."""
    nested: dict[str, Any] = {}
    for key, value in config.items():
        first, *rest = str(key).split(".")
        for part in reversed(rest):
            value = {part: value}
        if first in ("model", "data") and isinstance(value, str):
            value = {"class_path": value}
        elif first in ("model", "data") and isinstance(value, dict):
            loose = {
                name: item for name, item in value.items() if name not in ("class_path", "init_args", "dict_kwargs")
            }
            value = merge({name: item for name, item in value.items() if name not in loose}, {"init_args": loose})
        elif first in ("model", "data") and value is not None:
            raise UsageError(f"'{first}' must be the name of a class, or its settings, got {value!r}.")
        nested = merge(nested, {first: value})
    return nested
