"""Which of the paper's cells our records verify."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import permutations

from np_lightning.records.identity import BENCHMARKS
from np_lightning.report.formats import Cell, ReportTable
from np_lightning.report.paper.published import published_scores
from np_lightning.report.rows import Results, Row
from np_lightning.report.scores import over_seeds
from np_lightning.report.tasks import KERNEL_NAMES

AGREEMENT = 0.05
#: The last digit of a published score.
LAST_DIGIT = 0.01
VERIFIED, FELL_SHORT, ONE_SEED = "Verified", "Fell short", "One seed cannot tell"
OTHERWISE, NEVER_RUN = "Shortened, stand-in or altered only", "Never run"
NOTES = [
    f"Verified: the paper's model, size, recipe and length, on the whole official test set, is within {AGREEMENT} of "
    "the published score, or better; on the wheel, within the published spread. It is a check of one score, which "
    "says nothing of the order of two models.",
    "On the wheel, a run on the authors' fixed batch decides before one on the fresh wheels of the paper's text.",
    "Periodic scores vary by 0.4 or more between the authors' own runs, so one seed neither confirms nor refutes them.",
]


def verification_table(results: Results) -> ReportTable:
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
    counts = Counter(verdict for found in verdicts.values() for verdict, names in found.items() for _ in names)
    tally = ", ".join(f"{counts[verdict]} {verdict.lower()}" for verdict in (VERIFIED, FELL_SHORT, NEVER_RUN))
    notes = [f"Of the paper's {counts.total()} scores: {tally}.", *NOTES]
    for task in results.benchmarks(*BENCHMARKS):
        notes += disagreements(task.benchmark, results.rows("test", task))
    title = "Published cells that have been checked"
    return ReportTable("verification", title, ["Task", *header], body, notes, on_page=False)


def disagreements(task: str | None, rows: list[Row]) -> Iterator[str]:
    """Where runs by the paper's protocol lie below the published spread, or in another order."""
    rows = list(filter(_follows_the_paper, rows))
    for split in dict.fromkeys(split for each, split, _ in published_scores() if each == task != "wheel"):
        known = [row for row in rows if (task, split, row.published_name) in published_scores()]
        known = [row for row in known if split != "periodic" or len(row.records) > 1]
        ours = {row.name: round(over_seeds(row, "scores", split, "log_likelihood").mean, 2) for row in known}
        theirs = {name: published_scores()[task, split, name] for name in ours}
        where = f"On {KERNEL_NAMES.get(split, split)}" if task == "gp" else f"On {BENCHMARKS[str(task)]}, {split}"
        lowest = {name: round(each.mean - 2 * max(each.spread or 0, LAST_DIGIT), 2) for name, each in theirs.items()}
        if low := [f"{name}, {ours[name]:.2f} against {theirs[name]}" for name in ours if ours[name] < lowest[name]]:
            yield f"{where}, below the published score by over twice its spread: {'; '.join(low)}."
        pairs = [(a, b) for a, b in permutations(ours, 2) if ours[a] > ours[b] and theirs[a].mean < theirs[b].mean]
        if pairs:
            yield f"{where}, against the paper's order: {'; '.join(f'{a} is above {b}' for a, b in pairs)}."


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
