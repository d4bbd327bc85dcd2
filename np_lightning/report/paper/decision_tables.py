"""Tables of the wheel bandit and of Bayesian optimisation."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from np_lightning.report.budgets import Group, by_budget, size_of
from np_lightning.report.formats import PUBLISHED, Cell, ReportTable, Score
from np_lightning.report.labels import rollout_size
from np_lightning.report.paper.published import published_scores
from np_lightning.report.rows import SHORT_TEST, Results, Row
from np_lightning.report.scores import failure_notes, trained_for
from np_lightning.report.tables import named
from np_lightning.report.tasks import KERNEL_NAMES

BOLD_REGRET = (
    "Bold: the best model of those that played the same runs, and any within the 95% interval of the difference."
)

#: The kinds of record of searches of test functions.
SEARCH_KINDS = {"bo2d": "2-D", "bo3d": "3-D"}

Column = Callable[[Row], Cell]


def references_of(rows: list[Row]) -> list[Row]:
    """The reference methods, on the runs that those rows have played."""
    references: dict[str, Row] = {}
    for record in (record for row in rows for record in row.records):
        for name, found in record["references"].items():
            known = references[name].first["results"] if name in references else {}
            own: dict = record | {"results": known | found, "run": {}, "own_protocol": False, "repeats": True}
            references[name] = Row(name, [own], {}, SHORT_TEST if record["shortened_test"] else "")
    return list(references.values())


def rollouts(results: Results, kind: str) -> list[list[Row]]:
    """The models that played the same runs. The largest rollout is first."""
    together = defaultdict(list)
    for row in sorted(results.rows(kind), key=lambda row: -size_of(row)):
        together[rollout_size(row.first["rollout"])].append(row)
    return list(together.values())


def with_references(results: Results, kind: str, rows: list[Row]) -> list[Row]:
    """For figures: then each reference method, from the largest rollout that ran it."""
    references = {row.name: row for each in reversed(rollouts(results, kind)) for row in references_of(each)}
    return rows + list(references.values())


def bandit_cell(row: Row, delta: str, key: str = "regret_percent") -> Cell:
    found = [record["results"][delta] for record in row.records if delta in record["results"]]
    if not found:
        return ""
    # The rings are equally wide, so the share of them in which it plays safe is a radius.
    means = [1 - np.mean(each["eventual"]["gambles"]) if key == "radius" else each[key] for each in found]
    stds = [each.get(f"{key}_std") for each in found]
    spread = None if None in stds else float(np.sqrt(np.mean(np.square(stds)) + np.var(means)))
    return Score(float(np.mean(means)), spread, len(found) if row.first["run"] else None, row.marks)


def bandit_tables(results: Results) -> Iterator[ReportTable]:
    rows, failed = results.rows("bandit"), results.failures("bandit")
    deltas = sorted({delta for row in rows for delta in row.first["results"]}, key=float)
    titles = [f"δ = {delta}" for delta in deltas] or ["Regret"]

    spread = "± is the standard deviation over all runs."
    for name, title, (own, _) in named("table6", "Wheel bandit", by_budget(rows, "wheel") or [Group([])]):
        columns: dict[str, list[Cell]] = {}
        listed = own + references_of(own)
        for delta, column in zip(deltas, titles, strict=False):
            columns[column] = _lowest_marked([bandit_cell(row, delta) for row in listed], own)
            names = [row.published_name if row in own else None for row in listed]
            columns[column + PUBLISHED] = [published_scores().get(("wheel", delta, each), "") for each in names]
        if not trained_for(own):
            columns["Trained for"] = [row.budget for row in listed]
        columns = {column: cells for column, cells in columns.items() if any(cells)} or {"Regret": []}
        body: list[list[Cell]] = [[row.label, *cells] for row, *cells in zip(listed, *columns.values(), strict=True)]
        played = f"Each policy played {rollout_size(own[0].first['rollout'])}." if own else ""
        notes = [f"{trained_for(own)} {played} {spread}"]
        if name == "table6":
            body += [[row.label, "failed"] for row in failed]
            notes += failure_notes(failed)
        title += ": cumulative regret in percent of the uniform policy's"
        yield ReportTable(name, title, ["Policy", *columns], body, notes, bold_note=BOLD_REGRET, models=own)

    gain = "The share of the disk on which the policy picks a wrong arm: after its first step, less after its last."
    radius = (
        "After its last step, the share of the disk's radius on which the policy pulls the safe arm. The best is δ."
    )
    for key, title, note in [
        ("regret", "cumulative regret", spread),
        ("strategy_gain", "gain in strategy", gain),
        ("radius", "the radius beyond which a policy gambles", radius),
    ]:
        body = _sections(results, "bandit", [partial(bandit_cell, delta=delta, key=key) for delta in deltas])
        header, on_page = ["Policy", *titles], key == "radius"
        yield ReportTable(f"bandit_{key}", f"Wheel bandit: {title}", header, body, [note], on_page=on_page, models=rows)


def _final_regret(row: Row, objective: str) -> Cell:
    """With its standard error."""
    found = [record["results"][objective] for record in row.records if objective in record["results"]]
    if not found:
        return ""
    searches = row.first["rollout"].get("functions") or row.first["rollout"]["runs"]
    error = np.mean([each["std"][-1] for each in found]) / np.sqrt(searches)
    seeds = len(found) if row.first["run"] else None
    return Score(float(np.mean([each["mean"][-1] for each in found])), float(error), seeds, row.marks, 3)


def bayesopt_table(results: Results) -> ReportTable:
    def seconds(row: Row) -> Cell:
        return Score(sum(each.get("seconds", 0) for each in row.first["results"].values()), decimals=0)

    body = _sections(results, "bo", [partial(_final_regret, objective=kernel) for kernel in KERNEL_NAMES], seconds)
    notes = ["± is the standard error over the objectives.", *failure_notes(results.failures("bo"))]
    title, header = "Bayesian optimisation: final simple regret", ["Surrogate", *KERNEL_NAMES.values(), "Seconds"]
    return ReportTable("bo", title, header, body, notes, bold_note=BOLD_REGRET, models=results.rows("bo"))


def function_search_table(results: Results) -> ReportTable:
    rows = [row for kind in SEARCH_KINDS for row in results.rows(kind)]
    functions = sorted({function for row in rows for function in row.first["results"]})
    columns = [partial(_final_regret, objective=function) for function in functions]
    body: list[list[Cell]] = []
    for kind, dimension in SEARCH_KINDS.items():
        body += _sections(results, kind, columns, heading=f"{dimension}, ")
    notes = [
        f"{trained_for(rows)} ± is the standard error over the runs, which start from the same points for all.",
        *failure_notes([row for kind in SEARCH_KINDS for row in results.failures(kind)]),
    ]
    title = "Bayesian optimisation of test functions: final simple regret"
    header = ["Surrogate", *(functions or ["Regret"])]
    return ReportTable("bo_functions", title, header, body, notes, bold_note=BOLD_REGRET, models=rows)


def _sections(
    results: Results, kind: str, ranked: Sequence[Column], *others: Column, heading: str = ""
) -> list[list[Cell]]:
    """One for each rollout, with its own references."""
    body: list[list[Cell]] = []
    for rows in rollouts(results, kind):
        listed = rows + references_of(rows)
        columns = [list(map(column, listed)) for column in ranked]
        if kind != "bandit":
            columns = [_lowest_marked(cells, rows) for cells in columns]
        columns += [list(map(column, listed)) for column in others]
        body.append([heading + rollout_size(rows[0].first["rollout"])])
        body += [[row.label, *cells] for row, *cells in zip(listed, *columns, strict=True)]
    return body + [[row.label, "failed"] for row in results.failures(kind)]


def _lowest_marked(cells: list[Cell], models: list[Row]) -> list[Cell]:
    """The models' cells come first. A search's spread is a standard error, and the bandit's is a std over its runs."""
    scores = [cell for cell in cells[: len(models)] if isinstance(cell, Score)]
    if not scores:
        return cells
    lowest, record = min(scores, key=lambda score: score.mean), models[0].first
    runs = record["rollout"]["runs"] if record["kind"] == "bandit" else 1
    tied = [
        score
        for score in scores
        if score.mean - lowest.mean <= 1.96 * math.hypot(lowest.spread or 0, score.spread or 0) / math.sqrt(runs)
    ]
    if len(tied) == len(scores):
        return cells
    return [cell._replace(best=True) if isinstance(cell, Score) and cell in tied else cell for cell in cells]
