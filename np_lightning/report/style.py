"""What all figures share: one colour for each model, and one legend."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from np_lightning.report.common_settings import common_settings, without
from np_lightning.report.rows import Results, Row, meanings

TAB20 = colormaps["tab20"]
COLOURS = {"ISANP": 0, "ISANP-2": 2, "LBANP": 4, "TNP-D": 6, "LocalISANP": 8, "CNP": 10, "CANP": 12, "NP": 16}
COLOURS |= {"ANP": 18, "BNP": 11, "BANP": 13, "TNP-ND": 7, "TNP-A": 9, "EQTNP": 5, "IPNP": 17}
#: The colours and dashes of what is no trained model.
REFERENCES = dict.fromkeys(("Random search", "Always the quadrant's arm"), ("0.55", ":"))
REFERENCES |= dict.fromkeys(("Fitted GP", "Exact GP", "Knows the rules"), ("black", "-."))
REFERENCES |= {"Shipped KernelNP": ("darkcyan", "--")}
OTHER_COLOURS = {"LatticeISANP": "goldenrod", "ConvCNP": "teal", "StreamISANP": "deeppink"}


class Drawing(NamedTuple):
    title: str
    caption: str
    draw: Callable[[Results], Figure | None]  # None where the records have nothing to show


def colour_of(row: Row) -> Any:
    if row.label in REFERENCES:
        return REFERENCES[row.label][0]
    if row.family in COLOURS:
        return TAB20(COLOURS[row.family])
    return OTHER_COLOURS.get(row.family) or colormaps["tab20b"](4 * (zlib.crc32(row.family.encode()) % 5))


def line_style(row: Row, beside: Sequence[Row] = ()) -> dict[str, Any]:
    """``beside`` is the figure's rows. Of those that would look the same, each has one more dot between its dashes."""
    if row.label not in REFERENCES and [colour_of(other) for other in beside].count(colour_of(row)) == 1:
        return {"color": colour_of(row), "linestyle": "-", "label": row.marked_label}
    look = colour_of(row), _dashes(row)
    alike = [other.marked_label for other in beside if (colour_of(other), _dashes(other)) == look]
    dots = alike.index(row.marked_label) if row.marked_label in alike else 0
    dashes = (0, (4, 1) + (1, 1) * dots) if dots else _dashes(row)
    return {"color": colour_of(row), "linestyle": dashes, "label": row.marked_label}


def _dashes(row: Row) -> Any:
    if not row.repeats or set(row.differences) - {"steps"}:
        return 0, (2, 1)
    if row.label in REFERENCES:
        return REFERENCES[row.label][1]
    return "--" if (row.latents or 0) >= 128 else "-"


def own_labels(rows: list[Row]) -> tuple[list[str], list[str]]:
    """Each row's label without the words that hold for all of them, and those words, which a title can say once."""
    shared = common_settings(rows)
    return [without(row, shared).marked_label for row in rows], list(shared.values())


def panels(num_rows: int, num_columns: int, size: tuple[float, float], **options: Any) -> tuple[Figure, np.ndarray]:
    width = max(size[0] * num_columns + 0.6, 6.5)
    figure = Figure(figsize=(width, size[1] * num_rows + 1.1), layout="constrained")
    return figure, figure.subplots(num_rows, num_columns, squeeze=False, **options)


def finished(figure: Figure, rows: list[Row]) -> Figure:
    """Add the legend, and the meaning of any marks."""
    entries = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    marks = "\n".join(meanings("".join(row.marks for row in rows)))
    if entries:
        columns = max(1, min(len(entries), int(figure.get_figwidth() / max(2.3, 0.6 + max(map(len, entries)) / 13))))
        figure.legend(
            entries.values(),
            entries,
            loc="outside lower center",
            ncols=columns,
            frameon=False,
            title=marks,
            title_fontsize=8,
        )
    elif marks:
        figure.supxlabel(marks, fontsize=8)
    return figure
