"""Workbooks as people and programs save them."""

import zipfile
from datetime import date, datetime, time, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.chart import BarChart
from openpyxl.utils.datetime import MAC_EPOCH

import np_lightning as npl
from np_lightning.errors import FileWarning, UsageError
from np_lightning.tables.reading import Dialect, read_table
from np_lightning.tables.writing import write_table

ROWS = [["x", "y"], [1, 2.5], [2, 4.5]]
STRICT = {
    "schemas.openxmlformats.org/spreadsheetml/2006/main": "purl.oclc.org/ooxml/spreadsheetml/main",
    "schemas.openxmlformats.org/officeDocument/2006/relationships": "purl.oclc.org/ooxml/officeDocument/relationships",
}


def book_of(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def save(book, changes=()):
    """As in.xlsx, with those changes to its XML."""
    book.save("plain.xlsx")
    with zipfile.ZipFile("plain.xlsx") as old, zipfile.ZipFile("in.xlsx", "w") as new:
        for name in old.namelist():
            part = old.read(name).decode().replace("<v></v>", "<v />")
            for before, after in dict(changes).items():
                part = part.replace(before, after)
            new.writestr(name, part)


def read(columns=("x", "y"), role="context", **dialect):
    return read_table("in.xlsx", list(columns), Dialect(**dialect), role)


def test_a_merged_cell_stands_in_all_its_rows():
    slopes = {"A": 3, "B": 5, "C": 7}
    rows = [[plant if day == 0 else None, day, 10 + slope * day] for plant, slope in slopes.items() for day in range(7)]
    book = book_of(Data=[["plant", "day", "height"], *rows])
    for first in (2, 9, 16):
        book["Data"].merge_cells(f"A{first}:A{first + 6}")
    save(book)
    found = npl.predict("in.xlsx", task="plant", x="day", y="height", targets=pd.DataFrame({"day": [5.5]}))
    assert found.plant.tolist() == list(slopes)
    np.testing.assert_allclose(found.height_mean, [26.5, 37.5, 48.5], atol=0.5)


@pytest.mark.parametrize(
    ("header", "merged"),
    [
        ([["x", "Measured"], [None, "y", "z"]], ["A1:A2", "B1:C1"]),
        ([["x", "y", "Remarks"], [None, None, "(optional)"]], ["A1:A2", "B1:B2"]),
        ([["Trial"], ["x", "y"]], ["A1:C1", "B2:C2"]),
    ],
)
def test_merged_cells_in_a_header(header, merged):
    book = book_of(Data=[*header, *ROWS[1:]])
    for cells in merged:
        book["Data"].merge_cells(cells)
    save(book)
    assert read()["x"].dropna().to_dict() == {3: 1, 4: 2} and read()["y"].dropna().tolist() == [2.5, 4.5]


@pytest.mark.parametrize("saved", ["<v />", "<v>0</v>"], ids=["by openpyxl", "by XlsxWriter"])
def test_a_formula_without_its_value_is_no_gap(saved):
    save(book_of(Data=[["x", "y", "z"], [1, 2, "=B2"], [2, "=2*B2", 1]]), {"<v />": saved})
    with pytest.raises(UsageError, match="row 3: the formula in the column 'y' has no saved value"):
        read()
    assert read(["x"]).cells.isna().to_numpy().tolist() == [[False, False, True], [False, True, False]]


def test_a_formula_counts_as_its_saved_value():
    changes = {"<f>A2-1</f><v />": "<f>A2-1</f><v>0</v>", '"B3"><f>': '"B3" t="str"><f>', 'fullCalcOnLoad="1"': ""}
    save(book_of(Data=[["x", "y"], [1, "=A2-1"], [2, '=""'], [3, "#DIV/0!"]]), changes)
    assert read()["y"].dropna().to_dict() == {2: 0} and len(read().cells) == 3


def test_hidden_and_empty_sheets_are_passed_over(recwarn):
    book = book_of(Blank=[], Old=[["x", "y"], [9, 9]], Template=ROWS[:1], Data=ROWS)
    book["Old"].sheet_state = "hidden"
    book.create_chartsheet("Chart", 0).add_chart(BarChart())
    save(book)
    assert read()["y"].tolist() == [2.5, 4.5] and not recwarn
    assert read(sheet=" old")["y"].tolist() == [9]
    for sheet, expected in {"Template": "no rows", "Blank": "is empty", "New": "Blank, Old, Template, Data"}.items():
        with pytest.raises(UsageError, match=expected):
            read(sheet=sheet)
    book.remove(book["Data"])
    save(book)
    with pytest.raises(UsageError, match="'Old' has the columns, but is hidden. To read it, name it with --sheet"):
        read()


def test_of_two_sheets_the_first_or_the_named_one_is_read():
    save(book_of(First=ROWS, **{"2024": [["x", "y"], [9, 9]]}))
    with pytest.warns(FileWarning, match="'First' is read, and not '2024'.*--data.sheet"):
        assert read(prefix="--data.")["x"].tolist() == [1, 2]
    table = read(sheet="2024")
    assert table["x"].tolist() == [9] and table.dialect.sheet is None


@pytest.mark.parametrize("kind", ["usual", "strict", "1904"])
def test_cells_keep_their_types(kind):
    values = [7, -2.5, True, "NA", datetime(2024, 3, 1, 12, 30), time(6, 15), timedelta(hours=28.5)]
    fonts = CellRichText("CO", TextBlock(InlineFont(vertAlign="subscript"), "2"))
    book = book_of(Data=[["x"], *([value] for value in [*values, date(2024, 3, 2), fonts, "a_x000A_b", 1.25])])
    book["Data"]["A12"].number_format = "h:mm:ss"  # which shows 6:00:00
    book.iso_dates = kind == "strict"
    if kind == "1904":
        book.epoch = MAC_EPOCH
    save(book, STRICT if kind == "strict" else {})
    found, expected = read(["x"])["x"].tolist(), [*values, datetime(2024, 3, 2), "CO2", "a\nb", timedelta(hours=30)]
    assert found == expected and list(map(type, found)) == list(map(type, expected))


@pytest.mark.parametrize("changes", [{"</sheetData>": ""}, {"<v>2.5</v>": "<v>two</v>"}, {"sheet1.xml": "gone.xml"}])
def test_a_damaged_workbook_is_refused(changes):
    save(book_of(Data=ROWS), changes)
    with pytest.raises(UsageError, match="is damaged"):
        read()


def test_what_is_written_to_a_sheet_comes_back():
    table = pd.DataFrame(
        {
            "=note": ["=1+1", "#N/A", None],
            "wait": pd.to_timedelta(["28:30:00", "0:00:01", None]),
            "id": [2**53 + 1, 2**53 + 2, 12],
            "zoned": pd.to_datetime(["2024-01-01T10:00+01:00", None, None]),
            "flag": pd.array([True, False, None]),
            "y": [0.1, np.inf, np.nan],
        }
    )
    write_table(Path("in.xlsx"), table, table, ",", ".")
    assert {name: read(table)[name].dropna().tolist() for name in table} == {
        "=note": ["=1+1", "#N/A"],
        "wait": [timedelta(hours=28.5), timedelta(seconds=1)],
        "id": [str(2**53 + 1), str(2**53 + 2), 12],
        "zoned": ["2024-01-01T10:00:00+01:00"],
        "flag": [True, False],
        "y": [0.1, "inf"],
    }
    assert openpyxl.load_workbook("in.xlsx").active["B2"].number_format == "[hh]:mm:ss"
