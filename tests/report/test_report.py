import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest

from np_lightning.records.record import find_records, read_record
from np_lightning.report import diagnoses, write_report
from np_lightning.report.paper import decision_figures, figures
from np_lightning.report.paper.page import Paper
from np_lightning.report.rows import Results
from np_lightning.report.style import line_style
from tests.fixtures.my_model import MeanPool
from tests.helpers import REPOSITORY
from tests.made_up import TEMPLATE, all_rows, record, rows_in, rows_of
from tests.results_pages import FOLDER, write_pages

pytestmark = pytest.mark.renders


def test_a_cell_has_mean_spread_and_seeds_beside_the_published_value():
    rows = rows_of([record("ISANP", 1.2), record("ISANP", 1.3, seed=1), record("TNP-A", 1.6)])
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
    assert [row[1] for row in all_rows(records)] == ["0.10", "0.30 ‡", "0.34", "0.30 †"]
    assert "Stand-in data: GP draws." in Path("out/table4.md").read_text(encoding="utf-8")
    assert "† shortened" in Path("out/table4_shortened_after_10_steps.md").read_text(encoding="utf-8")
    verdicts = {row[0]: row[1:] for row in rows_of(records, "verification")}
    assert verdicts["GP, RBF"][:4] == ["BNP", "CNP", "", "NP"] and len(verdicts["GP, RBF"][4].split(", ")) == 12
    assert verdicts["CelebA32, test"] == ["", "", "", "", "All 16"]


def page_of(records, name="report.md", **options):
    write_report(records, Path("out"), draw=False, **options)
    return Path("out", name).read_text(encoding="utf-8").replace("\\", "")


def test_a_report_says_what_its_shortened_tables_are_worth():
    def page(steps):
        scores = {"CNP": 0.1, "NP": 0.0, "CANP": 0.6, "ISANP": 1.0, "TNP-D": 1.2}  # the first two are swapped
        return page_of([record(*each, steps=steps) for each in scores.items()])

    barely, short, full = map(page, (400, 2000, 100_000))
    assert "too short to rank models: GP regression, shortened, after 400 steps; Calib" in barely
    assert "verify no published score. On GP, RBF, the 5 that have one have a rank correlation of 0.90" in short
    assert "GP: 5 runs of 5 models, shortened." in short and "Only a check" not in short
    assert "correl" not in barely + full and "shortened" not in full


def test_a_users_report_holds_only_their_runs(cli):
    Path("runs").mkdir()
    Path("runs/result.json").write_text(json.dumps(record("CNP", 0.2) | {"preview": None}))
    printed = cli("report", "runs") + Path("runs/report/report.md").read_text(encoding="utf-8")
    assert "# Results in runs" in printed and not re.search("ISANP|137|Never run|Table 4", printed)
    assert not [*Path("runs/report").glob("verification*"), *Path("runs/report").glob("paper")]


def test_the_papers_page_has_its_models_at_one_length_and_marks_what_differs():
    records = [record("ISANP", 1.1, settings={"data.init_args.batch_size": 4}), record("LocalISANP", 1.4)]
    records += [record("LBANP", 0.5, steps=2000), record("TNP-D", 1.3, settings={"recipe.lr": 1}), record("TNP-D", 1.2)]
    page = page_of(records, "paper/report.md", coverage=True)
    rows = {row[0]: row[1] for row in rows_in(Path("out/paper/table2.md"))}
    assert len(rows) == 7 and [rows[name] for name in ("TNP-D", "LBANP (8)", "ISANP (8)")] == ["1.20", "–", "1.10 *"]
    assert "ISANP (8). With batch_size=4." in page and "trains for 100,000 steps of 16 tasks" in page
    assert "Local" not in page
    page_of(records[2:3], coverage=True)
    assert rows_in(Path("out/paper/table2.md"))[1][:2] == ["LBANP (8)", "0.50 †"]


def test_a_verified_score_that_reverses_the_papers_order_says_so():
    records = [record("CNP", 0.24), record("NP", 0.225), record("ANP", 0.8)]
    for name in ("verification.md", "paper/table4.md"):
        page = page_of(records, name, coverage=True)
        assert "On RBF, against the paper's order: CNP is above NP.\n" in page
        assert "On RBF, below the published score by over twice its spread: NP, 0.23 against 0.27 ± 0.01.\n" in page


def test_a_short_test_of_a_full_training_is_not_called_shortened():
    page = page_of([committed("lbanp_wheel_bandit")])
    assert "Wheel bandit, on a shortened test:" in page and "¶" in page and "†" not in page


