"""The sheets of an .xlsx workbook, as the cells that hold something.

openpyxl's reader lays out every cell up to the last one, cannot tell an empty cell from a formula that was never
calculated, and finds no sheets in Strict OOXML. That differs only in its namespaces, which are ignored here.
"""

import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, datetime, time
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd
from openpyxl.styles.numbers import BUILTIN_FORMATS, STRIP_RE, is_date_format, is_timedelta_format
from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel, from_ISO8601
from openpyxl.utils.escape import unescape

from np_lightning.errors import UsageError
from np_lightning.tables.formats.size_limits import SizeLimit

#: With the dates of Chinese, Japanese and Korean Excel, which openpyxl does not list.
NUMBER_FORMATS = BUILTIN_FORMATS | dict.fromkeys([*range(27, 37), *range(50, 59)], "yyyy-mm-dd")
#: A cell that shows only the time of day is a duration below so many days, and above that a date.
MAX_DURATION_DAYS = 1000


@dataclass
class Sheet:
    """Rows and columns count from 1."""

    limit: SizeLimit
    #: By row, then by column. Errors, and text that is all spaces, are left out.
    values: dict[int, dict[int, Any]] = field(default_factory=dict)
    #: The column, first row and last row of each merged cell.
    merged: list[tuple[int, int, int]] = field(default_factory=list)
    #: The row and column of each formula that was saved without its value.
    uncalculated: list[tuple[int, int]] = field(default_factory=list)

    def cells(self, rows: list[int]) -> pd.DataFrame:
        """Those rows, without empty columns. A merged cell that starts in one of them stands in all that it spans."""
        columns = sorted({column for row in rows for column in self.values[row]})
        self.limit.check_cells(len(rows) * len(columns))
        grid = np.full((len(rows), len(columns)), np.nan, object)
        positions = {column: position for position, column in enumerate(columns)}
        for line, row in zip(grid, rows, strict=True):
            for column, value in self.values[row].items():
                line[positions[column]] = value
        spans, covered = np.searchsorted(rows, [(first, last + 1) for _, first, last in self.merged]), 0
        for (column, first, _), (start, stop) in zip(self.merged, spans, strict=True):
            if start < stop and rows[start] == first and column in positions:
                self.limit.check_cells(covered := covered + stop - start)
                grid[start:stop, positions[column]] = grid[start, positions[column]]
        # A long text may be stored once, and stand in every row.
        self.limit.check_bytes(sum(len(value) for value in grid.flat if isinstance(value, str)))
        return pd.DataFrame(grid, rows, columns, dtype=object)


