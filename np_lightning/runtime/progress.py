"""The progress bar that every long operation uses."""

import sys

from tqdm import tqdm


def progress_bar(title: str, total: int, unit: str, initial: int = 0, enabled: bool = True) -> tqdm:
    # A redirected log gets an update every half minute, not megabytes of them.
    interval = 0.2 if sys.stderr.isatty() else 30.0
    return tqdm(
        desc=title,
        total=total,
        unit=unit,
        initial=initial,
        mininterval=interval,
        maxinterval=max(interval, 10.0),
        smoothing=0.05,
        dynamic_ncols=True,
        disable=not enabled,
    )
