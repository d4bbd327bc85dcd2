import copy
import csv
import json
from pathlib import Path

import pytest

from np_lightning.experiments.records import find_records, read_record
from np_lightning.experiments.report import decision_figures, figures, write_report
from np_lightning.experiments.report.rows import Results
from tests.helpers import FIXTURES, REPOSITORY

TEMPLATE = json.loads((FIXTURES / "format1" / "finished.json").read_text(encoding="utf-8"))


def record(label, score, seed=0, steps=100_000, joint=False, official=True):
    made = copy.deepcopy(TEMPLATE) | {"shortened_test": False}
    made["model"] |= {"label": label, "joint": joint}
    made["run"] |= {"seed": seed, "steps": steps, "full_steps": 100_000}
    made["source"]["official"] = official
    made["scores"]["rbf"]["log_likelihood"] = score
    return made


def rows_of(records, name="table4"):
    write_report(records, Path("out"), draw=False, coverage=True)
    lines = Path(f"out/{name}.md").read_text(encoding="utf-8").splitlines()
    return [
        [cell.strip() for cell in line.split(" | ")] for line in (line[2:-2] for line in lines if line.startswith("| "))
    ][2:]


def test_a_cell_has_mean_spread_and_seeds_beside_the_published_value():
    rows = rows_of([record("ISANP (8)", 1.2), record("ISANP (8)", 1.3, seed=1), record("TNP-A", 1.6, joint=True)])
    assert rows[0][:3] == ["ISANP (8)", "1.25 ± 0.07 (2)", "1.26 ± 0.02"]
    assert [row[0].partition(",")[0] for row in rows[1:]] == ["Exact GP", "**Joint density**", "TNP-A", "Exact GP"]
    first = next(csv.DictReader(Path("out/table4.csv").read_text(encoding="utf-8").splitlines()))
    assert (first["row"], first["column"], float(first["mean"]), first["seeds"]) == ("ISANP (8)", "RBF", 1.25, "2")


def test_shortened_and_stand_in_runs_are_marked_never_pooled_and_verify_nothing():
    records = [
        record("CNP", 0.3, steps=10),
        record("CNP", 0.1, seed=1),
        record("NP", 0.3, official=False),
        record("BNP", 0.34),
    ]
    assert [row[1] for row in rows_of(records)[:3]] == ["0.30 (1) †", "0.10 (1)", "0.30 (1) ‡"]
    assert "† shortened" in Path("out/table4.md").read_text(encoding="utf-8")
    verdicts = {row[0]: row[1:] for row in rows_of(records, "verification")}
    assert verdicts["GP, RBF"][:3] == ["BNP", "CNP", "NP"] and len(verdicts["GP, RBF"][3].split(", ")) == 12
    assert verdicts["CelebA32, test"] == ["", "", "", "All 16"]


def test_a_mixtures_score_as_one_gaussian_stands_under_its_table():
    records = [record("LocalISANP (32)", 1.45), record("TNP-D", 1.37)]
    records[0]["model"]["init_args"]["num_components"] = 3
    for scores in (scores for each in records for scores in each["scores"].values()):
        scores["gaussian_log_likelihood"] = 1.41
    rows_of(records)
    text = Path("out/table4.md").read_text(encoding="utf-8")
    assert text.count("predicts mixtures") == 1 and "score 1.41 on RBF" in text


def test_a_score_that_rounds_to_zero_has_no_sign():
    assert rows_of([record("CNP", -0.001)])[0][1] == "0.00 (1)"


def test_a_name_stays_text_in_every_format():
    write_report([record(r"=a|b_$\x$<i>", 1.0)], Path("out"))
    assert r"=a\|b\_\$\\x\$\<i\>" in Path("out/table4.md").read_text(encoding="utf-8")
    assert r"=a\textbar{}b\_\$\textbackslash{}x\$" in Path("out/table4.tex").read_text(encoding="utf-8")
    assert ",'=a|b" in Path("out/table4.csv").read_text(encoding="utf-8")
    assert Path("out/figure3.png").exists()


def test_one_wild_model_does_not_flatten_the_other_curves():
    records = [record(label, 0.0) for label in ("CNP", "NP", "ANP")]
    usual = figures.curves(Results(records)).axes[0].get_ylim()
    curve = records[2]["preview"]["examples"][1]
    curve["std"] = [100 * std for std in curve["std"]]
    assert {axes.get_ylim() for axes in figures.curves(Results(records)).axes} == {usual}


def committed(name):
    return read_record(REPOSITORY / "results/long" / f"{name}.json")


def test_another_wheel_protocol_is_marked_in_every_table_and_figure():
    records = [committed("isanp_wheel_bandit"), committed("local_isanp_wheel_bandit")]
    for table in ("table6", "bandit_regret", "bandit_strategy_gain"):
        assert [row[0] for row in rows_of(records, table) if "§" in "".join(row)] == ["LocalISANP (8)"]
    for draw in (decision_figures.strategies, decision_figures.bandit_regrets):
        figure = draw(Results(records))
        (legend,) = figure.legends
        texts = [axes.get_title() for axes in figure.axes] + [text.get_text() for text in legend.texts]
        assert {text.partition(":")[0] for text in texts if "§" in text} == {"LocalISANP (8) §"}
        assert "§ unpulled arms are NaN" in legend.get_title().get_text()


def test_the_labels_of_completions_stay_on_the_page():
    figure = figures.completions(Results([committed("local_isanp_emnist")]), ("emnist",))
    figure.draw_without_rendering()
    assert all(figure.bbox_inches.contains(*corner) for corner in figure.get_tightbbox().corners())


def test_a_truncated_record_is_named(refusal):
    Path("result.json").write_text(json.dumps(TEMPLATE)[:500])
    assert "result.json is not a result record" in refusal("report", ".")


@pytest.mark.parametrize(
    ("records", "page"), [("long", "report.md"), ("laptop", "laptop/report.md"), (".", "verification.md")]
)
def test_the_tables_in_the_docs_are_those_of_the_committed_records(records, page):
    write_report(find_records(REPOSITORY / "results" / records), Path("out"), draw=False, coverage=records == ".")
    shown = (REPOSITORY / "docs/results" / page).read_text(encoding="utf-8")
    assert shown.startswith(Path("out", Path(page).name).read_text(encoding="utf-8")), "Run `make results`."
