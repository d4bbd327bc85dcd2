"""Predictive distributions."""

from np_lightning.distributions.base import IndependentPrediction, Prediction
from np_lightning.distributions.draws import DrawMixture, NormalMixture
from np_lightning.distributions.low_rank import LowRankMixture
from np_lightning.distributions.normal import IndependentNormal, JointNormal
from np_lightning.distributions.rescaled import Rescaled

__all__ = [
    "DrawMixture",
    "IndependentNormal",
    "IndependentPrediction",
    "JointNormal",
    "LowRankMixture",
    "NormalMixture",
    "Prediction",
    "Rescaled",
]
