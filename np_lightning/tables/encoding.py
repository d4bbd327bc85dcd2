"""Typed columns as the numbers that a model reads."""

import warnings
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from np_lightning.errors import OutsideTraining, UsageError
from np_lightning.tables.columns import NO_FORMAT, kind_of, typed
from np_lightning.tables.labels import spelt_like
from np_lightning.tables.reading import Table

DAY = pd.Timedelta(days=1)

Labels = list[list[str] | None] | None


def as_numbers(column: pd.Series) -> np.ndarray:
    """NaN where missing. Durations are days, and times are days since 1970: in UTC, if they have no zone."""
    if kind_of(column).startswith("times"):
        column = column - pd.Timestamp("1970-01-01", tz=column.dt.tz and "UTC")
    if kind_of(column) == "durations":
        column = column / DAY
    return column.to_numpy(dtype=float, na_value=np.nan)


class Encoding:
    """A category becomes a column of 0 and 1 for each of the context's values, or one such column if it has two.

    Args:
        context: The typed inputs.
        logged: The names of those to take the logarithm of.
        levels: A trained model's ``labels()``, in place of the context's.
    """

    #: What is added to a logged input first, where it has zeros.
    offsets: Mapping[str, float] = {}

    def __init__(self, context: pd.DataFrame, logged: tuple[str, ...] = (), levels: Labels = None) -> None:
        self.names, self.logged = list(context.columns), logged
        self.kinds = [kind_of(column) for _, column in context.items()]
        self.levels = [
            pd.Index(sorted(column.dropna().astype(str).unique()), dtype=object)
            if kind_of(column) == "categories"
            else None
            for _, column in context.items()
        ]
        if levels:
            self.levels = [None if own is None else pd.Index(own, dtype=object) for own in levels]
        widths = [1 if own is None or len(own) <= 2 else len(own) for own in self.levels]
        #: For each of the model's inputs, the position of the column that it comes from.
        self.sources = np.repeat(np.arange(len(widths)), widths)

    def labels(self) -> Labels:
        """Each column's categories, as a checkpoint can hold them. None if no column has any."""
        labels = [None if levels is None else levels.tolist() for levels in self.levels]
        return labels if any(labels) else None

    def check_width(self, most: int) -> None:
        if len(self.sources) > max(most, len(self.names)):
            widths = np.bincount(self.sources)
            raise UsageError(
                f"The column '{self.names[widths.argmax()]}' holds {widths.max():,} categories, which makes "
                f"{len(self.sources):,} inputs, and the model takes {most}. Leave it out, or merge rare ones."
            )

    def typed_alike(self, table: Table) -> pd.DataFrame:
        """The inputs in another table, where labels and digits mean what they mean in the context."""
        without_dates = replace(table, dialect=replace(table.dialect, date_format=NO_FORMAT))
        inputs = {}
        for name, kind, levels in zip(self.names, self.kinds, self.levels, strict=True):
            if levels is not None:
                inputs[name] = spelt_like(levels, typed(table, str(name), "categories"))
                continue
            inputs[name] = column = typed(without_dates if kind == "numbers" else table, str(name))
            if kind_of(column) != kind and column.notna().any():
                raise UsageError(
                    f"The column '{name}' holds {kind} in the context, and {kind_of(column)} in the targets."
                )
        return pd.DataFrame(inputs)

    def __call__(self, inputs: pd.DataFrame) -> np.ndarray:
        """[rows, inputs], with NaN where a value is missing."""
        parts = []
        for (name, column), levels in zip(inputs.items(), self.levels, strict=True):
            if levels is None:
                numbers = as_numbers(column)[:, None]
                parts.append(np.log(numbers + self.offsets.get(name, 0)) if name in self.logged else numbers)
            else:
                parts.append(np.where(column.isna().to_numpy()[:, None], np.nan, _indicators(column, levels)))
        return np.hstack(parts)

    def warn_of_new_labels(self, inputs: pd.DataFrame) -> None:
        for (name, column), levels in zip(inputs.items(), self.levels, strict=True):
            if levels is not None and len(new := column[~column.isin(levels)].dropna().unique()):
                shown = ", ".join(repr(value[:40]) for value in new[:3])
                more = f" and {len(new) - 3:,} more" if len(new) > 3 else ""
                message = f"The context never has {shown}{more} in the column '{name}'. Those rows are guesses."
                warnings.warn(message, OutsideTraining, stacklevel=4)

    def with_known_labels(self, inputs: pd.DataFrame) -> pd.DataFrame:
        """The rows that have a new label, once with each known label in its place. The index is their positions."""
        inputs = inputs.reset_index(drop=True)
        for name, levels in zip(self.names, self.levels, strict=True):
            if levels is not None and (is_new := inputs[name].notna() & ~inputs[name].isin(levels)).any():
                inputs = pd.concat([inputs[~is_new], *(inputs[is_new].assign(**{name: each}) for each in levels)])
        return inputs[inputs.index.duplicated(keep=False)].sort_index(kind="stable")


def _indicators(column: pd.Series, levels: pd.Index) -> np.ndarray:
    """A label that is new lies equally far from all that are known."""
    codes = levels.get_indexer(column.astype(str))[:, None]
    if len(levels) > 2:
        return codes == np.arange(len(levels))
    return np.where(codes < 0, (len(levels) - 1) / 2, codes)
