"""The rows of totals and statistics that people put at the foot of a table."""

import re
import warnings
from dataclasses import replace

from np_lightning.errors import FileWarning
from np_lightning.tables.reading import Table

CLEAR = r"(grand|sub)?totals?|sum|(average|avg|mean|median)(sd|sem?)?|st(an)?d?(ard)?(dev|deviation|error|err)|variance"
#: These may as well name a state or a person, so they count only beside a clear one.
UNCLEAR = r"sd|sem?|std|var|cv|rsd|n|count|range|min(imum)?|max(imum)?"


def without_summary(table: Table) -> Table:
    """Drops the last rows whose first text says "Mean" or the like, as no other cell of that column does."""
    found: dict[int, str] = {}
    for _, row in table.cells.iloc[:0:-1].iloc[:20].iterrows():
        text = row.dropna().map(lambda cell: str(cell).strip())  # astype(str) would decode bytes
        text = text[text != ""]
        if text.empty:  # a DataFrame keeps its empty rows
            continue
        position, label = text.index[0], text.iloc[0]
        if not re.fullmatch(f"{CLEAR}|{UNCLEAR}", _word(label)) or (table.cells[position] == row[position]).sum() > 1:
            break
        found[row.name] = label
    if not any(re.fullmatch(CLEAR, _word(label)) for label in found.values()):
        return table
    named = ", ".join(f"{label!r} on {table.place(row)}" for row, label in sorted(found.items()))
    warnings.warn(f"{table.name}: left out as a summary: {named}.", FileWarning, stacklevel=2)
    return replace(table, cells=table.cells.drop(list(found)))


def _word(label: str) -> str:
    """Without punctuation, spaces or a remark in brackets."""
    return re.sub(r"\(.*\)|[\W_]", "", label.lower())
