"""A trained model under another likelihood, from which to train on."""

from typing import cast

import torch
from torch import Tensor, nn

from np_lightning.errors import UsageError
from np_lightning.likelihoods import LikelihoodSpec, likelihood_from
from np_lightning.models.base import NeuralProcess
from np_lightning.nn.mlp import Head
from np_lightning.storage.checkpoint_format import init_parameters

#: Components that start alike would stay alike, so their log-stds start up to this far from the old head's.
SPREAD = 0.2


@torch.no_grad()
def with_likelihood(model: NeuralProcess, likelihood: LikelihoodSpec) -> NeuralProcess:
    """All its weights but the head's last layer, which keeps the means and stds where both likelihoods have them."""
    old, new = model.output_likelihood, likelihood_from(likelihood, model.hparams.get("num_components", 1))
    if repr(new) == repr(old):
        return model
    if "likelihood" not in init_parameters(type(model)):
        raise UsageError(f"{type(model).__name__} cannot take the likelihood {new}.")
    if (new.num_features, repr(new.support)) != (old.num_features, repr(old.support)):
        raise UsageError(f"These weights have learned to read values of the likelihood {old}, not those of {new}.")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # so that every run from these weights has the same start
        changed = type(model)(**{**model.hparams, "likelihood": likelihood}).to(model.device, model.dtype)
    heads = {name: part for name, part in model.named_modules() if isinstance(part, Head)}
    inside = tuple(f"{name}." for name in heads)
    kept = {name: weight for name, weight in model.state_dict().items() if not name.startswith(inside)}
    changed.load_state_dict(kept, strict=False)
    for name, head in heads.items():
        _carry_over(head, cast(Head, changed.get_submodule(name)))
    changed.units = model.units
    changed.remember_training(model.trained_on)
    return changed.train(model.training)


def _carry_over(old: Head, new: Head) -> None:
    *hidden, (source, target) = zip(old.mlp, new.mlp, strict=True)
    for old_layer, new_layer in hidden:
        new_layer.load_state_dict(old_layer.state_dict())
    if not (old.likelihood.location_scale and new.likelihood.location_scale):
        return
    assert isinstance(source, nn.Linear) and isinstance(target, nn.Linear)
    target.weight.zero_()
    target.bias.zero_()
    (old_means, old_stds, old_offsets), (means, stds, offsets) = _rows(old), _rows(new)
    for theirs, ours in ((old_means, means), (old_stds, stds)):
        target.weight[ours], target.bias[ours] = source.weight[theirs].mean(dim=0), source.bias[theirs].mean(dim=0)
    apart = torch.linspace(-SPREAD, SPREAD, len(stds)) if len(stds) > 1 else torch.zeros(1)
    target.bias[stds] += (old_offsets.mean() - offsets + apart)[:, None]


def _rows(head: Head) -> tuple[Tensor, Tensor, Tensor]:
    """The last layer's rows for the means and for the stds, each [K, dy], and what the head adds to the latter."""
    numbers = torch.arange(cast(nn.Linear, head.mlp[-1]).out_features)
    means, stds, *others = map(torch.atleast_2d, head.likelihood.split(numbers))
    if head.likelihood.joint:  # the function's std, and not the noise's
        return means, others[0], torch.zeros(1)
    return means, stds, getattr(head, "raw_std_offsets", torch.zeros(1))
