"""Tables of test scores: log-likelihoods, calibration and a user's metrics."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

from np_lightning.metrics import COVERAGE_PERCENTS, OWN_SCORES
from np_lightning.records.comparison import difference, size_of_test, unpaired
from np_lightning.records.identity import BENCHMARKS
from np_lightning.records.task_scores import read_task_scores
from np_lightning.report.common_settings import common_settings, packaged_recipe
from np_lightning.report.formats import PUBLISHED, Cell, ReportTable, Score
from np_lightning.report.labels import as_setting
from np_lightning.report.rows import SHORTENED, STAND_IN, Results, Row, has_a_richer_head
from np_lightning.report.tasks import KERNEL_NAMES, ScoredTask

BASELINE_LABELS = {"exact_gp": "Exact GP", "exact_gp_joint": "Exact GP", "pooled": "Pooled baseline"}
BASELINE_LABELS |= {"default": "Untrained default"}
MIN_RANKED = 5
MIXTURE, INTERVAL = ", mixture", ", 95% interval"
#: The meanings of columns, by the ends of their titles.
LEGEND = {
    INTERVAL: "A 95% interval covers the choice of test tasks, and counts those of one curve, group or image as one. "
    "Models share their tasks, so np-lightning compare can give a narrower one for a difference.",
    "Training, min": "Training times are on the hardware that each record names: CPU times for runs on one thread, "
    "and wall times for the others.",
}
MIXTURE_NOTE = "Outside its own columns, a mixture is scored as one Gaussian of its mean and std."
BOLD_NOTE = "Bold: the best, and those that a 95% interval or the digits shown cannot tell from it."

Published = Mapping[tuple[str | None, str, str | None], Score]  # by benchmark, split and the model's name
Line = tuple[bool, str]  # whether its score is joint, and its label
CellsByColumn = dict[str, dict[Line, Cell]]  # by title


def over_seeds(row: Row, *keys: Any, decimals: int = 2) -> Score:
    values = _values(row, *keys)
    spread = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return Score(float(np.mean(values)), spread, len(values), row.marks, decimals)


def failure_notes(failures: list[Row]) -> list[str]:
    labels = defaultdict(list)
    for row in failures:
        labels[row.first["reason"]].append(row.label)
    return [f"Failed: {', '.join(each)}. {reason}" for reason, each in labels.items()]


def tested_on(record: dict[str, Any]) -> str:
    sizes = {split: size_of_test(record, split) for split in record["scores"]}
    if len(set(sizes.values())) > 1:
        return f"Tested on {', and '.join(f'{size} ({split})' for split, size in sizes.items())}."
    return f"Tested on {min(sizes.values())}{' for each split' if len(sizes) > 1 else ''}."


def scope(rows: list[Row]) -> str:
    """The length of training, where the rows share one, the size of their test, and any stand-in for its data."""
    latest = max((row.first for row in rows if not row.failed), key=lambda record: record["written"], default=None)
    stand_ins = dict.fromkeys(row.first["source"]["name"] for row in rows if not row.failed and STAND_IN in row.marks)
    data = f"Stand-in data: {'; '.join(stand_ins)}." if stand_ins else ""
    return f"{trained_for(rows)} {tested_on(latest)} {data}".strip() if latest else ""


def trained_for(rows: list[Row]) -> str:
    budgets = {row.budget for row in rows if not row.failed}
    return f"Trained for {min(budgets)}." if len(budgets) == 1 and any(budgets) else ""


def likelihoods(
    results: Results, name: str, title: str, task: ScoredTask, rows: list[Row], published: Published
) -> ReportTable:
    """Of rows that share a test, with its baselines and each model's size and training time."""
    scored = [row for row in rows if not row.failed]
    columns = _score_columns(task, rows, published, "")
    if not trained_for(scored):
        columns["Trained for"] = {_line(row): row.budget for row in scored if row.budget}
    columns["Parameters"] = {_line(row): Score(row.first["model"]["parameters"], decimals=0) for row in scored}
    timed = [row for row in scored if all(record["run"].get("train_seconds") for record in row.records)]
    columns["Training, min"] = {
        _line(row): Score(float(np.mean([_training_seconds(each) for each in row.records])) / 60, decimals=1)
        for row in timed
    }
    notes = [scope(rows), *(_recipe_notes(scored) if task.benchmark else [])]
    remarks = [task.description, *_sweep_notes(results, scored), _rank_correlation(task, scored, published)]
    return _assembled(name, title, rows, columns, notes)._replace(remarks=remarks)


