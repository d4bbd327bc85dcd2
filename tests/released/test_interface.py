"""Programs written against a released main keep working. Each JSON file here records one release."""

import json
import pkgutil
from pathlib import Path

import pytest

from np_lightning import checkpoint_format, config_files
from tests.released.interface import arguments_of, flags_of

RELEASES = {path.stem: json.loads(path.read_bytes()) for path in Path(__file__).parent.glob("*.json")}
each_release = pytest.mark.parametrize("release", RELEASES.values(), ids=RELEASES)


def still_accepts(old, new):
    """Whether every call that fitted the old arguments fits the new ones."""

    def positional(arguments):
        named = arguments[: arguments.index("*")] if "*" in arguments else arguments
        return [each.rstrip("=") for each in named if each != "**"]

    kept = all(each in new or f"{each}=" in new for each in old if each != "*")
    added_are_optional = all(each.endswith(("=", "*")) for each in new if each not in old)
    return kept and added_are_optional and positional(new)[: len(positional(old))] == positional(old)


@pytest.mark.parametrize(
    ("new", "accepted"),
    [
        (["a", "b="], True),
        (["a=", "b=", "c=", "*", "d="], True),
        (["a"], False),
        (["a", "b"], False),
        (["a", "c=", "b="], False),
        (["a", "*", "b="], False),
        (["a", "b=", "*", "c"], False),
    ],
)
def test_the_comparison_of_arguments(new, accepted):
    assert still_accepts(["a", "b="], new) == accepted


@each_release
def test_public_names_stay_where_they_were_and_take_the_same_arguments(release):
    pytest.importorskip("botorch")
    now = {name: arguments_of(pkgutil.resolve_name(name)) for name in release["names"]}
    assert [name for name, old in release["names"].items() if old and not still_accepts(old, now[name])] == []


@each_release
def test_every_command_keeps_its_flags(release):
    for command, flags in release["flags"].items():
        # Lightning's Trainer owns those that follow --trainer, and they change with its version.
        assert {flag for flag in flags if not flag.startswith("--trainer.")} <= set(flags_of(command)), command


@each_release
def test_configs_and_weights_keep_their_names(release):
    for name in release["packaged"]["configs"]:
        assert config_files.load(config_files.find(f"configs/{name}"))
    assert all(checkpoint_format.locate(name).is_file() for name in release["packaged"]["weights"])
