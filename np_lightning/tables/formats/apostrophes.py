"""The leading apostrophe that keeps a spreadsheet from running a text file's cell as a formula."""

import pandas as pd

#: A spreadsheet runs a cell that starts like this, unless it is a plain number.
#: Text that has apostrophes there already gets one more, so that reading can always take one away.
FORMULA, NUMBER = r"'*\s*[=+\-@]", r"'*\s*[-+]?[\d.,]*([eE][-+]?\d+)?\s*"


def protected(text: pd.Series) -> pd.Series:
    risky = _risky(text)
    return text.mask(text.index.isin(risky.index), "'" + risky)


def unprotected(text: pd.Series) -> pd.Series:
    risky = _risky(text[text.str.startswith("'")])
    return text.mask(text.index.isin(risky.index), risky.str[1:])


def _risky(text: pd.Series) -> pd.Series:
    text = text[text.str.match(FORMULA)]
    return text[~text.str.fullmatch(NUMBER)]
