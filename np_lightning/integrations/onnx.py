"""A model as ONNX graphs: one conditions, one answers queries, and one may add points. It needs the ``onnx`` extra.

Between them passes the model's state, as a flat list of tensors. Its last is zero for each task, or NaN where its
context held a value that ``condition`` would refuse: a graph cannot raise, and a ReLU may turn NaN into a number.
"""

import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import onnxscript  # noqa: F401  # so that its absence is named before the exporter starts
import torch
from lightning_utilities.core.apply_func import apply_to_collection
from torch import Tensor, nn

from np_lightning.distributions.marginals import as_prediction
from np_lightning.distributions.supports import moved_inside
from np_lightning.errors import UsageError, collecting_warnings
from np_lightning.models import NeuralProcess
from np_lightning.nn.attention import Memory
from np_lightning.storage.files import require_writable, write_bytes
from np_lightning.storage.units import Units

GRAPHS = ("condition", "query", "update")
#: Tasks, context points and targets. Torch takes a size of one for a rule, so the graphs are traced on larger ones.
TRACED, CHECKED = (3, 11, 13), [(1, 1, 1), (1, 40, 2), (5, 2, 1), (2, 23, 70)]
#: Of an output's scale plus the predicted std.
TOLERANCE = 1e-3
#: A column that lies more of its stds from zero, such as a timestamp, would lose its detail in float32.
MAX_OFFSET = 1000


def export_onnx(model: NeuralProcess, folder: Path) -> list[Path]:
    """Writes nothing unless the graphs answer as the model does."""
    paths = {name: folder / f"{name}.onnx" for name in GRAPHS}
    for path in paths.values():
        if path.exists():
            raise UsageError(f"{path} exists already. Delete it, or choose another --out.")
        require_writable(path)
    name = type(model).__name__
    if reason := _why_not(model):
        raise UsageError(f"{name} cannot be exported to ONNX: {reason}.")
    with torch.no_grad(), torch.random.fork_rng(devices=[]), model.predicting(), collecting_warnings():
        torch.manual_seed(0)
        try:
            graphs = _traced(model)
            _check(model, graphs)
        except Exception as error:  # the exporter and the runtime have many kinds, and a user's model may raise any
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise UsageError(f"{name} cannot be exported to ONNX: {cause}") from error
    for graph, content in graphs.items():
        write_bytes(paths[graph], content)
    return [paths[graph] for graph in graphs]


def dtype_of(model: NeuralProcess) -> torch.dtype:
    """Of the graphs' points and predictions."""
    if not (units := model.units):
        return torch.float32
    offsets = np.abs(np.divide([*units.x_shift, *units.y_shift], [*units.x_scale, *units.y_scale]))
    return torch.float64 if offsets.max() > MAX_OFFSET else torch.float32


def _why_not(model: NeuralProcess) -> str | None:
    if not model.static_shapes:
        return "it sizes its work by the context's values"
    if model.scales_from_context:
        return "it takes any number of inputs, on any scale"
    if model._draws_in_encode:
        return "it draws at random, so its graphs could not be checked against it"
    if model.extra_inputs.names:
        return f"it reads the further input '{model.extra_inputs.names[0]}'"
    return None


