"""Tables and figures, made from result records, the packaged configs and the paper's published scores."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from np_lightning.report import diagnoses, formats, latex
from np_lightning.report.folder import write_files
from np_lightning.report.later_work import later_work_table
from np_lightning.report.paper import decision_figures, figures
from np_lightning.report.paper.decision_tables import bandit_tables, bayesopt_table, function_search_table
from np_lightning.report.paper.page import Paper
from np_lightning.report.paper.tables import paper_tables, paper_tasks
from np_lightning.report.paper.verification import verification_table
from np_lightning.report.predictions import prediction_figures
from np_lightning.report.preface import what_was_run
from np_lightning.report.rows import MARKS, Results
from np_lightning.report.style import Drawing
from np_lightning.report.tables import general_tables
from np_lightning.report.tokens import token_figures, token_tables
from np_lightning.storage.figures import figure_bytes

NO_RECORDS = "These records have nothing for it."
NO_FACES = "CelebA's terms allow no copies, so its runs draw no faces unless they are given `--data.show_faces true`."


class Report(NamedTuple):
    tables: list[formats.ReportTable]

    def as_text(self) -> str:
        shown = [table for table in self.tables if table.on_page]
        return "\n".join([*map(formats.as_console_text, shown), *_legend(shown), ""])


def write_report(
    records: Sequence[dict[str, Any]], folder: Path, draw: bool = True, coverage: bool = False, title: str = "Results"
) -> Report:
    """Write each table in three formats, each figure in two, report.md, which shows them, and all_tables.tex.

    Args:
        draw: Whether to draw the figures, which takes far longer than the tables.
        coverage: Whether to add the table of the published cells that these records check, and the paper's page.
    """
    results = Results(records)
    made = _tables(results, coverage)
    readable = [table.for_reading() for table in made]
    shown, files = [table for table in readable if table.on_page], _table_files(made)
    sections = [_section("What was run", what_was_run(results, shown))]
    sections += [f"## {formats.as_markdown(table, with_legend=False)}" for table in shown]
    sections.append(_section("How to read the tables", _legend(shown)))
    if draw:
        drawings = dict(sorted((figures.FIGURES | decision_figures.FIGURES).items()))
        drawings |= diagnoses.diagnosis_figures(results) | token_figures(results) | prediction_figures(results)
        sections += [_figure(name, drawing, results, files) for name, drawing in drawings.items()]
    write_files(folder, files | {"report.md": _page(title, sections)})
    if coverage:
        write_paper(results.records, folder / "paper", draw)
    return Report(readable)


def write_paper(records: Sequence[dict[str, Any]], folder: Path, draw: bool = True, preface: str = "") -> None:
    """As ``write_report``, but the paper's tables and figures alone. ``preface`` is Markdown for the page's top."""
    paper = Paper(Results(records))
    tables = paper.tables()
    files, sections = _table_files(tables), [preface]
    for table in tables:
        caption, *notes = table.notes
        heading, _, rest = formats.as_markdown(table._replace(notes=notes)).partition("\n")
        sections.append(
            f"## {heading}\n\n{formats.markdown_text(caption)}\n{rest}"
            if table.rows
            else f"## {heading}\n\n{NO_RECORDS}\n"
        )
    for name, drawing, results in paper.drawings() if draw else []:
        absent = f"## {drawing.title}\n\n{NO_FACES if name == 'figure2' else NO_RECORDS}\n"
        sections.append(_figure(name, drawing, results, files) or absent)
    write_files(folder, files | {"report.md": _page("The paper's tables and figures", sections)})


def _tables(results: Results, coverage: bool) -> list[formats.ReportTable]:
    others = [task for task in results.tasks if task not in paper_tasks(results)]
    tables = [*paper_tables(results), *bandit_tables(results), bayesopt_table(results), function_search_table(results)]
    tables.append(later_work_table(results))
    tables += [*general_tables(results, others), *diagnoses.diagnosis_tables(results), *token_tables(results)]
    if coverage:
        tables.append(verification_table(results))
    return [table for table in tables if table.rows]


def _table_files(tables: list[formats.ReportTable]) -> dict[str, bytes]:
    tables, files = [table for table in tables if table.rows], {}
    for table in tables:
        files[f"{table.name}.csv"] = formats.as_csv(table)  # it has no notes, so whole labels
        files[f"{table.name}.md"] = formats.as_markdown(readable := table.for_reading())
        files[f"{table.name}.tex"] = latex.as_latex(readable)
    files["all_tables.tex"] = latex.as_document([table for table in tables if table.on_page])
    return {name: text.encode() for name, text in files.items()}


def _figure(name: str, drawing: Drawing, results: Results, files: dict[str, bytes]) -> str:
    """Its section of the page, if there is anything to draw. It adds its own files."""
    if not (figure := drawing.draw(results)):
        return ""
    files |= {f"{name}.{suffix}": figure_bytes(figure, suffix) for suffix in ("png", "pdf")}
    title = formats.markdown_text(drawing.title)
    return f"## {title}\n\n![{title}]({name}.png)\n\n{formats.markdown_text(drawing.caption)}\n"


def _page(title: str, sections: list[str]) -> bytes:
    return "\n".join([f"# {formats.markdown_text(title)}\n", *filter(None, sections)]).encode()


def _legend(tables: list[formats.ReportTable]) -> list[str]:
    notes = dict.fromkeys(note for table in tables for note in table.full_legend())
    return sorted(notes, key=lambda note: note[0] in MARKS)


def _section(title: str, points: Iterable[str]) -> str:
    lines = [f"- {formats.markdown_text(formats.one_line(point))}\n" for point in points]
    return "".join([f"## {title}\n\n", *lines]) if lines else ""
