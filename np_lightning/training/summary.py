"""A record's scores as a few lines of text."""

from typing import Any

from np_lightning.metrics import OWN_SCORES
from np_lightning.records.record import is_shortened

BASELINE_NAMES = {"exact_gp": "exact GP", "exact_gp_joint": "exact GP, joint"}
#: What a table's model has to beat.
RIVALS = {"pooled": "pooled baseline", "default": "untrained default"}


def summary(record: dict[str, Any]) -> str:
    kind = "Joint log-likelihood" if record["model"]["joint"] else "Log-likelihood"
    lines = [_title(record), f"{kind} per target:"]
    for split, scores in record["scores"].items():
        lines += [_split_line(record, split), *_beside_rivals(scores)]
    lines += [f"Left out: {count:,} {what}" for what, count in record["source"].get("left_out", {}).items() if count]
    return "\n".join(lines)


def verdict(record: dict[str, Any]) -> str:
    """For a table's model that a rival has beaten, and otherwise empty."""
    lines = []
    for scores in record["scores"].values():
        for name, log_likelihood, rmse, _ in _rivals(scores):
            wins = {"log-likelihood": log_likelihood > scores["log_likelihood"], "RMSE": rmse < scores["rmse"]}
            if won := [measure for measure, is_won in wins.items() if is_won]:
                lines.append(f"Verdict: the {name} did better than this model, on {' and '.join(won)}.")
            if name == RIVALS["default"] and all(wins.values()):
                lines[-1] += " Use `np-lightning predict` without --model."
    return "\n".join(lines)


def _title(record: dict[str, Any]) -> str:
    run, notes = record["run"], []
    title = f"{record['model']['label']} on {record['source']['name']}"
    if run:
        title += f" after {run['steps']:,} steps"
    if is_shortened(run):
        notes.append(f"shortened run: the full recipe has {run['full_steps']:,} steps")
    if "best_step" in run:
        notes.append(f"best weights, of step {run['best_step']:,}")
    if record["shortened_test"]:
        notes.append("shortened test")
    return f"{title} ({'; '.join(notes)})" if notes else title


def _split_line(record: dict[str, Any], split: str) -> str:
    scores = record["scores"][split]
    parts = [f"  {split:<9}{scores['log_likelihood']:7.3f}"]
    for name, value in scores["baselines"].items():
        if name.endswith("_joint") == record["model"]["joint"] and not name.startswith(tuple(RIVALS)):
            parts.append(f"{BASELINE_NAMES.get(name, name)} {value:6.3f}")
    size = f"{int(scores['tasks']):,} tasks"
    if _rivals(scores) and (curves := record["source"]["tasks"][split]) < scores["tasks"]:
        size = (
            f"{curves:,} curve{'s' if curves > 1 else ''}, in {int(scores['tasks']):,} splits into context and targets"
        )
    parts.append(f"({size})")
    parts += [f"{name} {value:.4g}" for name, value in scores.items() if name not in OWN_SCORES]
    return "   ".join(parts)


def _rivals(scores: dict[str, Any]) -> list[tuple[str, float, float, float]]:
    """Each one's name, log-likelihood, RMSE and coverage."""
    found = scores["baselines"]
    return [
        (name, found[key], found[f"{key}_rmse"], found[f"{key}_coverage_90"])
        for key, name in RIVALS.items()
        if key in found
    ]


def _beside_rivals(scores: dict[str, Any]) -> list[str]:
    if not _rivals(scores):
        return []
    rows = [("this model", scores["log_likelihood"], scores["rmse"], scores["coverage_90"]), *_rivals(scores)]
    lines = [f"  {name:<18}{score:14.3f}{rmse:12.4g}{coverage:18.1%}" for name, score, rmse, coverage in rows]
    return [f"{'':20}log-likelihood        RMSE   in 90% interval", *lines]
