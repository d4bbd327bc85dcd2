"""The Neural Processes, one family a file."""

from np_lightning.models.base import NeuralProcess
from np_lightning.models.conditional import CANP, CNP, IPNP
from np_lightning.models.pseudo_token import EQTNP, ISANP, ISANP2, LBANP
from np_lightning.models.transformer import TNPD