def test_a_diagnosis_marks_the_scores_of_mixtures():
    rows = rows_of([committed("isanp_gp_diagnose"), committed("local_isanp_gp_diagnose")], "diagnose_gp_joint")
    assert [row[1].endswith("◇") for row in rows] == [False, True, False]


def test_growth_is_named_and_no_noisy_power_is_shown():
    rows = rows_of([committed("tnpd_scaling"), committed("lbanp_scaling")], "table1")
    assert [[row[at].partition(",")[0] for at in (1, 5)] for row in rows] == [
        ["quadratic", "linear"],
        ["linear", "constant"],
    ]


def test_a_table_has_one_budget_and_one_test_with_its_own_ceiling():
    records = [record("CNP", 0.2), record("NP", 0.2), record("ANP", 0.7, steps=7000)]
    records += [record(name, 1.6, steps=4000) for name in ("TNP-D", "LBANP", "ISANP")]
    for scores in records[-1]["scores"].values():
        scores["tasks"], scores["baselines"]["exact_gp"] = 800, 1.9
    write_report(records, Path("out"), draw=False)
    assert {file.stem: [row[0] for row in rows_in(file)[:-1]] for file in Path("out").glob("table4*.md")} == {
        "table4": ["CNP", "NP"],
        "table4_shortened_after_4000_steps": ["TNP-D", "LBANP (8)"],
        "table4_shortened_after_7000_steps": ["ANP [7,000 steps]"],
        "table4_shortened_after_4000_steps_tested_on_800_tasks": ["ISANP (8)"],
    }
    assert rows_in(next(Path("out").glob("*800_tasks.md")))[-1][:2] == ["Exact GP", "1.90"]
    write_report(records[:2], Path("out"), draw=False)
    assert [file.name for file in Path("out").glob("table4*.md")] == ["table4.md"]


def test_a_head_has_a_row_of_its_own_and_probabilities_are_not_ranked_with_densities():
    heads = {None: 1.37, "student_t": 1.45, "hurdle": 2.5}
    records = [record("TNP-D", score, model={"likelihood": head}) for head, score in heads.items()]
    records[1]["scores"]["rbf"]["gaussian_log_likelihood"] = 1.31
    records[2]["is_density"] = False
    rows = {row[0]: row[1:4] for row in rows_of(records)}
    assert rows["TNP-D [likelihood=student_t]"] == ["1.31", "", "1.45"]
    assert rows["TNP-D [likelihood=hurdle]"] == ["2.50", "", ""]
    table = Path("out/table4.tex").read_text()
    assert r"\mathbf{1.37}" in table and r"\mathbf{2.50}" not in table and "These score probabilities" in table


def test_gaussians_stand_beside_gaussians_and_mixtures_in_their_own_column():
    records = [record("TNP-D", 1.37), record("LocalISANP", 1.45, model={"num_components": 3})]
    for scores in (scores for each in records for scores in each["scores"].values()):
        scores["gaussian_log_likelihood"] = 1.31
    assert [row[1:4] for row in rows_of(records)[:2]] == [["1.37", "1.39 ± 0.00", ""], ["1.31", "", "1.45"]]
    assert r"\mathbf{1.37}" in Path("out/table4.tex").read_text()


def test_the_committed_page_has_the_papers_tables_and_figures_in_order_and_nothing_else():
    _, *sections = (REPOSITORY / "docs/results/report.md").read_text(encoding="utf-8").split("\n## ")
    tables, figures = [f"Table {n}" for n in range(1, 7)], [f"Figure {n}" for n in (*range(2, 9), "9a")]
    assert [section.partition(".")[0] for section in sections] == [*tables, *figures, "Figures 9b and 9c"]
    assert all(re.search(r"\n\n[A-Z].{40}", section) for section in sections)  # a caption
    titles = [page.read_text(encoding="utf-8").splitlines()[0] for page in (REPOSITORY / "docs/results").rglob("*.md")]
    assert len(set(titles)) == len(titles)


def test_captions_name_what_disagrees_with_the_paper():
    names = [f"{model}_{kind}" for model in ("isanp", "isanp2") for kind in ("gp", "latents_gp")]
    names += ["isanp-32_latents_gp", "tnpd_scaling", "isanp_scaling"]
    captions = {name: each.caption for name, each, _ in Paper(Results([*map(committed, names)])).drawings()}
    assert "ISANP-2 (8) leads ISANP (8) here" in captions["figure9a"] and "not the paper's" in captions["figure9a"]
    assert "145 MB against 166 MB" in captions["figure9bc"]


