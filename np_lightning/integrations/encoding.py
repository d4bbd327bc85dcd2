"""A DataFrame's columns as the numbers that a model reads."""

import warnings

import numpy as np
import pandas as pd
from pandas.api import types

from np_lightning.errors import OutsideTraining, UsageError
from np_lightning.tables.table_cells import YES_OR_NO
from np_lightning.tables.table_file import DAY, in_days


def kind_of(column: pd.Series) -> str:
    """One of: numbers, categories, durations, times with no zone, and times with a zone."""
    if types.is_datetime64_any_dtype(column):
        return "times with no zone" if column.dt.tz is None else "times with a zone"
    if types.is_timedelta64_dtype(column):
        return "durations"
    return "numbers" if types.is_numeric_dtype(column) else "categories"


def as_numbers(column: pd.Series) -> np.ndarray:
    """NaN where a value is missing. Times and durations are in days, whatever their unit."""
    kind = kind_of(column)
    numbers = in_days(column) if kind.startswith("times") else column / DAY if kind == "durations" else column
    return numbers.to_numpy(dtype=float, na_value=np.nan)


def typed(frame: pd.DataFrame, like: "Encoding | None" = None) -> pd.DataFrame:
    """With a type of their own for periods, and for columns of objects that are all numbers, dates, or yes and no."""

    def convert(column: pd.Series) -> pd.Series:
        if isinstance(column.dtype, pd.PeriodDtype):
            return column.dt.to_timestamp()
        if kind_of(column) != "categories":
            return column
        values = column.astype(object)
        if types.infer_dtype(values) in ("date", "datetime"):
            return pd.to_datetime(values, utc=getattr(values.dropna().iloc[0], "tzinfo", None) is not None)
        if (answers := values.dropna().astype(str).str.lower()).isin(YES_OR_NO).all():
            return answers.map(YES_OR_NO).astype("boolean").reindex(values.index)
        numbers = pd.to_numeric(values, errors="coerce")
        return numbers if numbers.count() == values.count() else values

    columns = [column.reset_index(drop=True) for _, column in frame.items()]
    kinds = like.kinds if like else [None] * len(columns)
    return pd.concat(
        [c if kind == "categories" else convert(c) for c, kind in zip(columns, kinds, strict=True)], axis=1
    )


def logarithm(numbers: np.ndarray, column: pd.Series) -> np.ndarray:
    """Of a file's column, which is indexed by line."""
    if kind_of(column) != "numbers" or types.is_bool_dtype(column):
        raise UsageError(f"--log needs numbers, and the column '{column.name}' holds others.")
    if (numbers <= 0).any():
        line = column.index[np.argmax(numbers <= 0)]
        raise UsageError(
            f"--log needs positive values, and line {line} has {column[line]:g} in the column '{column.name}'."
        )
    return np.log(numbers)


class Encoding:
    """A category becomes a column of 0 and 1 for each of the context's values, or one such column if it has two.

    Args:
        context: The inputs, with their columns' names.
        logged: The names of those to take the logarithm of.
    """

    def __init__(self, context: pd.DataFrame, logged: tuple[str, ...] = ()) -> None:
        self.names, self.logged = list(context.columns), logged
        self.kinds = [kind_of(column) for _, column in context.items()]
        if categories := [
            n for n, kind in zip(self.names, self.kinds, strict=True) if kind == "categories" and n in logged
        ]:
            raise UsageError(f"--log needs numbers, and the column '{categories[0]}' holds categories.")
        self.levels = [
            pd.Index(sorted(column.dropna().astype(str).unique())) if kind == "categories" else None
            for kind, (_, column) in zip(self.kinds, context.items(), strict=True)
        ]
        widths = [1 if levels is None or len(levels) <= 2 else len(levels) for levels in self.levels]
        #: For each of the model's inputs, the position of the column that it comes from.
        self.sources = np.repeat(np.arange(len(widths)), widths)

    def check_width(self, most: int) -> None:
        if len(self.sources) > max(most, len(self.names)):
            widest = np.bincount(self.sources).argmax()
            raise UsageError(
                f"The column '{self.names[widest]}' holds {len(self.levels[widest]):,} categories, which makes "  # type: ignore[arg-type]
                f"{len(self.sources):,} inputs, and the model takes {most}. Leave it out, or merge rare ones."
            )

    def __call__(self, inputs: pd.DataFrame) -> np.ndarray:
        """[rows, inputs], with NaN where a value is missing."""
        parts, unknown = [], np.zeros(inputs.shape, dtype=bool)
        for position, (_, column) in enumerate(inputs.items()):
            name, kind, levels = self.names[position], self.kinds[position], self.levels[position]
            missing = column.isna().to_numpy()
            if levels is not None:
                codes = levels.get_indexer(column.astype(str))[:, None]
                unknown[:, position] = (codes[:, 0] < 0) & ~missing
                # A value that is new lies equally far from all that are known.
                part = (
                    codes == np.arange(len(levels))
                    if len(levels) > 2
                    else np.where(codes < 0, len(levels) > 1, 2 * codes) / 2
                )
                parts.append(np.where(missing[:, None], np.nan, part))
            elif kind_of(column) != kind and not missing.all():
                raise UsageError(
                    f"The column '{name}' holds {kind} in the context, and {kind_of(column)} in the targets."
                )
            else:
                numbers = np.full(len(column), np.nan) if missing.all() else as_numbers(column)
                parts.append((logarithm(numbers, column) if name in self.logged else numbers)[:, None])
        for position in np.flatnonzero(unknown.any(axis=0)).tolist():
            new = inputs.iloc[unknown[:, position], position].astype(str).unique()
            shown = ", ".join(repr(value[:40]) for value in new[:3]) + f" and {len(new) - 3:,} more" * (len(new) > 3)
            message = f"The context never has {shown} in the column '{self.names[position]}'. Do not trust those rows."
            warnings.warn(message, OutsideTraining, stacklevel=4)
        return np.hstack(parts)
