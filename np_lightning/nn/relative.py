"""Attention that knows where a source lies from its reader, and nothing of where either is."""

import torch
from torch import Tensor, nn

from np_lightning.nn.located import LocatedBlock, LocatedSizes, with_nothing
from np_lightning.nn.recording import recorder
from np_lightning.nn.repeated import RepeatedBlock, hot
from np_lightning.runtime.precision import full_precision_product

#: Logits are kept within ± this. With no running maximum to track, the sums of a reader's sources simply add up.
MAX_LOGIT = 40.0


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
        self.channels, self.sloped = channels, channels // (2 * dim_x)  # the latter for each input
        self.plain = channels - dim_x * self.sloped
        self.sums_shape = (heads, channels + dim_x + 2)

    @hot
    def sums(self, readers: Tensor, sources: Tensor, at: Tensor, sources_at: Tensor, window: Tensor) -> Tensor:
        """[G, R, D] and [G, S, D], at [G, R, dx] and [G, S, dx], under a window [G, R, S] -> [G, R, *sums_shape]

        With d = u - v for a source's u and a reader's v, all that depends on d is part of the two products.
        """
        queries, (keys, values) = self.queries(readers), self.remember(sources)
        with torch.autocast(at.device.type, enabled=False):
            gains = (-self.log_scale).exp()[:, None, None]
            v, u = (each.expand(window.shape[0], -1, -1)[:, None] * gains for each in (at, sources_at))
            centred, u2 = v + self.centres[:, None], u.square().sum(dim=-1, keepdim=True)
            c2 = centred.square().sum(dim=-1, keepdim=True)
            # -|u - c|² / 2 = c·u - |c|² / 2 - |u|² / 2
            queries = torch.cat([queries, centred, c2, torch.full_like(c2, -0.5)], dim=-1)
            logits = full_precision_product(queries, torch.cat([keys, u, torch.full_like(u2, -0.5), u2], dim=-1).mT)
            p = logits.clamp(-MAX_LOGIT, MAX_LOGIT).exp() * window[:, None]  # [G, H, R, S]
            if (listening := recorder()) is not None:
                listening.note(with_nothing(p, self.nothing.exp()), self)

            sloped, size = values[..., self.plain :], self.sloped
            parts = [values, sloped * u.repeat_interleave(size, dim=-1), u2, u, torch.ones_like(u2)]
            sums = full_precision_product(p, torch.cat(parts, dim=-1))
            mixed, by_u, square, mean, total = sums.split([part.shape[-1] for part in parts], -1)
            slopes = by_u - mixed[..., self.plain :] * v.repeat_interleave(size, dim=-1)
            spread = square - (v * (2 * mean - v * total)).sum(dim=-1, keepdim=True)
            moments = [spread, (mean - v * total).flip(-1), total]
            return torch.cat([mixed[..., : self.plain], slopes, *moments], dim=-1).transpose(1, 2)

    @hot
    def absorb(self, readers: Tensor, sums: Tensor) -> Tensor:
        """[G, R, D], and the sums over all their sources."""
        return self(readers, sums)

    def forward(self, readers: Tensor, sums: Tensor) -> Tensor:
        averages = sums / (sums[..., -1:] + self.nothing.exp()[:, None])
        mixed, moments = averages.tensor_split([self.channels], dim=-1)
        return self.update(readers + self.moments(moments.flatten(2)), mixed.transpose(1, 2))
