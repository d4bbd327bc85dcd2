"""A report's tables of the paper's benchmarks, with any models. Those of the wheel are in ``decision_tables``."""

import math
from collections.abc import Iterator
from typing import Any

from np_lightning.errors import counted
from np_lightning.evaluation.scaling import PHASES
from np_lightning.records.grouping import tested_tasks
from np_lightning.report import scores
from np_lightning.report.formats import PUBLISHED, Cell, ReportTable
from np_lightning.report.paper.published import COMPLEXITIES, in_main_text, published_scores
from np_lightning.report.paper.verification import on_the_authors_wheel
from np_lightning.report.rows import Results, Row
from np_lightning.report.tables import groups_of, score_tables
from np_lightning.report.tasks import IMAGE_SPLITS, ScoredTask

#: Kinds of growth, by the largest exponent that counts as each. A fixed cost keeps a linear one's far below 1.
GROWTH = {"constant": 0.15, "linear": 1.5, "quadratic": math.inf}


def paper_tasks(results: Results) -> list[ScoredTask]:
    """Those whose scores ``paper_tables`` shows."""
    wheels = [task for task in results.tasks if task.identity["key"] == "wheel"]
    return results.benchmarks("gp")[:1] + results.benchmarks(*IMAGE_SPLITS) + wheels


def paper_tables(results: Results) -> Iterator[ReportTable]:
    """Tables 2 and 3 are excerpts of 4 and 5, so they are only files."""
    published = published_scores()
    yield complexities(results)
    for task in results.benchmarks("gp")[:1]:
        yield from score_tables(results, task, "table4", "GP regression", published)
        (rows, qualifier), *_ = groups_of(results, task)
        excerpt, title = list(filter(in_main_text, rows)), f"GP regression{qualifier}"
        yield scores.likelihoods(results, "table2", title, task, excerpt, published)._replace(on_page=False)
        scored = [row for row in rows if not row.failed]
        yield scores.calibration("calibration", task, _on_the_same_test(results, task, scored))

    images = {task: groups_of(results, task)[0].rows for task in results.benchmarks(*IMAGE_SPLITS)}
    for task in images:
        yield from score_tables(results, task, f"task_{task.slug}", task.title, published)
    excerpts = {task: list(filter(in_main_text, rows)) for task, rows in images.items()}
    yield scores.joined("table3", "Image completion", excerpts, published)
    yield scores.joined("table5", "Image completion, all models", images, published)
    yield from _wheel_likelihoods(results)


def _on_the_same_test(results: Results, task: ScoredTask, rows: list[Row]) -> list[Row]:
    sizes = {tested_tasks(row.first) for row in rows}
    return [row for row in results.rows("test", task) if tested_tasks(row.first) in sizes]


def _wheel_likelihoods(results: Results) -> Iterator[ReportTable]:
    """The paper judges these models by their regret alone, so that takes their place on the page."""
    for task in paper_tasks(results):
        if task.identity["key"] == "wheel":
            notes = [
                f"{row.label} has trained on one fixed batch of wheels, so it can be sure and wrong on these new ones."
                for row in filter(on_the_authors_wheel, results.rows("test", task))
            ]
            for table in score_tables(results, task, f"task_{task.slug}", task.title, {}):
                yield table._replace(notes=[*table.notes, *notes], on_page=not results.rows("bandit"))


def complexities(results: Results) -> ReportTable:
    rows, body = results.rows("scaling"), []
    for row in rows:
        stated = [f"O({text})" if text else "" for text in COMPLEXITIES.get(row.family, [""] * 3)]
        train, condition, query, uncached = (_growth(row, phase) for phase in PHASES)
        line: list[Cell] = [row.label, train, stated[0], condition, stated[1], query, stated[2], uncached]
        body.append(line)
    header = [text for phase in ("Training step", "Conditioning", "Query") for text in (phase, phase + PUBLISHED)]
    sizes = sorted({f"N = {row.first['context_sizes'][-1]:,} and M = {row.first['targets']:,}" for row in rows})
    notes = [
        "How the time grows with the N context points, for M targets and L latents, and the time of one task at "
        f"{', or '.join(sizes)}. An uncached query conditions again first, which is how the paper counts TNP-D's.",
        *scores.failure_notes(results.failures("scaling")),
    ]
    remarks = [
        "The growth is read from the power of N over the three largest sizes: constant below "
        f"{GROWTH['constant']}, quadratic above {GROWTH['linear']}, and linear between. Fixed costs and the noise of "
        "timing allow nothing finer.",
        "A published entry is blank where the paper has none, or our copy of it is illegible.",
        *(f"Timed on {each}." for each in sorted({_hardware(row.first["hardware"]) for row in rows})),
    ]
    header = ["Model", *header, "Uncached query"]
    return ReportTable("table1", "Growth with the context's size", header, body, notes, remarks=remarks)


def _growth(row: Row, phase: str) -> str:
    found = row.first["results"][phase]
    kind, time = next(name for name, most in GROWTH.items() if found["exponent"] < most), 1000 * found["seconds"][-1]
    return f"{kind}, {time:,.{int(time < 10)}f} ms"


def _hardware(hardware: dict[str, Any]) -> str:
    if hardware["device"] != "cpu":
        return hardware["device"]
    return f"{counted(hardware['threads'], 'threads')} of {hardware['cpu']}"
