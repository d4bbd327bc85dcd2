"""Which of the paper's cells our records confirm."""

from np_lightning.records.identity import BENCHMARKS
from np_lightning.report.formats import Cell, Table
from np_lightning.report.paper.published import published_scores
from np_lightning.report.rows import Results, Row
from np_lightning.report.scores import over_seeds
from np_lightning.report.tasks import KERNEL_NAMES

AGREEMENT = 0.05
VERIFIED, FELL_SHORT, ONE_SEED = "Verified", "Fell short", "One seed cannot tell"
OTHERWISE, NEVER_RUN = "Shortened, stand-in or altered only", "Never run"
NOTES = [
    f"Verified: the paper's model, size, recipe and length, on the whole official test set, is within {AGREEMENT} of "
    "the published score, or better; on the wheel, within the published spread.",
    "On the wheel, a run on the authors' fixed batch decides before one on the fresh wheels of the paper's text.",
    "Periodic scores vary by 0.4 or more between the authors' own runs, so one seed neither confirms nor refutes them.",
]


def verification_table(results: Results) -> Table:
    rows = {key: [row for task in results.benchmarks(key) for row in results.rows("test", task)] for key in BENCHMARKS}
    rows["wheel"] = results.rows("bandit")
    verdicts: dict[tuple[str, str], dict[str, list[str]]] = {}
    for task, split, name in published_scores():
        ran = [
            row
            for row in rows[task]
            if row.model["packaged"] and row.name == name and split in (row.first.get("scores") or row.first["results"])
        ]
        verdicts.setdefault((task, split), {}).setdefault(_verdict(ran, task, split), []).append(name)
    header = [VERIFIED, FELL_SHORT, ONE_SEED, OTHERWISE, NEVER_RUN]

    def cell(found: dict[str, list[str]], verdict: str) -> str:
        names = found.get(verdict, [])
        return f"All {len(names)}" if list(found) == [verdict] else ", ".join(names)

    body: list[list[Cell]] = [
        [f"{BENCHMARKS[task]}, {KERNEL_NAMES.get(split, split)}", *(cell(found, verdict) for verdict in header)]
        for (task, split), found in verdicts.items()
    ]
    return Table("verification", "Published cells that have been checked", ["Task", *header], body, NOTES)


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
    return as_packaged and as_trained and as_long and not row.marks


def on_the_authors_wheel(row: Row) -> bool:
    """Trained as the published wheel models were, with nothing else changed."""
    recipe = row.model["recipe"]
    if not recipe or recipe["name"] != "authors_wheel" or recipe["exception"]:
        return False
    return set(row.model["training"]) <= set(recipe["covers"])
