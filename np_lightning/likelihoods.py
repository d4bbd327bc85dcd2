"""Likelihoods: what kind of value an output is, and which distribution a model's head predicts for it.

In configs and checkpoints a likelihood is text: a name, with any arguments as in Python, such as ``categorical(5)``.
"""

import ast
import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, distributions
from torch.distributions import Distribution, constraints
from torch.distributions.constraints import Constraint

from np_lightning.distributions import IndependentNormal, IndependentPrediction, LowRankMixture, Prediction
from np_lightning.distributions.marginals import Marginals
from np_lightning.distributions.supports import is_real_line
from np_lightning.distributions.values import Counts, FiniteStudentT, NumberedClasses, ZeroOrGamma
from np_lightning.errors import UsageError, require_positive, suggestion
from np_lightning.mixture import IndependentMixture
from np_lightning.storage.checkpoint_format import class_path_of, imported_class, plain, subclasses

#: Text, a Likelihood, its class, or None for the model's own. It is no union, which the parser would take apart.
LikelihoodSpec = Any

#: The logarithms of means and of shapes stay within these, where float32 holds a variance and a density.
LOG_MEANS, LOG_SHAPES = (-25.0, 25.0), (-7.0, 9.0)


class Likelihood:
    """A subclass sets ``num_parameters`` and ``support``, and writes ``distribution``. It holds no weights.

    Its constructor's arguments must be plain values, since they go into the checkpoint.
    """

    #: The numbers that the head gives for each output.
    num_parameters: int
    #: The values that an output can take.
    support: Constraint = constraints.real
    #: Whether the first two parameters are a location and a scale. The head then makes the scale positive.
    location_scale: ClassVar[bool] = False
    #: Whether it predicts all targets together, so that its score is a joint density.
    joint: ClassVar[bool] = False
    #: The numbers that ``features`` makes of each output.
    num_features: int = 1
    #: Where a head's raw scales start, if it learns such offsets.
    scale_offsets: Sequence[float] | None = None

    _arguments: tuple[tuple, dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        likelihood = super().__new__(cls)
        likelihood._arguments = args, kwargs
        return likelihood

    def __repr__(self) -> str:
        """The text that ``likelihood_from`` makes it of."""
        name = next((name for name, cls in LIKELIHOODS.items() if cls is type(self)), class_path_of(type(self)))
        args, kwargs = plain(self._arguments)
        arguments = [*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())]
        return f"{name}({', '.join(arguments)})" if arguments else name

    def distribution(self, *parameters: Tensor) -> Distribution:
        """A distribution of single values, from ``num_parameters`` unconstrained tensors, each [B, M, dy]."""
        raise NotImplementedError

    def features(self, y: Tensor) -> Tensor:
        """How a model reads the context's outputs: [...] -> [..., num_features]. Counts and amounts are compressed."""
        return (y if is_real_line(self.support) else y.asinh())[..., None]

    def split(self, raw: Tensor) -> Sequence[Tensor]:
        """[..., num_parameters dy] -> the parameters, each [..., dy]"""
        return raw.chunk(self.num_parameters, dim=-1)

    def predict(self, parameters: Sequence[Tensor], mask: Tensor | None) -> Prediction:
        return Marginals(self.distribution(*parameters), mask)


class Gaussian(Likelihood):
    num_parameters = 2
    location_scale = True

    def predict(self, parameters: Sequence[Tensor], mask: Tensor | None) -> IndependentPrediction:
        mean, std = parameters
        return IndependentNormal(mean, std, mask)


class Mixture(Likelihood):
    """Of Gaussians, for skewed or heavy tails and for several peaks."""

    location_scale = True

    def __init__(self, num_components: int = 3) -> None:
        require_positive(num_components=num_components)
        self.num_components, self.num_parameters = num_components, 3 * num_components

    @property
    def scale_offsets(self) -> Sequence[float]:  # type: ignore[override]
        """Components that start equally wide are slow to take different jobs."""
        return torch.linspace(-1.5, -0.5, self.num_components).tolist()

    def split(self, raw: Tensor) -> Sequence[Tensor]:
        """Means, raw stds and logits."""
        return _three_for_each_component(raw, self.num_components)

    def predict(self, parameters: Sequence[Tensor], mask: Tensor | None) -> IndependentPrediction:
        means, stds, logits = parameters
        return IndependentMixture(means, stds, logits, mask)


class LowRank(Likelihood):
    """One Gaussian over all targets and outputs, with the covariance F Fᵀ plus noise, or a mixture of a few.

    Args:
        rank: Columns of F.
        num_components: Equally likely Gaussians, which can express doubt about a function's scale and smoothness.
        span: About how far apart two targets can lie, along an input. The head puts the factors on waves of up to
            twice that length. With None it gives them directly, as ConvGNP does.
    """

    location_scale = True
    joint = True

    def __init__(self, rank: int = 64, num_components: int = 1, span: float | None = 5.0) -> None:
        require_positive(rank=rank, num_components=num_components, span=1 if span is None else span)
        if span is not None and rank % 2:
            raise UsageError(f"low_rank needs an even rank, since each wave has a sine and a cosine. Got {rank}.")
        self.rank, self.num_components, self.span = rank, num_components, span
        self.num_parameters, self.scale_offsets = 3 * num_components, [-2.0] * num_components

    def split(self, raw: Tensor) -> Sequence[Tensor]:
        """Means, the noise's raw stds, and the logarithms of the function's."""
        return _three_for_each_component(raw, self.num_components)

    def predict(self, parameters: Sequence[Tensor], mask: Tensor | None) -> LowRankMixture:
        """The head adds a fourth parameter: rows of F at length one, [K, B, M, dy, R]."""
        means, noise, log_sizes, directions = parameters
        return LowRankMixture(means, log_sizes.exp()[..., None] * directions, noise, mask)


