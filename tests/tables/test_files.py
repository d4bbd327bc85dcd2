from datetime import time, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.io import netcdf_file

import np_lightning as npl
from np_lightning.errors import FileWarning, UsageError
from np_lightning.tables.formats import kinds, size_limits
from np_lightning.tables.reading import Dialect, read_table
from np_lightning.tables.writing import as_text, check_room, write_table
from tests.helpers import SHARED_DATA

CLEAN = (
    "site,day,level\nA,2024-01-01,1.5\nA,2024-01-03,2.25\nA,2024-01-06,2.0\nNA,2024-01-02,-7.5\nNA,2024-01-07,-9.0\n"
)
COMMAND = ["predict", "--context=context.csv", "--x=day", "--y=level", "--task=site", "--out=out.csv"]


@pytest.fixture
def predicted(cli):
    def run(content, *options):
        Path("context.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        cli(*COMMAND, "--grid=4", *options)
        european = ";" in Path("out.csv").read_text()
        return pd.read_csv(
            "out.csv", sep=";" if european else ",", decimal="," if european else ".", keep_default_na=False
        )

    return run


@pytest.mark.slow
def test_the_file_holds_what_the_model_predicts(predicted):
    table = predicted(CLEAN, "--interval=0.5", "--plot=plot.png")
    assert list(table) == ["site", "day", "level_mean", "level_std", "level_lower", "level_upper"]
    assert table.site.tolist() == ["A"] * 4 + ["NA"] * 4 and table.day[1] == "2024-01-03"
    xc, yc, xt = (torch.tensor(values).view(1, -1, 1) for values in ([1.0, 3, 6], [1.5, 2.25, 2], [1.0, 3, 5, 7]))
    expected = npl.load("kernel").requires_grad_(False).condition(xc, yc)(xt)
    np.testing.assert_allclose(
        table[["level_mean", "level_std"]][:4].T, [expected.mean.flatten(), expected.stddev.flatten()], rtol=1e-4
    )
    np.testing.assert_allclose(table.level_upper[:4], expected.icdf(0.75).flatten(), rtol=1e-4)
    assert Path("plot.png").stat().st_size


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), []),
        (CLEAN.replace(",", ";").replace(".", ","), []),
        (CLEAN.replace(",", "\t"), []),
        (CLEAN.replace("\n", "\n\n,,\n"), []),
        ("Water levels\n\n" + CLEAN, []),
        (CLEAN.replace("site,day,level", " Site , DAY,Level "), []),
        (CLEAN.replace(",", " , ").replace("-7", "\u22127"), []),
        (CLEAN + "A,2024-01-04,\nA,,3\n,2024-01-04,3\nA,2024-01-05,n/a\n", []),
        (CLEAN + "A,2024-01-04,-99.990\n", ["--missing=-99.99"]),
        (CLEAN.replace("2024-01-", "01/2024/"), ["--date_format=%m/%Y/%d"]),
        (CLEAN.encode("utf-16"), ["--encoding=utf-16"]),
    ],
)
def test_files_as_people_save_them(predicted, content, options):
    pd.testing.assert_frame_equal(predicted(content, *options), predicted(CLEAN))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (CLEAN.replace("2.25", "2.25,9").encode(), "line 3"),
        (CLEAN.replace("\n", ",9\n").replace("level,9", "level").encode(), "more fields than its header"),
        (CLEAN.replace("2.25", '"2,25"').encode(), "line 3: '2,25'"),
        (CLEAN.replace("2.25", "inf").encode(), "not a finite number"),
        (CLEAN.replace("2024-01-0", "1/2/202").encode(), "--date_format"),
        (CLEAN.replace("level", "levels").encode(), "Did you mean 'levels'?"),
        (CLEAN.replace("A,", "Ä,").encode("cp1252"), "--encoding"),
        (CLEAN.replace("level", "level,Level,level").encode(), "several columns"),
        (b"site,day,level\n", "no rows"),
        (b"", "is empty"),
    ],
)
def test_a_faulty_file_is_explained_and_the_old_output_kept(refusal, content, expected):
    Path("context.csv").write_bytes(content)
    Path("out.csv").write_text("earlier")
    assert expected in refusal(*COMMAND, "--grid=4")
    assert Path("out.csv").read_text() == "earlier"


