"""Three GPs that each see a task in their own way, and their mixture."""

from collections.abc import Iterable
from typing import NamedTuple

from torch import Tensor

from np_lightning.gp.algebra import Kernel, Points, Posterior
from np_lightning.gp.local_kriging import LocalKriging
from np_lightning.gp.periodic import Periodicity
from np_lightning.gp.warps import NO_CORRECTION, BiasCorrection, Warp

#: By expert: whether its inputs are warped, whether its output is, and whether it has the periodic terms.
WARPS_X, WARPS_Y, IS_PERIODIC = [0, 1, 1], [0, 0, 1], [1, 0, 1]
#: Standardised inputs grow only logarithmically beyond this.
STRAIGHT_WITHIN = 6.0


class Views(NamedTuple):
    """How each expert standardises a task. The warps' parts are [B, E, 1, ·]."""

    x_warp: Warp
    y_warp: Warp
    periodicity: Periodicity
    is_periodic: Tensor  # [E]
    correction: BiasCorrection = NO_CORRECTION  # of the output's mean

    def points(self, x: Tensor) -> Points:
        """[B, P, d] -> [B, E, P, ·]"""
        standard = self.x_warp.forward(x[:, None])
        inside = standard.clamp(-STRAIGHT_WITHIN, STRAIGHT_WITHIN)
        fourier_terms = self.periodicity.columns(x)[:, None] * self.is_periodic[:, None, None]
        return Points.of(inside + (standard - inside).asinh(), fourier_terms)

    def outputs(self, y: Tensor) -> Tensor:
        """[B, P] -> [B, E, P]"""
        return self.y_warp.forward(y[:, None, :, None])[..., 0]

    def unwarped(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """Each [B, E, P], from the experts' own scales to the task's."""
        mean, size, gain = self.moments(mean, variance)
        return mean, size.square() * (gain.square() * variance).expm1()

    def moments(self, mean: Tensor, variance: Tensor) -> list[Tensor]:
        return [part[..., 0] for part in self.y_warp.moments(mean[..., None], variance[..., None], self.correction)]

    def unbiased(self, y: Tensor, seen: Tensor, mean: Tensor, variance: Tensor) -> "Views":
        """With the correction that the experts' leave-one-out predictions [B, E, P] of y [B, P] call for."""
        correction = self.y_warp.correction(
            y[:, None, :, None], seen[:, None, :, None], mean[..., None], variance[..., None]
        )
        return self._replace(correction=correction)

    def of_expert(self, expert: int) -> "Views":
        return Views(
            self.x_warp.select([expert]), self.y_warp.select([expert]), self.periodicity, self.is_periodic[[expert]]
        )


def posterior_of_expert(posterior: Posterior, expert: int) -> Posterior:
    def own(parts: Iterable[Tensor]) -> list[Tensor]:
        return [part[:, [expert]] for part in parts]

    fitted = own([posterior.factor, posterior.whitened, posterior.scale])
    return Posterior(Kernel(*own(posterior.kernel)), Points(*own(posterior.support)), posterior.seen, *fitted)


def mixed(shares: Tensor, means: Tensor, variances: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and variance [B, P] of a mixture with ``shares`` [B, E] of parts [B, E, P]."""
    mean = (shares[..., None] * means).sum(dim=1)
    return mean, (shares[..., None] * (variances + (means - mean[:, None]).square())).sum(dim=1)


class Answer:
    """The mixture's prediction at x [B, M, d], noise included: ``mean`` and ``variance`` are [B, M]."""

    def __init__(
        self, views: Views, posterior: Posterior, shares: Tensor, x: Tensor, kriging: LocalKriging | None = None
    ) -> None:
        self.views, self.posterior, self.shares, self.points = views, posterior, shares, views.points(x)
        self.projection, squared = posterior.project(self.points)
        self.own_means, latent = posterior.marginals(self.points, self.projection)
        self.own_noise = (posterior.scale * posterior.kernel.noise).expand_as(latent)
        self.kriging = kriging
        if kriging is not None:  # then there is one task and one expert
            unexplained = posterior.unexplained(self.points, self.projection) + posterior.kernel.noise
            self.local = kriging.at(self.points.x[0, 0], unexplained[0, 0])
            coarse = self.local.kept.square() * posterior.uncertainty(self.projection) + self.local.beyond
            self.coarse_share = posterior.scale * coarse / latent + 1e-12
            self.own_means, self.own_noise = self.own_means + self.local.shift, self.local.noise[None, None]
            latent = self.coarse_share * latent + self.local.latent
        self.own_variances = latent + self.own_noise
        self.means, variances = views.unwarped(self.own_means, self.own_variances)
        self.mean, self.variance = mixed(shares, self.means, variances)
        self.squared_distances = (shares[..., None, None] * squared).sum(dim=1).mT  # [B, M, N]
        self.noise_share = (shares[..., None] * self.own_noise / self.own_variances).sum(dim=1)
        self.agreement = (shares[..., None] * variances).sum(dim=1) / self.variance

    def covariance(self, block: int, noise: bool) -> Tensor:
        """Within each run of ``block`` targets: [B, M / block, block, block]."""

        def outer(values: Tensor) -> Tensor:
            runs = values.reshape(*self.means.shape[:2], -1, block)
            return runs[..., :, None] * runs[..., None, :]

        own = self.posterior.covariance(self.points, self.projection, block)
        if self.kriging is not None:
            fine = outer(self.local.latent.sqrt()) * self.kriging.among(self.local.places.unflatten(0, (-1, block)))
            own = outer(self.coarse_share.sqrt()) * own + fine
        if noise:
            own = own + self.own_noise.unflatten(-1, (-1, block)).diag_embed()
        _, size, gain = self.views.moments(self.own_means, self.own_variances)
        each = outer(size) * (outer(gain) * own).expm1() + outer(self.means - self.mean[:, None])
        return (self.shares[..., None, None, None] * each).sum(dim=1)
