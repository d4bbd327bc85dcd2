"""The LightningModule that every Neural Process extends."""

import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self, cast

import torch
from lightning.pytorch import Callback, LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.distributions import Distribution
from torchmetrics import Metric

from np_lightning.batch import Batch, full_mask, observed_points, zero_padding
from np_lightning.checks.extrapolation import warn_if_unlike_training
from np_lightning.checks.extras import ExtraInputs
from np_lightning.checks.inputs import InputRules
from np_lightning.distributions import IndependentPrediction, Prediction
from np_lightning.distributions.marginals import as_prediction
from np_lightning.distributions.supports import is_real_line
from np_lightning.errors import FileWarning, UsageError, require_positive
from np_lightning.likelihoods import Likelihood, LikelihoodSpec, likelihood_from
from np_lightning.loops.compiled_step import CompiledStep
from np_lightning.loops.data_units import agree_with_data
from np_lightning.loops.scoreboard import Scoreboard
from np_lightning.loops.step_log import StepLog
from np_lightning.models.attention_weights import attention_weights, named_like
from np_lightning.models.conditioned import Conditioned, Context, generator_states
from np_lightning.models.sampling import SamplePaths, draw_functions
from np_lightning.nn.repeated import RepeatedBlock
from np_lightning.optim.recipe import Recipe
from np_lightning.runtime.precision import clip_gradients
from np_lightning.storage import checkpoint_format
from np_lightning.storage.restoring import restore
from np_lightning.storage.training_limits import may_have_gaps
from np_lightning.storage.units import Units


