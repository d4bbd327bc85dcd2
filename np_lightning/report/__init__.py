"""Tables and figures, made from result records alone."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from np_lightning.report import diagnoses, formats, latex
from np_lightning.report.folder import write_files
from np_lightning.report.paper import decision_figures, figures
from np_lightning.report.paper.decision_tables import bandit_tables, bayesopt_table, function_search_table
from np_lightning.report.paper.tables import paper_tables, paper_tasks
from np_lightning.report.paper.verification import verification_table, what_it_confirms
from np_lightning.report.predictions import prediction_figures
from np_lightning.report.preface import what_was_run
from np_lightning.report.rows import MARKS, Results
from np_lightning.report.tables import general_tables
from np_lightning.storage.figures import figure_bytes


class Report(NamedTuple):
    tables: list[formats.Table]

    def as_text(self) -> str:
        shown = [table for table in self.tables if table.on_page]
        return "\n".join([*map(formats.as_text, shown), *_legend(shown), ""])


def write_report(records: Sequence[dict[str, Any]], folder: Path, draw: bool = True, coverage: bool = False) -> Report:
    """Write each table in three formats, each figure in two, report.md, which shows them, and all_tables.tex.

    Args:
        draw: Whether to draw the figures, which takes far longer than the tables.
        coverage: Whether to add the table of published cells that have and have not been checked.
    """
    results = Results(records)
    made = _tables(results, coverage)
    readable = [table.for_reading() for table in made]
    files = {f"{table.name}.csv": formats.as_csv(table).encode() for table in made}  # has no notes, so whole labels
    for suffix, render in (("md", formats.as_markdown), ("tex", latex.as_latex)):
        files |= {f"{table.name}.{suffix}": render(table).encode() for table in readable}
    shown = [table for table in readable if table.on_page]
    files["all_tables.tex"] = latex.as_document(shown).encode()
    sections = [
        _section("What was run", what_was_run(results, shown)),
        _section("What it confirms", what_it_confirms(results, made)),
        _section("How to read the tables", _legend(shown)),
        *(f"## {formats.as_markdown(table, with_legend=False)}" for table in shown),
    ]
    if draw:
        drawings = figures.FIGURES | decision_figures.FIGURES | diagnoses.diagnosis_figures(results)
        drawings |= prediction_figures(results)
        for name, (caption, make) in drawings.items():
            if figure := make(results):
                files |= {f"{name}.{suffix}": figure_bytes(figure, suffix) for suffix in ("png", "pdf")}
                sections.append(f"## {formats.escaped(caption)}\n\n![{formats.escaped(caption)}]({name}.png)\n")
    write_files(folder, files | {"report.md": "\n".join(["# Results\n", *filter(None, sections)]).encode()})
    return Report(readable)


def _tables(results: Results, coverage: bool) -> list[formats.Table]:
    others = [task for task in results.tasks if task not in paper_tasks(results)]
    tables = [*paper_tables(results), *bandit_tables(results), bayesopt_table(results), function_search_table(results)]
    tables += [*general_tables(results, others), *diagnoses.diagnosis_tables(results)]
    if coverage:
        tables.append(verification_table(results))
    return [table for table in tables if table.rows]


def _legend(tables: list[formats.Table]) -> list[str]:
    notes = dict.fromkeys(note for table in tables for note in table.full_legend())
    return sorted(notes, key=lambda note: note[0] in MARKS)


def _section(title: str, points: Iterable[str]) -> str:
    lines = [f"- {formats.escaped(formats.one_line(point))}\n" for point in points]
    return "".join([f"## {title}\n\n", *lines]) if lines else ""
