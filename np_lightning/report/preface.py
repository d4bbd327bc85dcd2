"""What a report's reader should know first: which tables rank nothing, and how well shortened ones rank."""

from collections.abc import Iterator, Sequence

import torch
from torchmetrics.functional import spearman_corrcoef

from np_lightning.records.record import is_shortened
from np_lightning.report.formats import PUBLISHED, Score, Table
from np_lightning.report.rows import SHORTENED, Row

FEWEST_TRAINING_STEPS = 1000
FEWEST_ROLLOUT_STEPS = {"bandit": 500, "bo": 50}
FEWEST_RANKED = 5


def flagged(table: Table, rows: Sequence[Row]) -> Table:
    """A table is only a check if most of the rows behind it stopped before a model could show anything."""
    return table._replace(only_a_check=2 * sum(map(_barely_ran, rows)) > len(rows))


def preface(tables: Sequence[Table]) -> Iterator[str]:
    if checks := dict.fromkeys(_short_title(table) for table in tables if table.only_a_check):
        yield f"Only a check that the code runs, too short to rank models: {'; '.join(checks)}. So are their figures."
    for table in tables:
        if table.name in ("table2", "table4") and not table.only_a_check:
            yield from _rank_correlation(table)


def _barely_ran(row: Row) -> bool:
    run, fewest = row.first["run"], FEWEST_ROLLOUT_STEPS.get(row.first["kind"])
    untrained = is_shortened(run) and run["steps"] < FEWEST_TRAINING_STEPS
    return untrained or (fewest is not None and row.first["rollout"]["steps"] < fewest)


def _rank_correlation(table: Table) -> Iterator[str]:
    """For a table of shortened runs, between its first column and the published one."""
    pairs = [pair for row in table.rows if len(pair := [cell for cell in row[1:3] if isinstance(cell, Score)]) == 2]
    shortened = len(pairs) >= FEWEST_RANKED and all(SHORTENED in ours.marks for ours, _ in pairs)
    if shortened and table.header[2].endswith(PUBLISHED):
        correlation = spearman_corrcoef(*torch.tensor([[score.mean for score in pair] for pair in pairs]).T)
        yield (
            f"{_short_title(table)} is shortened. On {table.header[1]}, its {len(pairs)} published models have a "
            f"rank correlation of {correlation:.2f} with their published scores."
        )


def _short_title(table: Table) -> str:
    return table.title.partition(". ")[0] if table.name.startswith("table") else table.title.rsplit(": ", 1)[0]
