"""Outputs that are classes, which have probabilities in place of a mean and an interval."""

from collections import defaultdict

import numpy as np
import torch

from np_lightning.errors import Doubts, gathering_doubts
from np_lightning.likelihoods import Categorical
from np_lightning.models import NeuralProcess
from np_lightning.models.queries import in_chunks
from np_lightning.tabular.conditioning import ConditionedBatch, split_outputs
from np_lightning.tabular.problems import in_problem
from np_lightning.tabular.targets import Targets


def count_classes(model: NeuralProcess) -> int:
    """Zero for a model of numbers."""
    likelihood = model.output_likelihood
    return likelihood.num_parameters if isinstance(likelihood, Categorical) else 0


@torch.no_grad()
def class_parts(model: NeuralProcess, targets: Targets) -> tuple[np.ndarray, list[str]]:
    """The likeliest class and then each one's probability, [1 + classes, rows, dy], and the names of those parts."""
    context, classes = targets.context, range(count_classes(model))
    shares = np.full((len(classes), len(targets.x), len(context.columns.y)), np.nan)
    doubts: Doubts = defaultdict(list)
    for number, (task, rows) in enumerate(targets.rows.items()):
        for series in split_outputs(model, *context.points(task), number):
            with gathering_doubts() as raised:
                chunks = in_chunks(ConditionedBatch(model, [series]).predict, torch.tensor(targets.x[rows])[None])
                found = [torch.cat([each.probability(k) for k in classes]) for each, _ in chunks]
            shares[:, rows[:, None], series.outputs] = torch.cat(found, dim=1).cpu().numpy()
            for cause, places in raised.items():
                doubts[cause] += [in_problem(place, series) for place in places]
    context.warn_of(doubts, list(targets.rows))
    if targets.known is not None:
        shares = np.where(targets.known.isna(), shares, [targets.known == k for k in classes])
    likeliest = np.where(np.isnan(shares[0]), np.nan, shares.argmax(axis=0))
    return np.concatenate([likeliest[None], shares]), ["class", *(f"probability_{k}" for k in classes)]
