"""The paper's tables, and a few that it lacks."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from np_lightning.evaluation.scaling import PHASES
from np_lightning.experiments.report.formats import Cell, Score, Table
from np_lightning.experiments.report.published import COMPLEXITIES, published_scores
from np_lightning.experiments.report.rows import SHORTENED, Results, Row, family_of, latents_of, order_of
from np_lightning.metrics import COVERAGE_PERCENTS

KERNEL_NAMES = {"rbf": "RBF", "matern52": "Matérn 5/2", "periodic": "Periodic"}
TASK_NAMES = {"gp": "GP", "emnist": "EMNIST", "digits": "Digits", "wheel": "Wheel"}
TASK_NAMES |= {f"celeba{size}": f"CelebA{size}" for size in (32, 64, 128)}
IMAGE_SPLITS = {f"celeba{size}": ["test"] for size in (32, 64, 128)} | {
    name: ["seen", "unseen"] for name in ("emnist", "digits")
}
ABLATED = ("LBANP", "ISANP", "ISANP-2")
#: The models that only the paper's appendix shows.
APPENDIX = ("CNP", "CANP", "NP", "ANP", "BNP", "BANP", "IPNP", "TNP-ND", "TNP-A", "EQTNP")
SEEDS_NOTE = "Mean ± standard deviation over training seeds, whose number is in brackets."
AGREEMENT = 0.05


class Column(NamedTuple):
    title: str
    task: str
    split: str


def make_tables(results: Results, coverage: bool) -> Iterator[Table]:
    tasks = results.tasks()
    gp = [Column(title, "gp", kernel) for kernel, title in KERNEL_NAMES.items()]
    images = [
        Column(f"{TASK_NAMES[task]} {split}".removesuffix(" test"), task, split)
        for task, splits in IMAGE_SPLITS.items()
        for split in splits
        if task in tasks
    ]
    others = {
        Column(f"{task} {split}", task, split)
        for task in set(tasks) - set(TASK_NAMES)
        for row in results.rows("test", task)
        for split in row.first["scores"]
    }

    def main_text(label: str) -> bool:
        return in_paper(label) and family_of(label) not in APPENDIX

    yield _complexities(results)
    yield _likelihoods(results, "table2", "Table 2. GP regression", gp, main_text)
    yield _likelihoods(results, "table3", "Table 3. Image completion", images, main_text)
    yield _likelihoods(results, "table4", "Table 4. GP regression, all models", gp, in_paper)
    yield _likelihoods(results, "table5", "Table 5. Image completion, all models", images, in_paper)
    yield from _bandit(results)
    yield _bayesopt(results)
    ablated = [
        column
        for column in [gp[0], *images]
        if not all(in_paper(row.label) for row in results.rows("test", column.task))
    ]
    yield _likelihoods(results, "ablation", "Number of latents", ablated, lambda label: family_of(label) in ABLATED)
    yield _likelihoods(results, "other_tasks", "Other tasks", sorted(others), lambda label: True)
    yield _calibration(results)
    if coverage:
        yield _verification(results)


def in_paper(label: str) -> bool:
    """False for the sizes that only the ablation trains."""
    return family_of(label) not in ABLATED or latents_of(label) in (8, 128)


def over_seeds(row: Row, *keys: Any, decimals: int = 2) -> Score:
    values = []
    for value in row.records:
        for key in keys:
            value = value[key]
        values.append(value)
    spread = float(np.std(values, ddof=1)) if len(values) > 1 else None  # type: ignore[arg-type]
    return Score(float(np.mean(values)), spread, len(values), row.marks, decimals)  # type: ignore[arg-type]


def _failure_notes(failures: dict[str, str], where: str = "") -> list[str]:
    by_reason = {reason: [label for label in failures if failures[label] == reason] for reason in failures.values()}
    return [
        f"Failed{where}: {', '.join(sorted(labels, key=order_of))}. {reason}" for reason, labels in by_reason.items()
    ]


def _likelihoods(
    results: Results, name: str, title: str, columns: Sequence[Column], wanted: Callable[[str], bool]
) -> Table:
    tasks = list(dict.fromkeys(column.task for column in columns))
    rows = {task: {row.label: row for row in results.rows("test", task) if wanted(row.label)} for task in tasks}
    failed = {task: {k: v for k, v in results.failures("test", task).items() if wanted(k)} for task in tasks}
    joint = {row.label for task in tasks for row in rows[task].values() if row.first["model"]["joint"]}
    joint |= {record["label"] for record in results.records if record["kind"] == "failure" and record["joint"]}
    published = {task for task, _, _ in published_scores()}

    def line(label: str, cell: Callable[[Column, str], Cell]) -> list[Cell]:
        cells: list[Cell] = [label]
        for column in columns:
            cells.append(cell(column, label))
            if column.task in published:
                cells.append(published_scores().get((column.task, column.split, label.partition(" [")[0]), ""))
        return cells

    def ours(column: Column, label: str) -> Cell:
        if label in rows[column.task]:
            return over_seeds(rows[column.task][label], "scores", column.split, "log_likelihood")
        return "failed" if label in failed[column.task] else ""

    body: list[list[Cell]] = []
    labels = sorted({label for task in tasks for label in (*rows[task], *failed[task])}, key=order_of)
    for is_joint, baseline in ((False, "exact_gp"), (True, "exact_gp_joint")):
        if section := [label for label in labels if (label in joint) == is_joint]:
            body += [["Joint density"]] if is_joint else []
            body += [line(label, ours) for label in section]
            if tasks == ["gp"] and (scored := [rows["gp"][label] for label in section if label in rows["gp"]]):
                body += _exact_gp_lines(scored, baseline, line)
    header = [
        text
        for column in columns
        for text in (column.title, f"{column.title}, published")[: 1 + (column.task in published)]
    ]
    notes = [note for task in tasks for note in _failure_notes(failed[task], f" on {TASK_NAMES.get(task, task)}")]
    notes += [note for label in labels if (note := _mixture_note(label, columns, rows))]
    return Table(name, f"{title}: log-likelihood per target", ["Model", *header], body, [SEEDS_NOTE, *notes])


def _mixture_note(label: str, columns: Sequence[Column], rows: dict[str, dict[str, Row]]) -> str | None:
    """A mixture's shape earns a score that the Gaussian models in its table cannot."""
    scores = [
        f"{over_seeds(row, 'scores', column.split, 'gaussian_log_likelihood').mean:.2f} on {column.title}"
        for column in columns
        if (row := rows[column.task].get(label))
        and row.first["model"]["init_args"].get("num_components", 1) > 1
        and all("gaussian_log_likelihood" in record["scores"][column.split] for record in row.records)
    ]
    return (
        f"{label} predicts mixtures. Their mean and std, as one Gaussian, score {', '.join(scores)}."
        if scores
        else None
    )


