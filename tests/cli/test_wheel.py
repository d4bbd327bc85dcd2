"""The built wheel, installed apart from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import FIXTURES, QUICK, REPOSITORY


def run(*args):
    environment = os.environ | {"PYTHONPATH": str(Path("site").resolve())}
    return subprocess.run([str(arg) for arg in args], env=environment, capture_output=True, text=True)


def succeed(*args):
    result = run(*args)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.slow
def test_packaged_configs_and_a_users_own_classes_work_from_a_wheel():
    for name in ("np_lightning", "configs"):
        shutil.copytree(REPOSITORY / name, f"source/{name}", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "LICENSE"):
        shutil.copy(REPOSITORY / name, "source")
    pip, offline = [sys.executable, "-m", "pip", "--disable-pip-version-check"], ["--no-index", "--no-deps"]
    succeed(*pip, "wheel", *offline, "--no-build-isolation", "--wheel-dir=wheels", "./source")
    succeed(*pip, "install", *offline, "--target=site", *Path("wheels").glob("*.whl"))
    for folder, installed in [("np_lightning", "site/np_lightning"), ("configs", "site/np_lightning/configs")]:
        files = [file.relative_to(Path("source", folder)) for file in Path("source", folder).rglob("*.*")]
        assert [file for file in files if not (installed / file).exists()] == []
    shutil.rmtree("source")
    metadata = next(Path("site").glob("*.dist-info/METADATA")).read_text(encoding="utf-8")
    assert "License-Expression: MIT" in metadata and "](" not in metadata  # a relative link breaks on an index
    assert str(Path("site").resolve()) in succeed(
        sys.executable, "-c", "import np_lightning; print(np_lightning.__file__)"
    )

    shutil.copy(FIXTURES / "my_model.py", ".")
    command, own = "site/bin/np-lightning", ["--import", "my_model.py"]
    Path("mine.yaml").write_text("include: configs/tasks/gp.yaml\nmodel: my_model.MeanPool\ndata: my_model.Lines")
    trained = succeed(command, "fit", "--config=mine.yaml", "--trainer.max_steps=3", *own, *QUICK)
    tested = succeed(command, "test", "--ckpt_path=runs/mine/seed0/last.ckpt", *own, *QUICK)
    assert "MeanPool on Lines" in tested and set(tested.splitlines()) <= set(trained.splitlines())
    refused = run(command, "test", "--ckpt_path=runs/mine/seed0/last.ckpt")
    assert refused.returncode == 2 and "--import" in refused.stderr and "Traceback" not in refused.stderr
