"""What programs can depend on: public names with their arguments, each command's flags, and the config names.

`python -m tests.released.interface FILE.json` records them for a release.
"""

import ast
import contextlib
import inspect
import io
import json
import pkgutil
import re
import sys
from importlib import import_module
from pathlib import Path

import np_lightning
from np_lightning import cli, config_files
from np_lightning.pretrained import pretrained_names

PRIVATE_PACKAGES = ("cli", "experiments", "training", "configs")


def arguments_of(value):
    """Such as ["x", "y=", "*", "z=", "**"]: = marks a default, and what follows * is passed by name alone."""
    if not (inspect.isroutine(value) or inspect.isclass(value)):
        return None
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:  # an exception class
        return None
    arguments = []
    for each in parameters:
        if each.kind in (each.VAR_POSITIONAL, each.KEYWORD_ONLY) and "*" not in arguments:
            arguments.append("*")
        if each.kind is each.VAR_KEYWORD:
            arguments.append("**")
        elif each.kind is not each.VAR_POSITIONAL:
            arguments.append(each.name + "=" * (each.default is not each.empty))
    return arguments


def defined_in(body):
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names = [node.name]
        elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            names = [part.id for target in targets for part in ast.walk(target) if isinstance(part, ast.Name)]
        else:
            names = []
        yield from ((name, node) for name in names if not name.startswith("_"))


def public_names():
    found = [info.name for info in pkgutil.walk_packages(np_lightning.__path__, "np_lightning.")]
    public = [name for name in found if name.split(".")[1] not in PRIVATE_PACKAGES and "._" not in name]
    for module in map(import_module, ["np_lightning", *public]):
        yield from (f"{module.__name__}:{name}" for name in getattr(module, "__all__", []))
        for name, node in defined_in(ast.parse(Path(module.__file__).read_bytes()).body):
            yield f"{module.__name__}:{name}"
            members = defined_in(node.body) if isinstance(node, ast.ClassDef) else []
            yield from (f"{module.__name__}:{name}.{member}" for member, _ in members)


def flags_of(command):
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        cli.main([command, "--help"])
    options = (line.partition("   ")[0] for line in re.findall(r"^  (-.*)", text.getvalue(), re.MULTILINE))
    return sorted({flag for line in options for flag in re.findall(r"(?:^|, )(--?[\w.]+)", line)})


def config_names():
    return sorted(path.relative_to(config_files.PACKAGED).as_posix() for path in config_files.PACKAGED.rglob("*.yaml"))


if __name__ == "__main__":
    sections = {
        "names": {name: arguments_of(pkgutil.resolve_name(name)) for name in sorted(set(public_names()))},
        "flags": {command: flags_of(command) for command in cli.COMMANDS},
        "packaged": {"configs": config_names(), "weights": pretrained_names()},
    }
    # An entry a line, so that a diff can be read.
    bodies = {
        title: ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        for title, entries in sections.items()
    }
    text = ",\n".join(f' "{title}": {{\n{body}\n }}' for title, body in bodies.items())
    Path(sys.argv[1]).write_text(f"{{\n{text}\n}}\n", encoding="utf-8")
