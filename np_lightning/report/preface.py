"""What a report's reader should know first: what was run, and which tables rank nothing."""

from collections.abc import Iterator, Sequence

from np_lightning.errors import counted
from np_lightning.report.formats import ReportTable
from np_lightning.report.rows import IGNORES_CONTEXT, SHORT_TEST, SHORTENED, Results, Row

#: The kinds of record that hold a model's decisions, and their titles.
DECISIONS = {"bandit": "Wheel bandit", "bo": "Bayesian optimisation"}
DECISIONS |= {"bo2d": "Bayesian optimisation in 2-D", "bo3d": "Bayesian optimisation in 3-D"}
KINDS = DECISIONS | {"scaling": "Timings"}
SHORTCOMINGS = {SHORTENED: "shortened", SHORT_TEST: "on a shortened test"}
SHORTCOMINGS |= {IGNORES_CONTEXT: "no better than ignoring the context"}


def what_was_run(results: Results, tables: Sequence[ReportTable]) -> Iterator[str]:
    parts = {task.title: results.rows("test", task) for task in results.tasks}
    parts |= {f"{task.title}, diagnosed": results.rows("diagnose", task) for task in results.diagnosed}
    parts |= {title: results.rows(kind) for kind, title in KINDS.items()}
    for title, rows in parts.items():
        if rows:
            yield f"{title}: {_runs(rows)}."
    if failures := results.of_kind("failure"):
        yield f"{counted(len(failures), 'jobs')} failed."
    if checks := [table.subject for table in tables if table.only_a_check]:
        yield f"Only a check that the code runs, too short to rank models: {'; '.join(checks)}. So are their figures."


def _runs(rows: list[Row]) -> str:
    def runs(mark: str = "") -> int:
        return sum(len(row.records) for row in rows if mark in row.marks)

    names = {row.name for row in rows}
    words = [f"{counted(runs(), 'runs')} of {counted(len(names), 'models') if len(names) > 1 else min(names)}"]
    for mark, meaning in SHORTCOMINGS.items():
        if runs(mark) == runs():
            words.append(meaning)
        elif runs(mark):
            words.append(f"{runs(mark)} of the runs {meaning}")
    return ", ".join(words)
