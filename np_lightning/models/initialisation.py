"""The aligned initialisation: weights under which tokens differ, and attend to those near them, from the first step.

With torch's own, a deep embedding is mostly its biases, so all points start as nearly one token. Only starting weights
change here, so each model stays what it is.
"""

import torch
from torch import Tensor, nn

from np_lightning.batch import Batch
from np_lightning.models.base import NeuralProcess
from np_lightning.models.pseudo_token import PseudoTokenProcess, QueryStackProcess
from np_lightning.nn.attention import Attention
from np_lightning.nn.encoder_layer import EncoderLayer
from np_lightning.nn.mlp import MLP
from np_lightning.nn.set_encoders import SetAttention
from np_lightning.optim.recipe import SMALLEST_HIDDEN_SIDE

#: The std of a first layer's biases. Without it, every unit would bend at the middle of the inputs.
BIAS_SPREAD = 0.8
#: How much larger the query and key weights start.
SHARPNESS = 1.5


@torch.no_grad()
def align(model: NeuralProcess, batch: Batch) -> None:
    """Replace a new model's starting weights. ``batch`` shows what its inputs are like."""
    for embedding, points in _embedded_points(model, batch).items():
        _standardise(embedding, points)
    for module in model.modules():
        _match_keys_to_queries(module)
    if isinstance(model, QueryStackProcess):
        _embed_queries_as_context(model)
    if isinstance(model, PseudoTokenProcess):
        inputs = torch.cat([batch.xc, batch.xt], dim=1).flatten(0, 1)
        model.latents.copy_(model.query_embedding(inputs[torch.randint(len(inputs), (len(model.latents),))]))


def _embedded_points(model: NeuralProcess, batch: Batch) -> dict[MLP, Tensor]:
    """Each MLP that reads points, with all that it reads of the batch: [points, size]."""
    read: dict[MLP, list[Tensor]] = {}

    def note(embedding: MLP, arguments: tuple[Tensor]) -> None:
        read.setdefault(embedding, []).append(arguments[0].flatten(0, -2))

    mlps = [module for module in model.modules() if isinstance(module, MLP)]
    embeddings = [mlp for mlp in mlps if mlp.get_parameter("0.weight").shape[1] < SMALLEST_HIDDEN_SIDE]
    hooks = [embedding.register_forward_pre_hook(note) for embedding in embeddings]
    model(batch)
    for hook in hooks:
        hook.remove()
    return {embedding: torch.cat(parts) for embedding, parts in read.items()}


def _standardise(embedding: MLP, points: Tensor) -> None:
    """Scale and shift each unit to mean 0 and std 1 over the points, layer by layer."""
    for layer in embedding:
        if isinstance(layer, nn.Linear):
            std, mean = torch.std_mean(layer(points), dim=0)
            std = std.where(std > 1e-6, 1)  # a unit that is the same at all points has no scale
            layer.weight.div_(std[:, None])
            layer.bias.copy_((layer.bias - mean) / std)
            if layer is embedding[0]:
                layer.bias.add_(BIAS_SPREAD * torch.randn_like(layer.bias))
        points = layer(points)


def _match_keys_to_queries(module: nn.Module) -> None:
    """With the same weights for both, a logit is largest between tokens that are alike."""
    if isinstance(module, Attention | SetAttention):
        _weight_of(module.key).copy_(_weight_of(module.query).mul_(SHARPNESS))
    elif isinstance(module, EncoderLayer):
        keys, _ = _weight_of(module.key_value).chunk(2)
        keys.copy_(_weight_of(module.query).mul_(SHARPNESS))


def _weight_of(projection: nn.Module) -> Tensor:
    """It may have been wrapped, as with a norm after it."""
    return next(part.weight for part in projection.modules() if isinstance(part, nn.Linear))


def _embed_queries_as_context(model: QueryStackProcess) -> None:
    """A query at x starts as the context point (x, 0)."""
    for query, context in zip(model.query_embedding.parameters(), model.context_embedding.parameters(), strict=True):
        query.copy_(context[..., : query.shape[-1]])
