"""Typed columns as the numbers that a model reads."""

import math
import warnings
from dataclasses import replace
from datetime import tzinfo

import numpy as np
import pandas as pd

from np_lightning.errors import OutsideTraining, UsageError
from np_lightning.tables.columns import NO_FORMAT, as_known_labels, kind_of, typed
from np_lightning.tables.reading import Table

DAY = pd.Timedelta(days=1)

#: With new labels in several columns, so many combinations of known ones stand for all.
MAX_COMBINATIONS = 64

#: For each input its categories, or None.
Levels = list[list[str] | None] | None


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
        levels: A trained model's ``labels()``, in place of the context's.
    """

    def __init__(self, context: pd.DataFrame, levels: Levels = None) -> None:
        self.names = list(context.columns)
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

    def labels(self) -> Levels:
        """Each column's categories, as a checkpoint can hold them. None if no column has any."""
        labels = [None if levels is None else levels.tolist() for levels in self.levels]
        return labels if any(labels) else None

    def check_width(self, most: int) -> None:
        if len(self.sources) > max(most, len(self.names)):
            widths = np.bincount(self.sources)
            raise UsageError(
                f"The column '{self.names[widths.argmax()]}' holds {widths.max():,} categories, which makes "
                f"{len(self.sources):,} inputs, and the model takes {most}. Leave it out, merge rare ones, "
                "or name it in --task."
            )

    def typed_alike(self, table: Table) -> pd.DataFrame:
        """The inputs in another table, where labels and digits mean what they mean in the context."""
        without_dates = replace(table, dialect=replace(table.dialect, date_format=NO_FORMAT))
        inputs = {}
        for name, kind, levels in zip(self.names, self.kinds, self.levels, strict=True):
            if levels is not None:
                inputs[name] = as_known_labels(table, str(name), levels)
                continue
            inputs[name] = column = typed(without_dates if kind == "numbers" else table, str(name))
            if kind_of(column) != kind and column.notna().any():
                raise UsageError(
                    f"The column '{name}' holds {kind} in the context, and {kind_of(column)} in the targets."
                )
        return pd.DataFrame(inputs).reset_index(drop=True)

    def __call__(self, inputs: pd.DataFrame) -> np.ndarray:
        """[rows, inputs], with NaN where a value is missing."""
        parts = []
        for (_, column), levels in zip(inputs.items(), self.levels, strict=True):
            if levels is None:
                parts.append(as_numbers(column)[:, None])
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

    def with_known_labels(self, inputs: pd.DataFrame) -> tuple[np.ndarray, list[pd.DataFrame]]:
        """The positions of the rows that have a new label, and versions of those rows with known ones in its place.

        Every known label takes each new one's place equally often, or nearly so where the combinations are too many.
        """
        is_new, known = {}, dict(zip(self.names, self.levels, strict=True))
        for name, levels in known.items():
            if levels is not None and (new := inputs[name].notna() & ~inputs[name].isin(levels)).any():
                is_new[name] = new.to_numpy()
        if not is_new:
            return np.arange(0), []
        rows, sizes = np.flatnonzero(np.any([*is_new.values()], axis=0)), [len(known[name]) for name in is_new]
        if math.prod(sizes) <= MAX_COMBINATIONS:
            choices = np.array(list(np.ndindex(*sizes))).T
        else:  # a Latin hypercube
            choices = np.random.default_rng(0).permuted(np.tile(np.arange(MAX_COMBINATIONS), (len(sizes), 1)), axis=1)
        versions = [inputs.iloc[rows].copy() for _ in choices.T]
        for (name, new), size, own in zip(is_new.items(), sizes, choices, strict=True):
            given = inputs[name].iloc[rows]
            apart = given.where(new[rows]).factorize()[0]  # so that two new labels do not always agree
            for version, choice in zip(versions, own, strict=True):
                version[name] = np.where(new[rows], known[name][(choice + apart) % size], given)
        return rows, versions

    def decoded(self, x: np.ndarray, zone: tzinfo | None) -> pd.DataFrame:
        """The typed inputs that gave x. Times with a zone get that one."""
        inputs = {}
        for source, (name, kind, levels) in enumerate(zip(self.names, self.kinds, self.levels, strict=True)):
            own = x[:, self.sources == source]
            if levels is not None:
                codes = own.argmax(axis=1) if len(levels) > 2 else own[:, 0].astype(int)
                is_known = own.any(axis=1) if len(levels) > 2 else own[:, 0] % 1 == 0
                inputs[name] = pd.Series(np.where(is_known, levels[codes], ""), dtype=object)
            elif kind == "numbers":
                inputs[name] = pd.Series(own[:, 0])
            else:
                microseconds = (own[:, 0] * 86_400e6).round().astype(np.int64)
                inputs[name] = pd.Series(microseconds.astype("m8[us]" if kind == "durations" else "M8[us]"))
                if kind == "times with a zone":
                    inputs[name] = inputs[name].dt.tz_localize("UTC").dt.tz_convert(zone)
        return pd.DataFrame(inputs)


def _indicators(column: pd.Series, levels: pd.Index) -> np.ndarray:
    """A label that is new lies equally far from all that are known."""
    codes = levels.get_indexer(column.astype(str))[:, None]
    if len(levels) > 2:
        return codes == np.arange(len(levels))
    return np.where(codes < 0, (len(levels) - 1) / 2, codes)
