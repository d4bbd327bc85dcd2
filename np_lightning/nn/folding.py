"""When a layer's weights may stand in for calling it.

Several blocks save work by multiplying one layer's weights into another's. That is the same function only while the
layer is what its constructor made. Once it is replaced, wrapped, parametrised or hooked, they call it.
"""

from torch import nn
from torch.nn.modules import module as torch_module


def is_untouched(layer: nn.Module, cls: type) -> bool:
    """Whether calling it runs ``cls.forward`` and nothing else. Torch has no public way to ask for hooks."""
    return (
        type(layer) is cls
        and "forward" not in layer.__dict__
        and not (layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks or layer._backward_pre_hooks)
        and not (torch_module._global_forward_hooks or torch_module._global_forward_pre_hooks)
    )


def is_foldable(layer: nn.Module, bias: bool) -> bool:
    """Whether it is a plain linear layer, with or without a bias."""
    return is_untouched(layer, nn.Linear) and (layer.bias is not None) == bias
