"""The tables of any task: its scores, calibration and further metrics, and those of sweeps."""

import re
from collections.abc import Iterator

from np_lightning.records.identity import BENCHMARKS
from np_lightning.report import scores
from np_lightning.report.budgets import Group, by_budget
from np_lightning.report.formats import Cell, ReportTable, Score
from np_lightning.report.labels import as_setting
from np_lightning.report.rows import Results
from np_lightning.report.tasks import ScoredTask


def groups_of(results: Results, task: ScoredTask) -> list[Group]:
    """The jobs that failed stand in the first."""
    first, *others = by_budget(results.rows("test", task), task.benchmark) or [Group([])]
    return [first._replace(rows=first.rows + results.failures("test", task)), *others]


def named(name: str, title: str, groups: list[Group]) -> Iterator[tuple[str, str, Group]]:
    """Each group's name and title."""
    for index, group in enumerate(groups):
        if index == 0:
            yield name, title + group.qualifier, group
        else:
            words = re.findall(r"\w+", re.sub(r"(?<=\d),", "", group.qualifier))
            yield "_".join([name, *words]), title + group.qualifier, group


def score_tables(
    results: Results, task: ScoredTask, name: str, title: str, published: scores.Published
) -> Iterator[ReportTable]:
    for own_name, own_title, group in named(name, title, groups_of(results, task)):
        yield scores.likelihoods(results, own_name, own_title, task, group.rows, published)


def general_tables(results: Results, tasks: list[ScoredTask]) -> Iterator[ReportTable]:
    """``tasks`` are those whose scores the paper's tables do not show."""
    lone = [task for task in tasks if _is_lone(results, task)]
    gathered = lone if len(lone) > 1 else []
    for task in tasks:
        for table in score_tables(results, task, f"task_{task.slug}", task.title, {}):
            yield table._replace(on_page=task not in gathered)
    yield _lone_runs(results, gathered)
    own = {task: groups_of(results, task)[0].rows for task in tasks if task.identity["key"] not in BENCHMARKS}
    yield scores.joined("other_tasks", "Other tasks", own, {})
    for task in results.tasks:
        rows = results.rows("test", task)
        yield scores.calibration(f"task_{task.slug}_calibration", task, rows)._replace(on_page=False)
        yield scores.further_metrics(task, rows)
    yield _sweeps(results)


def _is_lone(results: Results, task: ScoredTask) -> bool:
    """Whether its table would hold a single score."""
    (group, *others), (split, *more) = groups_of(results, task), task.splits
    if others or more or len(group.rows) != 1 or group.rows[0].failed:
        return False
    return not group.rows[0].first["scores"][split]["baselines"]


def _lone_runs(results: Results, tasks: list[ScoredTask]) -> ReportTable:
    body: list[list[Cell]] = []
    for task in tasks:
        (row,) = results.rows("test", task)
        score = scores.over_seeds(row, "scores", *task.splits, "log_likelihood")
        body.append([task.title, row.label, score, scores.interval(row, *task.splits)])
    title, note = "Tasks with one model each: log-likelihood per target", "Scores on different tasks do not compare."
    return ReportTable("single_runs", title, ["Task", "Model", "Score", "95% interval"], body, [note])


def _sweeps(results: Results) -> ReportTable:
    body: list[list[Cell]] = []
    for sweep in results.of_kind("sweep"):
        body.append([f"{sweep['label']} on {sweep['task']} ({sweep['name']}, seed {sweep['seed']})"])
        for index, point in enumerate(sweep["points"]):
            picked = index == sweep["picked"]
            score = "failed" if point["score"] is None else Score(point["score"], decimals=3, best=picked)
            settings = ", ".join(as_setting(*each) for each in point["settings"].items())
            body.append([settings, score, "picked" if picked else ""])
    title, header = "Sweeps: validation log-likelihood per target", ["Settings", "Validation", "Outcome"]
    return ReportTable("sweeps", title, header, body, ["Only the pick is tested."], bold_note="Bold: the pick.")
