"""What ``attention`` returns: one run of a model, with each block's weights put together."""

from typing import Any

import torch
from torch import Tensor

from np_lightning.batch import Batch
from np_lightning.distributions.marginals import as_prediction
from np_lightning.nn.recording import recording


@torch.no_grad()
def attention_weights(model: Any, batch: Batch) -> dict[str, Tensor]:
    """For a batch as ``forward`` takes it."""
    with model.predicting(), recording(model) as recorder:
        state = model.encode_batch(batch)
        in_encode = recorder.take()
        _ = as_prediction(model.decode(state, batch.xt, batch.target_mask)).mean  # TNP-A runs only when it is asked
        in_decode = recorder.take()

    def joined(noted: dict[str, list[Tensor]]) -> dict[str, Tensor]:
        whole = {name: model.join_attention(name, pieces, state, batch) for name, pieces in noted.items()}
        return {name: each / each.sum(dim=-1, keepdim=True) for name, each in whole.items() if each is not None}

    of_context, of_targets = joined(in_encode), joined(in_decode)
    return {f"{name}.context" if name in of_targets else name: each for name, each in of_context.items()} | of_targets


def named_like(weights: dict[str, Tensor], part: str) -> list[Tensor]:
    return [each for name, each in weights.items() if part in name.split(".")]
