"""How much of a machine's matrix-multiply rate a training step reaches."""

import statistics
import time

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from np_lightning.batch import Batch

SIDE = {"cpu": 1024, "cuda": 8192}


def now():
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def matmul_rate(device):
    """Operations a second in one large float32 product."""
    matrix = torch.randn(2 * [SIDE.get(device.type, SIDE["cpu"])], device=device)
    started = now()
    matrix @ matrix
    return 2 * len(matrix) ** 3 / (now() - started)


def step_operations(model, batches):
    """In the forward and backward passes' matrix products, at the batches' mean sizes. The optimiser's are left out."""
    contexts, targets = (round(statistics.mean(batch[part].shape[1] for batch in batches)) for part in (0, 2))
    x, y = (torch.randn(len(batches[0].xc), contexts + targets, size) for size in (model.dim_x, model.dim_y))
    eager = type(model)(**model.hparams)
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:  # it cannot see into fused attention
        counter.mod_tracker.__exit__()  # under its hooks no weights would be folded
        eager.loss(Batch.split(x, y, contexts)).backward()
    return counter.get_total_flops()
