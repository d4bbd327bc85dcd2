"""The paper's six tables and its figures, in its order, with its models alone."""

from collections.abc import Callable, Iterator
from typing import Any

from np_lightning.records.identity import BENCHMARKS
from np_lightning.records.packaged import configs_in
from np_lightning.report.budgets import by_budget
from np_lightning.report.formats import PUBLISHED, Cell, ReportTable
from np_lightning.report.labels import rollout_size
from np_lightning.report.paper import decision_figures, figures, findings
from np_lightning.report.paper.decision_tables import bandit_cell, references_of
from np_lightning.report.paper.published import APPENDIX, FAMILIES, in_paper, published_scores
from np_lightning.report.paper.tables import complexities
from np_lightning.report.paper.verification import disagreements, on_the_authors_wheel
from np_lightning.report.rows import ALTERED, SHORTENED, Results, Row
from np_lightning.report.scores import over_seeds, scope, trained_for
from np_lightning.report.style import Drawing
from np_lightning.report.tasks import BENCHMARK_SPLITS, KERNEL_NAMES
from np_lightning.storage.checkpoint_format import init_defaults

IMAGE_BENCHMARKS = ("celeba32", "celeba64", "celeba128", "emnist")
FIGURE_NUMBERS = {f"figure{n}": f"Figure {n}" for n in (*range(2, 9), "9a")} | {"figure9bc": "Figures 9b and 9c"}
NOT_RUN = "–"
SCORES = "Log-likelihood per target: higher is better. A published ± is the std over the paper's training seeds."


class Paper:
    """For each of its models and tasks, the run that is nearest to its protocol."""

    def __init__(self, results: Results) -> None:
        self.results = Results([each for each in results.records if _is_of_the_paper(each)])
        self.rows = {key: _nearest(self._tested(key), key) for key in ("gp", *IMAGE_BENCHMARKS)}
        self.rows["wheel"] = _nearest(self.results.rows("bandit"), "wheel")
        others = [
            *_nearest([row for row in self.results.rows("bo") if row.repeats], "gp"),
            *self.results.rows("scaling"),
        ]
        chosen = [row for rows in self.rows.values() for row in rows] + others
        self.shown = Results([record for row in chosen for record in row.records])

    def tables(self) -> list[ReportTable]:
        made = [
            complexities(self.shown),
            self._scores("GP regression", ("gp",), main_text=True),
            self._scores("Image completion", IMAGE_BENCHMARKS, main_text=True),
            self._scores("GP regression, all models", ("gp",)),
            self._scores("Image completion, all models", IMAGE_BENCHMARKS),
            self._regrets(),
        ]
        return [each._replace(name=f"table{n}", title=f"Table {n}. {each.title}") for n, each in enumerate(made, 1)]

    def drawings(self) -> Iterator[tuple[str, Drawing, Results]]:
        """Each with the results that it shows."""
        about = {
            "figure4": scope(self.rows["emnist"]),
            "figure8": "".join(
                f"Each policy searched {rollout_size(r.first['rollout'])}." for r in self.shown.rows("bo")[:1]
            ),
            "figure9a": findings.of_ablation(self.results, self.rows["gp"]),
            "figure9bc": findings.of_memory(self.shown),
        }
        for name, number in FIGURE_NUMBERS.items():
            title, caption, draw = (figures.FIGURES | decision_figures.FIGURES)[name]
            drawing = Drawing(f"{number}. {title}", f"{caption} {about.get(name, '')}".strip(), draw)
            yield name, drawing, self.results if name == "figure9a" else self.shown

    def _tested(self, key: str) -> list[Row]:
        return [row for task in self.results.benchmarks(key) for row in self.results.rows("test", task)]

    def _scores(self, title: str, keys: tuple[str, ...], main_text: bool = False) -> ReportTable:
        rows = {key: [row for row in self.rows[key] if not (main_text and row.family in APPENDIX)] for key in keys}
        columns: dict[str, dict[str, Any]] = {}
        notes = [SCORES]
        for key in keys:
            for split in BENCHMARK_SPLITS[key]:
                heading = KERNEL_NAMES[split] if key == "gp" else f"{BENCHMARKS[key]} {split}".removesuffix(" test")
                ours = {row.name: over_seeds(row, "scores", split, "log_likelihood") for row in rows[key]}
                columns |= {heading: ours, heading + PUBLISHED: _published(key, split, main_text)}
            notes += [*_how(key, rows[key], scope), *disagreements(key, rows[key])]
        if not main_text:
            notes.append("TNP-ND and TNP-A score a joint density, which does not compare with the others' marginals.")
        return _table(title, columns, notes)

    def _regrets(self) -> ReportTable:
        def played(rows: list[Row]) -> str:
            return f"{trained_for(rows)} Played {rollout_size(rows[0].first['rollout'])}."

        rows = self.rows["wheel"]
        columns: dict[str, dict[str, Any]] = {}
        for delta in dict.fromkeys(split for task, split, _ in published_scores() if task == "wheel"):
            ours = {row.name: bandit_cell(row, delta) for row in rows + references_of(rows[:1])}
            columns |= {f"δ = {delta}": ours, f"δ = {delta}{PUBLISHED}": _published("wheel", delta)}
        caption = (
            "Cumulative regret in percent of the uniform policy's, on wheels whose safe disk has the radius δ: lower "
            "is better. Our ± is the std over the runs. One reference policy learns nothing, and one knows δ."
        )
        return _table("The wheel bandit", columns, [caption, *_how("wheel", rows, played)])


