"""The words of labels that hold for every row of a table or a figure, which it then says once."""

from collections.abc import Sequence

from np_lightning.report.labels import as_setting, recipe_words
from np_lightning.report.rows import Row


def common_settings(rows: Sequence[Row]) -> dict[str, str]:
    """By setting. A row whose label lacks them counts if its packaged config has that value."""
    said = {key: words for row in rows for key, words in row.differences.items()}
    shared = {key: words for key, words in said.items() if all(_words_of(row, key) == words for row in rows)}
    still_apart = len({without(row, shared).label for row in rows}) == len({row.label for row in rows})
    return shared if still_apart else {}


def without(row: Row, shared: dict[str, str]) -> Row:
    return row._replace(differences={key: words for key, words in row.differences.items() if key not in shared})


def packaged_recipe(row: Row) -> str | None:
    """The name of a recipe that its label leaves out, since its packaged config has it."""
    recipe = row.model["recipe"]
    if recipe and not any(key.startswith("recipe") for key in row.differences):
        return recipe["name"]
    return None


def _words_of(row: Row, key: str) -> str | None:
    if key in row.differences:
        return row.differences[key]
    if key == "recipe":
        name = packaged_recipe(row)
        return recipe_words(name) if name and not row.model["recipe"]["exception"] else None
    trained = row.model["trained"] or {}
    return as_setting(key, trained[key]) if key in trained else None
