"""Imports point one way, inside functions too."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from tests.helpers import REPOSITORY

SOURCE = REPOSITORY / "np_lightning"
#: From the top down. A room imports only from lines below its own. ``__init__`` is the Python interface.
#: A retired model stands on today's, so it is a room of its own.
ROOMS = """
    __main__
    cli
    __init__
    suites
    report
    evaluation
    training
    records
    settings
    completion integrations proposals
    tabular
    timeseries
    testing migrations/general_isanp
    models data
    checks drawing loops priors
    tables imputation
    gp
    nn
    metrics optim
    likelihoods
    mixture
    distributions
    batch
    storage
    runtime pretrained
    errors migrations
"""
HEIGHTS = {room: height for height, line in enumerate(reversed(ROOMS.splitlines())) for room in line.split()}
LARGEST_PACKAGE = 3000


def file_of(module):
    path = Path(*module.split(".")[1:])
    candidates = [path / "__init__.py", Path(f"{path}.py")]
    return next((file for file in candidates if (SOURCE / file).is_file()), None)


def imports_of(file):
    """Those that run: a name that only annotates, under TYPE_CHECKING, is left out."""
    found, nodes = set(), [ast.parse((SOURCE / file).read_text(encoding="utf-8"))]
    for node in nodes:
        if isinstance(node, ast.Import):
            found |= {file_of(each.name) for each in node.names if each.name.startswith("np_lightning")}
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("np_lightning"):
            names = [each.name for each in node.names if each.name != "__version__"]
            found |= {file_of(f"{node.module}.{name}") or file_of(node.module) for name in names}
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            nodes += ast.iter_child_nodes(node)
    return found - {file}


def room_of(file):
    own = file.with_suffix("").as_posix()
    if own == "migrations/records":  # it works an old record's identity out with today's code, as that reads it
        return "records"
    return own if own in HEIGHTS else file.parts[0].removesuffix(".py")


@pytest.fixture(scope="module")
def imports():
    files = [file.relative_to(SOURCE) for file in SOURCE.rglob("*.py")]
    return {file: imports_of(file) for file in files}


@pytest.mark.slow
def test_a_room_imports_only_from_rooms_below_it(imports):
    upwards = [
        f"{file} imports {other}"
        for file, others in imports.items()
        for other in others
        if room_of(file) != room_of(other) and HEIGHTS[room_of(file)] <= HEIGHTS[room_of(other)]
    ]
    assert not upwards, "\n".join(sorted(upwards))


def test_no_modules_import_each_other_in_a_circle(imports):
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)  # or CycleError names the circle


def test_no_model_hides_an_import_from_these_checks(imports):
    files = [file for file in imports if room_of(file) in ("models", "checks", "loops", "gp", "nn")]
    assert [file for file in files if "TYPE_CHECKING" in (SOURCE / file).read_text(encoding="utf-8")] == []


def test_no_package_outgrows_a_reader(imports):
    lines = dict.fromkeys(HEIGHTS, 0)
    for file in imports:
        lines[room_of(file)] += len((SOURCE / file).read_text(encoding="utf-8").splitlines())
    assert {room: count for room, count in lines.items() if count > LARGEST_PACKAGE} == {}
