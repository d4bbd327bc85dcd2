"""A table, and its Markdown, CSV and console forms."""

import csv
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from np_lightning.report.common_settings import common_settings, without
from np_lightning.report.rows import MARKS, Row, meanings

#: Ends the title of a column of the paper's values.
PUBLISHED = ", published"
SEEDS_NOTE = "A measured value has one training seed, unless a number in brackets counts more."
SPREAD_NOTE = "Where a table says nothing else, ± is the standard deviation over training seeds."


class Score(NamedTuple):
    mean: float
    spread: float | None = None
    seeds: int | None = None
    marks: str = ""
    decimals: int = 2
    best: bool = False  # or tied with it

    def __str__(self) -> str:
        spread = "" if self.spread is None else f" ± {self.spread:.{self.decimals}f}"
        seeds = f" ({self.seeds})" if self.several_seeds else ""
        return f"{self.digits}{spread}{seeds} {self.marks}".strip()

    @property
    def several_seeds(self) -> bool:
        return (self.seeds or 0) > 1

    @property
    def digits(self) -> str:
        return f"{self.mean:z.{self.decimals}f}" if self.decimals else f"{self.mean:z,.0f}"


Cell = Score | str


class ReportTable(NamedTuple):
    name: str  # of its files
    title: str
    header: list[str]
    rows: list[list[Cell]]  # a row of one cell is a heading
    notes: Sequence[str] = ()  # empty ones are left out
    legend: Sequence[str] = ()  # notes that hold for any table, which a page gives once
    bold_note: str = ""  # for LaTeX
    on_page: bool = True  # in report.md, and not only in files of its own
    models: Sequence[Row] = ()  # the rows behind it
    remarks: Sequence[str] = ()  # notes for the author, which LaTeX leaves out

    def grid(self) -> list[list[str]]:
        rows: list[Sequence[Cell]] = [self.header, *self.rows]
        return [[one_line(cell) for cell in row] + [""] * (len(self.header) - len(row)) for row in rows]

    def scores(self) -> list[Score]:
        return [cell for row in self.rows for cell in row if isinstance(cell, Score)]

    @property
    def subject(self) -> str:
        """Its title, less what it measures."""
        return self.title.rsplit(": ", 1)[0]

    def own_notes(self) -> list[str]:
        return [one_line(note) for note in (*self.notes, *self.remarks) if note]

    def full_legend(self) -> list[str]:
        notes = [SEEDS_NOTE] if any(score.seeds for score in self.scores()) else []
        if any(score.spread is not None and score.several_seeds for score in self.scores()):
            notes.append(SPREAD_NOTE)
        marks = meanings("".join(score.marks for score in self.scores()))
        return [*notes, *self.legend, *(f"{mark}." for mark in marks)]

    @property
    def only_a_check(self) -> bool:
        """That the code runs: most of its models stopped before they could show anything."""
        return 2 * sum(row.barely_ran for row in self.models) > len(self.models)

    def for_reading(self) -> "ReportTable":
        """With the words that hold for all of several models moved from their labels to a note."""
        scored = [row for row in self.models if not row.failed]
        if len({row.label for row in scored}) < 2 or not (shared := common_settings(scored)):
            return self
        shorter = {row.label: without(row, shared).label for row in scored if row.differences}

        def brief(label: str) -> str:
            """A label may go on after its closing bracket."""
            return next((label.replace(whole, shorter[whole]) for whole in shorter if label.startswith(whole)), label)

        rows: list[list[Cell]] = [[brief(str(label)), *cells] for label, *cells in self.rows]
        return self._replace(rows=rows, notes=[f"Every model: {', '.join(shared.values())}.", *self.notes])


def as_console_text(table: ReportTable) -> str:
    widths = [max(map(len, column)) for column in zip(*table.grid(), strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table.grid()]
    return "\n".join([table.title, *lines, *table.own_notes(), ""])


def markdown_text(text: str) -> str:
    """For Markdown."""
    return re.sub(r"([\\`*_\[\]<>|$~&])", r"\\\1", text)


def as_markdown(table: ReportTable, with_legend: bool = True) -> str:
    header, *rows = ([markdown_text(cell) for cell in row] for row in table.grid())
    for row, cells in zip(rows, table.rows, strict=True):
        if len(cells) == 1:
            row[0] = f"**{row[0]}**"
    lines = [f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]]
    notes = [f"- {markdown_text(note)}" for note in table.own_notes() + (table.full_legend() if with_legend else [])]
    return "\n".join([markdown_text(table.title), "", *lines, "", *notes]).rstrip() + "\n"


def as_csv(table: ReportTable) -> str:
    """One line for each cell, with its numbers in fields of their own."""

    def text(value: Cell) -> str:
        return re.sub(r"^(?=[=+\-@])", "'", one_line(value))  # or a spreadsheet would take it for a formula

    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(["section", "row", "column", "mean", "spread", "seeds", "note"])
    section = ""
    for label, *cells in table.rows:
        section = section if cells else text(label)
        for column, cell in zip(table.header[1:], cells, strict=False):
            if isinstance(cell, Score):
                note = "; ".join(MARKS[mark] for mark in cell.marks)
                writer.writerow([section, text(label), text(column), cell.mean, cell.spread, cell.seeds, note])
            elif cell:
                writer.writerow([section, text(label), text(column), None, None, None, text(cell)])
    return out.getvalue()


def one_line(cell: Cell) -> str:
    return " ".join(str(cell).split())
