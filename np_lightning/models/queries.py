"""Asking a conditioned model for many targets, in bounded memory."""

from collections.abc import Callable, Iterator

from torch import Tensor

from np_lightning.distributions import Prediction

#: A batch's tasks times the targets that it is asked for at once.
MAX_TARGETS = 4096


def in_chunks(
    predict: Callable[..., Prediction], xt: Tensor, mask: Tensor | None = None, block: int = 1
) -> Iterator[tuple[Prediction, int]]:
    """Predictions for whole blocks of the targets [B, M, dx], in bounded memory, and how many real ones each has."""
    size = block * max(1, MAX_TARGETS // (len(xt) * block))
    for start in range(0, xt.shape[1], size):
        chunk = xt[:, start : start + size]
        real = None if mask is None else mask[:, start : start + size]
        yield predict(chunk, real), chunk.shape[:2].numel() if real is None else int(real.sum())
