"""A table as a LaTeX float. ``varwidth`` wraps its long texts, and ``adjustbox`` shrinks what is still too large."""

import re
from collections.abc import Sequence

from np_lightning.report.formats import PUBLISHED, Cell, ReportTable, Score, one_line
from np_lightning.report.latex_text import escaped
from np_lightning.report.rows import MARKS, meanings

PREAMBLE = r"\usepackage{adjustbox,booktabs,varwidth}"
#: The widths at which text wraps, in ems.
LABEL_WIDTH, CELL_WIDTH, HEADING_WIDTH = 16, 7, 34
ROWS_IN_A_FLOAT = 30


def as_latex(table: ReportTable) -> str:
    """Published values go on a line under ours. A long table continues in further floats."""
    table, notes = _plain_cells(table)
    title = escaped(re.sub(r"^Table \d\. ", "", one_line(table.title)))
    lines = [f"% Needs {PREAMBLE}"]
    for start in range(0, len(table.rows), ROWS_IN_A_FLOAT):
        lines.append(r"\begin{table}[htbp]\sloppy")
        if start:
            lines.append(rf"\addtocounter{{table}}{{-1}}\caption{{{title}, continued.}}")
        else:
            lines.append(rf"\caption{{{title}.}}\label{{tab:{table.name}}}")
        lines += [
            r"\smallskip\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            r"\begin{adjustbox}{max width=\linewidth, max totalheight=0.75\textheight}",
            *_tabular(table.header, table.rows[start : start + ROWS_IN_A_FLOAT]),
            r"\end{adjustbox}\par\smallskip\raggedright",
            escaped(" ".join(map(one_line, filter(None, notes)))),
            r"\end{table}",
        ]
    return "\n".join([*lines, ""])


def _plain_cells(table: ReportTable) -> tuple[ReportTable, list[str]]:
    """Marks go to a row's label and its seeds to a column, or to the notes where all models have the same."""
    scores = [[cell for cell in row if isinstance(cell, Score)] for row in table.rows]
    trained = [score for score in table.scores() if score.seeds]
    everywhere = [mark for mark in MARKS if trained and all(mark in score.marks for score in trained)]
    seeds, notes = {score.seeds for score in trained}, list(table.notes)
    rows: list[list[Cell]] = []
    for (label, *cells), own in zip(table.rows, scores, strict=True):
        marks = {score.marks for score in own if score.seeds or score.marks}
        moved = everywhere if len(marks) > 1 else "".join(marks)  # those that differ within the row stay in its cells
        cells = [_unmarked(cell, moved) for cell in cells]
        if len(seeds) > 1 and own:
            counts = dict.fromkeys(str(score.seeds) for score in own if score.seeds)
            cells += [""] * (len(table.header) - 1 - len(cells)) + ["/".join(counts)]
        rows.append([f"{label}{''.join(mark for mark in moved if mark not in everywhere)}", *cells])
    if seeds - {1}:
        has_own_spread = any("±" in note for note in notes)
        count = min(seeds) if len(seeds) == 1 else "the"  # type: ignore[type-var]
        notes.append(f"Mean{'' if has_own_spread else ' ± standard deviation'} over {count} training seeds.")
    elif seeds:
        notes.append("One training seed.")
    if any(score.best for score in table.scores()):
        notes.append(table.bold_note)
    used = {mark for score in table.scores() for mark in score.marks}.difference(everywhere)
    legend = [f"All models: {', '.join(MARKS[mark] for mark in everywhere)}"] if everywhere else []
    if legend := legend + meanings("".join(used)):
        notes.append(f"{'; '.join(legend)}.")
    return table._replace(header=table.header + ["Seeds"] * (len(seeds) > 1), rows=rows), notes


def _unmarked(cell: Cell, marks: Sequence[str]) -> Cell:
    if not isinstance(cell, Score):
        return cell
    return cell._replace(marks="".join(mark for mark in cell.marks if mark not in marks))


def as_document(tables: list[ReportTable]) -> str:
    """An article that shows the tables beside it."""
    body = [rf"\input{{{table.name}.tex}}\clearpage" for table in tables]
    return "\n".join([r"\documentclass{article}", PREAMBLE, r"\begin{document}", *body, r"\end{document}", ""])


def _tabular(header: list[str], rows: list[list[Cell]]) -> list[str]:
    theirs = {title + PUBLISHED for title in header}
    ours = [index for index, title in enumerate(header) if title not in theirs]
    lines = [rf"\begin{{tabular}}{{@{{}}l{'c' * (len(ours) - 1)}@{{}}}}\toprule", _line([header[i] for i in ours], "b")]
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
        text += rf" \pm {score.spread:.{score.decimals}f}"
    return f"${text}${escaped(score.marks)}"
