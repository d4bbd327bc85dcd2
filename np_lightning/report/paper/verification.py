"""Which of the paper's cells our records confirm."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from scipy import stats

from np_lightning.records.identity import BENCHMARKS
from np_lightning.report.formats import PUBLISHED, Cell, Score, Table
from np_lightning.report.paper.published import published_scores
from np_lightning.report.rows import SHORTENED, Results, Row
from np_lightning.report.scores import over_seeds
from np_lightning.report.tasks import KERNEL_NAMES

AGREEMENT = 0.05
VERIFIED, FELL_SHORT, ONE_SEED = "Verified", "Fell short", "One seed cannot tell"
OTHERWISE, NEVER_RUN = "Shortened, stand-in or altered only", "Never run"
MEANINGS = {
    VERIFIED: f"Confirmed, to within {AGREEMENT} (a regret, to within its published spread) or better",
    FELL_SHORT: "Short of the published value",
    ONE_SEED: "Undecided, since these scores vary too much for one seed to tell",
}
MIN_RANKED = 5
NOTES = [
    f"Verified: the paper's model, size, recipe and length, on the whole official test set, is within {AGREEMENT} of "
    "the published score, or better; on the wheel, within the published spread.",
    "On the wheel, a run on the authors' fixed batch decides before one on the fresh wheels of the paper's text.",
    "Periodic scores vary by 0.4 or more between the authors' own runs, so one seed neither confirms nor refutes them.",
]


def verification_table(results: Results) -> Table:
    header = [VERIFIED, FELL_SHORT, ONE_SEED, OTHERWISE, NEVER_RUN]

    def cell(found: dict[str, list[str]], verdict: str) -> str:
        names = found.get(verdict, [])
        return f"All {len(names)}" if list(found) == [verdict] else ", ".join(names)

    verdicts = _verdicts(results)
    body: list[list[Cell]] = [
        [", ".join(where), *(cell(found, each) for each in header)] for where, found in verdicts.items()
    ]
    if all(list(found) == [NEVER_RUN] for found in verdicts.values()):
        body = []
    return Table("verification", "Published cells that have been checked", ["Task", *header], body, NOTES)


def what_it_confirms(results: Results, tables: Sequence[Table]) -> Iterator[str]:
    """For the top of a report that has any of the paper's models on any of its tasks."""
    verdicts = _verdicts(results)
    counts = Counter(verdict for found in verdicts.values() for verdict, names in found.items() for _ in names)
    if set(counts) == {NEVER_RUN}:
        return
    repeated = sum(counts[verdict] for verdict in MEANINGS)
    yield (
        f"The paper publishes {counts.total()} scores. These runs repeat {repeated} of "
        f"them with its model, recipe, length and test. Another {counts[OTHERWISE]} were run only shortened, altered "
        "or on stand-in data, which confirms nothing."
    )
    for verdict, meaning in MEANINGS.items():
        parts = defaultdict(list)
        for (task, part), found in verdicts.items():
            if verdict in found:
                parts[task, ", ".join(found[verdict])].append(part)
        for (task, names), each in parts.items():
            yield f"{task}, {', '.join(each)}. {meaning}: {names}."
    for table in tables:
        if (table.on_page or table.name == "table2") and not table.only_a_check:
            yield from _rank_correlation(table)


def _rank_correlation(table: Table) -> Iterator[str]:
    """For a table of shortened runs, between its first column and the published one."""
    pairs = [pair for row in table.rows if len(pair := [cell for cell in row[1:3] if isinstance(cell, Score)]) == 2]
    shortened = len(pairs) >= MIN_RANKED and all(SHORTENED in ours.marks for ours, _ in pairs)
    if shortened and table.header[2].endswith(PUBLISHED):
        correlation = stats.spearmanr(*([pair[side].mean for pair in pairs] for side in (0, 1))).statistic
        split = "" if table.header[1] == "Score" else f"on {table.header[1]}, "
        yield (
            f"{table.subject}: {split}its {len(pairs)} published models have a rank correlation of "
            f"{correlation:.2f} with their published scores."
        )


def _verdicts(results: Results) -> dict[tuple[str, str], dict[str, list[str]]]:
    """The names of the published models, by task and split, and then by verdict."""
    rows = {key: [row for task in results.benchmarks(key) for row in results.rows("test", task)] for key in BENCHMARKS}
    rows["wheel"] = results.rows("bandit")
    verdicts: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(dict)
    for task, split, name in published_scores():
        ran = [
            row
            for row in rows[task]
            if row.model["packaged"] and row.name == name and split in (row.first.get("scores") or row.first["results"])
        ]
        part = f"δ = {split}" if task == "wheel" else KERNEL_NAMES.get(split, split)
        verdicts[BENCHMARKS[task], part].setdefault(_verdict(ran, task, split), []).append(name)
    return verdicts


def _verdict(ran: list[Row], task: str, split: str) -> str:
    faithful = [row for row in ran if _follows_the_paper(row)]
    row = max(faithful, key=lambda row: (on_the_authors_wheel(row), len(row.records)), default=None)
    if row is None:
        return OTHERWISE if ran else NEVER_RUN
    if split == "periodic" and len(row.records) == 1:
        return ONE_SEED
    published = published_scores()[task, split, row.name]
    if task == "wheel":
        met = over_seeds(row, "results", split, "regret_percent").mean <= published.mean + (published.spread or 0)
    else:
        met = over_seeds(row, "scores", split, "log_likelihood").mean >= published.mean - AGREEMENT
    return VERIFIED if met else FELL_SHORT


def _follows_the_paper(row: Row) -> bool:
    """In its model, size, recipe, length, data and test."""
    run = row.first["run"]
    as_packaged = set(row.model["settings"]) <= {"num_latents"}
    as_long = run.get("full_steps") in (None, run.get("steps"))
    as_trained = row.model["training"] == {} or on_the_authors_wheel(row)
    return as_packaged and as_trained and as_long and not row.marks and not run.get("callbacks")


def on_the_authors_wheel(row: Row) -> bool:
    """Trained as the published wheel models were, with nothing else changed."""
    recipe = row.model["recipe"]
    if not recipe or recipe["name"] != "authors_wheel" or recipe["exception"]:
        return False
    return set(row.model["training"]) <= set(recipe["covers"])
