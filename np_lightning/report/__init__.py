"""Tables and figures, made from result records alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from np_lightning.plots import figure_bytes
from np_lightning.report import diagnoses, formats, latex
from np_lightning.report.folder import write_files
from np_lightning.report.paper import decision_figures, figures, tables
from np_lightning.report.preface import preface
from np_lightning.report.rows import Results


class Report(NamedTuple):
    tables: list[formats.Table]

    def as_text(self) -> str:
        return "\n".join(formats.as_text(table) for table in self.tables if table.on_page)


def write_report(records: Sequence[dict[str, Any]], folder: Path, draw: bool = True, coverage: bool = False) -> Report:
    """Write each table in three formats, each figure in two, report.md, which shows them, and all_tables.tex.

    Args:
        draw: Whether to draw the figures, which takes far longer than the tables.
        coverage: Whether to add the table of published cells that have and have not been checked.
    """
    results = Results(records)
    made = [table for table in tables.make_tables(results, coverage) if table.rows]
    renderers = {"md": formats.as_markdown, "tex": latex.as_latex, "csv": formats.as_csv}
    files = {f"{table.name}.{suffix}": render(table).encode() for table in made for suffix, render in renderers.items()}
    shown = [table for table in made if table.on_page]
    sections = [f"{formats.escaped(formats.one_line(line))}\n" for line in preface(shown)]
    sections += [f"## {formats.as_markdown(table)}" for table in shown]
    files["all_tables.tex"] = latex.as_document(shown).encode()

    drawings = figures.FIGURES | decision_figures.FIGURES | diagnoses.diagnosis_figures(results)
    for name, (caption, make) in drawings.items() if draw else ():
        if figure := make(results):
            files |= {f"{name}.{suffix}": figure_bytes(figure, suffix) for suffix in ("png", "pdf")}
            sections.append(f"## {caption}\n\n![{caption}]({name}.png)\n")
    write_files(folder, files | {"report.md": "\n".join(["# Results\n", *sections]).encode()})
    return Report(made)
