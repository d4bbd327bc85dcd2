"""Which tables a report has: the paper's, and one for each task that it lacks."""

from collections.abc import Callable, Iterator

from np_lightning.evaluation.scaling import PHASES
from np_lightning.records.identity import BENCHMARKS
from np_lightning.report import scores
from np_lightning.report.diagnoses import diagnosis_tables
from np_lightning.report.formats import PUBLISHED, Cell, Score, Table
from np_lightning.report.labels import as_setting
from np_lightning.report.paper.decision_tables import bandit_tables, bayesopt_table
from np_lightning.report.paper.published import COMPLEXITIES, published_scores
from np_lightning.report.paper.verification import verification_table
from np_lightning.report.preface import flagged
from np_lightning.report.rows import SHORTENED, Results, Row
from np_lightning.report.scores import Column, columns_of, likelihoods
from np_lightning.report.tasks import IMAGE_SPLITS, Task

ABLATED = ("LBANP", "ISANP", "ISANP-2")
#: The models that only the paper's appendix shows.
APPENDIX = ("CNP", "CANP", "NP", "ANP", "BNP", "BANP", "IPNP", "TNP-ND", "TNP-A", "EQTNP")


def make_tables(results: Results, coverage: bool) -> Iterator[Table]:
    gp_tasks, image_tasks = results.benchmarks("gp"), results.benchmarks(*IMAGE_SPLITS)
    gp = [_beside_published(column) for column in columns_of(gp_tasks, titled=len(gp_tasks) > 1)]
    images = [_beside_published(column) for column in columns_of(image_tasks)]
    others = [task for task in results.tasks if task not in gp_tasks + image_tasks]

    def of(tasks: list[Task], table: Table) -> Table:
        return flagged(table, [row for task in tasks for row in results.rows("test", task)])

    main_gp, main_images = _in_main_text(results, gp_tasks), _in_main_text(results, image_tasks)
    yield _complexities(results)
    yield of(gp_tasks, likelihoods(results, "table2", "Table 2. GP regression", gp, main_gp))
    yield of(image_tasks, likelihoods(results, "table3", "Table 3. Image completion", images, main_images))
    yield of(gp_tasks, likelihoods(results, "table4", "Table 4. GP regression, all models", gp))
    yield of(image_tasks, likelihoods(results, "table5", "Table 5. Image completion, all models", images))
    yield scores.costs(results, "costs", "Image completion: sizes and training times", image_tasks)
    yield from (flagged(table, results.rows("bandit")) for table in bandit_tables(results))
    yield flagged(bayesopt_table(results), results.rows("bo"))
    ablated = [column for column in gp[:1] + images if has_ablation(results, column.task)]
    ablation = likelihoods(results, "ablation", "Number of latents", ablated, lambda row: row.family in ABLATED)
    yield of([column.task for column in ablated], ablation)
    yield from (of([task], scores.calibration(results, "calibration", task)) for task in gp_tasks[:1])

    own = [task for task in others if task.identity["key"] not in BENCHMARKS]
    yield likelihoods(results, "other_tasks", "Other tasks", columns_of(own))._replace(on_page=False)
    for task in results.tasks:
        if task in others:
            yield of([task], likelihoods(results, f"task_{task.slug}", task.title, columns_of([task], titled=False)))
        if task not in gp_tasks[:1]:
            yield scores.calibration(results, f"task_{task.slug}_calibration", task)._replace(on_page=False)
        yield scores.further_metrics(results, task)
    yield from diagnosis_tables(results)
    yield _sweeps(results)
    if coverage and (any(task.identity["key"] in BENCHMARKS for task in results.tasks) or results.rows("bandit")):
        yield verification_table(results)


def _beside_published(column: Column) -> Column:
    cell = column.task.benchmark, column.split
    return column._replace(published={key[2]: score for key, score in published_scores().items() if key[:2] == cell})


def in_paper(row: Row) -> bool:
    """False for the sizes that only the ablation trains."""
    return row.family not in ABLATED or row.latents in (8, 128)


def _in_main_text(results: Results, tasks: list[Task]) -> Callable[[Row], bool]:
    """The paper's choice of models, less the shortened variants of those that have run in full."""
    in_full = {row.family for task in tasks for row in results.rows("test", task) if SHORTENED not in row.marks}

    def wanted(row: Row) -> bool:
        minor = row.differences and SHORTENED in row.marks and row.family in in_full
        return in_paper(row) and row.family not in APPENDIX and not minor

    return wanted


def has_ablation(results: Results, task: Task) -> bool:
    return not all(map(in_paper, results.rows("test", task)))


def _complexities(results: Results) -> Table:
    body: list[list[Cell]] = []
    for row in results.rows("scaling"):
        stated = [f"O({text})" if text else "" for text in COMPLEXITIES.get(row.family, [""] * 3)]
        train, condition, query, uncached = (
            Score(row.first["results"][phase]["exponent"], marks=row.marks) for phase in PHASES
        )
        body.append([row.label, stated[0], train, stated[1], condition, stated[2], query, uncached])
    header = [text for phase in ("Training step", "Conditioning", "Query") for text in (phase + PUBLISHED, phase)]
    notes = [
        "Each number is the measured exponent p in time ~ N^p, over the three largest context sizes N, at a fixed M.",
        "An uncached query conditions again first, which is how the paper counts TNP-D's.",
        *scores.failure_notes(results.failures("scaling")),
    ]
    return Table("table1", "Table 1. Growth with the context's size", ["Model", *header, "Uncached query"], body, notes)


def _sweeps(results: Results) -> Table:
    body: list[list[Cell]] = []
    for sweep in results.of_kind("sweep"):
        body.append([f"{sweep['label']} on {sweep['task']} ({sweep['name']}, seed {sweep['seed']})"])
        for index, point in enumerate(sweep["points"]):
            picked = index == sweep["picked"]
            score = "failed" if point["score"] is None else Score(point["score"], decimals=3, best=picked)
            settings = ", ".join(as_setting(*each) for each in point["settings"].items())
            body.append([settings, score, "picked" if picked else ""])
    title, note = "Sweeps: validation log-likelihood per target", "Only the pick is tested."
    return Table("sweeps", title, ["Settings", "Validation", "Outcome"], body, [note], "Bold: the pick.")
