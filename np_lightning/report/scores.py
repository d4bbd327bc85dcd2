"""Tables of test scores: log-likelihoods, calibration, a user's metrics, and what the models cost."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from np_lightning.metrics import COVERAGE_PERCENTS, OWN_SCORES
from np_lightning.records.comparison import difference
from np_lightning.records.task_scores import read_task_scores
from np_lightning.report.formats import PUBLISHED, Cell, Score, Table
from np_lightning.report.labels import as_setting
from np_lightning.report.rows import SHORTENED, STAND_IN, Results, Row
from np_lightning.report.tasks import KERNEL_NAMES, Task

SEEDS_NOTE = "Mean ± standard deviation over training seeds."
BASELINE_NAMES = {"exact_gp": "Exact GP", "exact_gp_joint": "Exact GP", "pooled": "Pooled baseline"}
BASELINE_NAMES |= {"default": "Untrained default"}
COST_TITLES = ["Parameters", "Training, min"]


class Column(NamedTuple):
    title: str
    task: Task
    split: str
    published: Mapping[str | None, Score] = {}  # by the model's name

    @property
    def is_published(self) -> bool:
        return bool(self.published)


def columns_of(tasks: Sequence[Task], titled: bool = True) -> list[Column]:
    """``titled`` puts the task's name in each."""
    return [
        Column(
            f"{task.title} {name}".removesuffix(" test") if titled else {"test": "Score"}.get(name, name), task, split
        )
        for task in tasks
        for split in task.splits
        for name in [KERNEL_NAMES.get(split, split)]
    ]


def over_seeds(row: Row, *keys: Any, decimals: int = 2) -> Score:
    values = []
    for value in row.records:
        for key in keys:
            value = value[key]
        values.append(value)
    spread = float(np.std(values, ddof=1)) if len(values) > 1 else None  # type: ignore[arg-type]
    return Score(float(np.mean(values)), spread, len(values), row.marks, decimals)  # type: ignore[arg-type]


def failure_notes(failures: list[Row], where: str = "") -> list[str]:
    labels = defaultdict(list)
    for row in failures:
        labels[row.first["reason"]].append(row.label)
    return [f"Failed{where}: {', '.join(each)}. {reason}" for reason, each in labels.items()]


def likelihoods(
    results: Results, name: str, title: str, columns: Sequence[Column], wanted: Callable[[Row], bool] = bool
) -> Table:
    """A table of one task also has its baselines, and each model's size and training time."""
    tasks = list(dict.fromkeys(column.task for column in columns))
    rows = {task: {row.label: row for row in results.rows("test", task) if wanted(row)} for task in tasks}
    failed = {task: list(filter(wanted, results.failures("test", task))) for task in tasks}
    every_row = [row for task in tasks for row in rows[task].values()]
    listed = sorted(chain(*failed.values(), every_row), key=lambda row: row.order)
    labels = {row.label: row for row in listed}

    def cells(label: str, column: Column, best: set[str]) -> list[Cell]:
        ours: Cell = "failed" if any(row.label == label for row in failed[column.task]) else ""
        if row := rows[column.task].get(label):
            ours = over_seeds(row, "scores", column.split, "log_likelihood")._replace(best=label in best)
        return [ours, column.published.get(labels[label].published_name, "")] if column.published else [ours]

    body: list[list[Cell]] = []
    for is_joint in (False, True):
        section = [label for label, row in labels.items() if row.joint == is_joint]
        scored = {task: [row for label, row in rows[task].items() if label in section] for task in tasks}
        best = [_best_and_tied(scored[column.task], column.split) for column in columns]
        ranked = list(zip(columns, best, strict=True))
        lines = [[label, *(cell for each in ranked for cell in cells(label, *each))] for label in section]
        if len(tasks) == 1:
            lines = [line + _costs(rows[tasks[0]].get(label)) for line, label in zip(lines, section, strict=True)]
            lines += _baseline_lines(scored[tasks[0]], columns, is_joint)
        if is_joint and lines:
            body.append(["Joint density"])
        body += lines

    header = [text for each in columns for text in (each.title, each.title + PUBLISHED)[: 1 + each.is_published]]
    notes = [SEEDS_NOTE if any(len(row.records) > 1 for row in every_row) else ""]
    if len(tasks) == 1:
        notes += [tasks[0].description, _hardware_note(every_row)]
    notes += [note for task in tasks for note in failure_notes(failed[task], f" on {task.title}")]
    notes += [_mixture_note(label, columns, rows) for label in labels] + _sweep_notes(results, every_row)
    notes += _recipe_notes([row for task in tasks if task.benchmark for row in rows[task].values()])
    header = ["Model", *header, *(COST_TITLES if len(tasks) == 1 else [])]
    return Table(name, f"{title}: log-likelihood per target", header, body, notes, _bold_note(every_row))


def _best_and_tied(rows: list[Row], split: str) -> set[str]:
    if len(rows) < 2:
        return set()
    means = {row.label: over_seeds(row, "scores", split, "log_likelihood").mean for row in rows}
    best = max(rows, key=lambda row: means[row.label])
    gaps = {row.label: difference(best.records, row.records, split) for row in rows}
    same_digits = {label for label, mean in means.items() if round(mean, 2) == round(means[best.label], 2)}
    return {
        label
        for label, gap in gaps.items()
        if gap.mean <= gap.half_width or (gap.by_tasks is None and label in same_digits)
    }


def _bold_note(rows: list[Row]) -> str:
    if all(read_task_scores(record) for row in rows for record in row.records):
        return "Bold: the best, and any whose paired 95% interval of the difference from it holds zero."
    return "Bold: the best, and any that equals it to the digits shown or within the 95% interval of the difference."


