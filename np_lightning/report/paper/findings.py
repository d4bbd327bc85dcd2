"""Sentences for the captions of figures whose records disagree with the paper, or are not of its experiment."""

from itertools import permutations

from np_lightning.report.paper.figures import ablated_rows
from np_lightning.report.rows import SHORTENED, Results, Row
from np_lightning.report.scores import over_seeds, trained_for


def of_ablation(results: Results, table_4: list[Row]) -> str:
    sentences, ablated = [], ablated_rows(results)
    for task, rows in ablated.items():
        sentences.append(f"{task.title}: {trained_for(rows).lower()}" if trained_for(rows) else "")
        if task.benchmark == "gp" and all(SHORTENED in row.marks for row in rows):
            early, late = _rbf_scores(rows), _rbf_scores([row for row in table_4 if SHORTENED not in row.marks])
            pairs = permutations([name for name in early if name in late], 2)
            if reversed_pairs := [(a, b) for a, b in pairs if early[a] > early[b] and late[a] < late[b]]:
                a, b = max(reversed_pairs, key=lambda pair: late[pair[1]] - late[pair[0]])
                sentences.append(
                    f"It shows which learns faster, not which ends better: {a} leads {b} here, and trails it in "
                    f"Table 4 ({late[a]:.2f} against {late[b]:.2f})."
                )
    if not any(task.benchmark == "celeba32" and SHORTENED not in rows[0].marks for task, rows in ablated.items()):
        sentences.append("This is not the paper's experiment, which trains on CelebA32 at full length.")
    return " ".join(filter(None, sentences))


def of_memory(results: Results) -> str:
    peaks = {row.name: row.first for row in results.rows("scaling")}
    if not {"TNP-D", "ISANP (8)"} <= set(peaks):
        return ""
    tnpd, isanp = (peaks[name]["results"]["train"]["megabytes"][-1] for name in ("TNP-D", "ISANP (8)"))
    if tnpd >= isanp or peaks["TNP-D"]["context_sizes"] != peaks["ISANP (8)"]["context_sizes"]:
        return ""
    return (
        f"Against the paper's claim, TNP-D needs less memory than ISANP: {tnpd:,.0f} MB against {isanp:,.0f} MB in a "
        f"training step on {peaks['TNP-D']['context_sizes'][-1]:,} points. Fused attention never holds the N × N "
        "weights, so its memory is linear in N, and its query reads cached keys. Pseudo-tokens still save time."
    )


def _rbf_scores(rows: list[Row]) -> dict[str, float]:
    return {row.name: over_seeds(row, "scores", "rbf", "log_likelihood").mean for row in rows}
