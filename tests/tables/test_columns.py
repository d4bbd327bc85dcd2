"""What cells mean: numbers, dates, categories and gaps."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

XY = ("--x=x", "--y=y")


def lines(xs, ys, separator=","):
    return "".join(f"{x}{separator}{y}\n" for x, y in [("x", "y"), *zip(xs, ys, strict=True)])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("separator", "mark", "decimal"), [(";", ".", ","), (",", ".", ","), (";", ",", "."), ("\t", ",", ".")]
)
def test_a_mark_that_may_group_thousands_is_asked_about(on_table, separator, mark, decimal):
    values = ["700", "850", f"1{mark}000", f"1{mark}150", f"1{mark}300"]
    for content in (lines(range(5), values, separator), lines(values, range(5), separator)):
        error = on_table(content, *XY, "--grid=5").error
        assert "line 4" in error and "thousands" in error and "--decimal" in error
    on_table(lines(range(5), values, separator), *XY, "--grid=5", f"--decimal={decimal}", "--out=out.csv")
    table = pd.read_csv("out.csv", sep=separator.replace("\t", ","), decimal=decimal)
    assert table.y_mean.tolist() == approx([700, 850, 1000, 1150, 1300], abs=10)


@pytest.mark.parametrize("values", [["1.125", "2.250", "3.375", "4.500"], ["1", "1.125", "1.375", "2"]])
def test_three_decimals_are_not_doubted(on_table, values):
    assert on_table(lines(range(4), values), *XY, "--grid=4").table.y_mean[3] == approx(float(values[3]), abs=0.3)


@pytest.mark.slow
def test_times_keep_their_zone_and_never_mix_with_bare_ones(on_table):
    content = lines([f"2025-06-01T0{hour}:30:00-05:00" for hour in range(6)], range(6))
    assert on_table(content, *XY, "--grid=6").table.x[5] == "2025-06-01T05:30:00-05:00"
    same_instant = "x\n2025-06-01 07:30:00 UTC\n2025-06-01T09:30:00+02:00\n"
    assert on_table(content, *XY, targets=same_instant).table.y_mean.tolist() == approx([2, 2], abs=0.1)
    assert "with a zone in the context" in on_table(content, *XY, targets="x\n2025-06-01T02:30:00\n").error
    assert "line 8" in on_table(content + "2025-06-01T09:00:00,7\n", *XY, "--grid=2").error


@pytest.mark.slow
def test_digits_are_dates_only_where_that_is_clear(on_table):
    days, months = pd.date_range("2022-02-24", periods=9), pd.date_range("2022-09-01", periods=9, freq="MS")
    table = on_table(lines(days.strftime("%Y%m%d"), range(9)), *XY, "--grid=9").table
    assert pd.to_datetime(table.x).tolist() == days.tolist() and table.y_mean.tolist() == approx(range(9), abs=0.1)
    content = lines(months.strftime("%Y%m"), range(9))
    assert "--date_format %Y%m" in on_table(content, *XY, "--grid=9").error
    assert pd.to_datetime(on_table(content, *XY, "--grid=9", "--date_format=%Y%m").table.x).tolist() == months.tolist()
    assert on_table(content, *XY, "--grid=2", "--date_format=none").table.x.tolist() == [202209, 202305]


def test_a_grid_keeps_fractions_of_a_second(on_table):
    table = on_table(lines([f"2025-01-01T00:00:00.0{n}" for n in range(7)], range(7)), *XY, "--grid=3").table
    assert table.x.str[-6:].tolist() == ["00.000", "00.030", "00.060"]


def test_spreadsheet_errors_and_several_marks_are_missing(on_table):
    content = lines(range(9), [0, "#VALUE!", 2, "n.d.", 4, -1, 6, "<LOD", 8])
    found = on_table(content, *XY, "--grid=9", "--missing", "-1", "<lod")
    assert found.table.y_mean.tolist() == approx(range(9), abs=0.2) and "4 of 9 rows have no 'y'" in found.out


def test_a_gap_in_one_output_costs_the_others_nothing(on_table):
    content = "t,x,y,z\n" + "".join(f"a,{x},{-((x - 3) ** 2)},{'' if 1 < x < 5 else x}\nb,{x},{x},\n" for x in range(7))
    both, alone = (on_table(content, "--task=t", "--x=x", f"--y={y}", "--grid=7") for y in ("y,z", "y"))
    assert both.table.y_mean.tolist() == approx(alone.table.y_mean.tolist(), abs=1e-4)
    assert both.table.z_mean[7:].isna().all() and "task 'b', column 'z'" in both.warnings


def test_a_short_row_is_named_and_refused_if_it_has_shifted(on_table):
    content = "x,y,z\n0,1,50\n1,2,70\n{}\n3,4,90\n"
    assert "line 4 has 2 cells" in on_table(content.format("2,80"), *XY, "--grid=4").error
    found = on_table(content.format("2,3"), *XY, "--grid=4")
    assert found.table.y_mean[2] == approx(3, abs=0.1) and "line 4" in found.warnings


def test_labels_that_differ_only_in_case_or_spacing_are_one(on_table):
    content = "t,x,y\nEast,a 1,1\nEast,b,5\nEAST,A1,1.1\nEast,a 1\u200b,0.9\nEast,a 1,1\nEast,b.,4\n"
    found = on_table(content, "--task=t", *XY, targets="t,x\neast,A 1\n")
    assert found.table.iloc[0, :3].tolist() == ["east", "A 1", approx(1, abs=0.2)] and "never has" not in found.warnings
    assert (
        "'EAST' on line 4 is read as 'East'" in found.warnings and "'A1' on line 4 is read as 'a 1'" in found.warnings
    )
    assert "'b' on line 3 and 'b.' on line 7" in found.warnings
    assert len(on_table(content, "--task=t", *XY, "--grid=2", "--categories=t,x").table) == 2 * 5


def test_a_new_label_is_any_of_the_known_ones(on_table):
    content = lines(list("abc") * 4, np.tile([0, 0, 30], 4) + np.random.default_rng(0).normal(0, 0.5, 12))
    known, new = on_table(content, *XY, targets="x\nc\nd\n").table.itertuples()
    assert (known.y_mean, new.y_mean, new.y_std) == approx((30, 10, 14.1), abs=1)
    assert (new.y_lower, new.y_upper) == approx((-1, 31), abs=1.5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("foot", "kept"), [(["Total"], 0), (["Min", "Mean (n=5):", "Std. dev."], 0), (["SD"], 1), (["Ohio", "Sum"], 1)]
)
def test_summary_rows_are_left_out_and_a_state_is_not(on_table, foot, kept):
    content = "name,x,y\n" + "".join(f"n{i},{i},{i}\n" for i in range(5)) + "".join(f"{f},9,9\n" for f in foot)
    found = on_table(content, *XY, "--grid=2")
    assert found.table.x.tolist() == [0, 9 if kept else 4]
    assert [label for label in foot if f"{label!r} on line" in found.warnings] == foot[kept:]


@pytest.mark.parametrize(
    ("periods", "expected"),
    [
        (["2023-Q2", "2023Q3", "Q4 2023"], ["2024-Q1", "2024-Q2"]),
        (["2020-W50", "2020-W51", "2020W52"], ["2020-W53", "2021-W01"]),
    ],
)
def test_quarters_weeks_and_percentages(on_table, periods, expected):
    table = on_table(lines(periods, ["0", "1.5 %", "3%"]), *XY, "--horizon=2").table
    assert table.x.tolist() == expected and table.y_mean[0] == approx(4.5, abs=1)


def test_yes_and_no_are_an_output(on_table):
    words, numbers = (on_table(lines(range(4), y), *XY, "--grid=2").table for y in (["no", "No", "yes", "Y"], "0011"))
    pd.testing.assert_frame_equal(words, numbers)


@pytest.mark.parametrize(
    ("cells", "advice"),
    [
        (["1", "2", "3 kg"], "units"),
        (["1", "2", '"3,5"'], "--decimal"),
        (["1", "2", "<0.5"], "--missing"),
        (["1%", "2%", "0.03"], "% sign"),
        (["2021-W51", "2021-W52", "2021-W53"], "--date_format"),
        (["2021-01-01", "2021-01-02", "3/1/21"], "--date_format"),
    ],
)
def test_a_refusal_gives_only_the_advice_that_fits_the_cell(on_table, cells, advice):
    error = on_table(lines(cells, range(3)), *XY, "--grid=2").error
    given = [each for each in ("units", "--decimal", "--missing", "% sign", "--date_format") if each in error]
    assert "line 4" in error and given == [advice]


@pytest.mark.parametrize("options", [[], ["--decimal=,"]])
def test_targets_of_one_column_may_have_decimal_commas(on_table, options):
    found = on_table(lines(["0,5", "1,5", "2,5", "3,5"], [1, 3, 5, 7], ";"), *XY, *options, targets="x\n1\n2,75\n")
    assert found.table.y_mean.tolist() == approx([2, 5.5], abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("end", ["\r", "\n", "\r\n"])
def test_line_ends_inside_cells(on_table, end):
    content = f'x,"a{end}b",y\n0,"c{end}d",1\n1,e,2\n2,f,3\n'
    table = on_table(content, *XY, targets=f'x,note\n1,"g{end}=2"\n2,h\n').table
    assert table.note.tolist() == [f"g{end}=2", "h"] and table.y_mean.tolist() == approx([2, 3], abs=0.1)
    assert "line 7" in on_table(content + "3,i,oops\n", *XY, "--grid=2").error


@pytest.mark.slow
def test_categories_and_answers_are_inputs(on_table):
    x = np.arange(18)
    table = pd.DataFrame(
        {"x": x, "salt": np.resize(["none", "KCl", "2-MeTHF"], 18), "hot": np.resize(["Yes", "no"], 18)}
    )
    table["y"] = x + 5 * (table.salt == "none") - 3 * (table.hot == "Yes")
    options = ("--x=x,salt,hot", "--y=y")
    grid = on_table(table, *options, "--grid=2", "--plot=out.png").table
    assert grid.y_mean.tolist() == approx(grid.x + 5 * (grid.salt == "none") - 3 * (grid.hot == "yes"), abs=0.3)
    found = on_table(table, *options, targets="x,salt,hot\n4,KCl,TRUE\n4,NaCl,no\n")
    assert len(grid) == 12 and found.table.y_mean[0] == approx(1, abs=0.1)
    assert "'NaCl' in the column 'salt'" in found.warnings
    assert "can go in --task" in on_table(table, "--x=salt", "--y=y", "--grid=2", "--model=gp-1d").error


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1 kg", "2 kg", "1 kg"], "without units"),
        (["1", "two", "two"], "line 3"),
        (["Jan 2024", "Feb 2024", "Jan 2024"], "--date_format"),
        (["Ann", "Bo", "Cy"], "occurs twice"),
    ],
)
def test_other_text_is_not_taken_for_categories_unless_asked(on_table, cells, expected):
    assert expected in on_table(lines(cells, [1, 2, 4]), *XY, "--grid=2").error
    assert set(on_table(lines(cells, [1, 2, 4]), *XY, "--grid=2", "--categories=x").table.x.astype(str)) == set(cells)
