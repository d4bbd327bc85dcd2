"""Writes docs/results from the committed records: `make results`."""

import shutil
from pathlib import Path

from np_lightning.records.record import find_records
from np_lightning.report import formats, write_paper, write_report
from np_lightning.report.paper.verification import verification_table
from np_lightning.report.rows import Results
from tests.helpers import REPOSITORY

RECORDS, FOLDER = REPOSITORY / "results", REPOSITORY / "docs/results"
#: By folder: a page's title, and the patterns of its records. A record goes to the first page that matches it.
PAGES = {
    "stations": ("Networks of stations", ["long/noaa_*", "long/pm10_*"]),
    "tables": ("Related curves in a table", ["long/*_table.json"]),
    "wheel": ("Every run of the wheel bandit", ["long/*_wheel*"]),
    "latents": ("The number of latents, in short runs", ["long/*_latents_*"]),
    "models": ("Our own models beside the paper's", ["long/*"]),
    "images": ("Every model on EMNIST, at one short budget", ["images/*"]),
    "celeba": ("CelebA, at one short budget", ["celeba/*"]),
    "optimisation": ("Bayesian optimisation in two and three dimensions", ["optimisation/*"]),
    "modern": ("The baselines and tasks of later work", ["modern/*"]),
    "laptop": ("The laptop suite", ["laptop/*"]),
}
OF_THE_PAPER = ("long", "celeba")
PREFACE = """\
Our runs of the experiments in *Exploring Pseudo-Token Approaches in Transformer Neural Processes* (Lara-Rangel, Chen
and Zhang), beside its published scores. Its Figure 1 is a diagram. Where a task has runs of the full length, only those
are shown here. [Checked cells](verification.md) counts what they verify, and
[the other pages](../reproducing.md#the-committed-results) have shortened runs and our own models.
"""


def write_pages(folder: Path, draw: bool = True) -> None:
    left = find_records(RECORDS)
    verification = formats.as_markdown(verification_table(Results(left)))
    write_paper([each for each in left if each.path.parent.name in OF_THE_PAPER], folder, draw, PREFACE)
    for name, (title, patterns) in PAGES.items():
        own = {each.path: each for each in left if any(map(each.path.match, patterns))}
        write_report(list(own.values()), folder / name, draw, title=title)
        left = [each for each in left if each.path not in own]
    for file in folder.rglob("*"):
        if file.is_file() and file.name != "report.md" and file.suffix != ".png":
            file.unlink()
    (folder / "verification.md").write_text(f"# {verification}", encoding="utf-8")


if __name__ == "__main__":
    shutil.rmtree(FOLDER)
    write_pages(FOLDER)
