"""Training on a batch of long tasks without working through its padding."""

from np_lightning.batch import Batch

#: A batch whose context has this many points is worked on in so many groups.
LONG_CONTEXT, GROUPS = 140, 4


def with_less_padding(batch: Batch) -> list[Batch]:
    """Long tasks in groups of like context size. Padded together, three quarters of their matrices would be waste."""
    if batch.context_mask is None or batch.target_mask is None or batch.xc.shape[1] < LONG_CONTEXT:
        return [batch]
    parts = []
    for tasks in batch.context_mask.sum(dim=1).argsort().chunk(GROUPS):
        context, targets = batch.context_mask[tasks].any(dim=0), batch.target_mask[tasks].any(dim=0)
        xc, yc, context_mask = (part[tasks][:, context] for part in (batch.xc, batch.yc, batch.context_mask))
        xt, yt, target_mask = (part[tasks][:, targets] for part in (batch.xt, batch.yt, batch.target_mask))
        parts.append(Batch(xc, yc, xt, yt, context_mask, target_mask, extras=batch.select(tasks).extras))
    return parts
