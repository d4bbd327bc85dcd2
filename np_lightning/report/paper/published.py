"""What "Exploring Pseudo-Token Approaches in Transformer Neural Processes" reports."""

import csv
from functools import cache
from pathlib import Path

from np_lightning.report.formats import Score

#: Table 1: a training step, conditioning and querying. Blank where our copy of the paper is illegible.
COMPLEXITIES = {
    "CNP": ("N + M", "", "M"),
    "CANP": ("N² + NM", "", "NM"),
    "NP": ("N + M", "", "M"),
    "ANP": ("N² + NM", "", "NM"),
    "TNP-D": ("(N + M)²", "", "(N + M)²"),
    "LBANP": ("(N + M + L) L", "(N + L) L", "ML"),
    "ISANP": ("(2N + M) L", "2NL", "ML"),
    "ISANP-2": ("(2L + M) N", "2NL", "NM"),
}


@cache
def published_scores() -> dict[tuple[str, str, str], Score]:
    """Tables 2 to 6, by task, split and label."""
    scores = {}
    for row in csv.DictReader(Path(__file__).with_suffix(".csv").read_text(encoding="utf-8").splitlines()):
        label = f"{row['model']} ({row['num_latents']})" if row["num_latents"] else row["model"]
        scores[row["task"], row["split"], label] = Score(
            float(row["mean"]), float(row["spread"]) if row["spread"] else None
        )
    return scores