def joined(name: str, title: str, rows: Mapping[ScoredTask, list[Row]], published: Published) -> ReportTable:
    """Several tasks side by side. It is only a file, since the page has a table for each."""
    columns: CellsByColumn = {}
    for task in rows:
        columns |= _score_columns(task, rows[task], published, f"{task.title} ")
    notes = [f"{task.title}. {scope(rows[task])}" for task in rows if scope(rows[task])]
    every_row = [row for each in rows.values() for row in each]
    return _assembled(name, title, every_row, columns, notes)._replace(on_page=False)


def calibration(name: str, task: ScoredTask, rows: list[Row]) -> ReportTable:
    """On the task's first split."""
    keys, split = [f"coverage_{percent}" for percent in COVERAGE_PERCENTS], task.splits[0]
    body: list[list[Cell]] = [[row.label, *(_if_scored(row, key, split) for key in (*keys, "rmse"))] for row in rows]
    body = [line for line in body if any(line[1:])]  # classes have none of these
    header = ["Model", *(f"{percent}% interval" for percent in COVERAGE_PERCENTS), "RMSE"]
    title = f"Calibration on {task.title_with(split)}: the share of targets inside each interval"
    return ReportTable(name, title, header, body, models=rows)


def further_metrics(task: ScoredTask, rows: list[Row]) -> ReportTable:
    names = {name: None for record in task.records for scores in record["scores"].values() for name in scores}
    columns = [(name, split) for name in names if name not in OWN_SCORES for split in task.splits]
    body: list[list[Cell]] = [[row.label, *(_if_scored(row, *each) for each in columns)] for row in rows if columns]
    header = [f"{name}, {KERNEL_NAMES.get(split, split)}".removesuffix(", test") for name, split in columns]
    return ReportTable(
        f"task_{task.slug}_metrics", f"{task.title}: further metrics", ["Model", *header], body, models=rows
    )


def _if_scored(row: Row, name: str, split: str) -> Cell:
    known = all(name in record["scores"][split] for record in row.records)
    return over_seeds(row, "scores", split, name, decimals=3) if known else ""


def _values(row: Row, *keys: Any) -> np.ndarray:
    """What lies under those keys in each seed's record."""
    values: list[Any] = row.records
    for key in keys:
        values = [value[key] for value in values]
    return np.array(values)


def _line(row: Row) -> Line:
    return row.joint, row.label


def _assembled(name: str, title: str, rows: list[Row], columns: CellsByColumn, notes: list[str]) -> ReportTable:
    """Models in the paper's order and then baselines, first by marginal scores and then by joint ones."""
    columns = {title: cells for title, cells in columns.items() if cells}
    lines = [_line(row) for row in sorted(rows, key=lambda row: row.order)]
    lines += [line for cells in columns.values() for line in cells]
    sections: dict[bool, list[list[Cell]]] = {False: [], True: [["Joint density"]]}
    for joint, label in dict.fromkeys(lines):
        sections[joint].append([label, *(cells.get((joint, label), "") for cells in columns.values())])
    body = sections[False] + (sections[True] if len(sections[True]) > 1 else [])
    notes = notes + failure_notes([row for row in rows if row.failed])
    if len({row.is_density for row in rows if not row.failed}) > 1:
        names = ", ".join(dict.fromkeys(row.label for row in rows if not row.is_density))
        notes.append(f"These score probabilities, which do not compare with the others' densities: {names}.")
    if any(title.endswith(MIXTURE) for title in columns):
        notes.append(MIXTURE_NOTE)
    legend = [meaning for end, meaning in LEGEND.items() if any(title.endswith(end) for title in columns)]
    return ReportTable(
        name, f"{title}: log-likelihood per target", ["Model", *columns], body, notes, legend, BOLD_NOTE, models=rows
    )


def _score_columns(task: ScoredTask, rows: list[Row], published: Published, prefix: str) -> CellsByColumn:
    scored = [row for row in rows if not row.failed]
    failed: dict[Line, Cell] = {_line(row): "failed" for row in rows if row.failed}
    is_ours = task.identity["key"] in BENCHMARKS  # on a user's task, what counts is the score that they would get
    mixtures = [row for row in scored if is_ours and has_a_richer_head(row.first)]
    columns: CellsByColumn = {}
    for split in task.splits:
        title = f"{prefix}{KERNEL_NAMES.get(split, split)}".removesuffix(" test") if prefix else _title(task, split)
        columns[title] = failed | _ranked(task, scored, split, mixtures) | _baselines(scored, split)
        theirs = {_line(row): published.get((task.benchmark, split, row.published_name)) for row in rows}
        columns[title + PUBLISHED] = {line: score for line, score in theirs.items() if score}
        columns[title + MIXTURE] = _ranked(task, mixtures, split)
        if not is_ours:
            columns[title + INTERVAL] = {_line(row): text for row in scored if (text := interval(row, split))}
    return columns


