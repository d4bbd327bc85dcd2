"""A table as LaTeX floats that need only booktabs, and fit the page of a plain article.

Published values go on a line under ours. Columns that still do not fit go into a second panel, and lines into a
continued float.
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from np_lightning.report.formats import PUBLISHED, Cell, Score, Table, one_line
from np_lightning.report.latex_text import MATH, escaped, width

#: In points. An article's text is 345 wide; the rest is room for its larger type sizes.
TEXT_WIDTH, GAP, NARROWEST_LABEL, WIDEST_CELL = 328, 5, 62, 66
LINES_ON_A_PAGE, LINES_OF_A_PANEL = 50, 5  # the latter for its header and rules


class Line(NamedTuple):
    label: str
    cells: list[Cell]  # none in a heading
    published: bool = False


def as_latex(table: Table) -> str:
    seeds = {score.seeds for score in table.scores() if score.seeds}
    titles, lines = _published_beneath(table, show_seeds=len(seeds) > 1)
    count = f"{max(seeds, default=1)} training seed{'s' * (max(seeds, default=1) > 1)}."
    notes = table.all_notes(count if len(seeds) == 1 else "The number of training seeds is in brackets.")
    notes += [table.bold_note] if any(score.best for score in table.scores()) else []
    room = max(20, LINES_ON_A_PAGE - math.ceil(width(" ".join(notes)) / TEXT_WIDTH))

    floats: list[list[str]] = [[]]
    used = 0
    for panel, height in _panels(table.header[0], titles, lines, room):
        if floats[-1] and used + height > room:
            floats, used = [*floats, []], 0
        floats[-1].append(panel)
        used += height
    caption = escaped(re.sub(r"^Table \d\. ", "", one_line(table.title)), 200)
    text = []
    for index, panels in enumerate(floats):
        text += [r"\begin{table}[htbp]", r"\sloppy"]
        if index:
            text += [r"\addtocounter{table}{-1}", rf"\caption{{{caption}, continued.}}"]
        else:
            text += [rf"\caption{{{caption}.}}", rf"\label{{tab:{table.name}}}"]
        text += [rf"\smallskip\footnotesize\setlength{{\tabcolsep}}{{{GAP / 2}pt}}", "\n\\par\\medskip\n".join(panels)]
        text += [r"\par\smallskip\raggedright", escaped(" ".join(notes)), r"\end{table}", ""]
    return "\n".join(text)


def as_document(tables: list[Table]) -> str:
    """An article that shows the tables beside it."""
    body = [rf"\input{{{table.name}.tex}}\clearpage" for table in tables]
    return "\n".join(
        [r"\documentclass{article}", r"\usepackage{booktabs}", r"\begin{document}", *body, r"\end{document}", ""]
    )


def _published_beneath(table: Table, show_seeds: bool) -> tuple[list[str], list[Line]]:
    header = table.header[1:]
    theirs = {index for index, title in enumerate(header) if title in [each + PUBLISHED for each in header]}
    ours = [index for index in range(len(header)) if index not in theirs]
    lines = []
    for label, *cells in table.rows:
        if not cells:
            lines.append(Line(one_line(label), []))
            continue
        cells = [cell._replace(seeds=None) if isinstance(cell, Score) and not show_seeds else cell for cell in cells]
        cells += [""] * (len(header) - len(cells))
        by_title = {header[index]: cells[index] for index in theirs}
        published = [by_title.get(header[index] + PUBLISHED, "") for index in ours]
        lines.append(Line(one_line(label), [cells[index] for index in ours]))
        lines += [Line("published", published, True)] if any(published) else []
    return [one_line(header[index]) for index in ours], lines


def _panels(corner: str, titles: list[str], lines: list[Line], room: int) -> Iterator[tuple[str, int]]:
    """Each tabular, with about how many lines it takes."""
    widths = [
        max(
            min(WIDEST_CELL, max(map(width, title.split()), default=0)),
            *(_cell_width(line.cells[index]) for line in lines if line.cells),
        )
        for index, title in enumerate(titles)
    ]
    labels = max(width(corner), *(width(line.label) + 9 * line.published for line in lines if line.cells))
    groups: list[list[int]] = [[]]
    for index in range(len(titles)):
        needed = min(labels, NARROWEST_LABEL) + sum(widths[each] + GAP for each in (*groups[-1], index))
        groups += [[]] if groups[-1] and needed > TEXT_WIDTH else []
        groups[-1].append(index)

    for group in groups:
        label_width = min(labels, TEXT_WIDTH - sum(widths[index] + GAP for index in group))
        spare = (TEXT_WIDTH - label_width - sum(widths[index] + GAP for index in group)) / len(group)
        boxes = {index: widths[index] + spare for index in group}
        # Means line up on the left where spreads of any width follow them.
        sides = {
            index: "l" if any(map(_has_tail, (line.cells[index] for line in lines if line.cells))) else "r"
            for index in group
        }
        header = [_boxed(corner, label_width, "b", "l"), *(_boxed(titles[i], boxes[i], "b", sides[i]) for i in group)]
        top = [
            rf"\begin{{tabular*}}{{\linewidth}}{{@{{\extracolsep{{\fill}}}}l{''.join(sides.values())}@{{}}}}",
            r"\toprule",
        ]
        top += [" & ".join(header) + r" \\", r"\midrule"]
        body: list[str] = []
        height = LINES_OF_A_PANEL
        for line in lines:
            text, needs = _line(line, label_width, boxes)
            if body and height + needs > room and not line.published:
                yield "\n".join([*top, *body, r"\bottomrule", r"\end{tabular*}"]), height
                body, height = [], LINES_OF_A_PANEL
            body += [r"\midrule", text] if body and not line.cells else [text]
            height += needs
        yield "\n".join([*top, *body, r"\bottomrule", r"\end{tabular*}"]), height


def _line(line: Line, label_width: float, boxes: dict[int, float]) -> tuple[str, int]:
    if not line.cells:
        heading = _boxed(line.label, TEXT_WIDTH, "t", "l")
        return rf"\multicolumn{{{1 + len(boxes)}}}{{@{{}}l@{{}}}}{{\itshape {heading}}} \\", 2
    label = r"\quad\textit{published}" if line.published else _boxed(line.label, label_width, "t", "l")
    cells, sizes = [label], [(line.label, label_width)]
    for index, box in boxes.items():
        if isinstance(cell := line.cells[index], Score):
            cells.append(_score(cell))
        else:
            cells.append(_boxed(one_line(cell), box, "t", "l"))
            sizes.append((cell, box))
    heights = [1 if width(text) <= box else math.ceil(1.25 * width(text) / box) for text, box in sizes]
    return " & ".join(cells) + r" \\", max(heights)


def _boxed(text: str, box: float, aligned: str, side: str) -> str:
    if width(text) <= box:
        return escaped(text)
    ragged = "right" if side == "l" else "left"
    return rf"\parbox[{aligned}]{{{box / 8.5:.1f}em}}{{\ragged{ragged}\strut {escaped(text, box)}\strut}}"


def _has_tail(cell: Cell) -> bool:
    return bool(cell.spread is not None or cell.marks) if isinstance(cell, Score) else bool(cell)


def _score(score: Score) -> str:
    digits = score.digits.replace(",", "{,}")
    below = "" if score.spread is None else rf"_{{\pm{score.spread:.{score.decimals}f}}}"
    above = "".join(MATH[mark].removeprefix("^") for mark in score.marks) + f"({score.seeds})" * bool(score.seeds)
    return "$" + (rf"\mathbf{{{digits}}}" if score.best else digits) + below + f"^{{{above}}}" * bool(above) + "$"


def _cell_width(cell: Cell) -> float:
    if not isinstance(cell, Score):
        return min(WIDEST_CELL, width(one_line(cell)))
    below = "" if cell.spread is None else f"±{cell.spread:.{cell.decimals}f}"
    above = cell.marks + f"({cell.seeds})" * bool(cell.seeds)
    return (
        (1.16 if cell.best else 1) * width(cell.digits.replace("-", "−")) + 0.88 * max(width(below), width(above)) + 1
    )
