from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import np_lightning as npl
from np_lightning.errors import FileWarning, UsageError
from np_lightning.tables import reading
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
    assert "1 target rows left empty" in cli(*COMMAND, "--targets=targets.csv")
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
    monkeypatch.setattr(reading, "LARGEST_FILE_BYTES", 10)
    assert "larger than the limit" in refusal(*COMMAND, "--grid=2")


@pytest.mark.skipif(not (SHARED_DATA / "tables").is_dir(), reason="the published tables are absent")
def test_a_published_file_with_a_short_header_is_refused(refusal):
    file = SHARED_DATA / "tables/co2-mm-mlo-2026-misaligned-header.csv"
    assert "more fields" in refusal(
        "predict", "--context", file, "--x=Date", "--y=Average", "--grid=2", "--out=out.csv"
    )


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


@pytest.mark.parametrize("suffix", reading.COMPRESSED)
def test_compressed_text_in_and_out(levels, suffix, monkeypatch):
    packed, options = Path(f"in.csv{suffix}"), {"x": "dose", "y": "level", "grid": 2}
    pd.concat([levels] * 2).to_csv(packed)
    found = npl.predict(packed, out=f"out.tsv{suffix}", **options)
    pd.testing.assert_frame_equal(found, npl.predict(pd.concat([levels] * 2), **options))
    pd.testing.assert_frame_equal(pd.read_csv(f"out.tsv{suffix}", sep="\t"), found)
    monkeypatch.setattr(reading, "LARGEST_FILE_BYTES", packed.stat().st_size)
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
        ({"x": "wait"}, "'wait' holds durations"),
        ({"task": "x"}, "both --task and --x"),
        ({"x": 0}, "no column '0'"),
    ],
)
def test_a_mistake_in_python_is_named(change, expected):
    table = pd.DataFrame({"x": [1, 2], "y": [3, 4], "wait": pd.to_timedelta([1, 2], unit="h")})
    with pytest.raises(UsageError, match=expected):
        npl.predict(table, **{"x": "x", "y": "y", "targets": table} | change)
