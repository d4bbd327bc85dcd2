"""Which rows a check holds out: the future, whole areas, or rows at random, whichever is most like the targets."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import wasserstein_distance

from np_lightning.runtime.seeding import stream_rng

FOLDS, ORIGINS, MIN_KEPT = 10, 3, 3
#: A context above this size gets half as many folds.
LARGE = 1000
#: Blocks are held out if the targets lie this many times as far from the context as rows at random do from the rest.
MIN_FURTHER, MAX_BLOCKS = 1.5, 1024

#: Which rows are kept, and which are held out.
Split = tuple[np.ndarray, np.ndarray]


def in_folds(fold: np.ndarray) -> list[Split]:
    return [(fold != each, fold == each) for each in np.unique(fold)] if fold.any() else []


def random_folds(x: np.ndarray) -> np.ndarray:
    """Each row's fold. Rows with the same inputs are held out together, or each would give the others away."""
    distinct, group = np.unique(x, axis=0, return_inverse=True)
    return _dealt(group.ravel()) * (len(distinct) > MIN_KEPT)


def blocked_folds(places: np.ndarray, targets: np.ndarray, at_random: np.ndarray) -> np.ndarray | None:
    """Nearest-neighbour distance matching (Linnenbrink et al., 2024). None if the folds ``at_random`` will do.

    Blocks have the size at which their places [N, d] lie as far from those kept as the ``targets`` [M, d] do from all.
    """
    wanted = KDTree(places).query(targets)[0]
    if not at_random.any() or wanted.mean() <= MIN_FURTHER * _distances(places, at_random).mean():
        return None
    # Each further centre is the place furthest from the others, so a cluster is split only once all have their own.
    nearest, block, choices = np.linalg.norm(places - places[0], axis=1), np.zeros(len(places), dtype=int), [at_random]
    counts = np.unique(np.geomspace(MIN_KEPT + 1, MAX_BLOCKS, 30).astype(int))
    for count in range(2, min(MAX_BLOCKS, len(np.unique(places, axis=0))) + 1):
        distances = np.linalg.norm(places - places[nearest.argmax()], axis=1)
        block[distances < nearest], nearest = count - 1, np.minimum(nearest, distances)
        if count in counts:
            choices.append(_dealt(block))
    best = min(choices, key=lambda fold: wasserstein_distance(_distances(places, fold), wanted))
    return None if best is at_random else best


def forward(t: np.ndarray, horizon: int) -> Iterator[Split]:
    """A backtest. At least half of a series stays in each context."""
    times, step = np.unique(t, return_inverse=True)
    earliest = max(MIN_KEPT, len(times) // 2)
    for end in {max(earliest, len(times) - back * horizon) for back in range(1, ORIGINS + 1)}:
        if end < len(times):
            yield step < end, (end <= step) & (step < end + horizon)


def _dealt(group: np.ndarray) -> np.ndarray:
    return stream_rng(0, "folds").permutation(group.max() + 1)[group] % (FOLDS // 2 if len(group) > LARGE else FOLDS)


def _distances(places: np.ndarray, fold: np.ndarray) -> np.ndarray:
    return np.concatenate([KDTree(places[kept]).query(places[held])[0] for kept, held in in_folds(fold)])
