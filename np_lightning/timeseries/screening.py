"""A quick look at a short series. Most need no regression, which would take longer than the model does."""

import numpy as np

from np_lightning.timeseries.jumps import MIN_RATIO
from np_lightning.timeseries.scales import offsets_for
from np_lightning.timeseries.search import MIN_AGREEMENT

#: A longer series always gets the regression.
MAX_ROWS = 20
#: Without the regression's whitening a season shows less, so a period needs only this share of the usual agreement.
LENIENCE = 0.6


def is_plain(t: np.ndarray, y: np.ndarray, step: float) -> bool:
    """Whether a series at the sorted times t is short and even, with no sign of a shift, an outlier or a period."""
    if len(t) > MAX_ROWS or np.abs(np.diff(t) / step - 1).max() > 0.1 or not 1e-100 < np.ptp(y) < 1e100:
        return False
    scales = [y if offset is None else np.log(y + offset) for offset in offsets_for(y)[:2]]
    return not any(_may_jump(changes) or _may_repeat(changes) for changes in map(np.diff, scales))


def _may_jump(changes: np.ndarray) -> bool:
    """So short a series has at most two jumps, and an outlier, which may hide a season, makes two large changes."""
    sizes = np.sort(np.abs(changes - np.median(changes)))
    return bool(sizes[-1] > MIN_RATIO * sizes[-3])


def _may_repeat(changes: np.ndarray) -> bool:
    """By the changes' autocorrelation, summed over a period's multiples."""
    count, centred = len(changes), changes - changes.mean()
    products, pairs = np.correlate(centred, centred, "full")[count - 1 :], np.arange(count, 0, -1)
    bar = LENIENCE * MIN_AGREEMENT * products[0] / count
    return any(
        products[period::period].sum() > bar * np.sqrt(pairs[period::period].sum() + 1)
        for period in range(2, (count + 1) // 2 + 1)
    )
