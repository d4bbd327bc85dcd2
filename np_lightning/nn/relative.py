"""Attention that knows where a source lies from its reader, and nothing of where either is."""

import torch
from torch import Tensor, nn

from np_lightning.nn.located import LocatedBlock, LocatedSizes
from np_lightning.nn.repeated import RepeatedBlock, hot

#: Logits are kept within ± this. With no running maximum to track, the sums of a reader's sources simply add up.
LARGEST_LOGIT = 40.0


class RelativeBlock(LocatedBlock, RepeatedBlock):
    """With d = (source - reader) / s, a logit gets -|d - m|² / 2 added. Each head learns its s and m.

    Half of a head's channels are summed with the weights p d in place of p, which gives slopes. A head can attend to
    nothing, and its Σp, Σp d and Σp |d|² tell the reader how much there is to read, and where.
    """

    def __init__(self, sizes: LocatedSizes, dim_x: int) -> None:
        super().__init__(sizes)
        heads, channels = sizes.num_heads, sizes.width // sizes.num_heads
        centres = torch.zeros(heads, dim_x)
        centres[1:3] = torch.tensor([[0.5], [-0.5]])[: heads - 1]
        self.centres, self.nothing = nn.Parameter(centres), nn.Parameter(torch.zeros(heads))
        self.moments = nn.Linear(heads * (dim_x + 2), sizes.width, bias=False)
        sloped = channels // (2 * dim_x)
        self.value_sizes = [channels - dim_x * sloped, *[sloped] * dim_x]
        self.sums_shape = (heads, channels + dim_x + 2)

    @hot
    def sums(self, readers: Tensor, sources: Tensor, offsets: Tensor, window: Tensor) -> Tensor:
        """[G, R, D] and [G, S, D], with source - reader [G, dx, R, S] and [G, 1, R, S] -> [G, R, *sums_shape]"""
        keys, values = self.remember(sources)
        d = [along[:, None] * (-self.log_scale).exp()[:, None, None] for along in offsets.unbind(dim=1)]
        logits = self.queries(readers) @ keys.mT
        for along, centre in zip(d, self.centres.unbind(dim=1), strict=True):
            logits = logits - 0.5 * (along - centre[:, None, None]).square()
        p = logits.clamp(-LARGEST_LOGIT, LARGEST_LOGIT).exp() * window  # [G, H, R, S]
        weights = [p, *(p * along for along in d)]
        mixed = [each @ part for each, part in zip(weights, values.split(self.value_sizes, dim=-1), strict=True)]
        spread = sum(each * along for each, along in zip(weights[1:], d, strict=True))
        moments = [each.sum(dim=-1, keepdim=True) for each in (spread, *weights[::-1])]  # type: ignore[union-attr]
        return torch.cat([*mixed, *moments], dim=-1).transpose(1, 2)

    @hot
    def absorb(self, readers: Tensor, sums: Tensor) -> Tensor:
        """[G, R, D], and the sums over all their sources."""
        averages = sums / (sums[..., -1:] + self.nothing.exp()[:, None])
        mixed, moments = averages.tensor_split([sum(self.value_sizes)], dim=-1)
        return self.update(readers + self.moments(moments.flatten(2)), mixed.transpose(1, 2))
