"""The paper's Tables 1 to 5. Table 6 is in ``decision_tables``."""

from collections.abc import Iterator

from np_lightning.evaluation.scaling import PHASES
from np_lightning.records.grouping import tested_tasks
from np_lightning.report import scores
from np_lightning.report.formats import PUBLISHED, Cell, Score, Table
from np_lightning.report.paper.published import COMPLEXITIES, in_main_text, published_scores
from np_lightning.report.paper.verification import on_the_authors_wheel
from np_lightning.report.rows import Results, Row
from np_lightning.report.tables import groups_of, score_tables
from np_lightning.report.tasks import IMAGE_SPLITS, Task

#: A smaller exponent is within the noise of timing, which can even make it negative.
FLAT = 0.15


def paper_tasks(results: Results) -> list[Task]:
    """Those whose scores ``paper_tables`` shows."""
    wheels = [task for task in results.tasks if task.identity["key"] == "wheel"]
    return results.benchmarks("gp")[:1] + results.benchmarks(*IMAGE_SPLITS) + wheels


def paper_tables(results: Results) -> Iterator[Table]:
    """Tables 2 and 3 are excerpts of 4 and 5, so they are only files."""
    published = published_scores()
    yield _complexities(results)
    for task in results.benchmarks("gp")[:1]:
        yield from score_tables(results, task, "table4", "Table 4. GP regression", published)
        (rows, qualifier), *_ = groups_of(results, task)
        excerpt, title = list(filter(in_main_text, rows)), f"Table 2. GP regression{qualifier}"
        yield scores.likelihoods(results, "table2", title, task, excerpt, published)._replace(on_page=False)
        scored = [row for row in rows if not row.failed]
        yield scores.calibration("calibration", task, _on_the_same_test(results, task, scored))

    images = {task: groups_of(results, task)[0].rows for task in results.benchmarks(*IMAGE_SPLITS)}
    for task in images:
        title = f"Table 5. {task.title}" if any(key[0] == task.benchmark for key in published) else task.title
        yield from score_tables(results, task, f"task_{task.slug}", title, published)
    excerpts = {task: list(filter(in_main_text, rows)) for task, rows in images.items()}
    yield scores.joined("table3", "Table 3. Image completion", excerpts, published)
    yield scores.joined("table5", "Table 5. Image completion, all models", images, published)
    yield from _wheel_likelihoods(results)


def _on_the_same_test(results: Results, task: Task, rows: list[Row]) -> list[Row]:
    sizes = {tested_tasks(row.first) for row in rows}
    return [row for row in results.rows("test", task) if tested_tasks(row.first) in sizes]


def _wheel_likelihoods(results: Results) -> Iterator[Table]:
    """The paper judges these models by their regret alone, so that takes their place on the page."""
    for task in paper_tasks(results):
        if task.identity["key"] == "wheel":
            notes = [
                f"{row.label} has trained on one fixed batch of wheels, so it can be sure and wrong on these new ones."
                for row in filter(on_the_authors_wheel, results.rows("test", task))
            ]
            for table in score_tables(results, task, f"task_{task.slug}", task.title, {}):
                yield table._replace(notes=[*table.notes, *notes], on_page=not results.rows("bandit"))


def _complexities(results: Results) -> Table:
    body: list[list[Cell]] = []
    for row in results.rows("scaling"):
        stated = [f"O({text})" if text else "" for text in COMPLEXITIES.get(row.family, [""] * 3)]
        exponents = [row.first["results"][phase]["exponent"] for phase in PHASES]
        train, condition, query, uncached = (
            "flat" if exponent < FLAT else Score(exponent, marks=row.marks, decimals=1) for exponent in exponents
        )
        body.append([row.label, train, stated[0], condition, stated[1], query, stated[2], uncached])
    header = [text for phase in ("Training step", "Conditioning", "Query") for text in (phase, phase + PUBLISHED)]
    notes = [
        "Each number is the power of the context's size N with which the time grows, over the three largest N and at "
        f"a fixed M. Flat is a power below {FLAT}, which timing cannot tell from no growth.",
        "An uncached query conditions again first, which is how the paper counts TNP-D's.",
        *scores.failure_notes(results.failures("scaling")),
    ]
    return Table("table1", "Table 1. Growth with the context's size", ["Model", *header, "Uncached query"], body, notes)
