"""Labels of categories and tasks. Those that differ only in case or spacing, or are the same date, are one label."""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import partial

import pandas as pd

from np_lightning.errors import FileWarning
from np_lightning.tables.reading import Table, plain


def labels(column: pd.Series) -> pd.Series:
    """Any column as text, empty where a cell is. pandas makes floats of whole numbers that have a gap among them."""
    text = column.astype(str).mask(column.isna(), "").str.strip().str.normalize("NFC")
    return text.str.removesuffix(".0") if column.dtype.kind == "f" else text


def in_one_spelling(table: Table, text: pd.Series) -> pd.Series:
    """The most common one. ``text`` is a column of the table, and a warning names the first label that changes."""
    counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    keys = {label: _key(label, table.dialect.date_format) for label in counts.index}
    usual = {key: label for label, key in reversed(keys.items())}
    merged = text.map({label: usual[key] for label, key in keys.items()})
    place = f"{table.name}, in the column '{text.name}'"
    for row, label in text[text.notna() & (merged != text)].iloc[:1].items():
        escape = "--categories" if table.dialect.prefix == "--" else f"{table.dialect.prefix}exact_labels true"
        message = f"{place}: {label!r} on {table.place(row)} is read as {merged[row]!r}. {escape} keeps them apart."
        warnings.warn(message, FileWarning, stacklevel=2)
    for key in [key for key in usual if key.endswith(".") and key[:-1] in usual][:1]:
        both = [f"{label!r} on {table.place((text == label).idxmax())}" for label in (usual[key[:-1]], usual[key])]
        warnings.warn(f"{place}: {' and '.join(both)} count as different labels.", FileWarning, stacklevel=2)
    return merged.astype(text.dtype)


def spelt_like(known: Iterable[str], text: pd.Series, date_format: str | None = None) -> pd.Series:
    """A label that is not ``known`` becomes the one that it is another spelling of, if there is one."""
    names, key = pd.Series(list(set(known)), dtype=object), partial(_key, date_format=date_format)
    by_key = pd.Series(names.to_numpy(), names.map(key))
    by_key = by_key[~by_key.index.duplicated(keep=False)].to_dict()
    spellings = {label: by_key.get(key(label), label) for label in text.dropna().unique()}
    return text.map(spellings).astype(text.dtype)


def _key(label: str, date_format: str | None) -> str:
    """Spacing includes what cannot be seen, such as the NUL that pads a fixed-width export."""
    with suppress(ValueError, re.error):
        if re.match(r"\d{4}-\d\d-\d\d($|[T ]\d)", label):
            return datetime.fromisoformat(label).isoformat()
        if date_format:
            return datetime.strptime(label, date_format).isoformat()
    return "".join(each for each in plain(label) if each.isprintable() and each != " ")
