import gc
import os
import signal
from concurrent.futures import Future
from pathlib import Path
from types import SimpleNamespace

import pytest

from np_lightning.runtime.loading import loading_libraries

with loading_libraries():
    os.environ["OMP_NUM_THREADS"] = "1"  # numpy and scipy read it as they load
    import matplotlib
    import pandas as pd
    import torch

    from np_lightning.cli import main
    from np_lightning.settings.imports import IMPORTED
    from tests.helpers import blank_the_boards_pictures, blank_the_saved_pictures


def pytest_collection_finish():
    """The objects of the libraries that the tests have imported live for ever too."""
    gc.freeze()


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own working directory, cache, environment and seed, and one thread."""
    monkeypatch.chdir(tmp_path)
    environment = dict(os.environ)
    os.environ.update(XDG_CACHE_HOME=str(tmp_path / "cache"), GLOO_SOCKET_IFNAME="lo")
    os.environ["MPLCONFIGDIR"] = matplotlib.get_cachedir()  # or each process would list the fonts again
    IMPORTED.clear()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    os.environ.clear()
    os.environ.update(environment)


@pytest.fixture(autouse=True)
def blank_pictures(monkeypatch, request):
    """Pictures are most of the time of a short run or a report. Their figures are always built, and rendered only in
    the tests that are marked for it. TensorBoard's come from the same functions, so those are not even built."""
    blank_the_boards_pictures(monkeypatch)
    if not request.node.get_closest_marker("renders"):
        blank_the_saved_pictures(monkeypatch)


@pytest.fixture
def in_this_process(monkeypatch):
    """A worker's own process would take seconds to import Lightning."""

    def start(worker, job):
        future = Future()
        future.set_result(worker.execute(job))
        return future

    monkeypatch.setattr("np_lightning.suites.schedule.LocalWorker.start", start)


@pytest.fixture
def cli(capsys):
    """Run a command in this process, and return what it printed."""

    def run(*args):
        capsys.readouterr()
        main([str(arg) for arg in args])
        return capsys.readouterr().out

    return run


@pytest.fixture
def refusal(capsys):
    """Run a command that must fail with a short message, and return the message."""

    def run(*args):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(arg) for arg in args])
        assert stop.value.code
        lines = [line for line in capsys.readouterr().err.splitlines() if line and "%|" not in line]
        assert 0 < len(lines) <= 8
        return "\n".join(lines)

    return run


@pytest.fixture
def on_table(capsys):
    """Run a command on a context of that text or frame. Gives the output file's ``table``, and what was printed."""

    def run(context, *options, command="predict", targets=None):
        for name, content in {"context.csv": context, "targets.csv": targets}.items():
            if content is not None:
                Path(name).write_bytes((content if isinstance(content, str) else content.to_csv(index=False)).encode())
        capsys.readouterr()
        given = [] if targets is None else [f"--{'targets' if command == 'predict' else 'candidates'}=targets.csv"]
        try:
            main([command, "--context=context.csv", "--out=out.csv", *given, *options])
        except SystemExit:
            return SimpleNamespace(table=None, error=capsys.readouterr().err)
        out, err = capsys.readouterr()
        european = ";" in Path("out.csv").read_text().partition("\n")[0]
        table = pd.read_csv("out.csv", **{"sep": ";", "decimal": ","} if european else {})
        return SimpleNamespace(table=table, out=out, warnings=err, error="")

    return run