def _exact_gp_lines(rows: list[Row], baseline: str, line: Callable[..., list[Cell]]) -> Iterator[list[Cell]]:
    """One line for each test set among the rows: a shortened test has a ceiling of its own."""
    tests = {
        (row.first["scores"]["rbf"]["tasks"], row.first["scores"]["rbf"]["baselines"][baseline]): row for row in rows
    }
    for (count, _), row in sorted(tests.items()):
        marks = row.marks if row.first["shortened_test"] else row.marks.replace(SHORTENED, "")
        cells = {
            split: Score(scores["baselines"][baseline], marks=marks) for split, scores in row.first["scores"].items()
        }
        yield line(f"Exact GP, {int(count):,} tasks", lambda column, label, cells=cells: cells[column.split])


def decision_rows(results: Results, kind: str) -> list[Row]:
    """The models, then each reference method from the largest rollout that ran it."""
    rows = results.rows(kind)
    references = {}
    for row in sorted(
        rows, key=lambda row: np.prod([size for key, size in row.first["rollout"].items() if key != "seed"])
    ):
        for record in row.records:
            for name, found in record["references"].items():
                references[name] = Row(name, [record | {"results": found, "run": {}, "own_protocol": False}])
    return rows + list(references.values())


def _bandit(results: Results) -> Iterator[Table]:
    rows, failed = decision_rows(results, "bandit"), results.failures("bandit")
    deltas = sorted({delta for row in rows for delta in row.first["results"]}, key=float)
    missing: list[list[Cell]] = [[label, "failed"] for label in failed if label not in {row.label for row in rows}]
    titles = [f"δ = {delta}" for delta in deltas] or ["Regret"]

    def cell(row: Row, delta: str, key: str) -> Cell:
        found = [record["results"][delta] for record in row.records if delta in record["results"]]
        if not found:
            return ""
        means = [each[key] for each in found]
        stds = [each.get(f"{key}_std") for each in found]
        spread = None if None in stds else float(np.sqrt(np.mean(np.square(stds)) + np.var(means)))
        return Score(float(np.mean(means)), spread, len(found) if row.first["run"] else None, row.marks)

    def beside_published(row: Row) -> list[Cell]:
        pairs = [(cell(row, d, "regret_percent"), published_scores().get(("wheel", d, row.label), "")) for d in deltas]
        return [row.label, *(item for pair in pairs for item in pair)]

    notes = [
        "Mean ± standard deviation over all runs; the number of training seeds is in brackets.",
        *_failure_notes(failed),
    ]
    header = ["Policy", *(text for title in titles for text in (title, f"{title}, published"))]
    title = "Table 6. Wheel bandit: cumulative regret in percent of the uniform policy's"
    apart = [row for row in rows if row.first["own_protocol"]]
    lines = [*(beside_published(row) for row in rows if row not in apart), *missing]
    lines += [["Another protocol"], *map(beside_published, apart)] if apart else []
    yield Table("table6", title, header, lines, notes)
    gain = "The share of the disk on which the policy picks a wrong arm: after its first step, less after its last."
    for key, title, note in [("regret", "cumulative regret", notes[0]), ("strategy_gain", "gain in strategy", gain)]:
        body: list[list[Cell]] = [[row.label, *(cell(row, delta, key) for delta in deltas)] for row in rows]
        yield Table(f"bandit_{key}", f"Wheel bandit: {title}", ["Policy", *titles], body, [note])


