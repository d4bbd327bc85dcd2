"""A record's scores as a few lines of text."""

from typing import Any, NamedTuple

from np_lightning.metrics import OWN_SCORES
from np_lightning.records.comparison import size_of_test
from np_lightning.records.record import is_shortened

BASELINE_NAMES = {"exact_gp": "exact GP", "exact_gp_joint": "exact GP, joint"}
#: What a table's model has to beat. Only the records of earlier versions have the first.
RIVALS = {"pooled": "pooled baseline", "default": "untrained default"}
#: Where a table is tested at new places too: each split's name, and where its targets lie.
PLACES = {"test": ("gaps", " in gaps"), "new_places": ("new places", " at new places")}
LEADS = {
    "constant": "Its lead over one Gaussian for all targets",
    "marginal": "Its marginals' lead over one Gaussian for all targets",
    "swapped": "Its lead over itself with another task's context",
}


class Rival(NamedTuple):
    name: str
    log_likelihood: float
    rmse: float
    coverage: float
    lead: float  # the model's, in log-likelihood
    half_width: float | None  # of that lead


def summary(record: dict[str, Any]) -> str:
    kind = "Joint log-likelihood" if record["model"]["joint"] else "Log-likelihood"
    lines = [_title(record), f"{kind} per target:"]
    for split in record["scores"]:
        lines += [_split_line(record, split), *_beside_rivals(record, split)]
    lines += _held_out(record)
    lines += [f"Left out: {count:,} {what}" for what, count in record["source"].get("left_out", {}).items() if count]
    return "\n".join(lines)


def verdict(record: dict[str, Any]) -> str:
    """For a model that has learned nothing from its context, or that a table's rival has beaten. Otherwise empty."""
    lines = []
    for split, scores in record["scores"].items():
        for rival in _rivals(record, split):
            wins = {"log-likelihood": rival.lead < 0, "RMSE": rival.rmse < scores["rmse"]}
            if won := [measure for measure, is_won in wins.items() if is_won]:
                where = PLACES[split][1] if "new_places" in record["scores"] else ""
                lines.append(f"Verdict: the {rival.name} did better than this model{where}, on {' and '.join(won)}.")
            if rival.lead < 0 and rival.half_width and -rival.lead < rival.half_width:
                lines[-1] += " Its lead in log-likelihood may be chance."
            elif rival.name == RIVALS["default"] and all(wins.values()):
                lines[-1] += " Use `np-lightning predict` without --model."
    check = record.get("context_check", {})
    if check.get("no_better"):
        name, gain = min(check["gains"].items(), key=lambda each: each[1])
        lines.append(
            "Verdict: this model is no better than a prediction that ignores the context. "
            f"{LEADS[name]} is {gain:+.3f} per target. "
            "Train it for longer, or with another seed or learning rate."
        )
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


def _held_out(record: dict[str, Any]) -> list[str]:
    held_out, lines = record["source"].get("held_out", {}), []
    if "from" in held_out and "test" in record["scores"]:
        lines.append(f"The test is the latest dates, from {held_out['from']}.")
    if "new_places" in record["scores"] and "settings" in record:
        lines.append(f"Gaps lie at inputs that it trained on. The {held_out['places']:,} new places it never saw.")
    elif "new_places" in record["scores"]:  # this need not be the table that it trained on
        lines.append(f"The {held_out['places']:,} new places are in no context. Gaps lie at the other inputs.")
    if "refit" in record:
        lines.append("These are the scores of best.ckpt. `predict` takes final.ckpt, which then trained on all rows.")
    return lines


def _split_line(record: dict[str, Any], split: str) -> str:
    scores = record["scores"][split]
    label = f"{PLACES[split][0]:<11}" if "new_places" in record["scores"] else f"{split:<9}"
    parts = [f"  {label}{scores['log_likelihood']:7.3f}"]
    for name, value in scores["baselines"].items():
        if name.endswith("_joint") == record["model"]["joint"] and not name.startswith(tuple(RIVALS)):
            parts.append(f"{BASELINE_NAMES.get(name, name)} {value:6.3f}")
    if width := record.get("intervals", {}).get(split, {}).get("log_likelihood"):
        parts.append(f"(95% interval ±{width:.3f}, from {size_of_test(record, split)})")
    else:
        parts.append(f"({size_of_test(record, split)})")
    parts += [f"{name} {value:.4g}" for name, value in scores.items() if name not in OWN_SCORES]
    return "   ".join(parts)


def _rivals(record: dict[str, Any], split: str) -> list[Rival]:
    scores, rivals = record["scores"][split], []
    for key, name in RIVALS.items():
        if f"{key}_rmse" in scores["baselines"]:
            own, rmse, coverage = (scores["baselines"][key + end] for end in ("", "_rmse", "_coverage_90"))
            width = record.get("intervals", {}).get(split, {}).get(f"over_{key}")
            rivals.append(Rival(name, own, rmse, coverage, scores["log_likelihood"] - own, width))
    return rivals


def _beside_rivals(record: dict[str, Any], split: str) -> list[str]:
    def line(name: str, log_likelihood: float, rmse: float, coverage: float) -> str:
        return f"  {name:<18}{log_likelihood:14.3f}{rmse:12.4g}{coverage:18.1%}"

    scores, lines = record["scores"][split], []
    for rival in _rivals(record, split):
        lead = f"{rival.lead:+.3f} ±{rival.half_width:.3f}" if rival.half_width else "no interval"
        lines.append(f"{line(*rival[:4])}{lead:>20}")
    if not lines:
        return []
    own = line("this model", scores["log_likelihood"], scores["rmse"], scores["coverage_90"])
    return [f"{'':20}log-likelihood        RMSE   in 90% interval   this model's lead", own, *lines]