def _three_for_each_component(raw: Tensor, num_components: int) -> list[Tensor]:
    """[..., 3 dy K] -> three of [K, ..., dy]"""
    parts = raw.unflatten(-1, (3, -1, num_components)).unbind(dim=-3)
    return [part.movedim(-1, 0).contiguous() for part in parts]


class StudentT(Likelihood):
    """For outliers. It has more than two degrees of freedom, and so a finite std."""

    num_parameters = 3
    location_scale = True

    def distribution(self, *parameters: Tensor) -> Distribution:
        loc, scale, log_freedom = parameters
        freedom = 2.01 + 3 * log_freedom.clamp(max=4).exp()
        return FiniteStudentT(freedom, loc, scale)


class Bernoulli(Likelihood):
    """For 0 or 1. The mean is the probability of 1."""

    num_parameters = 1
    support = constraints.boolean

    def distribution(self, *parameters: Tensor) -> Distribution:
        return distributions.Bernoulli(logits=parameters[0], validate_args=False)

    def features(self, y: Tensor) -> Tensor:
        return 2 * y[..., None] - 1


class Categorical(Likelihood):
    """For classes that are numbered from 0."""

    def __init__(self, num_classes: int) -> None:
        if num_classes < 2:
            raise UsageError(f"categorical needs at least two classes, got {num_classes}.")
        self.num_parameters = self.num_features = num_classes
        self.support = constraints.integer_interval(0, num_classes - 1)

    def distribution(self, *parameters: Tensor) -> Distribution:
        return NumberedClasses(logits=torch.stack(parameters, dim=-1), validate_args=False)

    def features(self, y: Tensor) -> Tensor:
        return (y[..., None] == torch.arange(self.num_features, device=y.device)).to(y.dtype)


class NegativeBinomial(Likelihood):
    """For counts that vary as much as a Poisson's, or more: variance = mean + mean² / shape."""

    num_parameters = 2
    support = constraints.nonnegative_integer

    def distribution(self, *parameters: Tensor) -> Distribution:
        log_mean, log_shape = parameters[0].clamp(*LOG_MEANS), parameters[1].clamp(*LOG_SHAPES)
        return Counts(log_shape.exp(), logits=log_mean - log_shape, validate_args=False)


class Hurdle(Likelihood):
    """For zero or a positive amount, such as a day's rain: the odds of any, and a gamma distribution of how much."""

    num_parameters = 3
    num_features = 2
    support = constraints.nonnegative

    def distribution(self, *parameters: Tensor) -> Distribution:
        logit, log_mean, log_shape = parameters[0], parameters[1].clamp(*LOG_MEANS), parameters[2].clamp(*LOG_SHAPES)
        return ZeroOrGamma(logit, log_shape.exp(), (log_shape - log_mean).exp())

    def features(self, y: Tensor) -> Tensor:
        return torch.stack([2 * y.sign() - 1, y.where(y > 0, 1).log() / 2], dim=-1)


LIKELIHOODS: dict[str, type[Likelihood]] = {
    "gaussian": Gaussian,
    "mixture": Mixture,
    "low_rank": LowRank,
    "student_t": StudentT,
    "bernoulli": Bernoulli,
    "categorical": Categorical,
    "negative_binomial": NegativeBinomial,
    "hurdle": Hurdle,
}


def likelihood_from(spec: LikelihoodSpec, num_components: int = 1) -> Likelihood:
    """``num_components`` is the model's own setting, which None and a bare ``mixture`` or ``low_rank`` follow."""
    require_positive(num_components=num_components)
    if spec in (None, "mixture") and num_components > 1:
        return Mixture(num_components)
    if spec == "low_rank" and num_components > 1:
        return LowRank(num_components=num_components)
    if spec is None:
        return Gaussian()
    if isinstance(spec, Likelihood):
        return spec
    cls, args, kwargs = (spec, [], {}) if isinstance(spec, type) and issubclass(spec, Likelihood) else _parsed(spec)
    try:
        return cls(*args, **kwargs)
    except TypeError as error:
        raise UsageError(
            f"The likelihood '{spec}' has the wrong arguments: {error}. Give them as in categorical(5)."
        ) from error


def _parsed(text: Any) -> tuple[Callable[..., Likelihood], list[Any], dict[Any, Any]]:
    """It runs nothing, and imports nothing, since the text may come from a checkpoint."""
    mistake = UsageError(f"A likelihood is a name with any arguments, such as hurdle or categorical(5), not {text!r}.")
    if not isinstance(text, str) or not (parts := re.fullmatch(r"([\w.<>]+)(\(.*\))?", text.strip())):
        raise mistake
    try:
        call: Any = ast.parse(f"call{parts[2] or '()'}", mode="eval").body
        args = [ast.literal_eval(each) for each in call.args]
        kwargs = {each.arg: ast.literal_eval(each.value) for each in call.keywords}
    except (SyntaxError, ValueError, AttributeError) as error:
        raise mistake from error
    return _class_named(parts[1]), args, kwargs


def _class_named(name: str) -> type[Likelihood]:
    if "." in name:
        return imported_class(name, Likelihood)
    known = {cls.__name__: cls for cls in subclasses(Likelihood)} | LIKELIHOODS
    if name not in known:
        raise UsageError(
            f"There is no likelihood '{name}'.{suggestion(name, LIKELIHOODS)} Ours are {', '.join(LIKELIHOODS)}. "
            "If it is yours, pass --import FILE.py."
        )
    return known[name]