class NeuralProcess(LightningModule):
    """Reads context points and predicts a distribution over targets.

    A subclass writes ``encode`` and ``decode``, and ``loss`` only where it is not the log-likelihood.
    Both receive tensors that have been checked and cast, with zeros in place of padding.

    Args:
        dim_x: Size of an input.
        dim_y: Size of an output.
    """

    #: The name in tables, where it differs from the class's.
    display_name: ClassVar[str | None] = None
    #: Whether ``yc`` may hold partly observed points, with NaN for "not observed". Otherwise they are refused.
    accepts_missing: bool = False
    #: Whether ``log_prob`` is a joint density, and so not comparable with the marginal models' scores.
    joint: bool = False
    #: Whether a target's mean and std are the same whichever other targets are asked for.
    independent_targets: ClassVar[bool] = True
    #: Whether the model takes its scale from each context. It then gets float64 as given, and up to ``dim_x`` inputs.
    #: On a device that has no float64, ``condition`` leaves its points on the CPU.
    scales_from_context: ClassVar[bool] = False
    #: Whether it is translation equivariant. It then gets its inputs, but not its outputs, in that way.
    follows_context: ClassVar[bool] = False
    #: Whether the shapes of all its tensors follow from the batch's shapes, as ``compile_step`` needs.
    static_shapes: ClassVar[bool] = True
    #: What it calls the blocks in which pseudo-tokens read the context, and those in which targets read the tokens.
    token_roles: ClassVar[tuple[str, str] | None] = None
    #: The further inputs that its ``encode`` names.
    extra_inputs: ClassVar[ExtraInputs] = ExtraInputs()

    #: Further torchmetrics to score with, by name. ``UserMetrics`` says what each is given.
    extra_metrics: Mapping[str, Metric] = {}
    #: The class, arguments and limits of the data that it was trained on, where they are known.
    trained_on: dict[str, Any] | None = None

    #: What ``set_outputs`` has chosen. Without it, an output is any real number.
    output_likelihood: Likelihood = Likelihood()

    _flags_gaps = False  # whether ``read_outputs`` says which values are missing
    _draws_in_encode = False  # whether a pickled conditioning has to repeat random draws
    _in_training_step = False
    _encoding_for_loss = False
    _compiled_step: CompiledStep | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.extra_inputs = ExtraInputs.of(cls.__name__, cls.encode)

    def __init__(self, dim_x: int = 1, dim_y: int = 1) -> None:
        super().__init__()
        require_positive(dim_x=dim_x, dim_y=dim_y)
        self.save_hyperparameters(logger=False)  # collects the subclass's arguments too
        checkpoint_format.keep_own_arguments(self)
        self.dim_x, self.dim_y = dim_x, dim_y
        self.recipe = Recipe()
        self.units: Units | None = None  # of the table that it was trained on, in which ``condition`` then works
        self.scores: dict[str, dict[str, float]] = {}  # of the latest evaluation, by split

    def set_outputs(self, likelihood: LikelihoodSpec, accepts_missing: bool = False, num_components: int = 1) -> None:
        """For a constructor, before it sizes its embedding by ``dim_read`` and gives its head ``output_likelihood``."""
        self.output_likelihood = likelihood_from(likelihood, num_components)
        self.joint = type(self).joint or self.output_likelihood.joint
        if not isinstance(self.hparams.get("likelihood"), str | None):  # a checkpoint holds it as text
            self.hparams["likelihood"] = repr(self.output_likelihood)
        if accepts_missing:
            self.accepts_missing = self._flags_gaps = True

    @property
    def dim_features(self) -> int:
        return self.dim_y * self.output_likelihood.num_features

    @property
    def dim_read(self) -> int:
        return 2 * self.dim_features if self._flags_gaps else self.dim_features

    def output_features(self, y: Tensor) -> Tensor:
        """[B, N, dy] -> [B, N, dim_features], with NaN for all features of a gap."""
        missing = y.isnan()
        features = self.output_likelihood.features(y.masked_fill(missing, 0))
        return features.masked_fill(missing[..., None], torch.nan).flatten(-2)

    def read_outputs(self, y: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """[B, N, dim_read] without NaN, and a mask that drops points with nothing observed, unless all are such."""
        if not self._flags_gaps:
            return self.output_likelihood.features(y).flatten(-2), mask
        features, seen = self.output_features(y), observed_points(y, mask)
        missing = features.isnan()
        read = torch.cat([features.masked_fill(missing, 0), missing.to(features.dtype)], dim=-1)
        return read, seen.where(seen.any(dim=1, keepdim=True), full_mask(y, mask))

    def encode(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> Any:
        """Do all the context's work, random draws included, and return what ``decode`` needs.

        Any further argument is filled from the batch's ``extras``, by its name.
        """
        raise NotImplementedError

    def encode_batch(self, batch: Batch) -> Any:
        """``encode``, with the further inputs that it names. A loss of your own starts here."""
        return self.encode(batch.xc, batch.yc, batch.context_mask, **self.extra_inputs.among(batch.extras))

    def _encode_for_loss(self, batch: Batch) -> Any:
        """For a model whose loss needs another state, which must still pass through a subclass's ``encode``."""
        self._encoding_for_loss = True
        try:
            return self.encode_batch(batch)
        finally:
            self._encoding_for_loss = False

    def decode(self, state: Any, xt: Tensor, mask: Tensor | None) -> Distribution:
        """Return a distribution with batch shape [B] and event shape [M, dy]."""
        raise NotImplementedError

    def loss(self, batch: Batch) -> Tensor:
        """Negative log-likelihood per target, averaged over tasks."""
        prediction = as_prediction(self(batch), batch.target_mask)
        can_average = isinstance(prediction, IndependentPrediction) and is_real_line(prediction.support)
        if can_average and batch.yt_mean is not None and batch.yt_std is not None:
            mean = batch.yt_mean.masked_fill(batch.yt.isnan(), torch.nan)
            log_prob = cast(IndependentPrediction, prediction).expected_log_prob(mean, batch.yt_std)
        else:
            log_prob = prediction.log_prob(batch.yt)
        return -(log_prob / batch.count_targets()).mean()

    def forward(self, batch: Batch) -> Prediction:
        """``condition`` and one query, without the checks. Padding must hold zeros."""
        return as_prediction(self.decode(self.encode_batch(batch), batch.xt, batch.target_mask), batch.target_mask)

    def condition(self, xc: Tensor, yc: Tensor, mask: Tensor | None = None, **extras: Tensor) -> Conditioned:
        """Read a context and return ``predict(xt, mask=None)``, which can be called many times, updated and pickled.

        Args:
            xc: [B, N, dx]
            yc: [B, N, dy]
            mask: [B, N], True for real points.
            extras: The further inputs that its ``encode`` names, each [B, ...].
        """
        context = self.input_rules.checked_context(xc, yc, mask)
        extras = self._checked_extras(extras, len(xc))
        self.warn_of_context(*context)
        generators = generator_states(self.device) if self._draws_in_encode and not self._in_training_step else None
        with self.predicting():
            predict = Conditioned(self, self.encode(*context, **extras), Context(xc, yc, mask), Context(*context))
        predict.generators, predict.extras = generators, {name: part.clone() for name, part in extras.items()}
        return predict

    def _checked_extras(self, extras: dict[str, Tensor], num_tasks: int) -> dict[str, Tensor]:
        return self.extra_inputs.checked(extras, num_tasks, self.device, cast(torch.dtype, self.dtype))

    @contextmanager
    def predicting(self) -> Iterator[None]:
        """Eval mode, so that no prediction depends on the mode. A loss that calls ``condition`` keeps its dropout."""
        in_train_mode = [] if self._in_training_step else [module for module in self.modules() if module.training]
        try:
            for module in in_train_mode:
                module.training = False
            yield
        finally:
            for module in in_train_mode:
                module.training = True

    @property
    def input_rules(self) -> InputRules:
        return InputRules(
            type(self),
            self.dim_x,
            self.dim_y,
            self.output_likelihood,
            self.units,
            self.accepts_missing,
            was_asked_for_gaps=bool(self.hparams.get("accepts_missing")),
            scales_from_context=self.scales_from_context,
            translation_equivariant=self.follows_context,
            device=self.device,
            dtype=cast(torch.dtype, self.dtype),
        )

    def takes_inputs(self, count: int) -> bool:
        return self.input_rules.takes_inputs(count)

    def warn_of_context(self, xc: Tensor, yc: Tensor, mask: Tensor | None) -> None:
        warn_if_unlike_training(self.input_rules, self.trained_on, "context", xc, yc)

    def warn_of_targets(self, state: Any, xt: Tensor, mask: Tensor | None) -> None:
        warn_if_unlike_training(self.input_rules, self.trained_on, "target", xt)

    def sample_functions(
        self, xc: Tensor, yc: Tensor, xt: Tensor, num_samples: int = 1, mask: Tensor | None = None, **extras: Tensor
    ) -> Tensor:
        """Draw coherent functions at ``xt``: [num_samples, B, M, dy]. ``mask`` is the context's."""
        if self.output_likelihood.joint:
            with torch.no_grad():
                return self.sample_paths(xc, yc, num_samples, mask, **extras)(xt, noise=True)
        return draw_functions(self.condition, xc, yc, xt, num_samples, mask, self.device, extras)

    def sample_paths(
        self, xc: Tensor, yc: Tensor, num_samples: int = 1, mask: Tensor | None = None, **extras: Tensor
    ) -> SamplePaths:
        """Draw noiseless functions, to be evaluated later and anywhere. It needs the likelihood ``low_rank``."""
        return SamplePaths(self.condition(xc, yc, mask, **extras), xc, num_samples)

    def attention(
        self, xc: Tensor, yc: Tensor, xt: Tensor, mask: Tensor | None = None, **extras: Tensor
    ) -> dict[str, Tensor]:
        """Each block's attention weights, [B, heads, readers, sources], by its name. ``mask`` is the context's.

        The last axis sums to one. Where a head can attend to nothing, that is one more source, the last.
        """
        xc, yc, mask = self.input_rules.checked_context(xc, yc, mask)
        xt, _ = self.input_rules.checked_targets(xt, None, len(xc), xc.shape[-1])
        yt, extras = yc.new_zeros(*xt.shape[:2], self.dim_y), self._checked_extras(extras, len(xc))
        return attention_weights(self, Batch(xc, yc, xt, yt, mask, extras=extras))

    def join_attention(self, name: str, pieces: list[Tensor], state: Any, batch: Batch) -> Tensor | None:
        """A block's weights, from those of each of its calls. By default those were for chunks of its readers."""
        return torch.cat(pieces, dim=-2)

    def token_attention(self, weights: dict[str, Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Of the ``attention`` weights: those of tokens for the context, and those of targets for tokens."""
        assert self.token_roles is not None
        return named_like(weights, self.token_roles[0]), named_like(weights, self.token_roles[1])

    def configure_blocks(self, compile: bool = False, recompute: bool = False) -> None:
        """Set how the repeated blocks run while training. Neither setting changes the function.

        Args:
            compile: Compile each kind of block once, for all layers.
            recompute: Keep only a block's inputs, and redo the rest in the backward pass.
        """
        for block in self.modules():
            if isinstance(block, RepeatedBlock):
                block.configure(compile, recompute)

    def compile_step(self, enabled: bool = True) -> None:
        """Train with the whole loss as one compiled graph, on batches padded to the data's ``padded_shapes()``."""
        if enabled and not self.static_shapes:
            raise UsageError(
                f"{type(self).__name__} sizes its work by the context's values, so its step cannot be one graph. "
                "Use --compile true or false."
            )
        self._compiled_step = CompiledStep() if enabled else None

    def setup(self, stage: str) -> None:
        agree_with_data(self, getattr(self.trainer, "datamodule", None), training=stage == "fit")

    def remember_training(self, data: dict[str, Any] | None) -> None:
        """A network has to learn to read a point that lacks some outputs, which a table without any cannot teach."""
        self.trained_on = data
        if self.hparams.get("accepts_missing"):
            self.accepts_missing = self.dim_y == 1 or data is None or may_have_gaps(data)

    def check_sizes(self, batch: Batch) -> None:
        if not self.takes_inputs(batch.xc.shape[-1]) or batch.yc.shape[-1] != self.dim_y:
            raise UsageError(
                f"The model has dim_x={self.dim_x} and dim_y={self.dim_y}, "
                f"but the data has dim_x={batch.xc.shape[-1]} and dim_y={batch.yc.shape[-1]}."
            )

    def _on_before_batch_transfer(self, batch: Any, dataloader_idx: int = 0) -> Any:
        """Private in Lightning. It calls the public hook, which a DataModule's own would replace."""
        batch = super()._on_before_batch_transfer(batch, dataloader_idx)
        if isinstance(batch, Batch):
            self.inspect_on_cpu(batch)
        return batch

    def inspect_on_cpu(self, batch: Batch) -> None:
        """Look at a Trainer's batch before it moves to the device, where reading a value would make the CPU wait."""
        self.input_rules.check_batch(batch)
        if unread := set(batch.extras or ()) - set(self.extra_inputs.among(batch.extras)):
            name = type(self).__name__
            warnings.warn(f"{name}.encode does not read the task's {', '.join(sorted(unread))}.", stacklevel=1)

    def _prepared(self, batch: Batch) -> Batch:
        self.check_sizes(batch)
        xc, yc = (zero_padding(part, batch.context_mask) for part in (batch.xc, batch.yc))
        xt, yt = (zero_padding(part, batch.target_mask) for part in (batch.xt, batch.yt))
        return batch._replace(xc=xc, yc=yc, xt=xt, yt=yt)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        batch, self._in_training_step = self._prepared(batch), True
        try:
            return self._compiled_step.loss(self, batch) if self._compiled_step else self.loss(batch)
        finally:
            self._in_training_step = False

    def validation_step(self, batch: Batch | None, batch_idx: int, dataloader_idx: int = 0) -> Tensor | None:
        """Returns the log-likelihood per target of each task that has an observed one."""
        if batch is None:  # this rank has no batch left in the last round
            return None
        batch = self._prepared(batch)
        return self._scoreboard.add(dataloader_idx, as_prediction(self(batch), batch.target_mask), batch, self.units)

    def on_validation_epoch_start(self) -> None:
        self._scoreboard = Scoreboard(self, self.extra_metrics, self.dim_y)

    def on_validation_epoch_end(self) -> None:
        self.scores = self._scoreboard.publish(self)

    test_step = validation_step
    on_test_epoch_start = on_validation_epoch_start
    on_test_epoch_end = on_validation_epoch_end

    def configure_callbacks(self) -> list[Callback]:
        callbacks = self.trainer.callbacks  # type: ignore[attr-defined]
        return [] if any(isinstance(callback, StepLog) for callback in callbacks) else [StepLog()]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        total_steps = self.trainer.estimated_stepping_batches
        if not 0 <= total_steps < math.inf:
            raise UsageError(
                "The learning rate's schedule needs the run's length, and the batches are endless. "
                "Pass Trainer(max_steps=...)."
            )
        optimizer, scheduler = self.recipe.build(self, max(1, int(total_steps)))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: float | None = None, gradient_clip_algorithm: str | None = None
    ) -> None:
        if gradient_clip_val:
            clip_gradients(self, optimizer, gradient_clip_val, gradient_clip_algorithm)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint_format.describe(checkpoint, self, getattr(self.trainer, "datamodule", None))

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: str | Path,
        map_location: str | torch.device | None = None,
        strict: bool | None = None,
        weights_only: bool | None = None,
        **init_args: Any,
    ) -> Self:
        """``np_lightning.load``, for a model of this class. Lightning's loader imports code that a checkpoint names.

        ``strict`` and ``init_args`` are as in Lightning. Whatever ``weights_only`` says, no pickled code is run.
        """
        if not isinstance(map_location, str | torch.device | None):
            raise UsageError(f"map_location must name a device, such as 'cpu' or 'cuda:0', got {map_location!r}.")
        if reason := checkpoint_format.why_unfinished(checkpoint_path):
            warnings.warn(reason, FileWarning, stacklevel=2)
        model = restore(checkpoint_format.read(checkpoint_path), NeuralProcess, init_args, strict=strict is not False)
        if not isinstance(model, cls):
            raise UsageError(
                f"{checkpoint_path} holds a model of class {type(model).__name__}, not {cls.__name__}. "
                "np_lightning.load opens any."
            )
        return model.to(map_location or "cpu")
