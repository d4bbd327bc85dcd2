"""Tables of the wheel bandit and of Bayesian optimisation."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from np_lightning.report.formats import PUBLISHED, Cell, Score, Table
from np_lightning.report.paper.published import published_scores
from np_lightning.report.rows import SHORTENED, Results, Row
from np_lightning.report.scores import failure_notes
from np_lightning.report.tasks import KERNEL_NAMES

BOLD_NOTE = (
    "Bold: the best model of those that played the same runs, and any within the 95% interval of the difference."
)


def rollouts(results: Results, kind: str) -> list[tuple[list[Row], list[Row]]]:
    """The models that played the same runs, and the reference methods on those runs. The largest rollout is first."""
    together = defaultdict(list)
    for row in results.rows(kind):
        together[json.dumps(row.first["rollout"], sort_keys=True)].append(row)
    groups = []
    for rows in together.values():
        references: dict[str, Row] = {}
        for record in (record for row in rows for record in row.records):
            for name, found in record["references"].items():
                known = references[name].first["results"] if name in references else {}
                own: dict = record | {"results": known | found, "run": {}, "own_protocol": False, "repeats": True}
                references[name] = Row(name, [own], {}, SHORTENED if record["shortened_test"] else "")
        groups.append((rows, list(references.values())))
    return sorted(groups, key=lambda group: -math.prod(_sizes(group[0][0]).values()))


def decision_rows(results: Results, kind: str) -> list[Row]:
    """For figures: the models, then each reference method from the largest rollout that ran it."""
    references = {row.name: row for _, rows in reversed(rollouts(results, kind)) for row in rows}
    return results.rows(kind) + list(references.values())


def bandit_tables(results: Results) -> Iterator[Table]:
    rows, failed = decision_rows(results, "bandit"), results.failures("bandit")
    deltas = sorted({delta for row in rows for delta in row.first["results"]}, key=float)
    titles = [f"δ = {delta}" for delta in deltas] or ["Regret"]

    def cell(row: Row, delta: str, key: str) -> Cell:
        found = [record["results"][delta] for record in row.records if delta in record["results"]]
        if not found:
            return ""
        # The rings are equally wide, so the share of them in which it plays safe is a radius.
        means = [1 - np.mean(each["eventual"]["gambles"]) if key == "radius" else each[key] for each in found]
        stds = [each.get(f"{key}_std") for each in found]
        spread = None if None in stds else float(np.sqrt(np.mean(np.square(stds)) + np.var(means)))
        return Score(float(np.mean(means)), spread, len(found) if row.first["run"] else None, row.marks)

    def beside_published(row: Row) -> list[Cell]:
        name = str(row.published_name if row.first["run"] else None)
        pairs = [(cell(row, d, "regret_percent"), published_scores().get(("wheel", d, name), "")) for d in deltas]
        return [item for pair in pairs for item in pair]

    spread = "Mean ± standard deviation over all runs."
    header = ["Policy", *(text for title in titles for text in (title, title + PUBLISHED))]
    title = "Table 6. Wheel bandit: cumulative regret in percent of the uniform policy's"
    body = _sections(results, "bandit", beside_published, range(0, 2 * len(deltas), 2))
    yield Table("table6", title, header, body, [spread, *failure_notes(failed)], BOLD_NOTE)

    gain = "The share of the disk on which the policy picks a wrong arm: after its first step, less after its last."
    radius = (
        "After its last step, the share of the disk's radius on which the policy pulls the safe arm. The best is δ."
    )
    for key, title, note in [
        ("regret", "cumulative regret", spread),
        ("strategy_gain", "gain in strategy", gain),
        ("radius", "the radius beyond which a policy gambles", radius),
    ]:
        body = _sections(results, "bandit", lambda row, key=key: [cell(row, delta, key) for delta in deltas])  # type: ignore[misc]
        yield Table(f"bandit_{key}", f"Wheel bandit: {title}", ["Policy", *titles], body, [note])


def bayesopt_table(results: Results) -> Table:
    def cell(row: Row, kernel: str) -> Cell:
        found = [record["results"][kernel] for record in row.records if kernel in record["results"]]
        if not found:
            return ""
        error = np.mean([each["std"][-1] for each in found]) / np.sqrt(row.first["rollout"]["functions"])
        seeds = len(found) if row.first["run"] else None
        return Score(float(np.mean([each["mean"][-1] for each in found])), float(error), seeds, row.marks, 3)

    def cells(row: Row) -> list[Cell]:
        seconds = sum(each.get("seconds", 0) for each in row.first["results"].values())
        return [*(cell(row, kernel) for kernel in KERNEL_NAMES), Score(seconds, decimals=0)]

    body = _sections(results, "bo", cells, range(len(KERNEL_NAMES)))
    notes = ["Mean ± standard error over the objectives.", *failure_notes(results.failures("bo"))]
    header = ["Surrogate", *KERNEL_NAMES.values(), "Seconds"]
    return Table("bo", "Bayesian optimisation: final simple regret", header, body, notes, BOLD_NOTE)


def _sizes(row: Row) -> dict[str, int]:
    return {name: size for name, size in row.first["rollout"].items() if name != "seed"}


def _sections(
    results: Results, kind: str, cells: Callable[[Row], list[Cell]], ranked: Sequence[int] = ()
) -> list[list[Cell]]:
    """One for each rollout, with its own references. In the ``ranked`` columns the lowest is the best."""
    groups = rollouts(results, kind)
    body: list[list[Cell]] = []
    for rows, references in groups:
        sizes = rows[0].first["rollout"]
        heading = " of ".join(f"{size:,} {name}" for name, size in _sizes(rows[0]).items())
        body += [[heading + f", seed {sizes['seed']}" * bool(sizes["seed"])]] if len(groups) > 1 else []
        usual, apart = ([row for row in rows if bool(row.first.get("own_protocol")) == own] for own in (False, True))
        lines = [cells(row) for row in usual]
        for column in ranked:
            _mark_lowest(lines, column, sizes.get("runs", 1))
        body += [[row.label, *line] for row, line in zip(usual, lines, strict=True)]
        body += [[row.label, *cells(row)] for row in references]
        body += [["Another protocol"], *([row.label, *cells(row)] for row in apart)] if apart else []
    shown = {line[0] for line in body}
    return body + [[row.label, "failed"] for row in results.failures(kind) if row.label not in shown]


def _mark_lowest(lines: list[list[Cell]], column: int, runs: int) -> None:
    """Each spread, over the square root of ``runs``, is a standard error."""
    scores = {index: cell for index, line in enumerate(lines) if isinstance(cell := line[column], Score)}
    if len(scores) > 1:
        best = min(scores.values(), key=lambda score: score.mean)
        for index, score in scores.items():
            error = math.hypot(best.spread or 0, score.spread or 0) / math.sqrt(runs)
            lines[index][column] = score._replace(best=score.mean - best.mean <= 1.96 * error)
