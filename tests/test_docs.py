"""The worked examples in the docs, with their training runs cut short."""

import re
import shlex
from pathlib import Path

import pytest

from tests.helpers import QUICK, REPOSITORY


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("page", "products"),
    [
        ("own-data.md", ["predictions.csv", "predictions.png", "forecast.csv", "runs/plants/best.ckpt"]),
        ("architecture.md", ["runs/pooled_gp/seed0/result.json"]),
    ],
)
def test_a_pages_examples_run(cli, monkeypatch, page, products):
    pytest.importorskip("botorch")
    monkeypatch.syspath_prepend(Path.cwd())
    text, names = (REPOSITORY / "docs" / page).read_text(encoding="utf-8"), {}
    for language, code in re.findall(r"^```(python|bash)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if file := re.match(r"# (\w+\.py)\n", code):
            Path(file[1]).write_text(code)
        elif language == "python":
            exec(code, names)
        else:
            for line in code.replace("\\\n", "").splitlines():
                _, command, *args = shlex.split(line)
                cli(command, *args, *{"fit": ["--trainer.max_steps=3", *QUICK], "test": QUICK}.get(command, []))
    assert [product for product in products if not Path(product).exists()] == []