def test_of_several_reversals_a_caption_names_the_largest():
    names = [f"{model}_{kind}" for model in ("isanp", "isanp2", "isanp-128") for kind in ("gp", "latents_gp")]
    names += ["isanp-32_latents_gp"]
    captions = {name: each.caption for name, each, _ in Paper(Results([*map(committed, names)])).drawings()}
    assert "ISANP-2 (8) leads ISANP (128) here" in captions["figure9a"]
    assert captions["figure9a"].count("learns faster") == 1


def test_a_score_on_wheels_that_training_never_drew_is_explained():
    rows_of([committed("lbanp_authors_wheel")], "task_wheel_hide_probability_0_5")
    assert "one fixed batch of wheels" in Path("out/report.md").read_text(encoding="utf-8")


def test_a_score_that_rounds_to_zero_has_no_sign():
    assert rows_of([record("CNP", -0.001)])[0][1] == "0.00"


@pytest.mark.slow
def test_a_name_stays_text_in_every_format():
    write_report([record(r"=a|b_$\x$<i>", 1.0, cls=MeanPool)], Path("out"))
    assert r"=a\|b\_\$\\x\$\<i\>" in Path("out/table4.md").read_text(encoding="utf-8")
    assert r"=\allowbreak{}a\textbar{}b\_\$\textbackslash{}x\$" in Path("out/table4.tex").read_text(encoding="utf-8")
    assert ",'=a|b" in Path("out/table4.csv").read_text(encoding="utf-8")
    assert Path("out/figure3.png").exists() and Path("out/figure3.pdf").read_bytes().startswith(b"%PDF")


def test_one_wild_model_does_not_flatten_the_other_curves():
    records = [record(label, 0.0) for label in ("CNP", "NP", "ANP")]
    usual = figures.curves(Results(records)).axes[0].get_ylim()
    curve = records[2]["preview"]["examples"][1]
    curve["std"] = [100 * std for std in curve["std"]]
    assert {axes.get_ylim() for axes in figures.curves(Results(records)).axes} == {usual}


def test_each_column_of_curves_ends_in_a_labelled_axis():
    figure = figures.curves(Results([record(label, 0.0) for label in ("CNP", "CANP", "NP", "ANP", "BNP")]))
    labelled = [axes for axes in figure.axes if axes.get_visible() and axes.get_xlabel() and axes.get_xticklabels()]
    assert [axes.get_title() for axes in labelled] == ["NP", "ANP", "BNP"]


@pytest.mark.parametrize("worst", [-5, -3000])
def test_no_curve_runs_off_the_axes_of_a_diagnosis(worst):
    diagnosed = committed("isanp_gp_diagnose")
    diagnosed["results"]["shift"]["4"]["model"] = worst
    results = Results([diagnosed])
    *_, draw = diagnoses.diagnosis_figures(results)["diagnose_gp_shift"]
    (axes,) = draw(results).axes
    (left, right), (low, high) = axes.get_xlim(), axes.get_ylim()
    assert -0.5 < left < 0 and right > 100 and 2 * worst < low < worst and 1.59 < high < 2.5


@pytest.mark.slow
def test_the_figures_of_decisions_stay_readable_with_many_models():
    files = [*REPOSITORY.glob("results/laptop/*_gp.json"), *REPOSITORY.glob("results/long/*-128_latents_gp.json")]
    search, trained = committed("isanp_gp_bo"), map(read_record, files)
    searches = Results([search | {key: each[key] for key in ("model", "identity")} for each in trained])
    assert len(searches.rows("bo")) > 15 and len(decision_figures.bo_regrets(searches).axes[0].lines) == 7
    wheels = Results([read_record(file) for file in (REPOSITORY / "results/long").glob("*_bandit.json")])
    stripes = [axes.images[0].get_array() for axes in decision_figures.strategies(wheels).axes if axes.images]
    panels = [axes for axes in decision_figures.bandit_regrets(wheels).axes if axes.lines]
    assert all(len(axes.lines) == len(axes.collections) <= 6 for axes in panels)  # each with its band
    assert [len(each) for each in stripes] == [len(wheels.rows("bandit"))] * 6


def committed(name):
    return read_record(REPOSITORY / "results/long" / f"{name}.json")