def _title(task: ScoredTask, split: str) -> str:
    if "new_places" in task.splits:
        return "Gaps" if split == "test" else "New places"
    return "Score" if split == "test" else KERNEL_NAMES.get(split, split)


def _ranked(task: ScoredTask, rows: list[Row], split: str, as_gaussians: Sequence[Row] = ()) -> dict[Line, Cell]:
    """Each row's score. The best and its ties are marked, unless that would be all of them."""
    keys = {_line(row): "gaussian_log_likelihood" if row in as_gaussians else "log_likelihood" for row in rows}
    rows = [row for row in rows if all(keys[_line(row)] in record["scores"][split] for record in row.records)]
    scores = {_line(row): over_seeds(row, "scores", split, keys[_line(row)]) for row in rows}

    def tied(*pair: Row) -> bool:
        first, second = pair
        kept = all(read_task_scores(record) for row in pair for record in row.records)
        if kept and not any(row in as_gaussians for row in pair):
            gap = difference(first.records, second.records, split)
        elif task.benchmark:
            gap = unpaired(*(_values(row, "scores", split, keys[_line(row)]) for row in pair))
        else:  # nothing says how far a small test can be trusted
            return True
        return gap.mean <= gap.half_width or scores[_line(first)].digits == scores[_line(second)].digits

    for kind in {(row.joint, row.is_density) for row in rows}:
        section = [row for row in rows if (row.joint, row.is_density) == kind]
        section.sort(key=lambda row: -scores[_line(row)].mean)
        best = section[:1] + [row for row in section[1:] if tied(section[0], row)]
        if len(best) < len(section):
            scores |= {_line(row): scores[_line(row)]._replace(best=True) for row in best}
    return {**scores}


def interval(row: Row, split: str) -> str:
    """The mean of the seeds' half-widths, which that of their mean score cannot exceed."""
    widths = [record.get("intervals", {}).get(split, {}).get("log_likelihood") for record in row.records]
    return "" if None in widths else f"± {np.mean(widths):.2f}"


def _baselines(rows: list[Row], split: str) -> dict[Line, Cell]:
    """From the latest record that has each, for the kinds of score that the rows have."""
    cells: dict[Line, Cell] = {}
    for row in sorted(rows, key=lambda row: row.first["written"]):
        for name, value in row.first["scores"][split]["baselines"].items():
            if name.endswith("_joint") == row.joint and not name.endswith(("_rmse", "_coverage_90")):
                marks = STAND_IN if STAND_IN in row.marks else ""
                cells[row.joint, BASELINE_LABELS.get(name, name)] = Score(value, marks=marks)
    return cells


def _rank_correlation(task: ScoredTask, rows: list[Row], published: Published) -> str:
    """Of shortened runs, on the first split."""
    split = task.splits[0]
    rows = [row for row in rows if (task.benchmark, split, row.published_name) in published]
    if len(rows) < MIN_RANKED or not all(SHORTENED in row.marks and not row.barely_ran for row in rows):
        return ""
    ours = [over_seeds(row, "scores", split, "log_likelihood").mean for row in rows]
    theirs = [published[task.benchmark, split, row.published_name].mean for row in rows]
    return (
        f"Shortened runs verify no published score. On {task.title_with(split)}, the {len(rows)} that have one "
        f"have a rank correlation of {stats.spearmanr(ours, theirs).statistic:.2f} with it."
    )


def _recipe_notes(rows: list[Row]) -> list[str]:
    """Of packaged configs that leave the paper's recipe, which their labels therefore do not name."""
    if "recipe" in common_settings(rows):
        return []
    names: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        if recipe := packaged_recipe(row):
            names[recipe][row.name] = None
    return [f"By our {recipe} recipe, as packaged: {', '.join(each)}." for recipe, each in names.items()]


def _sweep_notes(results: Results, rows: list[Row]) -> list[str]:
    sweeps = {sweep["name"]: sweep for sweep in results.of_kind("sweep") if sweep["picked"] is not None}
    notes = []
    for row in rows:
        if sweep := sweeps.get(row.first["run"].get("name")):
            pick = ", ".join(as_setting(*each) for each in sweep["points"][sweep["picked"]]["settings"].items())
            notes.append(f"{row.name}: {pick} validated best of {len(sweep['points'])}.")
    return notes


def _training_seconds(record: dict[str, Any]) -> float:
    """On one thread the CPU's time, which does not count waiting for a shared core."""
    run, hardware = record["run"], record["hardware"]
    if (hardware.get("device"), hardware.get("devices"), hardware.get("threads")) == ("cpu", 1, 1):
        return run.get("cpu_seconds") or run["train_seconds"]
    return run["train_seconds"]
