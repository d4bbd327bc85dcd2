"""TNP-D, LBANP, ISANP and ISANP-2 as their equations read: explicit softmax, dense masks, nothing cached.

They share no code with the package. Parameters carry the package's names, so that weights can be copied across.
"""

import torch
from torch import nn
from torch.nn import functional as F

WIDTH, FEEDFORWARD, HEADS, LAYERS, DEPTH = 64, 128, 4, 6, 4


def mlp(dim_in, width, dim_out, depth):
    layers = [nn.Linear(dim_in, width)]
    for size in [width] * (depth - 2) + [dim_out]:
        layers += [nn.ReLU(), nn.Linear(width, size)]
    return nn.Sequential(*layers)


def attention(q, k, v, allowed):
    """``allowed`` is [B, queries, keys], or None for all."""
    q, k, v = (part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in (q, k, v))
    logits = q @ k.mT * q.shape[-1] ** -0.5
    if allowed is not None:
        logits = logits.masked_fill(~allowed[:, None], -torch.inf)
    return (logits.softmax(dim=-1) @ v).transpose(1, 2).flatten(2)


class Head(nn.Module):
    def __init__(self, dim_y, floored):
        super().__init__()
        self.mlp, self.floored = mlp(WIDTH, FEEDFORWARD, 2 * dim_y, 2), floored

    def forward(self, features):
        mean, s = self.mlp(features).chunk(2, dim=-1)
        return torch.distributions.Normal(mean, 0.05 + 0.95 * F.softplus(s) if self.floored else s.exp(), False)


class Block(nn.Module):
    def __init__(self, cross=True):
        super().__init__()
        projections = {name: nn.Linear(WIDTH, WIDTH, bias=False) for name in ("query", "key", "value")}
        self.attention = nn.ModuleDict({**projections, "output": nn.Linear(WIDTH, WIDTH)})
        self.attention_norm, self.feedforward_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.source_norm = nn.LayerNorm(WIDTH) if cross else None
        self.expand, self.contract = nn.Linear(WIDTH, 2 * FEEDFORWARD), nn.Linear(FEEDFORWARD, WIDTH)

    def forward(self, x, source=None, real=None):
        h = self.attention_norm(x)
        source = h if source is None else self.source_norm(source)
        allowed = None if real is None else real[:, None].expand(-1, x.shape[1], -1)
        project = self.attention
        x = h + project.output(attention(project.query(h), project.key(source), project.value(source), allowed))
        h = self.feedforward_norm(x)
        a, b = self.expand(h).chunk(2, dim=-1)
        return h + self.contract(a * F.gelu(b))


class PseudoTokenNP(nn.Module):
    def __init__(self, kind, dim_x, dim_y, num_latents=8, floored=False):
        super().__init__()
        self.kind = kind
        self.latents = nn.Parameter(torch.randn(num_latents, WIDTH))
        self.context_embedding = mlp(dim_x + dim_y, WIDTH, WIDTH, DEPTH)
        self.query_embedding = mlp(dim_x, WIDTH, WIDTH, DEPTH)
        self.layers = nn.ModuleList()
        for index in range(LAYERS):
            layer = nn.ModuleDict({"latent_block": Block(), "query_block": Block()})
            if kind == "LBANP":
                layer["self_block"] = Block(cross=False)
            elif kind == "ISANP2" or index < LAYERS - 1:
                layer["context_block"] = Block()
            self.layers.append(layer)
        self.norm, self.head = nn.LayerNorm(WIDTH), Head(dim_y, floored)

    def forward(self, xc, yc, xt, real=None):
        z = self.latents.expand(len(xc), -1, -1)
        c, q = self.context_embedding(torch.cat([xc, yc], dim=-1)), self.query_embedding(xt)
        for layer in self.layers:
            z = layer.latent_block(z, c, real)
            if "self_block" in layer:
                z = layer.self_block(z)
            if "context_block" in layer:
                c = layer.context_block(c, z)
            q = layer.query_block(q, c, real) if self.kind == "ISANP2" else layer.query_block(q, z)
        return self.head(self.norm(q))


class EncoderLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.key_value, self.output = (nn.Linear(WIDTH, size) for size in (WIDTH, 2 * WIDTH, WIDTH))
        self.expand, self.contract = nn.Linear(WIDTH, FEEDFORWARD), nn.Linear(FEEDFORWARD, WIDTH)
        self.attention_norm, self.feedforward_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

    def forward(self, x, allowed):
        x = self.attention_norm(x + self.output(attention(self.query(x), *self.key_value(x).chunk(2, -1), allowed)))
        return self.feedforward_norm(x + self.contract(F.relu(self.expand(x))))


class TNPD(nn.Module):
    def __init__(self, dim_x, dim_y, floored=False):
        super().__init__()
        self.embedding = mlp(dim_x + dim_y, WIDTH, WIDTH, DEPTH)
        self.layers = nn.ModuleList(EncoderLayer() for _ in range(LAYERS))
        self.head = Head(dim_y, floored)

    def forward(self, xc, yc, xt, real=None):
        (num_tasks, n, dim_y), m = yc.shape, xt.shape[1]
        tokens = self.embedding(torch.cat([torch.cat([xc, yc], dim=-1), F.pad(xt, (0, dim_y))], dim=1))
        allowed = xc.new_zeros(1 if real is None else num_tasks, n + m, n + m, dtype=torch.bool)
        allowed[:, :, :n] = True if real is None else real[:, None]
        for layer in self.layers:
            tokens = layer(tokens, allowed)
        return self.head(tokens[:, n:])


def plain_model(kind, dim_x, dim_y, **options):
    return TNPD(dim_x, dim_y, **options) if kind == "TNPD" else PseudoTokenNP(kind, dim_x, dim_y, **options)
