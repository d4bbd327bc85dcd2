import json
import shlex
import shutil
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats
from torchmetrics import MeanMetric

import np_lightning
from np_lightning.data import GPDataModule, TableDataModule
from np_lightning.records.comparison import difference, half_width
from np_lightning.records.record import find_records
from np_lightning.records.task_scores import SplitScores, read_task_scores, write_task_scores
from np_lightning.report import write_report
from tests.helpers import SECOND_RELEASE, fit_args, record_of
from tests.made_up import record, rows_in, rows_of

pytestmark = pytest.mark.slow

BATCH = np.repeat(np.arange(40), 16)


def saved(made, scores, origin=None, old=False):
    """With each task's score beside it. An old file does not say where its tasks came from."""
    path = Path(f"runs/{made['run']['name']}/seed{made['run']['seed']}/result.json")
    batch = np.arange(len(scores)) // 16
    tasks = SplitScores(scores, batch, np.arange(len(scores)) if origin is None else origin)
    if old:
        tasks = namedtuple("Old", "score batch")(scores, batch)
    made["task_scores"] = write_task_scores(path, dict.fromkeys(made["scores"], tasks))
    path.write_text(json.dumps(made))
    return find_records(path.parent)[0]


def stored(name, scores, seed=0, **changes):
    return saved(record(name, float(scores.mean()), seed, **changes), scores)


def students(values):
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    return (high - low) / 2


def test_the_interval_is_paired_and_counts_batches_not_tasks():
    rng = np.random.default_rng(0)
    hardness, by_batch = 5 * rng.normal(size=640), rng.normal(0.1, 0.2, 40)
    found = difference([stored("CNP", hardness + by_batch[BATCH])], [stored("NP", hardness)], "rbf")
    assert (found.mean, found.by_tasks) == pytest.approx((by_batch.mean(), students(by_batch)))


@pytest.mark.parametrize(("origins", "by_origin", "by_batch"), [(21, 1, 0), (300, 1, 1), (300, 0, 1), (5, 1, 0.3)])
def test_an_interval_holds_the_truth_19_times_in_20_when_curves_or_images_repeat(origins, by_origin, by_batch):
    rng, tasks = np.random.default_rng(0), np.arange(1600)
    origin, batch = tasks % origins, tasks // 16

    def covers():
        scores = by_origin * rng.normal(size=origins)[origin] + by_batch * rng.normal(size=100)[batch]
        scores += rng.normal(size=1600)
        return abs(scores.mean()) < half_width(SplitScores(scores, batch, origin))

    assert 0.925 < np.mean([covers() for _ in range(400)]) < 0.98


def of_a_table(name, split_by=None):
    made = json.loads((SECOND_RELEASE / "table/result.json").read_bytes())
    made["run"]["name"], made["source"]["tasks"]["test"], made["scores"]["test"]["tasks"] = name, 20, 640
    if split_by:
        made["settings"]["data.init_args.split_by"] = made["identity"]["task"]["settings"]["split_by"] = split_by
    return made


def test_a_stored_file_of_a_tables_scores_counts_curves_or_gives_no_interval(cli, refusal):
    by_curve = np.random.default_rng(0).normal(size=20)
    for name, scores in {"a": np.tile(by_curve, 32), "b": np.zeros(640)}.items():
        saved(of_a_table(name), scores, old=True), saved(of_a_table(f"grouped_{name}", "farm"), scores, old=True)
    output = cli("compare", "runs/a", "runs/b")
    assert f"±{students(by_curve):.3f}" in output and "20 curves, in 640 splits" in output
    assert "np-lightning test --ckpt_path" in refusal("compare", "runs/grouped_a", "runs/grouped_b")


@pytest.mark.filterwarnings("ignore")
def test_a_tables_summary_report_and_comparison_count_its_groups(cli):
    rng = np.random.default_rng(0)
    lines = [f"{plot // 3},{plot},{x},{plot // 3 + x + rng.normal()}\n" for plot in range(60) for x in range(4)]
    Path("t.csv").write_text("farm,plot,x,y\n" + "".join(lines))
    columns = ["--data.path=t.csv", "--data.task=plot", "--data.x=x", "--data.y=y", "--data.split_by=farm"]
    printed = cli(*fit_args("table", 1, "run", *columns, "--data.held_out=0.3"))
    (made,), data = find_records(Path("run")), TableDataModule("t.csv", "plot", "x", "y", split_by="farm", held_out=0.3)
    data.setup()
    farms, kept = len(data.curves["test"]) // 3, read_task_scores(made)["test"]
    assert farms > 1 and len(set(kept.origin)) == farms
    found = made["intervals"]["test"]
    by_farm = [kept.score[kept.origin == origin].mean() for origin in set(kept.origin)]
    assert found["log_likelihood"] >= 0.85 * students(by_farm) and found["over_default"] > 0
    size = f"{farms} groups, in 48 splits"
    assert f"±{found['log_likelihood']:.3f}, from {size}" in printed and size in cli("compare", "run", "run")
    write_report([made], Path("out"), draw=False)
    assert rows_in(Path("out/task_t_csv.md"))[0][2] == f"± {found['log_likelihood']:.2f}"
    assert size in Path("out/report.md").read_text(encoding="utf-8")


