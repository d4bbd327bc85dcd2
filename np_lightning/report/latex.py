"""A table as a LaTeX float. ``varwidth`` wraps its long texts, and ``adjustbox`` shrinks what is still too large."""

import re

from np_lightning.report.formats import PUBLISHED, Cell, Score, Table, one_line
from np_lightning.report.latex_text import MATH, escaped

PREAMBLE = r"\usepackage{adjustbox,booktabs,varwidth}"
#: The widths at which text wraps, in ems.
LABEL_WIDTH, CELL_WIDTH, HEADING_WIDTH = 16, 7, 34
ROWS_IN_A_FLOAT = 30


def as_latex(table: Table) -> str:
    """Published values go on a line under ours. A long table continues in further floats."""
    notes = table.own_notes() + table.full_legend()
    if any(score.best for score in table.scores()):
        notes.append(table.bold_note)
    caption = escaped(re.sub(r"^Table \d\. ", "", one_line(table.title)))
    lines = [f"% Needs {PREAMBLE}"]
    for start in range(0, len(table.rows), ROWS_IN_A_FLOAT):
        lines.append(r"\begin{table}[htbp]\sloppy")
        if start:
            lines.append(rf"\addtocounter{{table}}{{-1}}\caption{{{caption}, continued.}}")
        else:
            lines.append(rf"\caption{{{caption}.}}\label{{tab:{table.name}}}")
        lines += [
            r"\smallskip\centering\footnotesize\setlength{\tabcolsep}{3pt}",
            r"\begin{adjustbox}{max width=\linewidth, max totalheight=0.75\textheight}",
            *_tabular(table.header, table.rows[start : start + ROWS_IN_A_FLOAT]),
            r"\end{adjustbox}\par\smallskip\raggedright",
            escaped(" ".join(notes)),
            r"\end{table}",
        ]
    return "\n".join([*lines, ""])


def as_document(tables: list[Table]) -> str:
    """An article that shows the tables beside it."""
    body = [rf"\input{{{table.name}.tex}}\clearpage" for table in tables]
    return "\n".join([r"\documentclass{article}", PREAMBLE, r"\begin{document}", *body, r"\end{document}", ""])


def _tabular(header: list[str], rows: list[list[Cell]]) -> list[str]:
    theirs = {title + PUBLISHED for title in header}
    ours = [index for index, title in enumerate(header) if title not in theirs]
    lines = [rf"\begin{{tabular}}{{@{{}}{'l' * len(ours)}@{{}}}}\toprule", _line([header[i] for i in ours], "b")]
    for position, row in enumerate(rows):
        if position == 0 or len(row) == 1:
            lines.append(r"\midrule")
        if len(row) == 1:
            lines.append(rf"\multicolumn{{{len(ours)}}}{{@{{}}l}}{{\itshape{_cell(row[0], HEADING_WIDTH, 't')}}} \\")
            continue
        lines.append(_line([row[index] if index < len(row) else "" for index in ours]))
        by_title = dict(zip(header, row, strict=False))
        published = [by_title.get(header[index] + PUBLISHED, "") for index in ours[1:]]
        if any(published):
            lines.append(r"\quad\itshape" + _line(["published", *published]))
    return [*lines, r"\bottomrule\end{tabular}"]


def _line(row: list[Cell], aligned: str = "t") -> str:
    label, *cells = row
    return (
        " & ".join([_cell(label, LABEL_WIDTH, aligned), *(_cell(each, CELL_WIDTH, aligned) for each in cells)]) + r" \\"
    )


def _cell(cell: Cell, width: int, aligned: str) -> str:
    if isinstance(cell, Score):
        return _score(cell)
    text = escaped(one_line(cell))
    if len(cell) <= width:
        return f" {text}"
    return rf"\begin{{varwidth}}[{aligned}]{{{width}em}}\raggedright\strut {text}\strut\end{{varwidth}}"


def _score(score: Score) -> str:
    text = score.digits.replace(",", "{,}")
    if score.best:
        text = rf"\mathbf{{{text}}}"
    if score.spread is not None:
        text += rf"_{{\pm{score.spread:.{score.decimals}f}}}"
    above = "".join(MATH[mark].removeprefix("^") for mark in score.marks)
    if score.several_seeds:
        above += f"({score.seeds})"
    return f"${text}^{{{above}}}$" if above else f"${text}$"
