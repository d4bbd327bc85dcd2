"""A few float64 numbers that change when what a model computes changes, and only then."""

import json
import math
import warnings
from functools import cache
from typing import Any

import numpy as np
import torch

from np_lightning.batch import Batch
from np_lightning.distributions.supports import moved_inside
from np_lightning.models import MODELS, NeuralProcess
from np_lightning.runtime.seeding import stream_rng
from np_lightning.storage.checkpoint_format import plain

TASKS, CONTEXT, TARGETS = 2, 6, 3
#: Far above what another machine's rounding gives.
TOLERANCE = 1e-7


def fingerprint(model: NeuralProcess) -> list[float] | None:
    """Of its class and arguments, whatever its weights are. None unless it can be rebuilt and repeats in float64."""
    cls: type = type(model)
    return _fingerprint(cls, json.dumps(plain(model.hparams)))


def same_function(first: list[float] | None, second: list[float] | None) -> bool:
    """True too where either is unknown."""
    return not (first and second) or np.allclose(first, second, rtol=TOLERANCE, atol=1e-12)


@cache
def _fingerprint(cls: Any, arguments: str) -> list[float] | None:
    def build_and_probe() -> list[float]:
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False), warnings.catch_warnings(action="ignore"):
            torch.default_generator.manual_seed(0)
            return probe(cls(**json.loads(arguments)))

    try:
        numbers = build_and_probe()
        repeats = cls in MODELS or same_function(numbers, build_and_probe())  # one may draw from numpy
    except Exception:  # a user's model need not take these sizes, and its run must still get a record
        return None
    return numbers if repeats and all(map(math.isfinite, numbers)) else None


def probe(model: NeuralProcess) -> list[float]:
    """For fixed weights and a fixed batch: mixes of the means and the stds, the score, loss and gradient norm.

    It overwrites the model's weights.
    """
    model.double()
    for name, weight in model.named_parameters():
        drawn = torch.from_numpy(stream_rng(0, name).standard_normal(tuple(weight.shape)))
        is_gain = weight.ndim == 1 and name.endswith("weight")
        weight.data = drawn / math.sqrt(weight[0].numel()) if weight.ndim > 1 else 0.1 * drawn + is_gain
    rng = stream_rng(0, "fingerprint")
    shapes = [(TASKS, count, size) for count in (CONTEXT, TARGETS) for size in (model.dim_x, model.dim_y)]
    xc, yc, xt, yt, mix = (torch.from_numpy(rng.uniform(-1, 1, shape)) for shape in (*shapes, shapes[-1]))
    yc, yt = (moved_inside(model.output_likelihood.support, y) for y in (yc, yt))
    batch = Batch(xc, yc, xt, yt)

    torch.default_generator.manual_seed(0)
    with torch.no_grad():
        prediction = model.eval()(batch)
        outputs = [(prediction.mean * mix).sum(), (prediction.stddev * mix).sum(), prediction.log_prob(yt).sum()]
    with torch.enable_grad():
        (loss := model.train().loss(batch)).backward()
    norm = torch.nn.utils.get_total_norm([weight.grad for weight in model.parameters() if weight.grad is not None])
    return [value.item() for value in (*outputs, loss, norm)]
