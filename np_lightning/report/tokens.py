"""What ``diagnose`` has found of pseudo-tokens: how many are in use, and their attention maps."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from np_lightning.report.formats import Cell, ReportTable
from np_lightning.report.rows import Results, Row
from np_lightning.report.scores import over_seeds
from np_lightning.report.style import Drawing
from np_lightning.report.tasks import ScoredTask
from np_lightning.training.token_drawing import draw_token_maps

IN_USE = "The effective rank of the weights with which targets read the tokens. It is 1 if all targets read alike."
MAPS = (
    "Attention on one validation task, averaged over heads, from zero (black) to the largest weight of a token where "
    "it reads, and of a layer where it is read. A place has the weight of its nearest context point."
)


def token_tables(results: Results) -> Iterator[ReportTable]:
    for task in results.diagnosed:
        rows = _with_tokens(results, task)
        layers = range(max((len(_maps(row)["in_use"]) for row in rows), default=0))
        header = ["Model", "Tokens", *(f"Layer {layer + 1}" for layer in layers)]
        body: list[list[Cell]] = [
            [row.label, str(_maps(row)["tokens"]), *(_in_use(row, layer) for layer in layers)] for row in rows
        ]
        title = f"{task.title}: pseudo-tokens in use"
        yield ReportTable(f"diagnose_{task.slug}_tokens", title, header, body, [IN_USE], models=rows)


def token_figures(results: Results) -> dict[str, Drawing]:
    """Of each row's first seed. Where there are several rows, their files are numbered."""
    figures = {}
    for task in results.diagnosed:
        rows = [row for row in _with_tokens(results, task) if "picture" in _maps(row)]
        for number, row in enumerate(rows, start=1):
            name = f"diagnose_{task.slug}_attention{number if len(rows) > 1 else ''}"
            figures[name] = Drawing(f"{task.title}: the attention of {row.label}", MAPS, partial(_draw, row))
    return figures


def _maps(row: Row) -> dict[str, Any]:
    return row.first["results"]["tokens"]


def _with_tokens(results: Results, task: ScoredTask) -> list[Row]:
    return [row for row in results.rows("diagnose", task) if all(each["results"].get("tokens") for each in row.records)]


def _in_use(row: Row, layer: int) -> Cell:
    counts = _maps(row)["in_use"]
    is_read = layer < len(counts) and counts[layer] is not None
    return over_seeds(row, "results", "tokens", "in_use", layer, decimals=1) if is_read else ""


def _draw(row: Row, results: Results) -> Figure:
    return draw_token_maps(_maps(row), row.label)