def _bayesopt(results: Results) -> Table:
    def cell(row: Row, kernel: str) -> Cell:
        found = [record["results"][kernel] for record in row.records if kernel in record["results"]]
        if not found:
            return ""
        error = np.mean([each["std"][-1] for each in found]) / np.sqrt(row.first["rollout"]["functions"])
        seeds = len(found) if row.first["run"] else None
        return Score(float(np.mean([each["mean"][-1] for each in found])), float(error), seeds, row.marks, 3)

    body: list[list[Cell]] = []
    for row in decision_rows(results, "bo"):
        seconds = sum(each.get("seconds", 0) for each in row.first["results"].values())
        body.append([row.label, *(cell(row, kernel) for kernel in KERNEL_NAMES), Score(seconds, decimals=0)])
    failed = results.failures("bo")
    body += [[label, "failed"] for label in failed if label not in {row[0] for row in body}]
    notes = ["Mean ± standard error over the objectives; the number of training seeds is in brackets."]
    header = ["Surrogate", *KERNEL_NAMES.values(), "Seconds"]
    return Table("bo", "Bayesian optimisation: final simple regret", header, body, notes + _failure_notes(failed))


def _complexities(results: Results) -> Table:
    body: list[list[Cell]] = []
    for row in results.rows("scaling"):
        stated = [f"O({text})" if text else "" for text in COMPLEXITIES.get(row.family, [""] * 3)]
        train, condition, query, uncached = (
            Score(row.first["results"][phase]["exponent"], marks=row.marks) for phase in PHASES
        )
        body.append([row.label, stated[0], train, stated[1], condition, stated[2], query, uncached])
    header = [text for phase in ("Training step", "Conditioning", "Query") for text in (f"{phase}, published", phase)]
    notes = [
        "Each number is the measured exponent p in time ~ N^p, over the three largest context sizes N, at a fixed M.",
        "An uncached query conditions again first, which is how the paper counts TNP-D's.",
        *_failure_notes(results.failures("scaling")),
    ]
    return Table("table1", "Table 1. Growth with the context's size", ["Model", *header, "Uncached query"], body, notes)


def _calibration(results: Results) -> Table:
    keys = [f"coverage_{percent}" for percent in COVERAGE_PERCENTS]
    body: list[list[Cell]] = [
        [row.label, *(over_seeds(row, "scores", "rbf", key, decimals=3) for key in (*keys, "rmse"))]
        for row in results.rows("test", "gp")
        if in_paper(row.label)
    ]
    header = ["Model", *(f"{percent}% interval" for percent in COVERAGE_PERCENTS), "RMSE"]
    return Table(
        "calibration", "Calibration on RBF: the share of targets inside each interval", header, body, [SEEDS_NOTE]
    )


def _verification(results: Results) -> Table:
    """Only full-length runs on official data can confirm a published cell."""
    verdicts: dict[tuple[str, str], dict[str, list[str]]] = {}
    rows = {task: results.rows("bandit") if task == "wheel" else results.rows("test", task) for task in TASK_NAMES}
    for (task, split, label), score in published_scores().items():
        ran = [
            row
            for row in rows[task]
            if row.first["model"]["label"] == label and split in row.first["results" if task == "wheel" else "scores"]
        ]
        full = [row for row in ran if not row.marks]
        verdict = "Shortened or stand-in only" if ran else "Never run"
        if full and task == "wheel":
            met = over_seeds(full[0], "results", split, "regret_percent").mean <= score.mean + (score.spread or 0)
            verdict = "Verified" if met else "Fell short"
        elif full:
            met = over_seeds(full[0], "scores", split, "log_likelihood").mean >= score.mean - AGREEMENT
            verdict = "Verified" if met else "Fell short"
        verdicts.setdefault((task, split), {}).setdefault(verdict, []).append(label)
    header = ["Verified", "Fell short", "Shortened or stand-in only", "Never run"]

    def cell(found: dict[str, list[str]], verdict: str) -> str:
        labels = sorted(found.get(verdict, []), key=order_of)
        return f"All {len(labels)}" if list(found) == [verdict] else ", ".join(labels)

    body: list[list[Cell]] = [
        [f"{TASK_NAMES[task]}, {KERNEL_NAMES.get(split, split)}", *(cell(found, verdict) for verdict in header)]
        for (task, split), found in verdicts.items()
    ]
    note = f"Verified: a full-length run on official data is within {AGREEMENT} of the published score, or better; "
    note += "on the wheel, within the published spread."
    return Table("verification", "Published cells that have been checked", ["Task", *header], body, [note])