@pytest.mark.slow
def test_another_wheel_protocol_is_marked_in_every_table_and_figure():
    records = [committed("isanp_wheel_bandit"), committed("local_isanp_wheel_bandit")]
    for tables in ("table6*.md", "bandit_regret.md", "bandit_strategy_gain.md"):
        assert [row[0] for row in all_rows(records, tables) if "§" in "".join(row)] == ["LocalISANP (8)"]
    for draw in (decision_figures.strategies, decision_figures.bandit_regrets):
        figure = draw(Results(records))
        (legend,) = figure.legends
        texts = [*figure.axes[0].get_yticklabels(), *(text for axes in figure.axes for text in axes.texts)]
        (marked,) = {text.get_text() for text in texts if "§" in text.get_text()}
        assert marked.startswith(("LocalISANP (8)", "Trained for 20,000 steps"))
        assert "§ unpulled arms are NaN" in legend.get_title().get_text()


def test_a_rows_references_play_the_same_runs():
    short, full = committed("isanp_wheel_bandit"), committed("local_isanp_wheel_bandit")
    short["rollout"]["runs"], short["references"]["Knows the rules"]["0.7"]["regret_percent"] = 7, 77
    rows = all_rows([short, full], "table6*.md")
    assert "Each policy played 7 runs" in next(Path("out").glob("table6_*.md")).read_text(encoding="utf-8")
    assert [row[1][:5] for row in rows if row[0] == "Knows the rules"] == ["0.05 ", "77.00"]


def test_figure_3_shows_the_function_that_the_context_came_from():
    (row,) = (results := Results([committed("cnp_gp")])).rows("test", results.tasks[0])
    for curve in row.first["preview"]["examples"]:
        assert np.interp(curve["xc"], curve["x"], curve["truth"]) == pytest.approx(curve["yc"], abs=0.07)
    assert "true function" in [text.get_text() for text in figures.curves(results).legends[0].texts]


@pytest.mark.slow
def test_the_completions_of_many_models_fit_on_a_page():
    figure = figures.completions(Results(find_records(REPOSITORY / "results/images")), ("emnist",))
    assert figure.get_figheight() < 10 and "LocalISANP (48) †¶‡" in [axes.get_ylabel() for axes in figure.axes]


@pytest.mark.slow
def test_the_labels_of_completions_stay_on_the_page():
    figure = figures.completions(Results([committed("local_isanp_emnist")]), ("emnist",))
    figure.draw_without_rendering()
    assert all(figure.bbox_inches.contains(*corner) for corner in figure.get_tightbbox().corners())


def test_what_holds_for_every_model_is_said_once_but_stays_in_the_csv():
    """The packaged config of ConvCNP has the recipe, and that of CNP the batch size."""
    records = [read_record(REPOSITORY / f"results/laptop/{name}_gp.json") for name in ("cnp", "convcnp")]
    assert [row[0] for row in all_rows(records)] == ["CNP", "ConvCNP"]
    page = Path("out/table4.md").read_text(encoding="utf-8").replace("\\", "")
    assert page.count("fast_gp") == 1 and "Every model: our fast_gp recipe, batch_size=16." in page
    assert "CNP [our fast_gp recipe]" in Path("out/table4.csv").read_text(encoding="utf-8")


def test_what_holds_for_some_models_stays_in_their_labels():
    records = [record("CNP", 0.3, settings={"recipe.lr": 1e-3}), record("NP", 0.3)]
    assert [row[0] for row in all_rows(records)] == ["CNP [lr=0.001]", "NP"]


def test_the_variants_of_one_model_have_lines_that_can_be_told_apart():
    results = Results([record("CNP", 0.3, settings={"recipe.lr": lr}) for lr in (5e-4, 1e-3, 2e-3, 3e-3)])
    rows = results.rows("test", *results.tasks)
    assert len({line_style(row, rows)["linestyle"] for row in rows}) == 4


def test_a_truncated_record_is_named(refusal):
    Path("result.json").write_text(json.dumps(TEMPLATE)[:500])
    assert "result.json is not a result record" in refusal("report", ".")


@pytest.mark.slow
def test_the_tables_in_the_docs_are_those_of_the_committed_records():
    write_pages(Path("out"), draw=False)
    assert len(pages := list(Path("out").rglob("*.md"))) == len(list(FOLDER.rglob("*.md")))
    for page in pages:
        shown = (FOLDER / page.relative_to("out")).read_text(encoding="utf-8")
        assert shown.startswith(page.read_text(encoding="utf-8")), "Run `make results`."


@pytest.mark.slow
def test_no_committed_record_or_page_shows_a_face_of_celeba():
    records = [
        each for each in find_records(REPOSITORY / "results") if "celeba" in each.get("source", {}).get("task", "")
    ]
    assert records and not any(each["preview"] for each in records)
    assert not list((REPOSITORY / "docs/results").rglob("figure2.*"))