def test_targets_keep_their_order_and_their_text(cli):
    Path("context.csv").write_text(CLEAN + "B,2024-01-01,4\nC,2024-01-01,4\nC,2024-01-01,5\n")
    notes = ["007", "=1+1", "-3.50", 'say "hi", twice', "@home"]
    targets = pd.DataFrame({"note": notes, "day": ["2024-01-04"] * 4 + [""], "site": ["NA", "A", "B", "C", "A"]})
    targets.to_csv("targets.csv", index=False)
    assert "are left empty: 1." in cli(*COMMAND, "--targets=targets.csv")
    table = pd.read_csv("out.csv", dtype=str, keep_default_na=False)
    assert table.note.tolist() == ["007", "'=1+1", "-3.50", 'say "hi", twice', "'@home"]
    assert [float(mean) for mean in table.level_mean[:4]] == pytest.approx([-8.2, 2, 4, 4.5], abs=0.6)
    assert table.level_mean[4] == ""


def test_requests_that_cannot_be_met(refusal, monkeypatch):
    Path("context.csv").write_text(CLEAN)
    Path("targets.csv").write_text("site,day\nZ,2024-01-01\n")
    assert "task 'Z'" in refusal(*COMMAND, "--targets=targets.csv")
    assert "--targets FILE or --grid N" in refusal(*COMMAND)
    assert "limit is 5,000,000" in refusal(*COMMAND, "--grid=9999999")
    assert "np-lightning fit" in refusal(*COMMAND, "--grid=2", "--x=a,b,c,d", "--model=gp-1d")
    assert "would replace" in refusal(*COMMAND, "--grid=2", "--out=context.csv")
    monkeypatch.setattr(size_limits, "MAX_BYTES", 10)
    assert "larger than the limit" in refusal(*COMMAND, "--grid=2")


@pytest.mark.skipif(not (SHARED_DATA / "tables").is_dir(), reason="the published tables are absent")
def test_a_published_file_with_a_short_header_is_refused(refusal):
    file = SHARED_DATA / "tables/co2-mm-mlo-2026-misaligned-header.csv"
    assert "more fields" in refusal(
        "predict", "--context", file, "--x=Date", "--y=Average", "--grid=2", "--out=out.csv"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("2020", "2020"),
        ("yes", "yes"),
        ('"Level, m"', '"Level, m"'),
        ("a: $b$", "a: $b$"),
        ("[m]", "[m]"),
        ("# id", "# id"),
    ],
)
def test_any_text_can_name_a_column(cli, name, option):
    Path("context.csv").write_text(CLEAN.replace("level", name))
    cli(
        "predict",
        "--context=context.csv",
        "--x=day",
        "--y",
        option,
        "--task",
        "",
        "--grid=2",
        "--out=out.csv",
        "--plot=out.png",
    )
    assert pd.read_csv("out.csv").columns[1] == name.strip('"') + "_mean"


def test_a_header_may_wrap():
    Path("context.csv").write_text(CLEAN.replace("level", '"water\nlevel"'))
    for name in ("water\nlevel", "water level"):
        assert npl.predict("context.csv", x="day", y=name, grid=2).columns[1] == "water level_mean"