def test_it_says_whether_seeds_or_tasks_limit_the_claim(cli):
    noise, means = np.random.default_rng(0).normal(size=(6, 640)), [[1.0, 1.3, 1.1], [0.9, 1.2, 1.0]]
    a, b = (
        [stored(name, mean + 0.01 * noise[3 * side + seed], seed) for seed, mean in enumerate(means[side])]
        for side, name in enumerate(["CNP", "NP"])
    )
    low, high = stats.ttest_ind(*means, equal_var=False).confidence_interval()
    assert difference(a, b, "rbf").by_seeds == pytest.approx((high - low) / 2, rel=0.02)
    output = cli("compare", "runs/CNP", "runs/NP")
    assert "no clear difference" in output and "Seeds, not tasks, limit" in output
    output = cli("compare", "runs/CNP/seed0", "runs/NP/seed0/result.json")
    assert "+0.100" in output and "A is better" in output and "not for the methods" in output
    for seed in range(3):
        stored("ANP", noise[0], seed), stored("BNP", noise[1], seed)
    assert "Tasks, not seeds, limit" in cli("compare", "runs/ANP", "runs/BNP")


def test_what_cannot_be_compared(refusal):
    scores = np.zeros(640)
    stored("CNP", scores), stored("TNP-A", scores), stored("NP", scores, settings={"data.init_args.noise_std": 1})
    stored("ANP", scores).path.with_name("result.scores.npz").write_bytes(b"of another run")
    assert "different tasks" in refusal("compare", "runs/CNP", "runs/NP")
    assert "joint density" in refusal("compare", "runs/CNP", "runs/TNP-A")
    assert "np-lightning test --ckpt_path" in refusal("compare", "runs/CNP", "runs/ANP")
    shutil.copytree("runs/ANP", "my runs")
    assert shlex.split(refusal("compare", "runs/CNP", "my runs").splitlines()[-1])[3].startswith("my runs")
    assert "3 experiments" in refusal("compare", "runs", "runs/CNP")
    assert "no result records" in refusal("compare", "runs/CNP", "nowhere")
    assert "second" in refusal("compare", "runs/CNP")


def test_bold_is_the_best_and_its_ties():
    noise = np.random.default_rng(0).normal(size=(2, 640))
    hardness = noise[0] - noise[0].mean()
    wobbly = hardness + noise[1] - noise[1].mean()
    rows_of([stored("CNP", 1 + hardness), stored("NP", 0.98 + hardness), stored("ANP", 0.95 + wobbly)])
    text = Path("out/table4.tex").read_text()
    assert [rf"\mathbf{{{score}}}" in text for score in ("1.00", "0.98", "0.95")] == [True, False, True]
    rows_of([stored("CNP", 1 + hardness), stored("ANP", 0.95 + wobbly)])
    assert "mathbf" not in Path("out/table4.tex").read_text()  # where all would be bold


class Width(MeanMetric):
    def update(self, prediction, batch):
        super().update(prediction.icdf(0.95) - prediction.icdf(0.05))


def test_a_run_keeps_each_tasks_score_and_a_users_metrics(cli, refusal):
    Path("more.yaml").write_text(f"metrics: {{mae: torchmetrics.MeanAbsoluteError, width: {__name__}.Width}}")
    assert "mae" in cli(*fit_args("cnp_gp", 2, "run", "--config=more.yaml"))
    (made,), model = find_records(Path("run")), np_lightning.load("run")
    batches = [GPDataModule().batch("rbf", index) for index in range(3)]
    with torch.no_grad():
        pairs = [(model(batch), batch.yt) for batch in batches]
    kept = read_task_scores(made)["rbf"]
    assert kept.score == pytest.approx(torch.cat([each.log_prob(yt) / yt.shape[1] for each, yt in pairs]), abs=1e-5)
    assert kept.batch.tolist() == BATCH[:48].tolist()
    error, std = (torch.cat(parts, dim=1) for parts in zip(*((p.mean - yt, p.stddev) for p, yt in pairs), strict=True))
    expected = [error.abs().mean().item(), 3.29 * std.mean().item()]
    frame = np_lightning.results("run").set_index("split")
    assert frame.loc["rbf", ["mae", "width"]].tolist() == pytest.approx(expected, 1e-3)
    assert frame.loc["rbf", "log_likelihood"] == record_of("run")["scores"]["rbf"]["log_likelihood"]
    assert set(frame.parameters) == {made["model"]["parameters"]} and len(frame) == 3
    write_report([made], Path("out"), draw=False)
    assert rows_in(Path("out/task_gp_metrics.md"))[0][1].startswith(f"{error.abs().mean():.3f}")

    Path("mine.scores.npz").write_text("mine")
    assert "did not write" in refusal("test", "--ckpt_path=run", "--out=mine.json")
    assert "another name" in refusal("test", "--ckpt_path=run", "--metrics={rmse: torchmetrics.MeanSquaredError}")
