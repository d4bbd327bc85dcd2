from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from np_lightning.cli import main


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
