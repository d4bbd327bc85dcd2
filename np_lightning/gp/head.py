"""The learned shape of the errors around the kernel layer's prediction."""

import torch
from torch import Tensor, nn

from np_lightning.gp.hyperparameters import silent
from np_lightning.nn.mlp import FullPrecisionMLP

HEADS, CHANNELS = 4, 6
#: The sizes of what describes a context point, and a target.
OF_A_POINT, OF_A_TARGET = 4, 11
#: The learned parts take any larger context for one of this size, so that no size is new to them.
MAX_COUNT = 128


class ResidualHead(nn.Module):
    """Each target attends to the leave-one-out residuals that are near it, in the kernel's metric or in their
    predicted mean. It gives Gaussians in units of the kernel layer's mean and std."""

    def __init__(self, width: int, num_components: int) -> None:
        super().__init__()
        self.values = FullPrecisionMLP(OF_A_POINT, width, HEADS * CHANNELS, 2)
        # By head, the log-weights of distance and of the gap between means: near, fairly near, alike, and all.
        self.sharpness = nn.Parameter(torch.tensor([[1.5, 0.5, -3.0, -3.0], [-2.0, -1.0, 1.5, -3.0]]))
        self.network = silent(FullPrecisionMLP(HEADS * (CHANNELS + 1) + OF_A_TARGET, 2 * width, 3 * num_components, 3))
        # Components that start alike would stay alike.
        self.log_stds = nn.Parameter(0.1 * (torch.arange(num_components) - (num_components - 1) / 2))

    def forward(self, values: Tensor, seen: Tensor, squared: Tensor, gaps: Tensor, targets: Tensor) -> list[Tensor]:
        """``values`` [B, N, ·] come from ``self.values``. ``squared`` distances and ``gaps`` are [B, M, N].

        Returns shifts, stds and logits, each [K, B, M].
        """
        by_distance, by_gap = self.sharpness.exp()[:, :, None, None]
        logits = torch.addcmul(-by_distance * (1 + 4 * squared).log()[:, None], by_gap, gaps.abs()[:, None], value=-1)
        weights = logits.clamp_min(-40).exp()  # [B, H, M, N]
        values = torch.cat([values.unflatten(-1, (HEADS, -1)), values.new_ones(*seen.shape, HEADS, 1)], dim=-1)
        seen = seen * (MAX_COUNT / seen.sum(dim=1, keepdim=True)).clamp(max=1)
        sums = weights @ (values * seen[..., None, None]).transpose(1, 2)
        total = sums[..., -1:] + 0.3  # with few points near, it falls back on nothing
        read = torch.cat([sums[..., :-1] / total, total.log() / 2], dim=-1).transpose(1, 2).flatten(2)
        shift, log_std, logits = self.network(torch.cat([read, targets], dim=-1)).chunk(3, dim=-1)
        return [part.movedim(-1, 0) for part in (shift, (log_std + self.log_stds).clamp(-7, 5).exp(), logits)]