@pytest.fixture
def levels():
    days = pd.date_range("2024-01-01", periods=6)
    return pd.DataFrame({"day": days, "dose": [1.125, 200, 2.25, 3, 150, 9], "level": [1.0, 2, 3, 4, 5, 6]})


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_workbooks_and_parquet_in_and_out(levels, suffix):
    pytest.importorskip("pyarrow" if suffix == "parquet" else "openpyxl")
    write, read = (levels.to_excel, pd.read_excel) if suffix == "xlsx" else (levels.to_parquet, pd.read_parquet)
    write(f"in.{suffix}")
    options = {"x": "day,dose", "y": "level", "targets": levels.assign(note=["=1+1", "-", "@a", "b", "c", "d"])}
    npl.predict(f"in.{suffix}", out=f"out.{suffix}", **options)
    pd.testing.assert_frame_equal(read(f"out.{suffix}"), npl.predict(levels, **options), check_dtype=False)
    Path(f"in.{suffix}").write_text(CLEAN)
    with pytest.raises(UsageError, match="is not a"):
        npl.predict(f"in.{suffix}", **options)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", kinds.COMPRESSED)
def test_compressed_text_in_and_out(levels, suffix, monkeypatch):
    packed, options = Path(f"in.csv{suffix}"), {"x": "dose", "y": "level", "grid": 2}
    pd.concat([levels] * 2).to_csv(packed)
    found = npl.predict(packed, out=f"out.tsv{suffix}", **options)
    pd.testing.assert_frame_equal(found, npl.predict(pd.concat([levels] * 2), **options))
    pd.testing.assert_frame_equal(pd.read_csv(f"out.tsv{suffix}", sep="\t"), found)
    monkeypatch.setattr(size_limits, "MAX_BYTES", packed.stat().st_size)
    with pytest.raises(UsageError, match="unpacked, is larger"):
        npl.predict(packed, **options)
    packed.write_bytes(packed.read_bytes()[:50])
    with pytest.raises(UsageError, match=f"not a whole {suffix} file"):
        npl.predict(packed, **options)


def test_a_workbook_as_people_keep_it(levels):
    foot = pd.DataFrame({"day": ["2024-01-07", "Mean"], "dose": ["n.d.", 60.9], "level": [7, 4]})
    with pd.ExcelWriter("in.xlsx") as writer:
        pd.DataFrame({"Notes": ["none"]}).to_excel(writer, sheet_name="About")
        pd.concat([levels, foot]).to_excel(writer, sheet_name="Data", startrow=2, startcol=1, index=False)
    with pytest.warns(FileWarning, match="sheet 'Data'.*'Mean' on row 11"):
        found = npl.predict("in.xlsx", x="day,dose", y="level", grid=2)
    pd.testing.assert_frame_equal(found, npl.predict(levels.set_index("day"), x="day,dose", y="level", grid=2))
    with pytest.raises(UsageError, match="Use .xlsx"):
        npl.predict(levels, x="day", y="level", grid=2, out="out.xls")


def test_numbers_among_text_with_decimal_commas_keep_their_values():
    table = pd.DataFrame({"x": ["0,5", 1.125, "1.000,5"], "y": [1, 2, 3]})
    assert npl.predict(table, x="x", y="y", targets=table, decimal=",").x.tolist() == [0.5, 1.125, 1000.5]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"targets": {"x": [1]}}, "DataFrame or a path, got dict"),
        ({"y": "wait"}, "'wait' is not a finite number"),
        ({"task": "x"}, "both --task and --x"),
        ({"x": 0}, "no column '0'"),
    ],
)
def test_a_mistake_in_python_is_named(change, expected):
    table = pd.DataFrame({"x": [1, 2], "y": [3, 4], "wait": pd.to_timedelta([1, 2], unit="h")})
    with pytest.raises(UsageError, match=expected):
        npl.predict(table, **{"x": "x", "y": "y", "targets": table} | change)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz"])
def test_text_that_was_protected_from_a_spreadsheet_comes_back(name):
    cells = ["+ drug", "- drug", "=1+1", " @home", "'=quoted", "''+twice", "'tis", "-3.5", "'-3", "+", "a'+b"]
    table = pd.DataFrame({"+/- drug": cells, "n": range(len(cells))})
    write_table(Path(name), table, table, ",", ".")
    raw = pd.read_csv(name, sep="\t" if "tsv" in name else ",")
    assert raw["'+/- drug"][:5].tolist() == ["'+ drug", "'- drug", "'=1+1", "' @home", "''=quoted"]
    found = read_table(name, list(table), Dialect(), "context")
    assert found.header == list(table) and found["+/- drug"].tolist() == cells
    assert b"partial" not in Path(name).read_bytes()


