import json
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats
from torchmetrics import MeanMetric

import np_lightning
from np_lightning.data import GPDataModule
from np_lightning.records.comparison import difference
from np_lightning.records.record import find_records
from np_lightning.records.task_scores import SplitScores, read_task_scores, write_task_scores
from tests.helpers import fit_args, record_of
from tests.made_up import record, rows_in, rows_of

BATCH = np.repeat(np.arange(40), 16)


def stored(name, scores, seed=0, **changes):
    made, path = record(name, float(scores.mean()), seed, **changes), Path(f"runs/{name}/seed{seed}/result.json")
    made["task_scores"] = write_task_scores(path, dict.fromkeys(made["scores"], SplitScores(scores, BATCH)))
    path.write_text(json.dumps(made))
    return find_records(path.parent)[0]


def test_the_interval_is_paired_and_counts_batches_not_tasks():
    rng = np.random.default_rng(0)
    hardness, by_batch = 5 * rng.normal(size=640), rng.normal(0.1, 0.2, 40)
    found = difference([stored("CNP", hardness + by_batch[BATCH])], [stored("NP", hardness)], "rbf")
    low, high = stats.ttest_1samp(by_batch, 0).confidence_interval()
    assert (found.mean, found.by_tasks) == (pytest.approx(by_batch.mean()), pytest.approx((high - low) / 2, rel=0.05))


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
    cli("report", "run")
    assert rows_in(Path("run/report/task_gp_metrics.md"))[0][1].startswith(f"{error.abs().mean():.3f}")

    Path("mine.scores.npz").write_text("mine")
    assert "did not write" in refusal("test", "--ckpt_path=run", "--out=mine.json")
    assert "another name" in refusal("test", "--ckpt_path=run", "--metrics={rmse: torchmetrics.MeanSquaredError}")
