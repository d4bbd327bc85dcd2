import pytest
import torch

from np_lightning import models
from np_lightning.batch import Batch
from tests.reference.plain import plain_model

# 8 latents take the folded attention and 32 the fused one.
CASES = [("TNPD", {})] + [(kind, {"num_latents": count}) for kind in ("LBANP", "ISANP", "ISANP2") for count in (8, 32)]


@pytest.mark.slow
@pytest.mark.parametrize("floored", [False, True])
@pytest.mark.parametrize(("kind", "sizes"), CASES)
def test_predictions_and_gradients_equal_the_plain_models(kind, sizes, floored):
    std = {"std_floor": 0.05, "std_transform": "softplus"} if floored else {}
    fast = getattr(models, kind)(dim_x=2, dim_y=3, **sizes, **std).double()
    with torch.no_grad():
        for weight in fast.parameters():  # so that no bias is zero and no norm is the identity
            weight.add_(0.1 * torch.randn_like(weight))
    plain = plain_model(kind, 2, 3, floored=floored, **sizes).double()
    plain.load_state_dict(fast.state_dict())
    xc, yc, xt, yt = (torch.randn(4, count, size).double() for count in (9, 5) for size in (2, 3))
    real = torch.arange(9) < torch.tensor([9, 1, 4, 7])[:, None]

    ours, theirs = fast.condition(xc, yc, real)(xt), plain(xc, yc, xt, real)
    torch.testing.assert_close((ours.mean, ours.stddev), (theirs.mean, theirs.stddev), atol=1e-10, rtol=1e-9)

    fast.loss(Batch(xc, yc, xt, yt, real)).backward()
    (-theirs.log_prob(yt).sum(dim=-1).mean()).backward()
    torch.testing.assert_close(*({name: w.grad for name, w in model.named_parameters()} for model in (fast, plain)))