def _costs(row: Row | None) -> list[Cell]:
    if row is None:
        return ["", ""]
    seconds = [record["run"].get("train_seconds") for record in row.records]
    minutes = "" if None in seconds else Score(float(np.mean(seconds)) / 60, decimals=1)
    return [Score(row.first["model"]["parameters"], decimals=0), minutes]


def _hardware_note(rows: list[Row]) -> str:
    machines = [record["hardware"] for row in rows for record in row.records if "train_seconds" in record["run"]]
    names = {each["cpu"] if each["device"] == "cpu" else each["device"] for each in machines}
    kinds = {(each["cpu"], each["device"], each["devices"], each["threads"]) for each in machines}
    if len(kinds) > 1:
        return "Training times are wall times on different hardware, which each record names."
    return "".join(f"Training times are wall times on {name}." for name in names)


def _baseline_lines(rows: list[Row], columns: Sequence[Column], joint: bool) -> Iterator[list[Cell]]:
    """One for each baseline and size of test: a shortened test has a ceiling of its own."""
    tests = {int(row.first["scores"][columns[0].split]["tasks"]): row for row in rows} if columns else {}
    for count, row in sorted(tests.items()):
        scores = row.first["scores"]
        marks = SHORTENED * (row.first["shortened_test"] or count < max(tests)) + STAND_IN * (STAND_IN in row.marks)
        for name in scores[columns[0].split]["baselines"]:
            if name.endswith("_joint") == joint and not name.endswith(("_rmse", "_coverage_90")):
                line: list[Cell] = [f"{BASELINE_NAMES.get(name, name)}, {count:,} tasks"]
                for column in columns:
                    value = scores[column.split]["baselines"].get(name)
                    line += ["" if value is None else Score(value, marks=marks), *[""] * column.is_published]
                yield line


def _mixture_note(label: str, columns: Sequence[Column], rows: dict[Task, dict[str, Row]]) -> str:
    """A mixture's shape earns a score that the Gaussian models in its table cannot."""
    scores = [
        f"{over_seeds(row, 'scores', column.split, 'gaussian_log_likelihood').mean:.2f} on {column.title}"
        for column in columns
        if (row := rows[column.task].get(label))
        and row.first["model"]["init_args"].get("num_components", 1) > 1
        and all("gaussian_log_likelihood" in record["scores"][column.split] for record in row.records)
    ]
    if not scores:
        return ""
    return f"{label} predicts mixtures. Their mean and std, as one Gaussian, score {', '.join(scores)}."


def _recipe_notes(rows: list[Row]) -> list[str]:
    """A packaged config that leaves the paper's recipe, which its label therefore does not name."""
    own = [row for row in rows if row.model["recipe"] and not any(key.startswith("recipe") for key in row.differences)]
    notes = (f"{row.name} is packaged with our {row.model['recipe']['name']} recipe." for row in own)
    return list(dict.fromkeys(notes))


def _sweep_notes(results: Results, rows: list[Row]) -> list[str]:
    sweeps = {sweep["name"]: sweep for sweep in results.of_kind("sweep") if sweep["picked"] is not None}
    notes = []
    for row in rows:
        if sweep := sweeps.get(row.first["run"].get("name")):
            pick = ", ".join(as_setting(*each) for each in sweep["points"][sweep["picked"]]["settings"].items())
            notes.append(f"{row.name}: {pick} validated best of {len(sweep['points'])}.")
    return notes


def costs(results: Results, name: str, title: str, tasks: Sequence[Task]) -> Table:
    """For tasks that share a table, which has no room for these."""
    rows = [(task, row) for task in tasks if len(tasks) > 1 for row in results.rows("test", task)]
    body: list[list[Cell]] = []
    for task in dict.fromkeys(task for task, _ in rows):
        body += [[task.title], *([row.label, *_costs(row)] for row in results.rows("test", task))]
    return Table(name, title, ["Model", *COST_TITLES], body, [_hardware_note([row for _, row in rows])])


def calibration(results: Results, name: str, task: Task) -> Table:
    """On the task's first split."""
    keys, split = [f"coverage_{percent}" for percent in COVERAGE_PERCENTS], task.splits[0]
    body: list[list[Cell]] = [
        [row.label, *(over_seeds(row, "scores", split, key, decimals=3) for key in (*keys, "rmse"))]
        for row in results.rows("test", task)
    ]
    header = ["Model", *(f"{percent}% interval" for percent in COVERAGE_PERCENTS), "RMSE"]
    where = columns_of([task], titled=task.title != "GP")[0].title
    return Table(name, f"Calibration on {where}: the share of targets inside each interval", header, body, [SEEDS_NOTE])


def further_metrics(results: Results, task: Task) -> Table:
    names = {name: None for record in task.records for scores in record["scores"].values() for name in scores}
    columns = [(name, split) for name in names if name not in OWN_SCORES for split in task.splits]

    def cell(row: Row, name: str, split: str) -> Cell:
        known = all(name in record["scores"][split] for record in row.records)
        return over_seeds(row, "scores", split, name, decimals=3) if known else ""

    rows = results.rows("test", task) if columns else []
    body: list[list[Cell]] = [[row.label, *(cell(row, *column) for column in columns)] for row in rows]
    header = [f"{name}, {KERNEL_NAMES.get(split, split)}".removesuffix(", test") for name, split in columns]
    return Table(f"task_{task.slug}_metrics", f"{task.title}: further metrics", ["Model", *header], body, [SEEDS_NOTE])