class Workbook:
    def __init__(self, path: Path) -> None:
        self.path, self.limit = path, SizeLimit(path)
        with self._opened() as archive:
            self.limit.check_bytes(sum(part.file_size for part in archive.infolist()))
            (book_part,) = _related(archive, "")["officeDocument"].values()
            book, parts = _parsed(archive, book_part), _related(archive, book_part)
            self._strings = [_text(each) for part in parts["sharedStrings"].values() for each in _parsed(archive, part)]
            self._formats = [code for part in parts["styles"].values() for code in _formats(_parsed(archive, part))]
            sheets = {parts["worksheet"].get(_attribute(each, "id")): each for each in book.iterfind("*/{*}sheet")}
            sheets.pop(None, None)  # charts
        self._parts = {sheet.get("name", ""): str(part) for part, sheet in sheets.items()}
        self._epoch = MAC_EPOCH if _is_set(book, "workbookPr", "date1904") else WINDOWS_EPOCH
        self._awaits_calculation = _is_set(book, "calcPr", "fullCalcOnLoad")
        self.names = list(self._parts)
        self.hidden = [each.get("name", "") for each in sheets.values() if each.get("state", "visible") != "visible"]

    def sheets(self, names: list[str]) -> dict[str, Sheet]:
        with self._opened() as archive:
            return {name: self._sheet(archive, self._parts[name]) for name in names}

    @contextmanager
    def _opened(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except UsageError:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, LookupError, SyntaxError, ValueError) as error:
            raise UsageError(f"{self.path} is damaged, has a password, or is not an .xlsx workbook.") from error

    def _sheet(self, archive: zipfile.ZipFile, part: str) -> Sheet:
        sheet, row, formulas = Sheet(self.limit), 0, {}
        with archive.open(part) as file:
            for _, element in ElementTree.iterparse(file):
                if element.tag.endswith("}row"):
                    row, column, space = int(element.get("r", row + 1)), 0, element.tag.removesuffix("row")
                    for cell in element:
                        column = coordinate_to_tuple(place)[1] if (place := cell.get("r")) else column + 1
                        saved = cell.findtext(f"{space}v")
                        if cell.find(f"{space}f") is not None:
                            formulas[row, column] = saved or ("" if cell.get("t") == "str" else None)
                        if len(cell) and (value := self._value(cell, saved)) is not None:
                            sheet.values.setdefault(row, {})[column] = value
                    element.clear()
                elif element.tag.endswith("}mergeCell"):
                    left, top, _, bottom = range_boundaries(element.attrib["ref"])
                    if left and top and bottom > top:
                        sheet.merged.append((left, top, bottom))
        # XlsxWriter saves a 0 with every formula, and asks the spreadsheet to calculate them all.
        has_placeholders = self._awaits_calculation and set(formulas.values()) <= {"0", None}
        sheet.uncalculated = [place for place, saved in formulas.items() if saved is None or has_placeholders]
        for row, column in sheet.uncalculated:
            sheet.values.setdefault(row, {})[column] = np.nan
        return sheet

    def _value(self, cell: Element, saved: str | None) -> Any:
        kind = cell.get("t", "n")
        if kind == "inlineStr":
            return _unless_blank("".join(map(_text, cell.iterfind("{*}is"))))
        if not saved or kind == "e":
            return None
        if kind in ("s", "str"):
            return _unless_blank(self._strings[int(saved)] if kind == "s" else unescape(saved))
        if kind == "b":
            return saved in ("1", "true")
        if kind == "d":
            moment = from_ISO8601(saved)
            return datetime.combine(moment, time()) if type(moment) is date else moment
        number, style = int(saved) if saved.isdigit() else float(saved), int(cell.get("s", 0))
        if style < len(self._formats) and self._formats[style]:
            return self._moment(number, self._formats[style])
        return int(number) if isinstance(number, float) and number.is_integer() and abs(number) < 2**53 else number

    def _moment(self, days: float, shown_as: str) -> Any:
        """A datetime, a time of day or a timedelta."""
        is_duration = shown_as == "duration" or (shown_as == "time" and 1 <= days < MAX_DURATION_DAYS)
        try:
            return from_excel(days, self._epoch, timedelta=is_duration)
        except (OverflowError, ValueError):  # a spreadsheet shows ####
            return None


def _parsed(archive: zipfile.ZipFile, part: str) -> Element:
    return ElementTree.fromstring(archive.read(part))


def _related(archive: zipfile.ZipFile, part: str) -> dict[str, dict[str, str]]:
    """The parts that a part refers to, by their kind and then their id."""
    folder, name = posixpath.split(part)
    found: dict[str, dict[str, str]] = {kind: {} for kind in ("officeDocument", "worksheet", "sharedStrings", "styles")}
    for each in _parsed(archive, posixpath.join(folder, "_rels", f"{name}.rels")):
        target = posixpath.normpath(posixpath.join(folder, each.attrib["Target"])).lstrip("/")
        if (kind := posixpath.basename(each.attrib["Type"])) == "worksheet":
            found[kind][each.attrib["Id"]] = target
        elif target in archive.NameToInfo:  # there is only one of these
            found[kind] = {each.attrib["Id"]: target}
    return found


def _attribute(element: Element, name: str) -> str:
    """In any namespace."""
    return next((value for key, value in element.items() if key.endswith(f"}}{name}")), "")


def _is_set(book: Element, tag: str, flag: str) -> bool:
    return any(each.get(flag) in ("1", "true") for each in book.iterfind(f"{{*}}{tag}"))


def _text(item: Element) -> str:
    """Plain, or in runs of several fonts. A guide to its pronunciation is left out."""
    parts = (part for each in item for part in (each if each.tag.endswith("}r") else [each]))
    return unescape("".join(part.text or "" for part in parts if part.tag.endswith("}t")))


def _unless_blank(text: str) -> str | None:
    return text if text and not text.isspace() else None


def _formats(styles: Element) -> list[str]:
    """What each style shows a number as: "date", "time", "duration", or "" for a number."""
    own = {int(each.attrib["numFmtId"]): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/*")}
    shown_as = {}
    for number, code in (NUMBER_FORMATS | own).items():
        if is_timedelta_format(code):
            shown_as[number] = "duration"
        elif is_date_format(code):
            shown_as[number] = "date" if re.search("[dy]", STRIP_RE.sub("", code), re.IGNORECASE) else "time"
    return [shown_as.get(int(each.get("numFmtId", 0)), "") for each in styles.iterfind("{*}cellXfs/*")]
