"""Our ConvCNP and ConvGNP beside the scores of Huang et al. (NeurIPS 2023)."""

import csv
from pathlib import Path

from np_lightning.report.formats import Cell, ReportTable, Score
from np_lightning.report.rows import Results, Row
from np_lightning.report.scores import over_seeds

MEASURES = {"kl": "KL divergence", "log_likelihood": "Log-likelihood"}
NOTES = [
    "Published: means over ten seeds, after 102,400 steps of 16 tasks, and twice as many for predator and prey.",
    "A KL divergence is the exact GP's joint log-likelihood per target less the model's, so lower is better. "
    "Predator and prey are scored per value. ConvGNP's scores are joint densities, and ConvCNP's are not.",
]


def published_cells() -> list[dict[str, str]]:
    return list(csv.DictReader(Path(__file__).with_suffix(".csv").read_text(encoding="utf-8").splitlines()))


def later_work_table(results: Results) -> ReportTable:
    """A line for each published cell that a row has been tested on, with the published likelihood."""
    body: list[list[Cell]] = []
    for cell in published_cells():
        split, theirs = cell["split"], Score(float(cell["mean"]), float(cell["spread"]) if cell["spread"] else None)
        for task in results.tasks:
            if task.identity["key"] != cell["task"] or task.identity["settings"] or split not in task.splits:
                continue
            for row in results.rows("test", task):
                if row.model["packaged"] and row.family == cell["model"] and _has_the_published_head(row):
                    test = f"{cell['task']}, {split}".replace("_", " ")
                    ours = _ours(row, split, cell["metric"])
                    body.append([row.label, row.budget, test, MEASURES[cell["metric"]], ours, theirs])
    header = ["Model", "Trained for", "Test", "Measure", "Ours", "Published"]
    return ReportTable("later_work", "Beside Huang et al. (2023)", header, body, NOTES)


def _has_the_published_head(row: Row) -> bool:
    return not {"likelihood", "num_components"} & set(row.model["settings"])


def _ours(row: Row, split: str, metric: str) -> Score:
    score = over_seeds(row, "scores", split, "log_likelihood", decimals=3)
    if metric != "kl":
        return score
    return score._replace(mean=over_seeds(row, "scores", split, "baselines", "exact_gp_joint").mean - score.mean)
