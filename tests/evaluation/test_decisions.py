import shutil
from pathlib import Path

import pytest

from np_lightning.evaluation import bandit
from tests.helpers import FIRST_RELEASE, finish, fit_args, record_of, start

pytestmark = [pytest.mark.slow, pytest.mark.renders]


@pytest.mark.parametrize("model", ["isanp-gp", "gp-1d"])
def test_shipped_weights_beat_random_search(cli, refusal, model):
    command = ["bo", f"--model={model}", "--functions=12", "--steps=20", "--kernels", "rbf", "--repeats", "--out=out"]
    reported = model == "isanp-gp"  # the report and the fitted GP are the same for all
    printed = cli(*command, f"--report={reported}", f"--fitted_gp={reported}")
    record = record_of("out", "bo.json")
    assert record["results"]["rbf"]["mean"][-1] < record["references"]["Random search"]["rbf"]["mean"][-1]
    assert record["shortened_test"]
    if reported:
        assert "shortened" in printed and Path("out/figure7.png").exists() and Path("out/figure8.png").exists()
    assert "--overwrite" in refusal(*command)


def test_the_shipped_wheel_model_learns_from_its_history(cli):
    cli("bandit", "--model=wheel", "--runs=4", "--steps=200", "--deltas=0.95", "--report=false", "--out=out")
    record = record_of("out", "bandit.json")
    ours, unlearning = record["results"]["0.95"], record["references"]["Always the quadrant's arm"]["0.95"]
    assert ours["regret"] < unlearning["regret"] and ours["strategy_gain"] > 0.5


def test_a_search_runs_with_and_without_repeats_unless_told_which(cli):
    command = ["bo", "--model=isanp-gp", "--functions=2", "--steps=20", "--kernels", "rbf", "--fitted_gp=false"]
    cli(*command, "--out=both")
    labels = [line.split("|")[1].strip() for line in Path("both/bo.md").read_text("utf-8").splitlines()[5:7]]
    assert labels == ["ISANP (8)", "ISANP (8), no repeats"]
    shutil.copytree("both", "one")
    for flag, name in [("--repeats", "bo.json"), ("--repeats=false", "bo_no_repeats.json")]:
        cli(*command, "--out=one", "--overwrite", "--report=false", flag)
        alone, together = record_of("one", "bo.json"), record_of("both", name)
        assert alone["repeats"] == together["repeats"] == (name == "bo.json")
        assert alone["results"]["rbf"]["mean"] == together["results"]["rbf"]["mean"]
    assert not Path("one/bo_no_repeats.json").exists()


def test_the_console_shows_no_librarys_warning():
    printed = finish(start("bo", "--model=isanp-gp", "--functions=2", "--steps=2", "--report=false"))
    assert "Record:" in printed and "Warning" not in printed


def test_an_interrupted_rollout_continues_with_the_same_result(cli, monkeypatch):
    cli(*fit_args("np_wheel", 1))
    command = ["bandit", "--model=run", "--runs=2", "--steps=5", "--deltas", "0.7", "0.9", "--report=false"]
    cli(*command, "--out=whole")
    play, played = bandit.play, []

    def interrupted_once(policy, delta, show=False, **protocol):
        played.extend([delta] * show)
        if played == [0.7, 0.9]:
            raise KeyboardInterrupt
        return play(policy, delta, **protocol)

    monkeypatch.setattr(bandit, "play", interrupted_once)
    with pytest.raises(SystemExit):
        cli(*command, "--out=broken")
    cli(*command, "--out=broken")
    assert played == [0.7, 0.9, 0.9]
    whole, broken = (record_of(name, "bandit.json") for name in ("whole", "broken"))
    assert [each["curve"] for each in whole["results"].values()] == [
        each["curve"] for each in broken["results"].values()
    ]
    assert broken["shortened_test"]


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["bandit", "--model", FIRST_RELEASE], "isanp_wheel"),
        (["bandit", "--model=x", "--deltas=1.5"], "between 0 and 1"),
        (["bo", "--model=kernal"], "Did you mean 'kernel'?"),
        (["bo", "--model=kernel", "--step=3"], "Did you mean 'steps'?"),
        (["bo", "--model=kernel", "--functions=0"], "functions must be positive"),
        (["bo", "--model=kernel", "--device=cuda:99"], "no device"),
        (["bo", "--model=isanp-gp", "--dim=2"], "isanp_gp2d"),
        (["bo", "--model=kernel", "--dim=4"], "1, 2 or 3"),
        (["bo", "--model=kernel", "--runs=3"], "--runs does not apply to a search in 1-D"),
        (["bo", "--model=kernel", "--dim=3", "--functions=3"], "--functions does not apply to a search in 3-D"),
        (["bo"], "model"),
        (["scaling", "--context_sizes=5"], "two sizes"),
        (["report", "."], "no result records"),
    ],
)
def test_mistakes(refusal, args, expected):
    assert expected in refusal(*args)
