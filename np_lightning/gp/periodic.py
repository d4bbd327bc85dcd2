"""Finding a period along one input, by a periodogram of the detrended outputs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from np_lightning.batch import seen_limits

HARMONICS, DRIFTING_HARMONICS = 6, 2
#: Inputs with fewer values than this are no time axis, and a table with more such axes is not searched.
MIN_VALUES, MAX_AXES = 12, 3
MIN_CYCLES = 2.0
#: Frequencies for each cycle across the range, and those on either side of one that give its background.
OVERSAMPLING, BACKGROUND = 4, 32
#: A peak counts if its power over the background exceeds this times the log of the number of values.
THRESHOLD = 3.5
NEWTON_STEPS = 3


class Periodicity(NamedTuple):
    """For each task. Where there is none, no harmonic is ``present``."""

    axis: Tensor  # [B, 1, 1]
    middle: Tensor  # [B, 1], of that input's range
    span: Tensor  # [B, 1]
    frequency: Tensor  # [B, 1], in cycles across the range
    present: Tensor  # [B, HARMONICS], those that the sampling can resolve
    strength: Tensor  # [B, 1], the log of the peak's power over the threshold

    def columns(self, x: Tensor) -> Tensor:
        """[B, P, d] -> [B, P, 2 (HARMONICS + DRIFTING_HARMONICS)]. The last ones let size and phase drift."""
        t = (x.take_along_dim(self.axis, dim=-1)[..., 0] - self.middle) / self.span
        waves = _fourier_terms(t, self.frequency, HARMONICS) * self.present[:, None, :, None]
        return torch.cat([waves, 2 * t.clamp(-5, 5)[..., None, None] * waves[:, :, :DRIFTING_HARMONICS]], 2).flatten(2)


def find_periodicity(x: Tensor, y: Tensor, seen: Tensor, resolution: int, skipped: Sequence[int] = ()) -> Periodicity:
    """In x [B, N, d] and standardised y [B, N], along any input but the ``skipped``.

    ``resolution`` is at least N, and the same for tasks to be alike.
    """
    ordered = x.where(seen[..., None], torch.inf).sort(dim=1).values
    values = 1 + ((ordered[:, 1:] > ordered[:, :-1]) & ordered[:, 1:].isfinite()).sum(dim=1)  # [B, d]
    values = values * ((values >= MIN_VALUES).sum(dim=-1, keepdim=True) <= MAX_AXES)
    for axis in skipped:
        values[:, axis] = 0
    zeros = torch.zeros_like(y[:, :1])
    best = Periodicity(zeros.long()[..., None], zeros, zeros + 1, zeros, zeros.expand(-1, HARMONICS), zeros)
    counts, axes = values.sort(dim=-1, descending=True, stable=True)
    for count, axis in zip(counts.T[:MAX_AXES, :, None], axes.T[:MAX_AXES, :, None, None], strict=True):
        if (count >= MIN_VALUES).any():
            found = _along(axis, count, x, y, seen, resolution)
            wins = found.strength > best.strength
            best = Periodicity(
                *(a.where(wins.view(-1, *[1] * (a.ndim - 1)), b) for a, b in zip(found, best, strict=True))
            )
    return best


def _along(axis: Tensor, values: Tensor, x: Tensor, y: Tensor, seen: Tensor, resolution: int) -> Periodicity:
    low, high = seen_limits(x, seen[..., None])
    middles, spans = (low + high) / 2, (high - low).where(high > low, 1)
    scaled = ((x - middles) / spans).where(seen[..., None], 0)  # or the ridge would depend on the units
    t, middle, span = (each.take_along_dim(axis, dim=-1)[..., 0] for each in (scaled, middles, spans))
    trend = torch.cat([torch.stack([t**0, t, t**2], dim=-1), scaled], dim=-1) * seen[..., None]
    residual = y - (trend @ _least_squares(trend, y))[..., 0]

    bins = 8 * resolution
    where = ((t + 0.5) * bins + 0.4).long().clamp(0, bins)  # over a range of a few ulps, t can round past ±0.5
    most = (values - 1) / 2  # cycles that so many values can resolve
    wanted = OVERSAMPLING * (int(values.max()) // 2 + 1) + 1
    spectrum = _fourier_transform(residual * seen, where, OVERSAMPLING * bins, wanted)
    frequencies = torch.arange(spectrum.shape[1], device=y.device).to(y.dtype) / OVERSAMPLING
    known = (frequencies >= 1) & (frequencies <= most)
    power = (spectrum.abs().square() + 1e-9).log()
    # Against the frequencies around it, so that autocorrelated noise is not taken for a cycle.
    sums, counts = F.avg_pool1d(torch.stack([power * known, known.to(y.dtype)]), 2 * BACKGROUND + 1, 1, BACKGROUND)
    excess = power - sums / counts.clamp_min(1e-9) - (THRESHOLD * values.clamp_min(2).to(y.dtype).log()).log()
    is_peak = (power >= F.max_pool1d(power, 2 * OVERSAMPLING + 1, 1, OVERSAMPLING)) & (frequencies >= MIN_CYCLES)
    excess = excess.where(known & is_peak, 0).clamp_min(0)
    strength, peak = excess.max(dim=1, keepdim=True)

    frequency = frequencies[peak]
    nearby = F.max_pool1d(excess, 3, 1, 1)
    for multiple in range(2, 5):  # the strongest peak may be a harmonic
        is_base = nearby.gather(1, (peak + multiple // 2) // multiple) > 0
        frequency = torch.where(is_base, frequencies[peak] / multiple, frequency)
    orders = torch.arange(1, HARMONICS + 1, device=y.device)
    present = ((orders * frequency <= most + 0.5) & (strength > 0)).to(y.dtype)
    for _ in range(NEWTON_STEPS if strength.any() else 0):
        frequency = frequency + _newton_step(t, y, trend, frequency, present[:, :3], seen)
    return Periodicity(axis, middle, span, frequency, present, strength)


def _fourier_transform(values: Tensor, where: Tensor, length: int, wanted: int) -> Tensor:
    """The first ``wanted`` terms, of series of that length that are zero but for ``values`` at ``where`` [B, N]."""
    if values.shape[1] * wanted > length:
        return torch.fft.rfft(values.new_zeros(len(values), length).scatter_add(1, where, values))[:, :wanted]
    # For a short series, the sums themselves are cheaper than an FFT of so many zeros.
    phase = (where[..., None] * torch.arange(wanted, device=where.device)).to(values.dtype) * (-2 * math.pi / length)
    return torch.complex(values[:, None] @ phase.cos(), values[:, None] @ phase.sin())[:, 0]


def _newton_step(t: Tensor, y: Tensor, trend: Tensor, frequency: Tensor, present: Tensor, seen: Tensor) -> Tensor:
    """Gauss-Newton, for the frequency in a least-squares fit of the trend and the first harmonics."""
    count = present.shape[1]
    waves = _fourier_terms(t, frequency, count) * present[:, None, :, None] * seen[..., None, None]
    design = torch.cat([waves.flatten(2), trend], dim=-1)
    sizes = _least_squares(design, y)[:, None, : 2 * count, 0].unflatten(-1, (count, 2))
    turned = waves[..., 1] * sizes[..., 0] - waves[..., 0] * sizes[..., 1]
    slope = 2 * math.pi * t * (turned * torch.arange(1, count + 1, device=t.device)).sum(dim=-1)
    return _least_squares(torch.cat([slope[..., None], design], dim=-1), y)[:, 0].clamp(-0.15, 0.15)


def _fourier_terms(t: Tensor, frequency: Tensor, count: int) -> Tensor:
    """[B, P, count, 2]: sines and cosines."""
    phase = 2 * math.pi * (frequency * t)[..., None] * torch.arange(1, count + 1, device=t.device)
    return torch.stack([phase.sin(), phase.cos()], dim=-1)


def _least_squares(design: Tensor, y: Tensor) -> Tensor:
    ridge = 1e-5 * torch.eye(design.shape[-1], dtype=y.dtype, device=y.device)
    return torch.linalg.solve(design.mT @ design + ridge, design.mT @ y[..., None])
