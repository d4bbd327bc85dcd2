"""Finding config files and merging what they include."""

import math
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from np_lightning.errors import UsageError, suggestion

_HERE = Path(__file__).parent.parent
#: Inside the package in a wheel, and beside it in a checkout.
PACKAGED = _HERE / "configs" if (_HERE / "configs").is_dir() else _HERE.parent / "configs"
EXPONENT_FORM = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")
#: Limits on settings: their levels of nesting or of includes, and their characters with every alias written out.
DEEPEST, LARGEST = 32, 200_000
#: Under this key, settings by class: a task's for each kind of model, and a model's for each kind of data.
DEFAULTS_FOR = "defaults_for"


class _TooLarge(Exception):
    """Its text follows the name of what held the settings."""


class _Loader(yaml.SafeLoader):
    """Reads 5e-4 and 1e5 as numbers, which YAML 1.1 does not. Refuses a key given twice, and YAML past the limits."""

    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        self.depth = 0
        self.extents: dict[yaml.Node, tuple[int, int]] = {}  # the levels and size of each finished node

    def compose_node(self, parent: Any, index: Any) -> Any:
        is_alias = self.check_event(yaml.AliasEvent)
        self.depth += 1
        _require_within_limits(self.depth, 0)
        node: Any = super().compose_node(parent, index)
        self.depth -= 1
        if is_alias and node not in self.extents:
            raise _TooLarge("has an alias inside itself")
        if not is_alias:
            self.extents[node] = self._extent(node)
        _require_within_limits(*self.extents[node])
        return node

    def _extent(self, node: yaml.Node) -> tuple[int, int]:
        if isinstance(node, yaml.ScalarNode):
            return 1, 1 + len(node.value)
        if isinstance(node, yaml.SequenceNode):
            parts = [self.extents[item] for item in node.value]
        else:  # each dot in a key is a level too
            parts = [
                (self.extents[value][0] + _dots(key), self.extents[key][1] + self.extents[value][1])
                for key, value in node.value
            ]
        return 1 + max((levels for levels, _ in parts), default=0), 1 + sum(size for _, size in parts)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key '{key.value}' is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _dots(key: yaml.Node) -> int:
    return key.value.count(".") if isinstance(key, yaml.ScalarNode) else 0


def _require_within_limits(levels: int, size: int) -> None:
    if levels > DEEPEST:
        raise _TooLarge(f"is nested more than {DEEPEST} levels deep")
    if size > LARGEST:
        raise _TooLarge(f"has more than {LARGEST:,} characters, once its aliases are written out")


def check_limits(text: str | bytes, name: str) -> None:
    """For text that another parser will read as YAML, if it is YAML."""
    try:
        with suppress(yaml.YAMLError):
            yaml.compose(text, _Loader)
    except _TooLarge as excess:
        raise UsageError(f"{name} {excess}.") from None


def number_from(text: str) -> float | int:
    """Whole numbers become integers, so that 1e5 can count steps."""
    value = float(text)
    return int(value) if math.isfinite(value) and value.is_integer() else value


def _construct_float(loader: _Loader, node: Any) -> float | int:
    return number_from(node.value) if EXPONENT_FORM.match(node.value) else loader.construct_yaml_float(node)


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", EXPONENT_FORM, list("-+.0123456789"))
_Loader.add_constructor("tag:yaml.org,2002:float", _construct_float)


def packaged_names(folder: str = "") -> list[str]:
    files = {path.stem for path in (PACKAGED / folder).glob("*.yaml")}
    return sorted(files if folder else files | set(_pairs()))


def task_names() -> list[str]:
    """Less wheel_hidden, which is a variant for other configs to include."""
    return [name for name in packaged_names("tasks") if name != "wheel_hidden"]


@cache
def _pairs() -> dict[str, list[str]]:
    """Without a file of its own, MODEL_TASK stands for the two that it would include."""
    return {
        f"{model}_{task}": [f"tasks/{task}.yaml", f"models/{model}.yaml"]
        for model in packaged_names("models")
        for task in task_names()
    }


def _is_pair(path: Path) -> bool:
    return path.stem in _pairs() and path.resolve() == (PACKAGED / f"{path.stem}.yaml").resolve() and not path.exists()


def find(name: str | Path, beside: Path = Path(), folder: str = "") -> Path:
    """Look on disk, then in the package, where ``configs/NAME.yaml`` and ``NAME`` mean the same."""
    path = Path(name).expanduser()
    inside = Path(*path.parts[1:]) if path.parts[:1] == ("configs",) else path
    for candidate in (beside / path, PACKAGED / inside, PACKAGED / folder / f"{inside}.yaml"):
        if candidate.is_file() or (candidate != beside / path and _is_pair(candidate)):
            return candidate
    nearby = [
        file.stem
        for place in ((beside / path).parent, (PACKAGED / folder / inside).parent)
        for file in place.glob("*.yaml")
    ]
    nearby += [] if folder or len(inside.parts) > 1 else packaged_names()
    raise UsageError(
        f"There is no config '{name}'.{suggestion(path.stem, nearby)} `np-lightning list` shows the packaged ones."
    )


def read_yaml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > 5 * LARGEST:
        raise UsageError(f"{path} is larger than {5 * LARGEST:,} bytes, which is too much for a config.")
    try:
        content = yaml.load(path.read_bytes(), _Loader)
    except _TooLarge as excess:
        raise UsageError(f"{path} {excess}.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        pasted = " It has no-break spaces: replace them with ordinary ones." * ("\xa0".encode() in path.read_bytes())
        raise UsageError(f"{path}{line} is not valid YAML: {error.problem}.{pasted}") from error
    except yaml.YAMLError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    if not isinstance(content, dict):
        raise UsageError(f"{path} must hold `key: value` settings.")
    return content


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
    settings = over_includes(own, path.parent, (*including, path))
    if settings.get(DEFAULTS_FOR):
        from np_lightning.settings.defaults import settled  # which imports torch

        return settled(settings)
    return settings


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
