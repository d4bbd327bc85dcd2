import re
import shutil
import subprocess
from pathlib import Path

import pytest

from np_lightning.records.record import find_records
from np_lightning.report import write_report
from np_lightning.report.latex_text import escaped
from tests.fixtures.my_model import MeanPool
from tests.helpers import REPOSITORY
from tests.made_up import record

pytestmark = pytest.mark.renders

NAMES = [
    "数据",
    "Þórð ąę",
    "[1]*",
    'a--b `x\' "y" !`',
    "W" * 80,
    "very_long_name_of_a_model, " * 5,
    r"50% & #1 \bad{ ~^",
]


def test_a_table_has_booktabs_a_caption_a_label_and_published_values_under_ours():
    write_report([record("CNP", 0.3), record("NP", 0.2)], Path("out"), draw=False)
    text = Path("out/table4.tex").read_text(encoding="ascii")
    assert all(part in text for part in (r"\toprule", r"\caption{GP regression", r"\label{tab:table4}"))
    assert re.search(r"CNP & \$\\mathbf\{0\.30\}.*\n\\quad\\itshape published & \$0\.26 \\pm 0\.02\$", text)


def test_a_cell_is_a_plain_number_and_the_note_is_short():
    def table(*records):
        write_report(records, Path("out"), draw=False)
        return Path("out/table4.tex").read_text(encoding="ascii").replace(r"\allowbreak{}", "")

    seeds = [record("CNP", -0.58 + 0.04 * (seed - 1), seed, steps=2000) for seed in range(3)]
    text = table(*seeds)
    assert r"CNP & $-0.58 \pm 0.04$ &" in text and "dagger" not in text
    assert text.splitlines()[-2] == (
        r"Trained for 2,000 steps of 16 tasks. Tested on 48,000 tasks for each split. "
        r"Mean $\pm$ standard deviation over 3 training seeds. All models: shortened training."
    )
    text = table(*seeds, record("NP", -0.9, steps=2000, official=False))
    assert re.search(r"Seeds \\\\\n.*\n CNP & .*&  3 \\\\", text) and r"NP$^\ddagger$ & $-0.90$" in text


def test_text_stays_text():
    assert escaped("Matérn 数 δ a--b") == r"Mat\'{e}rn (U+6570)\allowbreak{} $\delta$ a-{}-b"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("source", ["long", "laptop", "awkward names"])
def test_the_tables_compile_and_fit_a_plain_article(source):
    records = find_records(REPOSITORY / "results" / source)
    for index, name in enumerate(NAMES if not records else []):
        records += [record(name, -100.0 * index - seed, seed, cls=MeanPool, model={"width": index}) for seed in (0, 1)]
    write_report(records, Path("out"), draw=False, coverage=True)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all_tables"]
    log = subprocess.run(command, cwd="out", capture_output=True, text=True, errors="replace").stdout
    assert "Output written" in log and not re.findall("Overfull.*|Float too large.*", log), log[-2000:]