class Condition(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.dtype = model, dtype_of(model)
        xc, yc, _ = _points(model, *TRACED)
        x, y = self.standard_x(xc), self.standard_y(yc)
        self.layout = model.encode(x, y, None)
        if hasattr(model, "extend"):  # which may widen its sums, and a state has to be the same from either graph
            self.layout = model.extend(self.layout, x, y, None)
        self.layout = _lean(self.layout)

    def forward(self, xc: Tensor, yc: Tensor) -> list[Tensor]:
        x, y = self.standard_x(xc), self.standard_y(yc)
        return [*self.flat(self.model.encode(x, y, None)), self.validity(x, y)]

    def standard_x(self, x: Tensor) -> Tensor:
        return (self.model.units.standard_x(x) if self.model.units else x).float()

    def standard_y(self, y: Tensor) -> Tensor:
        return (self.model.units.standard_y(y) if self.model.units else y).float()

    def validity(self, x: Tensor, y: Tensor) -> Tensor:
        """[B, 1, 1]. NaN in ``y`` is a gap, to a model that reads gaps."""
        if self.model.accepts_missing:
            y = y.masked_fill(y.isnan(), 0)
        elif self.model.input_rules.was_asked_for_gaps:  # it leaves out a point with nothing observed
            y = y.masked_fill(y.isnan().all(dim=-1, keepdim=True), 0)
        return _nan_unless_finite(torch.cat([x, y], dim=-1).sum(dim=(1, 2), keepdim=True))

    def flat(self, state: Any) -> list[Tensor]:
        pairs = zip(_tensors_in(_lean(state)), _tensors_in(self.layout), strict=True)
        return [part.to(like.dtype) for part, like in pairs]

    def nested(self, state: Sequence[Tensor]) -> Any:
        parts = iter(state)
        return apply_to_collection(self.layout, Tensor, lambda _: next(parts))


class Query(nn.Module):
    def __init__(self, condition: Condition) -> None:
        super().__init__()
        self.condition = condition

    def forward(self, xt: Tensor, state: list[Tensor]) -> tuple[Tensor, Tensor]:
        condition, x = self.condition, self.condition.standard_x(xt)
        prediction = as_prediction(condition.model.decode(condition.nested(state), x, None))
        validity = state[-1] + _nan_unless_finite(x.sum(dim=-1, keepdim=True))
        mean, std = ((part + validity).to(condition.dtype) for part in (prediction.mean, prediction.stddev))
        if condition.model.units:
            shift, scale = condition.model.units.y_map(mean)
            return shift + scale * mean, scale * std
        return mean, std


class Update(nn.Module):
    def __init__(self, condition: Condition) -> None:
        super().__init__()
        self.condition = condition

    def forward(self, xc: Tensor, yc: Tensor, state: list[Tensor]) -> list[Tensor]:
        condition = self.condition
        x, y = condition.standard_x(xc), condition.standard_y(yc)
        extended = condition.model.extend(condition.nested(state), x, y, None)
        return [*condition.flat(extended), state[-1] + condition.validity(x, y)]


def _nan_unless_finite(values: Tensor) -> Tensor:
    return torch.where(values.abs() < torch.inf, 0.0, torch.nan)


def _lean(state: Any) -> Any:
    """Without what is kept only in case a layer changes."""
    return apply_to_collection(state, Memory, lambda memory: memory._replace(source=None))


def _tensors_in(state: Any) -> list[Tensor]:
    found: list[Tensor] = []
    apply_to_collection(state, Tensor, found.append)
    return found


def _points(model: NeuralProcess, tasks: int, context: int, targets: int) -> tuple[Tensor, Tensor, Tensor]:
    """xc, yc and xt, in the model's own units."""
    units = model.units or Units([0.0] * model.dim_x, [1.0] * model.dim_x, [0.0] * model.dim_y, [1.0] * model.dim_y)
    x = 2 * torch.rand(tasks, context + targets, len(units.x_shift), dtype=torch.float64) - 1
    y = 0.5 * (3 * x[:, :context, :1] + 6 * torch.rand(tasks, 1, model.dim_y)).sin()
    x, y = (
        x * x.new_tensor(units.x_scale) + x.new_tensor(units.x_shift),
        moved_inside(model.output_likelihood.support, y),
    )
    shift, scale = units.y_map(y)
    xc, yc, xt = (part.to(dtype_of(model)).contiguous() for part in (x[:, :context], shift + scale * y, x[:, context:]))
    return xc, yc, xt


def _traced(model: NeuralProcess) -> dict[str, bytes]:
    (tasks, context, targets), condition = TRACED, Condition(model)
    xc, yc, xt = _points(model, tasks, context, targets)
    state = [part.clone(memory_format=torch.contiguous_format) for part in condition(xc, yc)]
    names = [f"state_{number}" for number in range(len(state))]
    larger = condition(*_points(model, tasks + 1, context + 1, 1)[:2])
    of_state = [_varying_axes(part, other) for part, other in zip(state, larger, strict=True)]
    points, of_targets = {0: "tasks", 1: "points"}, {0: "tasks", 1: "targets"}
    graphs = {
        "condition": _graph(condition, (xc, yc), (points, points), ["xc", "yc"], names),
        "query": _graph(Query(condition), (xt, state), (of_targets, of_state), ["xt", *names], ["mean", "std"]),
    }
    if hasattr(model, "extend"):
        new, new_points = _points(model, tasks, targets, 1)[:2], {0: "tasks", 1: "new_points"}
        shapes, outputs = (new_points, new_points, of_state), [f"new_{name}" for name in names]
        graphs["update"] = _graph(Update(condition), (*new, state), shapes, ["xc", "yc", *names], outputs)
    return graphs


def _varying_axes(part: Tensor, larger: Tensor) -> dict[int, Any]:
    known = {TRACED[0]: "tasks", TRACED[1]: "points"}
    sizes = enumerate(zip(part.shape, larger.shape, strict=True))
    return {axis: known.get(size, torch.export.Dim.DYNAMIC) for axis, (size, other) in sizes if size != other}


def _graph(module: nn.Module, arguments: tuple, shapes: tuple, inputs: list[str], outputs: list[str]) -> bytes:
    with _quietly():
        program = torch.onnx.export(
            module, arguments, dynamic_shapes=shapes, input_names=inputs, output_names=outputs, dynamo=True
        )
    assert program is not None
    proto = program.model_proto
    for part in (proto.graph, *proto.graph.node):  # whose stack traces name the user's folders
        part.ClearField("metadata_props")
    onnx.checker.check_model(proto)
    return proto.SerializeToString()


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter prints, logs and warns at length about its own workings. The check says whether it has worked."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def _check(model: NeuralProcess, graphs: dict[str, bytes]) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    sessions = {
        name: onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"]) for name, graph in graphs.items()
    }
    names = [output.name for output in sessions["condition"].get_outputs()]

    def run(graph: str, state: Sequence[np.ndarray] = (), **points: Tensor) -> list[np.ndarray]:
        given = {name: part.contiguous().numpy() for name, part in points.items()}
        return sessions[graph].run(None, given | dict(zip(names, state, strict=False)))

    scale = torch.tensor(model.units.y_scale if model.units else 1.0)
    for sizes in CHECKED:
        xc, yc, xt = _points(model, *sizes)
        if model.accepts_missing and sizes == CHECKED[-1]:
            yc[:, 1, 0] = torch.nan
        expected, states = model.condition(xc, yc)(xt), [run("condition", xc=xc, yc=yc)]
        if "update" in graphs and xc.shape[1] > 1:
            states.append(run("update", run("condition", xc=xc[:, :1], yc=yc[:, :1]), xc=xc[:, 1:], yc=yc[:, 1:]))
        for state in states:
            for found, own in zip(run("query", state, xt=xt), (expected.mean, expected.stddev), strict=True):
                allowed = TOLERANCE * (scale + expected.stddev)
                if found.shape != own.shape or not ((torch.from_numpy(found) - own).abs() <= allowed).all():
                    raise UsageError(
                        "its graphs answer otherwise for {} tasks, {} points and {} targets.".format(*sizes)
                    )
