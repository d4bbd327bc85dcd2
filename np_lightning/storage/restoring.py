"""The one way from a checkpoint to a model or its DataModule. It decides what a checkpoint may name and build.

Saved arguments go straight to a constructor. They must never pass through a parser, which imports what they name.
"""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, TypeVar

from torch import Tensor, nn

from np_lightning.errors import UsageError
from np_lightning.storage.checkpoint_format import KEY, describe, imported_class
from np_lightning.storage.size_limits import MAX_GROWTH, SPARE_BYTES, SPARE_TENSORS, AllocationLimit, values_in
from np_lightning.storage.units import Units

T = TypeVar("T")
Model = TypeVar("Model", bound=nn.Module)


def restore(
    checkpoint: dict[str, Any],
    base: type[Model],
    changes: Mapping[str, Any] | None = None,
    cls: type[Model] | None = None,
    strict: bool = True,
) -> Model:
    """The checkpoint's model in eval mode, with its weights, ``units`` and ``trained_on``.

    Args:
        checkpoint: As ``checkpoint_format.read`` gives it.
        base: The checkpoint may name any imported subclass of this.
        changes: The caller's own arguments, which beat the saved ones.
        cls: The caller's own choice of class. It gets the saved arguments only if it has the saved class's name.
        strict: With False, weights that only the model or only the checkpoint has are passed over.
    """
    spec = checkpoint[KEY]["model"]
    cls = cls or imported_class(spec["class_path"], base)
    refusal = (
        f"The checkpoint's settings make a {cls.__name__} far larger than the weights that it holds. The limit is "
        f"{MAX_GROWTH} times those, and {SPARE_BYTES >> 20} MiB and {SPARE_TENSORS:,} tensors more."
    )
    with AllocationLimit([each for each in checkpoint["state_dict"].values() if isinstance(each, Tensor)], refusal):
        model = _built(cls, spec, changes or {})
    load_weights(model, checkpoint, strict)
    return model.eval()


def restore_data(
    spec: Mapping[str, Any], base: type[T], changes: Mapping[str, Any] | None = None, cls: type[T] | None = None
) -> T:
    """The DataModule of a model's ``trained_on``, not yet set up. The other arguments are those of ``restore``."""
    cls = cls or imported_class(spec["class_path"], base)
    refusal = f"The checkpoint's settings make a {cls.__name__} of over {SPARE_BYTES >> 20} MiB, before it reads data."
    # Ours read nothing until they are set up. A user's may load all its data in its constructor.
    with AllocationLimit([], refusal) if cls.__module__.startswith("np_lightning.") else nullcontext():
        return _built(cls, spec, changes or {})


def load_weights(model: Any, checkpoint: dict[str, Any], strict: bool = True) -> None:
    """All that ``restore`` does after it has built the model, for a caller who has one already."""
    saved, wanted = checkpoint["state_dict"], model.state_dict()
    for name in {**wanted, **saved} if strict else [name for name in wanted if name in saved]:
        if _shape(saved, name) != _shape(wanted, name):
            raise UsageError(
                f"The checkpoint has other dimensions than this {type(model).__name__}: {name} is "
                f"{_shape(saved, name)} in the checkpoint and {_shape(wanted, name)} in the model."
            )
        if _is_damaged(saved[name], wanted[name]):
            raise UsageError(f"The checkpoint's weights hold NaN or infinite values, in {name}. Train the model again.")
    units = _units_of(checkpoint[KEY].get("units"))
    model.load_state_dict(saved, strict)
    model.units = units
    model.remember_training(checkpoint[KEY].get("data"))


def checkpoint_of(model: Any) -> dict[str, Any]:
    """What ``restore`` makes the model of: its public name, arguments and weights, which outlast a release."""
    own = model.state_dict(keep_vars=True)  # the same objects each time, which a pickle then holds once
    weights = {name: _on_cpu(each) for name, each in own.items()}
    checkpoint: dict[str, Any] = {"state_dict": weights}
    describe(checkpoint, model, None)
    checkpoint[KEY]["data"] = model.trained_on
    return checkpoint


def _on_cpu(weight: Any) -> Any:
    return weight.detach().cpu() if isinstance(weight, Tensor) and not weight.is_cpu else weight


def _built(cls: type[T], spec: Mapping[str, Any], changes: Mapping[str, Any]) -> T:
    saved = {}
    if spec["class_path"].rpartition(".")[2] == cls.__name__:
        saved = getattr(cls, "former_defaults", {}) | spec["init_args"]
    for value in values_in(saved):
        if isinstance(value, Mapping) and "class_path" in value:
            raise UsageError(f"The checkpoint names a class among the settings of {cls.__name__}, which it may not.")
    try:
        return cls(**{**saved, **changes})
    except UsageError:
        raise
    except (TypeError, ValueError, RuntimeError, ArithmeticError, LookupError) as error:
        cause = str(error).partition("\n")[0]
        raise UsageError(f"The checkpoint's settings do not fit {cls.__name__}: {cause}") from error


def _shape(weights: Mapping[str, Any], name: str) -> list[int] | str:
    if name not in weights:
        return "absent"
    return list(weights[name].shape) if isinstance(weights[name], Tensor) else "no tensor"


def _is_damaged(saved: Any, new: Any) -> bool:
    """A buffer that starts as NaN or infinite, for "not known yet", may stay so."""
    if not isinstance(saved, Tensor) or saved.isfinite().all():
        return False
    return bool(new.isfinite().all() or (saved.isnan().any() and not new.isnan().any()))


def _units_of(saved: Any) -> Units | None:
    try:
        units = Units(**saved) if saved else None
        if units is None or all(math.isfinite(number) for numbers in units[:4] for number in numbers):
            return units
    except TypeError:
        pass
    raise UsageError("The checkpoint's units are damaged: they must be finite numbers.")
