"""PooledNP: one process for all the tasks of a table, with learned terms for each input that recurs."""

from functools import partial
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from np_lightning.batch import Batch, Survey, full_mask
from np_lightning.distributions.normal import normal_log_density
from np_lightning.errors import UsageError, require_positive
from np_lightning.gp.known import Distinct, KnownInputs, spread_out
from np_lightning.gp.process import Answer, Located, Process, Reading, count_terms
from np_lightning.gp.task_sizes import TaskSizes
from np_lightning.loops.padding import with_less_padding
from np_lightning.mixture import CorrelatedMixture
from np_lightning.models.base import NeuralProcess
from np_lightning.runtime.devices import float64_device

#: In training, this share of the known inputs passes for new in a context, which teaches how far to trust a new one.
KNOWN_INPUT_DROPOUT = 0.03
#: The L2 penalties on the smooth terms' weights, per distinct input, and on each known input's own, per row.
SMOOTH_PENALTY, OWN_PENALTY = 0.2, 10.0
#: Of an output within a task, as a share of its spread over the table.
MIN_SPREAD = 1e-3


class State(NamedTuple):
    anywhere: Reading
    at_known: Reading | None  # None if no input recurred in training
    sizes: TaskSizes | None = None  # absent from earlier pickles


class PooledNP(NeuralProcess):
    """For a table's related curves, or the dates of a sensor network. NaN in ``yc`` means "not observed".

    It holds two processes. One answers at the inputs that recurred in training, with what it has learned of each. The
    other answers anywhere else, with smooth terms alone: in one process, the stations' own terms would take over what
    the kernel has to know at a new place. Predictions also have a ``covariance``.

    Args:
        dim_x: Size of an input.
        dim_y: Outputs, which it predicts apart from each other.
        num_factors: Patterns over the inputs, of which each task has its own amounts.
        num_bumps: The smooth terms are sums of this many Gaussian bumps.
        num_components: Gaussians in the mixture that predicts each output.
        max_inputs: The most points in a task, and the most inputs with terms of their own. Memory grows as its square.
    """

    accepts_missing = True
    static_shapes = False

    term_units: Tensor
    centres: Tensor
    bandwidth: Tensor
    spread: Tensor
    sizes: Tensor

    def __init__(
        self,
        dim_x: int = 1,
        dim_y: int = 1,
        num_factors: int = 8,
        num_bumps: int = 12,
        num_components: int = 4,
        max_inputs: int = 4000,
    ) -> None:
        super().__init__(dim_x, dim_y)
        require_positive(num_factors=num_factors, num_bumps=num_bumps)
        require_positive(num_components=num_components, max_inputs=max_inputs)
        self.max_inputs, self.known = max_inputs, KnownInputs(max_inputs, dim_x)
        self.anywhere, self.at_known = (Process(dim_x, dim_y, num_components) for _ in range(2))
        terms = count_terms(num_factors)
        self.smooth_terms = nn.Parameter(0.1 * torch.randn(2, dim_y, num_bumps, terms))  # for each process
        self.own_terms = nn.Parameter(torch.zeros(dim_y, 1 + max_inputs, terms))  # the first is any other input's
        # Terms are their weights times these. Adam moves every weight alike, and an offset may have far to go.
        self.register_buffer("term_units", torch.tensor([1.0] + [0.3] * (terms - 1)), persistent=False)
        # What ``adapt`` takes from a table.
        self.register_buffer("centres", 4 * torch.rand(num_bumps, dim_x) - 2)
        self.register_buffer("bandwidth", torch.tensor(float(dim_x)))
        self.register_buffer("spread", torch.ones(dim_y))
        self.register_buffer("sizes", torch.full((2,), torch.inf))  # its distinct inputs, and its rows

    def setup(self, stage: str) -> None:
        super().setup(stage)
        survey = getattr(getattr(self.trainer, "datamodule", None), "survey", None)  # which a table has
        if stage == "fit" and survey:
            self.adapt(survey())

    @torch.no_grad()
    def adapt(self, survey: Survey) -> None:
        """Before training on a table. What it has learned of an input stays with that input."""
        wide = partial(_wide, model=self)
        if self.sizes.isinf().all():
            centres = spread_out(wide(survey.inputs), len(self.centres))
            gaps = torch.cdist(centres, centres)
            self.centres.copy_(centres.to(self.dtype))
            self.bandwidth.fill_(gaps.where(gaps > 1e-3, 4).amin(dim=1).mean().item())
            self.spread.copy_(survey.spread.clamp_min(MIN_SPREAD))
            for process in (self.anywhere, self.at_known):
                process.expect_levels(1 / self.spread)
        former = self.known.replace(wide(survey.recurring[: self.max_inputs])).to(self.own_terms.device)
        self.own_terms[:, 1 : 1 + len(former)] = self.own_terms[:, former] * (former > 0)[:, None]
        self.sizes.copy_(torch.tensor([survey.places, survey.rows]))

    def check_task_size(self, points: int) -> None:
        if points > self.max_inputs:
            raise UsageError(
                f"A task has {points:,} points, and this PooledNP takes at most {self.max_inputs:,}. Split the table "
                "by region or period, or train with --model LocalISANP, which has no such limit."
            )

    def encode(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> State:
        self.check_task_size(xc.shape[1] if mask is None else int(mask.sum(dim=1).max()))
        points, (y, seen) = Distinct.of(_wide(xc, self)), self._outputs(yc, mask)
        sizes = TaskSizes.of(y, seen, self.units)
        y = self._as_read(y, seen, sizes)
        anywhere = self.anywhere.read(self._located(points), y, seen)
        if not self.known.count:
            return State(anywhere, None, sizes)
        numbers = self.known(points.x)
        if self._encoding_for_loss and self.training:
            numbers = numbers * (torch.rand(len(numbers), device=numbers.device) > KNOWN_INPUT_DROPOUT)
        return State(anywhere, self.at_known.read(self._located(points, numbers), y, seen), sizes)

    def decode(self, state: State, xt: Tensor, mask: Tensor | None) -> CorrelatedMixture:
        answer, anywhere, at_known, is_known = self._mixtures(state, xt)
        (mean, std, logits), (shift, size) = at_known.where(is_known, anywhere), state.sizes or (0, 1)
        unit = size * _wide(self.spread, self)[:, None, None]
        parts = torch.stack([shift + unit * mean, unit * std, logits]).permute(0, 1, 3, 4, 2)  # each [K, B, M, dy]
        loc, scale, logits = parts.to(xt.dtype).to(xt.device)
        return CorrelatedMixture(loc, scale, logits, mask, partial(self.anywhere.correlation, answer))

    def loss(self, batch: Batch) -> Tensor:
        """The mean of the two processes' usual losses, and penalties that shrink as the table grows."""
        per_target = torch.cat([self._scores(part) for part in with_less_padding(batch)], dim=1)
        loss = _wide(self.spread, self).log().sum() - per_target.mean()
        places, rows = self.sizes
        penalty = SMOOTH_PENALTY * self.smooth_terms.square().sum() / places
        own = self.own_terms[:, 1 : 1 + int(self.known.count)]
        penalty = penalty + OWN_PENALTY * own.square().sum() / rows
        unused = sum(weight.sum() for weight in self.at_known.parameters())  # DDP wants a gradient for each weight
        return loss.to(self.dtype).to(self.device) + penalty / 2 + 0 * unused

    def _scores(self, batch: Batch) -> Tensor:
        """[2, B]: each process's log-likelihood per target, in units of the spread."""
        state = self._encode_for_loss(batch)
        _, anywhere, at_known, is_known = self._mixtures(state, batch.xt)
        y, real = self._outputs(batch.yt, batch.target_mask)
        sizes = cast(TaskSizes, state.sizes)
        y = self._as_read(y, real, sizes)
        mean, std, log_weights = torch.stack([anywhere, at_known.where(is_known, anywhere)], dim=2)
        densities = (log_weights + normal_log_density(y, mean, std)).logsumexp(dim=0) - sizes.scale.log()
        return densities.where(real, 0).sum(dim=(1, 3)) / real.any(dim=0).sum(dim=1).clamp_min(1)

    def _mixtures(self, state: State, xt: Tensor) -> tuple[Answer, Tensor, Tensor, Tensor]:
        """The answer for anywhere, both processes' mixtures [3, K, dy, B, M], and which targets [B, M] are known."""
        points, spread = Distinct.of(_wide(xt, self)), _wide(self.spread, self)
        numbers = self.known(points.x)
        answer = self.anywhere.answer(state.anywhere, self._located(points))
        anywhere = at_known = self.anywhere.mixture(state.anywhere, answer, spread)
        if state.at_known and numbers.any():
            own = self.at_known.answer(state.at_known, self._located(points, numbers))
            at_known = self.at_known.mixture(state.at_known, own, spread)
        return answer, anywhere, at_known, numbers[points.which] > 0

    def _located(self, points: Distinct, numbers: Tensor | None = None) -> Located:
        """With the ``numbers`` of the known inputs, for the process that answers at those."""
        distances = (points.x[:, None] - _wide(self.centres, self)).square().sum(dim=-1)
        bumps = (-distances / (2 * _wide(self.bandwidth, self) ** 2)).exp()
        if numbers is None:
            terms = bumps @ _wide(self.smooth_terms[0], self)
        else:
            terms = bumps @ _wide(self.smooth_terms[1], self) + _wide(self.own_terms[:, numbers.to(self.device)], self)
        terms = _wide(self.term_units, self) * terms
        return Located(torch.cat([points.x.expand(self.dim_y, -1, -1), terms], dim=-1), points.which)

    def _outputs(self, y: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """[dy, B, N], and which are observed."""
        y = _wide(y, self)
        seen = full_mask(y, mask)[..., None] & ~y.isnan()
        return y.where(seen, 0).permute(2, 0, 1), seen.permute(2, 0, 1)

    def _as_read(self, y: Tensor, seen: Tensor, sizes: TaskSizes) -> Tensor:
        """In units of their spread within a task."""
        return ((y - sizes.shift) / sizes.scale / _wide(self.spread, self)[:, None, None]).where(seen, 0)


def _wide(values: Tensor, model: NeuralProcess) -> Tensor:
    return values.to(float64_device(model.device)).double()