def test_durations_are_written_with_hours_past_24():
    waits = pd.Series(pd.to_timedelta(["0:00:00", "28:30:00", "-0:01:10", "100:00:00.25", None]))
    assert as_text(waits).tolist() == ["0:00:00", "28:30:00", "-0:01:10", "100:00:00.25", ""]
    table = pd.DataFrame({"wait": [time(23, 30), timedelta(hours=24), np.nan], "n": 1})  # as a sheet has them
    write_table(Path("out.csv"), table, table, ",", ".")
    assert Path("out.csv").read_text().split() == ["wait,n", "23:30:00,1", "24:00:00,1", ",1"]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_an_unused_column_may_hold_anything(levels, suffix):
    pytest.importorskip("pyarrow")
    point = b"\x01\x01\x00\x00\x00\xf0\x3f"
    others = {"geometry": [point] * 6, "box": [{"west": 1.5}] * 6, "tags": [["a", "b"]] * 6}
    pd.concat([pd.DataFrame(others), levels], axis=1).to_parquet("in.parquet")
    found = npl.predict("in.parquet", x="day", y="level", targets="in.parquet", out=f"out.{suffix}")
    np.testing.assert_allclose(found.level_mean, npl.predict(levels, x="day", y="level", targets=levels).level_mean)
    written = read_table(f"out.{suffix}", [], Dialect(), "context")
    assert written["geometry"].tolist() == [point if suffix == "parquet" else "0101000000f03f"] * 6
    with pytest.raises(UsageError, match="'geometry' holds binary data"):
        npl.predict("in.parquet", x="day", y="level", task="geometry", grid=2)


def test_text_stored_as_bytes_and_times_of_arrow_are_read_as_usual(levels):
    pytest.importorskip("pyarrow")
    times = {
        "day": "date32[pyarrow]",
        "zoned": "timestamp[s, tz=Europe/Paris][pyarrow]",
        "wait": "duration[s][pyarrow]",
    }
    usual = levels.assign(zoned=levels.day.dt.tz_localize("Europe/Paris"), wait=levels.day - levels.day[0])
    table = read_table(usual.astype(times).assign(site="Zürich".encode()), ["site"], Dialect(), "context")
    assert table["site"].tolist() == ["Zürich"] * 6
    for name in times:
        assert not isinstance(table[name].dtype, pd.ArrowDtype) and table[name].tolist() == usual[name].tolist()


@pytest.mark.parametrize("name", ["out.xlsm", "out.json", "out.png", "out.csv.zst", "out.zip", "out.xlsx.gz", "o.nc"])
def test_an_ending_that_is_no_table_is_refused_before_anything_is_read(name):
    with pytest.raises(UsageError, match="must end in .xlsx, .parquet or one of .csv"):
        npl.predict("absent.csv", x="day", y="level", grid=2, out=name)


def test_only_a_sheet_limits_the_rows():
    for path, rows in {Path("out.xlsx"): 1_048_575, Path("out.csv"): 10**7, None: 10**7}.items():
        check_room(path, rows)
    with pytest.raises(UsageError, match="A sheet holds 1,048,575 rows"):
        check_room(Path("out.XLSX"), 1_048_576)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("in.nc", "xarray.open_dataset"), ("in.bin", "is not a text file"), ("in.tar.gz", "is an archive")],
)
def test_a_file_that_is_no_table_is_not_blamed_on_its_encoding(name, expected):
    with netcdf_file(name, "w") as file:
        file.createDimension("x", 3)
        file.createVariable("y", "f", ["x"])[:] = [1, 2, 3]
    with pytest.raises(UsageError, match=expected):
        read_table(name, ["x", "y"], Dialect(), "context")