def _is_of_the_paper(record: dict[str, Any]) -> bool:
    model = record.get("identity", {}).get("model", {})
    return model.get("packaged", False) and model["name"] in FAMILIES and not record.get("own_protocol")


def _nearest(rows: list[Row], key: str) -> list[Row]:
    """Those of the full length if there are any, and otherwise those of one shorter length: never both."""
    rows = list(filter(in_paper, rows))
    full = [row for row in rows if SHORTENED not in row.marks]
    candidates = full or next((group.rows for group in by_budget(rows, key)), [])
    best: dict[str, Row] = {}
    for row in sorted(map(_marked, candidates), key=lambda row: (len(row.marks), -len(row.records))):
        best.setdefault(row.name, row)
    return sorted(best.values(), key=lambda row: row.order)


def _marked(row: Row) -> Row:
    is_altered = set(row.differences) - {"steps"} and not on_the_authors_wheel(row)
    return row._replace(marks=ALTERED + row.marks) if is_altered else row


def _published(key: str, split: str, main_text: bool = False) -> dict[str, Any]:
    scores = {name: score for (task, own, name), score in published_scores().items() if (task, own) == (key, split)}
    return {name: score for name, score in scores.items() if not (main_text and name in APPENDIX)}


def _how(key: str, rows: list[Row], describe: Callable[[list[Row]], str]) -> Iterator[str]:
    """How the rows were trained and tested, and where that is not the paper's way, what is."""
    alike: dict[tuple[str, str], list[str]] = {}
    for row in rows:
        words = "; ".join(text for name, text in row.differences.items() if name != "steps")
        alike.setdefault((f"With {words}. " if words else "", describe([row])), []).append(row.name)
    task = configs_in("tasks")[key]
    for (words, text), names in alike.items():
        yield f"{BENCHMARKS[key]}{'' if len(alike) == 1 else ', ' + ', '.join(names)}. {words}{text}"
    if any(SHORTENED in row.marks or ALTERED in row.marks for row in rows):
        batch = init_defaults(task.data)["batch_size"]
        yield f"On {BENCHMARKS[key]} the paper trains for {task.settings['full_steps']:,} steps of {batch} tasks."


def _table(title: str, columns: dict[str, dict[str, Any]], notes: list[str]) -> ReportTable:
    """``columns`` hold cells by the model's name. The published ones set the order of the rows."""
    columns = {heading: cells for heading, cells in columns.items() if cells}
    ordered = sorted(columns, key=lambda heading: (not heading.endswith(PUBLISHED), -len(columns[heading])))
    names = dict.fromkeys(name for heading in ordered for name in columns[heading])
    blanks = {heading: "" if heading.endswith(PUBLISHED) else NOT_RUN for heading in columns}
    body: list[list[Cell]] = [[name, *(columns[each].get(name, blanks[each]) for each in columns)] for name in names]
    if any(NOT_RUN in line for line in body):
        notes = [*notes, "A dash: there is no run of that length."]
    return ReportTable("", title, ["Model", *columns], body, notes)
