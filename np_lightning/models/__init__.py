"""The Neural Processes, one family a file."""

from np_lightning.migrations.moved_names import retired_class
from np_lightning.models.base import NeuralProcess
from np_lightning.models.bootstrap import BANP, BNP
from np_lightning.models.conditional import CANP, CNP, IPNP
from np_lightning.models.convcnp import ConvCNP, ConvGNP
from np_lightning.models.equivariant import TEISANP, TETNP
from np_lightning.models.grid_convcnp import GridConvCNP
from np_lightning.models.kernel import KernelNP
from np_lightning.models.latent import ANP, NP
from np_lightning.models.lattice import LatticeISANP
from np_lightning.models.local import LocalISANP
from np_lightning.models.pooled import PooledNP
from np_lightning.models.pseudo_token import EQTNP, ISANP, ISANP2, LBANP
from np_lightning.models.stream import StreamISANP
from np_lightning.models.transformer import TNPA, TNPD, TNPND

#: In the order of the paper's tables, and then those that it lacks. GridConvCNP, which takes only images, is left out.
MODELS = (
    *(CNP, CANP, NP, ANP, BNP, BANP, IPNP, TNPD, TNPND, TNPA, EQTNP, LBANP, ISANP, ISANP2),
    *(ConvCNP, ConvGNP, TETNP, TEISANP, LocalISANP, LatticeISANP, StreamISANP, KernelNP, PooledNP),
)

__all__ = [
    "ANP",
    "BANP",
    "BNP",
    "CANP",
    "CNP",
    "EQTNP",
    "IPNP",
    "ISANP",
    "ISANP2",
    "LBANP",
    "MODELS",
    "NP",
    "TEISANP",
    "TETNP",
    "TNPA",
    "TNPD",
    "TNPND",
    "ConvCNP",
    "ConvGNP",
    "GridConvCNP",
    "KernelNP",
    "LatticeISANP",
    "LocalISANP",
    "NeuralProcess",
    "PooledNP",
    "StreamISANP",
]


def __getattr__(name: str) -> type[NeuralProcess]:
    if retired := retired_class(f"{__name__}.{name}"):
        return retired
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
