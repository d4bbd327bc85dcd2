"""What "Exploring Pseudo-Token Approaches in Transformer Neural Processes" reports."""

from functools import cache
from typing import Any

from np_lightning.records.published import published_cells
from np_lightning.report.formats import Score
from np_lightning.report.rows import Row

ABLATED = ("LBANP", "ISANP", "ISANP-2")
#: The models that only the paper's appendix shows.
APPENDIX = ("CNP", "CANP", "NP", "ANP", "BNP", "BANP", "IPNP", "TNP-ND", "TNP-A", "EQTNP")
FAMILIES = (*APPENDIX, "TNP-D", *ABLATED)
MAX_IN_A_FIGURE = 5
#: Of the models that we add, LocalISANP alone stays in a crowded figure.
SIDE_MODELS = ("ConvCNP", "LatticeISANP", "StreamISANP")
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


def in_paper(row: Row) -> bool:
    """False for the sizes that only the ablation trains."""
    return row.family not in ABLATED or row.latents in (8, 128)


def in_main_text(row: Row) -> bool:
    """True for models that the paper lacks, too."""
    return in_paper(row) and row.family not in APPENDIX


def few(rows: list[Row]) -> list[Row]:
    """Where there are too many for a figure: the main text's models with 8 latents, LocalISANP and a user's own."""
    if len(rows) <= MAX_IN_A_FIGURE:
        return rows
    main = [row for row in rows if in_main_text(row) and row.family not in SIDE_MODELS]
    return [row for row in main if row.family not in ABLATED or row.latents == 8] or rows


@cache
def published_scores() -> dict[tuple[Any, str, Any], Score]:
    """Tables 2 to 6, by task, split and label."""
    return {key: Score(*cell) for key, cell in published_cells().items()}
