"""An accelerator that computes on the CPU. It finds misplaced tensors and reads from the device, not kernel faults.

Importing it names a backend for the rest of the process, so do that in a subprocess:

    np-lightning fit --config cnp_gp --import tests/simulated/simulated_device.py --config tests/simulated/trainer.yaml
    np-lightning predict --import tests/simulated/simulated_device.py --device sim ...
"""

from functools import cache

import torch
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch.utils import backend_registration

aten = torch.ops.aten
#: A real device takes CPU tensors as the indices of these, but not as the values to put.
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class Backend(backend_registration._DummyBackendModule):
    has_float64 = True  # False imitates Apple's MPS
    reads = 0  # of a value, by the CPU

    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]

    def get_rng_state(self, device):  # it draws on the CPU
        return torch.get_rng_state()

    def set_rng_state(self, state, device):
        torch.set_rng_state(state)


backend = Backend()
backend_registration._setup_privateuseone_for_python_backend("sim", backend)
DEVICE = torch.device("sim", 0)
torch.__future__.set_overwrite_module_params_on_conversion(True)  # assigning to .data would not reach a held tensor


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        if held.dtype == torch.float64 and not backend.has_float64:
            raise TypeError("The simulated device has no float64.")
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        with torch.inference_mode(held.is_inference()):
            tensor = cls._make_wrapper_subclass(cls, held.shape, device=DEVICE, **layout)
        tensor.held = held
        return tensor

    def __repr__(self):
        return f"OnDevice({self.held})"

    def __reduce_ex__(self, protocol):
        return self.detach().cpu().__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        return self.detach().clone().requires_grad_(self.requires_grad)

    def tolist(self):
        return self.detach().cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if operation is aten.special_ndtri.default and not backend.has_float64:
            raise NotImplementedError("Like MPS, the simulated device has no kernel for ndtri.")
        tensors = []

        def unwrapped(tensor):
            tensors.append(tensor)
            return tensor.held if isinstance(tensor, cls) else tensor

        held_args = map_tensors(unwrapped, args)
        held_kwargs = {name: map_tensors(unwrapped, each) for name, each in kwargs.items()}
        strays = [each for each in tensors if not isinstance(each, cls) and each.ndim]
        indices = args[1] if operation.overloadpacket in INDEXING else []
        if operation is not aten.copy_.default and not all(any(each is i for i in indices) for each in strays):
            raise RuntimeError(f"Expected all tensors to be on the same device, but {operation} got one on the CPU.")
        to_cpu = torch.device(kwargs.get("device") or DEVICE).type == "cpu"
        copied_out = (
            operation is aten._to_copy.default
            and to_cpu
            or operation is aten.copy_.default
            and strays[:1]
            and strays[0] is args[0]
        )
        backend.reads += bool(copied_out) or waits_for_values(operation, args)

        if operation is aten.to.device and args[1].type == DEVICE.type:  # torch.as_tensor, in inference mode
            held_args = held_args[0], torch.device("cpu"), *held_args[2:]
        result = operation(*held_args, **held_kwargs | ({"device": "cpu"} if "device" in kwargs else {}))
        changed = {id(getattr(each, "held", each)): each for each in tensors} if operation._schema.is_mutable else {}

        def wrapped(each):
            return changed[id(each)] if id(each) in changed else cls(each)

        return result if to_cpu else map_tensors(wrapped, result)


def map_tensors(function, value):
    """For an operation's arguments or results. Torch's ``tree_map`` takes longer than most operations here."""
    if isinstance(value, torch.Tensor):
        return function(value)
    if isinstance(value, list | tuple):
        return type(value)([map_tensors(function, each) for each in value])
    return value


def waits_for_values(operation, args):
    """Such as item(), nonzero() and indexing with a mask."""
    if operation is aten.index.Tensor:
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    return depends_on_values(operation)


@cache
def depends_on_values(operation):
    return bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags))


def made_on_the_cpu(operation):
    return lambda *args, **kwargs: OnDevice(operation(*args, **kwargs | {"device": "cpu", "pin_memory": False}))


def copy_from(source, target, non_blocking=False):
    getattr(target, "held", target).copy_(getattr(source, "held", source))
    return target


def in_half_precision(operation):
    """Autocast changes only the matrix products and convolutions here. Like CUDA's, it leaves float64 alone."""

    def is_cast(argument):
        return torch.is_tensor(argument) and argument.dtype != torch.float64

    def cast_and_run(*arguments):
        dtype = torch.get_autocast_dtype("sim")
        with torch.autocast("sim", enabled=False):
            return operation(*(each.to(dtype) if is_cast(each) else each for each in arguments))

    return cast_and_run


library = torch.library.Library("aten", "IMPL")
for factory in ("empty.memory_format", "empty_strided", "arange", "arange.start", "arange.start_step", "eye", "eye.m"):
    name, _, overload = factory.partition(".")
    library.impl(factory, made_on_the_cpu(getattr(getattr(aten, name), overload or "default")), "PrivateUse1")
library.impl("_copy_from", copy_from, "PrivateUse1")
for product in ("linear", "matmul", "conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d.input"):
    library.impl(product, in_half_precision(getattr(aten, product.partition(".")[0])), "AutocastPrivateUse1")
fallbacks = torch.library.Library("_", "IMPL")
fallbacks.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")


class SimulatedAccelerator(CPUAccelerator):
    def setup_device(self, device):
        pass


class SimulatedStrategy(SingleDeviceStrategy):
    def __init__(self):
        super().__init__(DEVICE)
