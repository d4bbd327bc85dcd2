"""The one step that makes a result: the targets' own columns, then those of each output."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from np_lightning.errors import UsageError
from np_lightning.tables.assumptions import Assumption, as_lines, as_plain_values
from np_lightning.tables.columns import decimal_mark, kind_of
from np_lightning.tables.description import Description
from np_lightning.tables.writing import check_room, write_table
from np_lightning.tabular.predictive import Predictive
from np_lightning.tabular.targets import Targets

#: By the ending of their columns' names, values [rows, dy].
Parts = Mapping[str, np.ndarray]
OF_NUMBERS = ("mean", "std", "lower", "upper")


def parts_of(predictive: Predictive, ends: Iterable[float], targets: Targets | None = None) -> Parts:
    """A value that is known stands in place of its prediction. One below a detection limit is uniform under that."""
    known = targets and targets.known
    values = known.outputs.to_numpy(dtype=float) if known else np.full_like(predictive.mean, np.nan)
    if classes := range(len(predictive.probabilities)):
        shares = np.where(np.isnan(values), predictive.probabilities, [values == k for k in classes])
        likeliest = np.where(np.isnan(shares[0]), np.nan, shares.argmax(axis=0))
        return {"class": likeliest} | {f"probability_{k}": shares[k] for k in classes}
    parts = [predictive.mean, predictive.stddev, *map(predictive.icdf, ends)]
    if known:
        width = 2 * values * known.censored.to_numpy()
        own = [values, width / np.sqrt(12), *(values + (share - 0.5) * width for share in ends)]
        parts = list(np.where(np.isnan(values), parts, own))
    return dict(zip(OF_NUMBERS, parts, strict=True))


def new_columns(description: Description, targets: Targets, endings: Iterable[str], out: Path | None) -> list[str]:
    """Their names. It refuses what cannot be written, so it is also called before the work."""
    check_room(out, len(targets.inputs))
    names = [f"{output}_{ending}" for output in description.columns.y for ending in endings]
    if used := set(names) & {name.strip() for name in targets.table.header}:
        raise UsageError(f"The targets have a column '{min(used)}' already, which the predictions need. Rename it.")
    return names


def write_result(description: Description, targets: Targets, parts: Parts, out: Path | None) -> pd.DataFrame:
    """It is returned with typed columns, and also goes to the file ``out``."""
    table, known = targets.table, targets.known
    numbers = pd.DataFrame(np.dstack(list(parts.values())).reshape(len(targets.inputs), -1))
    given = pd.concat([table.cells.reset_index(drop=True), numbers], axis=1)
    given = given.set_axis(table.header + new_columns(description, targets, parts, out), axis=1)
    typed = given.infer_objects()
    read = description.longitude.as_written(targets.inputs) if description.longitude else targets.inputs
    if known:  # A column that has readings such as <5 keeps them.
        read = pd.concat([read, known.outputs.loc[:, ~known.censored.any()]], axis=1)
    for name, column in read.items():
        if kind_of(column) != "categories":
            typed.isetitem(table.position(name), column)
    if out:
        write_table(out, typed, given, *_separator_and_decimal(description, targets))
    return typed


def summarised(result: pd.DataFrame, assumptions: Iterable[Assumption], *findings: str) -> pd.DataFrame:
    """Its ``attrs`` get the assumptions, and the ``summary`` that the commands print."""
    assumptions = list(dict.fromkeys(assumptions))
    lines = [*as_lines(assumptions), *filter(None, findings)]
    result.attrs |= {"assumptions": as_plain_values(assumptions), "summary": "\n".join(lines)}
    return result


def _separator_and_decimal(description: Description, targets: Targets) -> tuple[str, str]:
    """Those of the targets' file if it shows a separator, or else the context's."""
    table, typed = targets.table, targets.inputs
    if table.separator is None or len(table.header) == 1 or targets.known is not None:
        table, typed = description.table, pd.concat([description.inputs, description.outputs], axis=1)
    has_commas = any(decimal_mark(table, name) == "," for name in typed.select_dtypes(float))
    return table.separator or ",", table.dialect.decimal or ("," if has_commas else ".")
