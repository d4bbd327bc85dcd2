"""Reading YAML strictly and within limits, and writing what reads back the same."""

import copy
import math
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from np_lightning.errors import UsageError

EXPONENT_FORM = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")
#: Limits on settings: their levels of nesting or of includes, and their characters with every alias written out.
DEEPEST, LARGEST = 32, 200_000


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


def number_from(text: str) -> float | int:
    """Whole numbers become integers, so that 1e5 can count steps."""
    value = float(text)
    return int(value) if math.isfinite(value) and value.is_integer() else value


def _construct_float(loader: _Loader, node: Any) -> float | int:
    return number_from(node.value) if EXPONENT_FORM.match(node.value) else loader.construct_yaml_float(node)


def _construct_int(loader: _Loader, node: Any) -> int | str:
    """YAML 1.1 reads 010 as eight, and the time 1:30:00 as a number in base 60."""
    if ":" in node.value:
        return node.value
    return int(node.value) if node.value.isdigit() else loader.construct_yaml_int(node)


class _Dumper(yaml.SafeDumper):
    """Quotes a text such as 1e5, which the loader would read as a number."""


for _cls in (_Loader, _Dumper):
    _cls.add_implicit_resolver("tag:yaml.org,2002:float", EXPONENT_FORM, list("-+.0123456789"))
_Dumper.add_multi_representer(str, _Dumper.represent_str)
_Loader.add_constructor("tag:yaml.org,2002:int", _construct_int)
_Loader.add_constructor("tag:yaml.org,2002:float", _construct_float)


def dump_yaml(settings: Any) -> str:
    return yaml.dump(settings, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def parse_yaml(text: str | bytes, name: str) -> Any:
    """``name`` says where the text is from."""
    try:
        return copy.deepcopy(_parsed(text))
    except _TooLarge as excess:
        raise UsageError(f"{name} {excess}.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        message = f"{name}{line} is not valid YAML: {error.problem}."
        if isinstance(text, bytes) and "\xa0".encode() in text:
            message += " It has no-break spaces: replace them with ordinary ones."
        raise UsageError(message) from error
    except yaml.YAMLError as error:
        raise UsageError(f"{name} is not UTF-8 text. Save it as UTF-8.") from error


@lru_cache(maxsize=128)
def _parsed(text: str | bytes) -> Any:
    """The jobs of a suite include the same few files hundreds of times."""
    return yaml.load(text, _Loader)


def read_yaml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > 5 * LARGEST:
        raise UsageError(f"{path} is larger than {5 * LARGEST:,} bytes, which is too much for a config.")
    content = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(content, dict):
        raise UsageError(f"{path} must hold `key: value` settings.")
    return content
